"""Writes a query's earlier turns as a stored session, which Codex can fork with no request for them."""

import json
from collections.abc import Sequence
from pathlib import Path

from optimizer.queries.model import Message

SESSION_ID = "00000000-0000-4000-8000-000000000001"

_TIME = "2025-01-01T00:00:00Z"
_FILE = f"sessions/2025/01/01/rollout-2025-01-01T00-00-00-{SESSION_ID}.jsonl"
_TEXT_TYPES = {"user": "input_text", "assistant": "output_text"}


def write_history(history: Sequence[Message], codex_home: Path, folder: Path) -> None:
    """Store the session `SESSION_ID`, as if it had taken place in `folder`."""
    start = {"id": SESSION_ID, "timestamp": _TIME, "cwd": str(folder), "originator": "codex_exec", "cli_version": "0"}
    messages = (
        {"type": "message", "role": each.role, "content": [{"type": _TEXT_TYPES[each.role], "text": each.content}]}
        for each in history
    )
    rows = [
        ("session_meta", start),
        ("event_msg", {"type": "task_started", "turn_id": "earlier"}),
        *(("response_item", message) for message in messages),
        # Without this, Codex tells the model that the user interrupted it.
        ("event_msg", {"type": "task_complete", "turn_id": "earlier"}),
    ]
    file = codex_home / _FILE
    file.parent.mkdir(parents=True)
    lines = (json.dumps({"timestamp": _TIME, "type": kind, "payload": payload}) for kind, payload in rows)
    file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
