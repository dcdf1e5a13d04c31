"""What a protocol module hands to the server.

A module in `protocols/` is found by itself, and defines:

    handles(path) -> bool                  whether a POST to this path is a model request of its kind
    read(path, body) -> Request
    respond(request, steps) -> Response
    error_body(error: HttpError) -> dict
    other(path, body) -> Response | None   optional: side routes, such as token counts. `body` is None for a GET
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Response:
    content_type: str
    chunks: Sequence[bytes]


def whole(document) -> Response:
    return Response("application/json", [json.dumps(document).encode()])


def stream(events: Iterable[dict | str], *, named: bool = False) -> Response:
    """Server-sent events. A string is sent as it is; `named` repeats each event's `type` in an `event:` line."""
    chunks = []
    for event in events:
        name = f"event: {event['type']}\n" if named else ""
        chunks.append(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())
    return Response("text/event-stream", chunks)
