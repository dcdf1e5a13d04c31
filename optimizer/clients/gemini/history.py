"""Writes a query's earlier turns as a session file that Gemini CLI can go on from."""

from datetime import UTC, datetime
from pathlib import Path

from optimizer.clients.protocol import Task
from optimizer.clients.traces import write_json_lines
from optimizer.queries.model import Message

_TYPES = {"user": "user", "assistant": "gemini"}
_WORD_JOINER = "\u2060"


def write_history(task: Task) -> Path:
    """The file for `--session-file`."""
    now = datetime.now(UTC).isoformat()
    header = {"sessionId": task.session_id, "projectHash": "trial", "startTime": now, "lastUpdated": now}
    rows = (
        {"id": f"earlier-{at}", "timestamp": now, "type": _TYPES[message.role], "content": [{"text": _text(message)}]}
        for at, message in enumerate(task.history)
    )
    return write_json_lines(task.scratch / "history.jsonl", (header, *rows))


def _text(message: Message) -> str:
    """The client drops a user's message that starts like one of its commands, so an invisible character goes first."""
    like_a_command = message.role == "user" and message.content.lstrip().startswith(("/", "?"))
    return _WORD_JOINER + message.content if like_a_command else message.content
