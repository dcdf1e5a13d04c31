"""Receives Codex's OpenTelemetry events on loopback.

`codex exec --json` marks no model turns, gives usage only at the very end, and leaves out both a skill named as
`$skill` and any command that the sandbox refused in part. The events have all of these, in order.
"""

import contextlib
import json
import queue
import secrets
import socketserver
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from optimizer.clients.protocol import Process
from optimizer.clients.traces import json_lines

_POLL_SECONDS = 0.02


class Telemetry(socketserver.ThreadingTCPServer):
    """A receiver for one session. An event is a flat mapping of its attributes, among them `event.name`."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.route = f"/{secrets.token_hex(16)}"
        self.url = f"http://127.0.0.1:{self.server_address[1]}{self.route}"
        self.records: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        """A session is often stopped in the middle of an export."""

    def merged_with(self, process: Process) -> Iterator[dict[str, Any]]:
        """The events and the process's JSON lines, as they come. Codex exits only once its last event is taken."""
        threading.Thread(target=self._pump, args=(process,), daemon=True).start()
        return iter(self.records.get, None)

    def _pump(self, process: Process) -> None:
        try:
            for record in json_lines(process.lines()):
                self.records.put(record)
        finally:
            self.records.put(None)


class _Handler(BaseHTTPRequestHandler):
    server: Telemetry
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == self.server.route:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for event in _events(json.loads(body)):
                    self.server.records.put(event)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *args: object) -> None:
        pass


def _events(export: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for resource in export["resourceLogs"]:
        for scope in resource["scopeLogs"]:
            for record in scope["logRecords"]:
                # A value is wrapped in the name of its type: {"stringValue": "x"}.
                attributes = (item for item in record.get("attributes", ()) if item.get("value"))
                yield {item["key"]: next(iter(item["value"].values())) for item in attributes}
