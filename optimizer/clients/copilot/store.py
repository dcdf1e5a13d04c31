"""Reads Copilot CLI's stored conversations: a file of JSON lines for each session, with its subagents' rows in it."""

import re
from collections.abc import Callable, Iterator, Mapping

from optimizer.clients.copilot.listing import listed_entries, listing_text
from optimizer.clients.copilot.user import users_folder
from optimizer.clients.stores import Listed, Loaded, Replied, Row, StoreAccess, StoredConversation, Typed

_FAMILIES = frozenset(
    """
    abort assistant external_tool hook human_response mcp model permission session skill subagent system tool
    tool_search
    """.split()  # noqa: SIM905
)
"""What comes before the dot in the kinds of row that are known. Most of those kinds say nothing about skills."""
_FILE_NAME = re.compile(r"[/\\][^/\\]*$")


def conversations(access: StoreAccess) -> Iterator[StoredConversation]:
    for pattern in ("*.jsonl", "*/events.jsonl"):  # Older versions gave a session no folder.
        for file in access.files(users_folder(access.home) / "session-state", pattern):
            reader = _SessionReader(file.parent.name if file.stem == "events" else file.stem)
            access.read_each(access.rows(file), reader.read)
            yield from reader.conversations()


class _SessionReader:
    def __init__(self, session: str) -> None:
        self._main = StoredConversation(session)
        self._subagents = StoredConversation(f"{session}/subagents", parent=session)
        self._by_hand: list[Loaded] = []
        """A load by hand is written before its request, and waits for it here."""
        self._calls: dict[str, str] = {}
        """The skill that each call of the skill tool asked for, by the call's id."""
        self._called: set[str] = set()
        """The ids of the loads that are known from such a call. Only older versions write no row for the load."""
        self._has_load_rows = False
        self._readers: Mapping[str, Callable[[Row, StoredConversation], None]] = {
            "session.start": self._started,
            "system.message": self._system,
            "user.message": self._user,
            "assistant.message": self._assistant,
            "tool.execution_start": self._tool_started,
            "tool.execution_complete": self._tool_ended,
            "skill.invoked": self._invoked,
            "skill.invoked_ref": self._invoked,
        }

    def read(self, row: Row) -> None:
        if read := self._readers.get(row["type"]):
            read(row, self._subagents if row.get("agentId") or row["data"].get("parentToolCallId") else self._main)
        elif row["type"].partition(".")[0] not in _FAMILIES:
            raise LookupError(row["type"])

    def conversations(self) -> Iterator[StoredConversation]:
        self._add_loads_by_hand()
        for each in (self._main, self._subagents):
            if self._has_load_rows:
                each.records = [r for r in each.records if not (isinstance(r, Loaded) and r.id in self._called)]
            if each.records:
                yield each

    def _started(self, row: Row, conversation: StoredConversation) -> None:
        self._main.folder = self._subagents.folder = str(row["data"].get("context", {}).get("cwd", ""))

    def _system(self, row: Row, conversation: StoredConversation) -> None:
        if conversation is self._main and (listing := listing_text(row["data"]["content"])):
            conversation.records.append(Listed(listing, listed_entries))

    def _user(self, row: Row, conversation: StoredConversation) -> None:
        data = row["data"]
        if conversation is self._main and data.get("source") in (None, "user"):
            if (text := data["content"].strip()) and not data.get("isAutopilotContinuation"):
                conversation.records.append(Typed(row["id"], row["timestamp"], text))
            self._add_loads_by_hand()

    def _assistant(self, row: Row, conversation: StoredConversation) -> None:
        if conversation is self._main:
            self._add_loads_by_hand()
            if text := row["data"]["content"]:
                conversation.records.append(Replied(text))

    def _add_loads_by_hand(self) -> None:
        self._main.records += self._by_hand
        self._by_hand.clear()

    def _tool_started(self, row: Row, conversation: StoredConversation) -> None:
        if (data := row["data"])["toolName"] == "skill":
            self._calls[data["toolCallId"]] = data["arguments"].get("skill")

    def _tool_ended(self, row: Row, conversation: StoredConversation) -> None:
        if (name := self._calls.pop(row["data"]["toolCallId"], None)) and row["data"]["success"]:
            conversation.records.append(Loaded(row["id"], row["timestamp"], name))
            self._called.add(row["id"])

    def _invoked(self, row: Row, conversation: StoredConversation) -> None:
        data = row["data"]
        by_hand = data.get("trigger") == "user-invoked" and conversation is self._main
        load = Loaded(row["id"], row["timestamp"], data["name"], _FILE_NAME.sub("", data.get("path") or ""), by_hand)
        (self._by_hand if by_hand else conversation.records).append(load)
        self._has_load_rows = True
