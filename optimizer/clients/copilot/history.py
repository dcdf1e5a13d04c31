"""Writes a query's earlier turns as a stored session, which Copilot CLI can resume with no request for them."""

import uuid
from pathlib import Path

from optimizer.clients.history import session_id, write_rows
from optimizer.clients.protocol import Task

_TIME = "2025-01-01T00:00:00Z"


def write_history(task: Task, copilot_home: Path) -> None:
    """Store the session, as if it had taken place in the trial folder."""
    start = {"sessionId": session_id(task), "version": 1, "producer": "copilot-agent", "copilotVersion": "0.0.0"}
    start |= {"startTime": _TIME, "context": {"cwd": str(task.folder)}}
    events: list[tuple[str, object]] = [("session.start", start)]
    for at, message in enumerate(task.history):
        reply = {"messageId": str(at), "toolRequests": []} if message.role == "assistant" else {}
        events.append((f"{message.role}.message", {"content": message.content, **reply}))
    ids = [None, *(str(uuid.uuid4()) for _ in events)]
    rows = (
        {"type": kind, "data": data, "id": ids[at + 1], "parentId": ids[at], "timestamp": _TIME}
        for at, (kind, data) in enumerate(events)
    )
    write_rows(copilot_home / "session-state" / session_id(task) / "events.jsonl", rows)
