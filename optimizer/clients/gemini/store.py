"""Reads Gemini CLI's stored conversations: a file of JSON lines for each session, and one for each subagent.

A message is written again whenever it changes. Other rows rewind the conversation or shorten it for the model. What
they take out has still happened, and so it still counts. Older versions wrote the whole session as one JSON object.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.clients.gemini.settings import TOOLS
from optimizer.clients.gemini.trace import LOADED_FROM
from optimizer.clients.gemini.user import users_home
from optimizer.clients.stores import Loaded, Replied, Row, StoreAccess, StoredConversation, Typed

_ADDED_BY_CLIENT = re.compile(r"<hook_context>.*?</hook_context>|--- Content from referenced files ---.*", re.DOTALL)
_NOT_A_REQUEST = re.compile(
    r"<session_context>|This is the Gemini CLI\.|I ran the following shell command:|System: |Please continue\.\Z"
    r"|Here is (?:a summary of changes in )?the user's editor context"
)
_NOT_A_REPLY = ("[The previous response was interrupted", "Got it. Thanks for the additional context!")
_SUMMARY_END = "</state_snapshot>"
_NOTICES = ("info", "warning", "error")


def conversations(access: StoreAccess) -> Iterator[StoredConversation]:
    store = users_home(access.home) / ".gemini" / "tmp"
    folders = _project_folders(store)
    for file in access.files(store, "*/chats/**/*.json*"):
        if file.suffix in (".json", ".jsonl"):
            project, _, *parents, _ = file.relative_to(store).parts
            conversation = StoredConversation(file.stem, folders.get(project, ""), parents[-1] if parents else "")
            rows = access.rows(file) if file.suffix == ".jsonl" else _whole_session(file, access)
            access.read_each(rows, _SessionReader(conversation, access).read)
            yield conversation


def _project_folders(store: Path) -> dict[str, str]:
    """Each project's folder, by the name that it has in the store. In older versions, that was a hash of its path."""
    folders = {}
    for marker in store.glob("*/.project_root"):
        try:
            path = marker.read_bytes().strip()
        except OSError:
            continue
        folders[marker.parent.name] = folders[hashlib.sha256(path).hexdigest()] = os.fsdecode(path)
    return folders


def _whole_session(file: Path, access: StoreAccess) -> Iterator[Row]:
    try:
        yield from access.rows_in([file.read_bytes()])
    except OSError:
        access.unread["unreadable_store"] += 1


class _SessionReader:
    def __init__(self, conversation: StoredConversation, access: StoreAccess) -> None:
        self._conversation, self._records, self._access = conversation, conversation.records, access
        self._seen: set[str] = set()
        """The ids of the messages and loads that have been read."""
        self._sent: set[str] = set()
        self._repeats: list[Typed] = []
        """The requests that were just written, and that have the text of an earlier one."""

    def read(self, row: Row) -> None:
        if "id" in row:
            self._message(row)
        elif "$set" in row:
            self._repeats.clear()
            if "messages" in row["$set"]:
                self._access.read_each(row["$set"]["messages"], self._message)
                self._drop_copies()
        elif "$patch" in row:
            if "removeIds" in row["$patch"]:
                self._drop_copies()
        elif "$rewindTo" not in row:
            self._conversation.id = str(row["sessionId"])
            if row.get("kind") == "subagent":
                self._conversation.parent = self._conversation.parent or "unknown"
            self._access.read_each(row.get("messages", ()), self._message)

    def _drop_copies(self) -> None:
        """When the client compresses a conversation, it writes the messages that it keeps again, with new ids."""
        for copy in self._repeats:
            self._records.remove(copy)
        self._repeats.clear()

    def _message(self, message: Row) -> None:
        if message["type"] not in _NOTICES:
            {"user": self._user, "gemini": self._reply}[message["type"]](message)

    def _user(self, message: Row) -> None:
        sent = _text(message["content"])
        if not sent or message["id"] in self._seen or _NOT_A_REQUEST.match(sent) or _SUMMARY_END in sent:
            return
        if isinstance(message["content"], list) and "functionResponse" in message["content"][0]:
            return
        self._seen.add(message["id"])
        shown = _text(message.get("displayContent") or "")
        if not (text := shown or _ADDED_BY_CLIENT.sub("", sent).strip()):
            return
        typed = Typed(message["id"], message["timestamp"], text)
        if sent in self._sent:
            self._repeats.append(typed)
        self._sent.add(sent)
        # For `/name`, the client loads the skill first, and writes the request only then.
        last = self._records[-1] if self._records else None
        if isinstance(last, Loaded) and not last.by_hand and shown.split(maxsplit=1)[:1] == [f"/{last.name}"]:
            self._records[-1:] = typed, replace(last, by_hand=True)
        else:
            self._records.append(typed)

    def _reply(self, message: Row) -> None:
        if message["id"] not in self._seen and (text := _text(message["content"])):
            self._seen.add(message["id"])
            if not text.startswith(_NOT_A_REPLY):
                self._records.append(Replied(text))
        for call in message.get("toolCalls") or ():
            if call["name"] == TOOLS.skill and call["status"] == "success":
                self._load(f"{message['id']}:{call['id']}", call.get("timestamp") or message["timestamp"], call)

    def _load(self, key: str, time: Any, call: Row) -> None:
        if key not in self._seen:
            self._seen.add(key)
            folder = LOADED_FROM.search(str(call.get("resultDisplay")))
            self._records.append(Loaded(key, time, call["args"]["name"], folder[1] if folder else ""))


def _text(content: str | list[Row]) -> str:
    if not isinstance(content, str):
        content = "".join([part["text"] for part in content if "text" in part and not part.get("thought")])
    return content.strip()
