"""Writes a query's earlier turns as a stored session, which Codex can fork with no request for them."""

from pathlib import Path

from optimizer.clients.protocol import Task
from optimizer.clients.traces import write_json_lines

_TIME = "2025-01-01T00:00:00Z"
_FILE = "sessions/2025/01/01/rollout-2025-01-01T00-00-00-{}.jsonl"
_TEXT_TYPES = {"user": "input_text", "assistant": "output_text"}


def write_history(task: Task, codex_home: Path) -> None:
    """Store the session, as if it had taken place in the trial folder."""
    session, folder = task.session_id, str(task.folder)
    start = {"id": session, "timestamp": _TIME, "cwd": folder, "originator": "codex_exec", "cli_version": "0"}
    messages = (
        {"type": "message", "role": each.role, "content": [{"type": _TEXT_TYPES[each.role], "text": each.content}]}
        for each in task.history
    )
    rows = [
        ("session_meta", start),
        ("event_msg", {"type": "task_started", "turn_id": "earlier"}),
        *(("response_item", message) for message in messages),
        # Without this, Codex tells the model that the user interrupted it.
        ("event_msg", {"type": "task_complete", "turn_id": "earlier"}),
    ]
    stamped = ({"timestamp": _TIME, "type": kind, "payload": payload} for kind, payload in rows)
    write_json_lines(codex_home / _FILE.format(session), stamped)
