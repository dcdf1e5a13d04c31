"""Receives the OpenTelemetry events of one Codex session, which say what its JSON lines leave out."""

import contextlib
import json
import queue
import secrets
import threading
from collections.abc import Iterator

from optimizer.clients.protocol import Process
from optimizer.clients.receiver import receiving
from optimizer.clients.traces import Json, json_lines


class Telemetry:
    """An event is a flat mapping of its attributes, among them `event.name`."""

    def __init__(self) -> None:
        self._route = f"/{secrets.token_hex(16)}"
        self._records: queue.SimpleQueue[Json | None] = queue.SimpleQueue()

    @contextlib.contextmanager
    def listening(self) -> Iterator[str]:
        """The URL for Codex to export to. No other program can guess it."""
        with receiving(self._receive) as address:
            yield address + self._route

    def merged_with(self, process: Process) -> Iterator[Json]:
        """The events and the process's JSON lines, as they come. Codex exits only once its last event is taken."""
        threading.Thread(target=self._pump, args=(process,), daemon=True).start()
        return iter(self._records.get, None)

    def _receive(self, path: str, body: bytes) -> None:
        if path == self._route:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                for event in _exported_events(json.loads(body)):
                    self._records.put(event)

    def _pump(self, process: Process) -> None:
        try:
            for record in json_lines(process.lines()):
                self._records.put(record)
        finally:
            self._records.put(None)


def _exported_events(export: Json) -> Iterator[Json]:
    for resource in export["resourceLogs"]:
        for scope in resource["scopeLogs"]:
            for record in scope["logRecords"]:
                # A value is wrapped in the name of its type: {"stringValue": "x"}.
                attributes = (item for item in record.get("attributes", ()) if item.get("value"))
                yield {item["key"]: next(iter(item["value"].values())) for item in attributes}
