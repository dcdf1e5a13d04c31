"""Reads Claude Code's stored conversations: a file of JSON lines for each session, and one for each subagent."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from optimizer.clients.claude_code.settings import users_folder
from optimizer.clients.listings import bullet_entries
from optimizer.clients.stores import Listed, Loaded, Replied, Row, StoreAccess, StoredConversation, Typed

_BODY_START = "Base directory for this skill: "
_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>(?:.*?<command-args>(.*)</command-args>)?", re.DOTALL)
_ADDED_BY_CLIENT = re.compile(r"<(system-reminder|ide_\w+)>.*?</\1>", re.DOTALL)
_NOT_A_REQUEST = re.compile(r"\[Request interrupted|<(local-command-|bash-|task-notification|user-memory-input)")
_BOOKKEEPING = frozenset(
    """
    agent-name ai-title api-request api-request-blob api-request-route api-request-shape atis-latch call-started
    cost-state custom-title file-history-snapshot last-prompt mode permission-mode pr-link progress queue-operation
    summary system tag tools-used
    """.split()  # noqa: SIM905
)
"""Kinds of row that say nothing new. Several repeat a prompt or a call."""


def conversations(access: StoreAccess) -> Iterator[StoredConversation]:
    for file in access.files(users_folder(access.home) / "projects", "*/**/*.jsonl"):
        reader = _SessionReader(file)
        access.read_each(access.rows(file), reader.read)
        yield reader.conversation


class _SessionReader:
    def __init__(self, file: Path) -> None:
        self.conversation = StoredConversation(file.stem)
        self._records = self.conversation.records
        self._calls: dict[str, str] = {}
        """The skill that each call of the Skill tool asked for, by the call's id."""
        self._command: Typed | None = None
        """A `/name` that is a skill's if its body comes next. Otherwise it is a command, such as `/model`."""
        self._listing = ""

    def read(self, row: Row) -> None:
        if (kind := row["type"]) in _BOOKKEEPING:
            return
        {"user": self._user, "assistant": self._assistant, "attachment": self._attachment}[kind](row)
        if not self.conversation.folder:
            self.conversation.folder = str(row.get("cwd", ""))
            self.conversation.parent = str(row.get("sessionId", "")) if row.get("isSidechain") else ""

    def _user(self, row: Row) -> None:
        blocks = _blocks(row)
        if results := [block for block in blocks if block["type"] == "tool_result"]:
            for result in results:
                self._result(row, result)
            return
        text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        if row.get("isMeta"):
            self._body(row, text)
        elif text.startswith("<command-") and (command := _COMMAND.search(text)):
            self._command = Typed(row["uuid"], row["timestamp"], f"/{command[1]} {command[2] or ''}".strip())
        elif not (row.get("isCompactSummary") or row.get("isSidechain")):
            self._typed(row, text)

    def _typed(self, row: Row, text: str) -> None:
        self._command = None
        if (text := _ADDED_BY_CLIENT.sub("", text).strip()) and not _NOT_A_REQUEST.match(text):
            self._records.append(Typed(row["uuid"], row["timestamp"], text))

    def _result(self, row: Row, result: Row) -> None:
        name = self._calls.pop(result["tool_use_id"], None)
        if name and not result.get("is_error"):
            self._records.append(Loaded(result["tool_use_id"], row["timestamp"], name.lstrip("/")))

    def _body(self, row: Row, text: str) -> None:
        """A skill's body follows its load, and is the only row that gives its folder."""
        if not text.startswith(_BODY_START):
            return
        folder = text.partition("\n")[0].removeprefix(_BODY_START).strip()
        command, self._command = self._command, None
        if call := row.get("sourceToolUseID"):
            for place in reversed(range(len(self._records))):
                if isinstance(load := self._records[place], Loaded) and load.id == call:
                    self._records[place] = replace(load, folder=folder)
                    break
        elif command:
            name = command.text.split()[0].removeprefix("/")
            self._records += [command, Loaded(command.id, command.time, name, folder, by_hand=True)]

    def _assistant(self, row: Row) -> None:
        self._command = None
        for block in _blocks(row):
            if block["type"] == "tool_use" and block["name"] == "Skill":
                self._calls[block["id"]] = block["input"]["skill"]
            elif block["type"] == "text" and not (row.get("isSidechain") or row.get("isApiErrorMessage")):
                self._records.append(Replied(block["text"]))

    def _attachment(self, row: Row) -> None:
        attachment = row["attachment"]
        if attachment["type"] == "skill_listing":
            # A later listing has only the skills that are new or changed.
            earlier = "" if attachment.get("isInitial") else self._listing
            self._listing = f"{earlier}\n{attachment['content']}"
            self._records.append(Listed(self._listing, _entries))


def _blocks(row: Row) -> list[Row]:
    content = row["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _entries(listing: str) -> Mapping[str, str]:
    return bullet_entries(listing, ())
