"""What the clients share in storing a query's earlier turns as a session of their own."""

import json
import uuid
from collections.abc import Iterable
from pathlib import Path

from optimizer.clients.protocol import Task


def session_id(task: Task) -> str:
    """An id that all of one worker's trials have. Some clients put it in the prompt, or choose a cache by it."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, task.scratch.as_uri()))


def write_rows(file: Path, rows: Iterable[object]) -> Path:
    """Write a file of JSON lines, and return it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return file
