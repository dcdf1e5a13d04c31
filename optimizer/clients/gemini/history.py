"""Writes a conversation's earlier turns as a session file that Gemini CLI can go on from."""

import json
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime

from optimizer.queries.model import Message

_TYPES = {"user": "user", "assistant": "gemini"}
_WORD_JOINER = "\u2060"


def session_file(history: Sequence[Message]) -> str:
    """The text of a file for `--session-file`."""
    now = datetime.now(UTC).isoformat()
    header = {"sessionId": str(uuid.uuid4()), "projectHash": "trial", "startTime": now, "lastUpdated": now}
    rows = (
        {"id": f"earlier-{at}", "timestamp": now, "type": _TYPES[message.role], "content": [{"text": _text(message)}]}
        for at, message in enumerate(history)
    )
    return "".join(f"{json.dumps(row)}\n" for row in (header, *rows))


def _text(message: Message) -> str:
    """The client drops a user's message that starts like one of its commands, so an invisible character goes first."""
    like_a_command = message.role == "user" and message.content.lstrip().startswith(("/", "?"))
    return _WORD_JOINER + message.content if like_a_command else message.content
