"""Writes a query's earlier turns as a stored session, which Copilot CLI can resume with no request for them."""

import uuid
from pathlib import Path

from optimizer.clients.protocol import Task
from optimizer.clients.traces import write_json_lines

_TIME = "2025-01-01T00:00:00Z"


def write_history(task: Task, copilot_home: Path) -> None:
    """Store the session, as if it had taken place in the trial folder."""
    start = {"sessionId": task.session_id, "version": 1, "producer": "copilot-agent", "copilotVersion": "0.0.0"}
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
    write_json_lines(copilot_home / "session-state" / task.session_id / "events.jsonl", rows)
