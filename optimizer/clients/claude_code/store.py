"""Reads Claude Code's stored conversations: a file of JSON lines for each session, and one for each subagent.

Each row names its parent. When the user rewinds, the rows stay, and the next request's parent is an earlier row.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from optimizer.clients.claude_code.settings import users_folder
from optimizer.clients.listings import bullet_entries
from optimizer.clients.stores import Listed, Loaded, Opened, Replied, Row, StoreAccess, StoredConversation, Typed

_BODY = re.compile(r"Base directory for this skill: (.*)")
_COMMAND = re.compile(r"<command-name>/?(.*?)</command-name>(?:.*?<command-args>(.*)</command-args>)?", re.DOTALL)
_PLAIN_COMMAND = re.compile(r"/([\w.:-]+)(?:\s|$)")
_SKILL_FILE = re.compile(r"(.*[/\\](.+))[/\\]SKILL\.md")
_ADDED_BY_CLIENT = re.compile(r"<(system-reminder|ide_\w+)>.*?</\1>", re.DOTALL)
_NOT_A_REQUEST = re.compile(
    r"\[Request interrupted|Caveat: The messages below"
    r"|<(local-command-|bash-|task-notification|user-memory-input|teammate-message)"
)
_BOOKKEEPING = frozenset(
    """
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route api-request-shape
    atis-latch attribution-snapshot call-started content-replacement cost-state custom-title file-history-snapshot
    last-prompt mode permission-mode pr-link queue-operation summary tag task-summary tools-used worktree-state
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
        self._command: tuple[Row, str] | None = None
        """The row and text of a `/name`. It is a skill's if instructions come next, and else one such as `/model`."""
        self._requests: list[str] = []
        """The ids of the requests so far, without those that a rewind took back."""
        self._requests_up_to: dict[str | None, int] = {None: 0}
        """By a row's id, how many of those requests led to it."""
        self._listing = ""

    def read(self, row: Row) -> None:
        if (kind := row["type"]) in _BOOKKEEPING:
            return
        if kind == "assistant":
            self._assistant(row)
        elif kind == "user":
            self._user(row)
        elif kind == "attachment":
            self._attachment(row, row["attachment"])
        elif kind not in ("system", "progress"):
            raise LookupError(kind)
        elif row.get("subtype") == "local_command":
            self._command_ended(row["content"])
        self._requests_up_to.setdefault(row.get("uuid"), self._requests_before(row))
        if not self.conversation.folder:
            self.conversation.folder = str(row.get("cwd", ""))
            self.conversation.parent = str(row.get("sessionId", "")) if row.get("isSidechain") else ""

    def _requests_before(self, row: Row) -> int:
        """The row that begins a compacted conversation has no parent, and yet takes nothing back."""
        parent = "" if "logicalParentUuid" in row else row.get("parentUuid", "")
        return self._requests_up_to.get(parent, len(self._requests))

    def _user(self, row: Row) -> None:
        content = row["message"]["content"]
        if not isinstance(content, str) and (results := [b for b in content if b["type"] == "tool_result"]):
            for result in results:
                self._result(row, result)
        elif row.get("isMeta"):
            if text := _text(content):
                self._instructions(row, text)
        elif not (row.get("isCompactSummary") or row.get("isSidechain")):
            self._prompt(row, _text(content), row.get("origin"))

    def _prompt(self, row: Row, text: str, origin: Row | None) -> None:
        """Other agents and finished tasks send prompts too, which have an `origin` that says so."""
        if text.startswith("<command-") and (command := _COMMAND.search(text)):
            self._command = row, f"/{command[1]} {command[2] or ''}".strip()
        elif text.startswith("<local-command-"):
            self._command_ended(text)
        elif text and not _NOT_A_REQUEST.match(text) and (not origin or origin["kind"] == "human"):
            self._request(row, text)

    def _request(self, row: Row, text: str) -> None:
        self._command, kept = None, self._requests_before(row)
        replaced = self._requests[kept] if kept < len(self._requests) else ""
        self._records.append(Typed(row["uuid"], row["timestamp"], text, replaced))
        self._requests[kept:] = [row["uuid"]]
        self._requests_up_to[row["uuid"]] = len(self._requests)

    def _command_ended(self, output: str) -> None:
        """A skill with `context: fork` runs in a subagent. Here is only `/name` as plain text, and then its output."""
        last = self._records[-1] if self._records else None
        has_run = output.startswith("<local-command-stdout>") and not self._command
        self._command = None
        if has_run and isinstance(last, Typed) and (command := _PLAIN_COMMAND.match(last.text)):
            self._records.append(Loaded(last.id, last.time, command[1], by_hand=True))

    def _result(self, row: Row, result: Row) -> None:
        name = self._calls.pop(result["tool_use_id"], None)
        if name and not result.get("is_error"):
            self._records.append(Loaded(result["tool_use_id"], row["timestamp"], name.lstrip("/")))

    def _instructions(self, row: Row, text: str) -> None:
        """A skill's body follows its load, and is the only row that gives its folder. A built-in skill has none."""
        folder = body[1].strip() if (body := _BODY.search(text)) else ""
        command, self._command = self._command, None
        if call := row.get("sourceToolUseID"):
            for place in reversed(range(len(self._records) if folder else 0)):
                if isinstance(load := self._records[place], Loaded) and load.id == call:
                    self._records[place] = replace(load, folder=folder)
                    break
        elif command and not _NOT_A_REQUEST.match(text):
            asked, typed = command
            self._request(asked, typed)
            self._records.append(Loaded(asked["uuid"], asked["timestamp"], typed.split()[0][1:], folder, by_hand=True))
        elif row.get("isSidechain") and text.startswith("<command-") and (preloaded := _COMMAND.search(text)):
            self._records.append(Loaded(row["uuid"], row["timestamp"], preloaded[1], folder))

    def _assistant(self, row: Row) -> None:
        self._command = None
        content = row["message"]["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                self._call(block)
            elif block["type"] == "text" and not (row.get("isSidechain") or row.get("isApiErrorMessage")):
                self._records.append(Replied(block["text"]))

    def _call(self, call: Row) -> None:
        if call["name"] == "Skill":
            self._calls[call["id"]] = call["input"]["skill"]
        elif call["name"] == "Read" and (path := call["input"].get("file_path", "")).endswith("SKILL.md"):
            self._records += [Opened(file[2], file[1])] if (file := _SKILL_FILE.fullmatch(path)) else []

    def _attachment(self, row: Row, attachment: Row) -> None:
        if attachment["type"] == "skill_listing":
            # A later listing has only the skills that are new or changed.
            earlier = "" if attachment.get("isInitial") else self._listing
            self._listing = f"{earlier}\n{attachment['content']}"
            self._records.append(Listed(self._listing, _entries))
        elif attachment["type"] == "queued_command" and not (attachment.get("isMeta") or row.get("isSidechain")):
            self._prompt(row, _text(attachment["prompt"]), attachment.get("origin"))  # Typed while the agent worked.


def _text(content: str | list[Row]) -> str:
    """Without the client's additions. A message that has only a picture is still a request."""
    if isinstance(content, str):
        return (_ADDED_BY_CLIENT.sub("", content) if "</" in content else content).strip()
    text = _text("\n".join(block["text"] for block in content if block["type"] == "text"))
    return text or ("[Image]" if any(block["type"] == "image" for block in content) else "")


def _entries(listing: str) -> Mapping[str, str]:
    return bullet_entries(listing, ())
