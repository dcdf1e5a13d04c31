"""Pieces that every reader of a client's output needs."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from optimizer.clients.events import Failed, FailureKind
from optimizer.clients.protocol import Process

_KINDS: Mapping[int, FailureKind] = {
    401: "auth",
    403: "auth",
    408: "timeout",
    409: "server",
    429: "rate_limit",
    529: "rate_limit",
}
_MAIN_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "pattern", "path", "dir_path", "url", "query", "skill")
_DETAIL_CHARS = 200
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


def failure_kind(status: int | None) -> FailureKind:
    """What an HTTP status means for a trial. None is a request that got no answer."""
    if status is None:
        return "server"
    return _KINDS.get(status, "rejected" if 400 <= status < 500 else "server")


def main_argument(arguments: object) -> str:
    """The part of a tool call that tells a reader what the agent did."""
    if not isinstance(arguments, Mapping):
        return ""
    values = (*(arguments.get(name) for name in _MAIN_ARGUMENTS), *arguments.values())
    return next((value for value in values if value and isinstance(value, str)), "")[:_DETAIL_CHARS]


def ended_early(process: Process) -> Failed:
    """The failure of a process whose output ended with no result in it."""
    code = process.wait()
    said = process.stderr.strip()[-_STDERR_CHARS:]
    reason = f"The client exited with code {code}" if code else "The client's output holds no result"
    return Failed("crash" if code else "unrecognised", f"{reason}: {said}" if said else f"{reason}.")
