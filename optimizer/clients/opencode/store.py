"""Reads OpenCode's stored conversations from its database, where a session has messages and a message has parts.

A fork gives its copies new ids but keeps their times, so a record is known by its message's time.
"""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import PureWindowsPath
from typing import Any

from optimizer.clients.opencode.database import conversation_tables, database_files
from optimizer.clients.stores import Loaded, Replied, Row, StoreAccess, StoredConversation, Typed

_SESSIONS = """
    SELECT session.id, directory, parent_id, first, last
    FROM (SELECT session_id, min(rowid) AS first, max(rowid) AS last FROM part GROUP BY session_id)
    JOIN session ON session.id = session_id
    WHERE time_updated >= ? ORDER BY time_created
"""
# Most of a database is the output of other tools and the differences that a message made, which stay in SQLite.
_PARTS = """
    SELECT message.time_created, message.id,
        CASE WHEN json_valid(message.data) THEN json_remove(message.data, '$.summary.diffs') ELSE message.data END,
        part.id, part.data
    FROM part CROSS JOIN message ON message.id = part.message_id
    WHERE part.session_id = ? AND part.rowid BETWEEN ? AND ? AND CASE WHEN json_valid(part.data) THEN
        coalesce(json_extract(part.data, '$.type'), '') NOT IN (
            'agent', 'compaction', 'file', 'patch', 'reasoning', 'retry', 'snapshot', 'step-finish', 'step-start',
            'subtask'
        ) AND coalesce(json_extract(part.data, '$.tool'), 'skill') = 'skill'
    ELSE 1 END
"""
_AFTER_BODY = re.compile(r"Base directory for this skill: (.+)\nRelative paths in this skill .*")
_QUOTED = re.compile(r'"((?:\\"|[^"])*)"')


def conversations(access: StoreAccess) -> Iterator[StoredConversation]:
    since = access.since.timestamp() * 1000 if access.since else 0
    for file in database_files(access.home):
        try:
            with conversation_tables(file) as tables:
                for session, folder, parent, first, last in tables.execute(_SESSIONS, [since]).fetchall():
                    conversation = StoredConversation(session, folder, parent or "")
                    messages = _messages(tables.execute(_PARTS, [session, first, last]), access)
                    access.read_each(messages, _SessionReader(conversation, access).read)
                    yield conversation
        except (OSError, sqlite3.Error):
            access.unread["unreadable_store"] += 1


def _messages(parts: Iterable[tuple[int, str, str, str, str]], access: StoreAccess) -> Iterator[Row]:
    """The rows that `_PARTS` selects, in order, as messages that hold their `parts`."""
    for (_, _, data), own in groupby(sorted(parts), key=lambda part: part[:3]):
        for message in access.rows_in([data]):
            message["parts"] = access.rows_in([part[-1] for part in own])
            yield message


class _SessionReader:
    def __init__(self, conversation: StoredConversation, access: StoreAccess) -> None:
        self._records, self._access = conversation.records, access
        self._texts: list[str] = []
        self._time: Any = None

    def read(self, message: Row) -> None:
        self._texts, self._time = [], message["time"]["created"]
        self._access.read_each(message["parts"], self._part)
        text = "\n".join(self._texts).strip()
        if text and message["role"] == "user":
            self._request(text)
        elif text and not message.get("summary"):
            self._records.append(Replied(text))

    def _part(self, part: Row) -> None:
        if part["type"] == "text":
            if not (part.get("synthetic") or part.get("ignored")):
                self._texts.append(part["text"])
        elif (state := part["state"])["status"] == "completed":
            folder = state.get("metadata", {}).get("dir", "")
            self._records.append(Loaded(f"{self._time}:{part['callID']}", self._time, state["input"]["name"], folder))

    def _request(self, text: str) -> None:
        """For `/name`, the stored text is the skill's body, two lines about its folder, and then the arguments."""
        key = f"{self._time}:{hash(text)}"
        if body_end := _AFTER_BODY.search(text):
            name = PureWindowsPath(folder := body_end[1].strip()).name  # This takes either kind of slash.
            command = f"/{name} {_as_typed(text[body_end.end() :].strip())}".strip()
            self._records += [Typed(key, self._time, command), Loaded(key, self._time, name, folder, by_hand=True)]
        else:
            self._records.append(Typed(key, self._time, _as_typed(text)))


def _as_typed(text: str) -> str:
    """`opencode run` puts quotes around an argument that has a space."""
    return quoted[1].replace('\\"', '"') if " " in text and (quoted := _QUOTED.fullmatch(text)) else text
