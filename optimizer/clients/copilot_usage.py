"""Reads Copilot CLI's token counts from its OpenTelemetry file.

The trace holds none, and `--usage-output-file` is written only at exit, which a trial that is stopped never reaches.
"""

import time
from pathlib import Path

from optimizer.clients.events import Used
from optimizer.clients.traces import json_lines

_PATIENCE_SECONDS = 0.5
_POLL_SECONDS = 0.002
_COUNTS = ("input_tokens", "output_tokens", "cache_read.input_tokens")


class UsageLog:
    def __init__(self, file: Path) -> None:
        self._file = file
        self.variables = {"COPILOT_OTEL_FILE_EXPORTER_PATH": str(file), "OTEL_BSP_SCHEDULE_DELAY": "1"}

    def after(self, replies: int) -> Used | None:
        """The usage so far. A reply's span is written a moment after the reply, so this waits for it briefly."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while len(calls := self._calls()) < replies and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if not any(map(any, calls)):
            return None
        input_tokens, output_tokens, cached_tokens = map(sum, zip(*calls, strict=True))
        return Used(input_tokens, output_tokens, cached_tokens)

    def _calls(self) -> list[tuple[int, ...]]:
        if not self._file.exists():
            return []
        with self._file.open(encoding="utf-8", errors="replace") as lines:
            spans = [record.get("attributes", {}) for record in json_lines(lines) if record.get("type") == "span"]
        return [
            tuple(int(span.get(f"gen_ai.usage.{count}", 0)) for count in _COUNTS)
            for span in spans
            if span.get("gen_ai.operation.name") == "chat"
        ]
