"""What the readers of clients' output share: JSON lines, and the ways in which a session fails."""

import contextlib
import json
import math
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from optimizer.clients.events import Failed, FailureKind
from optimizer.clients.protocol import Process

Json = Mapping[str, Any]
"""One JSON object from a client."""

_KINDS: Mapping[int, FailureKind] = {
    401: "auth",
    403: "auth",
    408: "timeout",
    409: "server",
    429: "rate_limit",
    529: "rate_limit",
}
_STDERR_CHARS = 500


def json_lines(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    """The lines that are JSON objects. Banners, warnings and a line cut short are passed over."""
    for line in lines:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            yield value


def write_json_lines(file: Path, rows: Iterable[object]) -> Path:
    """Write a file of JSON lines, such as a stored session with a query's earlier turns, and return it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return file


def failure_kind(status: int | None) -> FailureKind:
    """What an HTTP status means for a trial. None stands for a request that got no answer."""
    if status is None:
        return "server"
    return _KINDS.get(status, "rejected" if 400 <= status < 500 else "server")


def kind_by_wording(wordings: Mapping[FailureKind, re.Pattern[str]], message: str) -> FailureKind | None:
    """The first kind of failure whose wording is in the message, for a client that gives no status."""
    return next((kind for kind, wording in wordings.items() if wording.search(message)), None)


def retry_after(header: object) -> float | None:
    """The seconds to wait, from the value of a `Retry-After` header: a number or a date. None for anything else."""
    with contextlib.suppress(ValueError):
        return max(0.0, seconds) if math.isfinite(seconds := float(str(header))) else None
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(str(header)).timestamp() - time.time())
    return None


def ended_early(process: Process) -> Failed:
    """The failure of a process whose output ended with no result in it."""
    code = process.wait()
    said = process.stderr.strip()[-_STDERR_CHARS:]
    reason = f"The client exited with code {code}" if code else "The client's output holds no result"
    return Failed("crash" if code else "unrecognised", f"{reason}: {said}" if said else f"{reason}.")
