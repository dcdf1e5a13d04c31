"""Writes a query's earlier turns as a stored session, which Copilot CLI can resume with no request for them."""

import json
import uuid
from collections.abc import Sequence
from pathlib import Path

from optimizer.queries.model import Message

_TIME = "2025-01-01T00:00:00Z"


def write_history(history: Sequence[Message], session_id: str, copilot_home: Path, folder: Path) -> None:
    """Store the session, as if it had taken place in `folder`."""
    start = {"sessionId": session_id, "version": 1, "producer": "copilot-agent", "copilotVersion": "0.0.0"}
    start |= {"startTime": _TIME, "context": {"cwd": str(folder)}}
    events: list[tuple[str, object]] = [
        ("session.start", start | {"startTime": _TIME, "context": {"cwd": str(folder)}})
    ]
    for at, message in enumerate(history):
        reply = {"messageId": str(at), "toolRequests": []} if message.role == "assistant" else {}
        events.append((f"{message.role}.message", {"content": message.content, **reply}))
    ids = [None, *(str(uuid.uuid4()) for _ in events)]
    rows = (
        {"type": kind, "data": data, "id": ids[at + 1], "parentId": ids[at], "timestamp": _TIME}
        for at, (kind, data) in enumerate(events)
    )
    file = copilot_home / "session-state" / session_id / "events.jsonl"
    file.parent.mkdir(parents=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
