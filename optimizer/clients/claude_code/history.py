"""Writes a query's earlier turns as a stored session, which Claude Code can resume with no request for them."""

import uuid
from datetime import UTC, datetime
from pathlib import Path

from optimizer.clients.protocol import Task
from optimizer.clients.traces import write_json_lines
from optimizer.queries.model import Message


def write_history(task: Task) -> Path:
    """The file for `--resume`."""
    shared = {"sessionId": task.session_id, "timestamp": datetime.now(UTC).isoformat()}
    ids = [None, *(str(uuid.uuid4()) for _ in task.history)]
    rows = (
        {"type": turn.role, "uuid": own, "parentUuid": parent, "message": _stored(turn), **shared}
        for turn, parent, own in zip(task.history, ids, ids[1:], strict=False)
    )
    return write_json_lines(task.scratch / "history.jsonl", rows)


def _stored(turn: Message) -> dict[str, object]:
    return {"role": turn.role, "content": [{"type": "text", "text": turn.content}]}
