"""Reads what Copilot CLI's trace lacks from its OpenTelemetry file and its log.

`--usage-output-file` would give token counts too, but only at exit, which a stopped trial never reaches.
"""

import re
import time
from collections.abc import Callable
from pathlib import Path

from optimizer.clients.events import Used
from optimizer.clients.traces import Json, json_lines

_PATIENCE_SECONDS = 0.5
_POLL_SECONDS = 0.002
_COUNTS = ("input_tokens", "output_tokens", "cache_read.input_tokens", "cache_write.input_tokens")
_FAILED_REQUEST = re.compile(r"Model provider request failed (\{.*\})$", re.MULTILINE)


class Logs:
    def __init__(self, scratch: Path) -> None:
        self._spans, self._folder = scratch / "spans.jsonl", scratch / "logs"
        self.variables = {"COPILOT_OTEL_FILE_EXPORTER_PATH": str(self._spans), "OTEL_BSP_SCHEDULE_DELAY": "1"}
        self.flag = f"--log-dir={self._folder}"

    def after(self, replies: int) -> tuple[Used | None, str]:
        """The usage of so many replies, and the reason why the last one ended."""
        spans = _awaited(self._replies, replies)
        counts = [sum(int(span.get(f"gen_ai.usage.{name}", 0)) for span in spans) for name in _COUNTS]
        used = Used(counts[0], counts[1], counts[2], cache_writes=counts[3]) if any(counts) else None
        return used, _stop_reason(spans[replies - 1]) if len(spans) >= replies else ""

    def retry_after(self) -> float | None:
        """The wait that the service asked for as it refused the last request."""
        waits = [failure.get("retry_after_ms") for failure in _awaited(self._failures, 1)]
        return waits[-1] / 1000 if waits and waits[-1] else None

    def _replies(self) -> list[Json]:
        if not self._spans.exists():
            return []
        with self._spans.open(encoding="utf-8", errors="replace") as lines:
            spans = [record.get("attributes", {}) for record in json_lines(lines) if record.get("type") == "span"]
        return [span for span in spans if span.get("gen_ai.operation.name") == "chat" and _stop_reason(span) != "error"]

    def _failures(self) -> list[Json]:
        texts = (file.read_text(encoding="utf-8", errors="replace") for file in self._folder.glob("*.log"))
        return [failure for text in texts for failure in json_lines(_FAILED_REQUEST.findall(text))]


def _awaited(read: Callable[[], list[Json]], count: int) -> list[Json]:
    """A file's entries. They are written a moment after the trace tells of them, so this waits briefly for `count`."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while len(entries := read()) < count and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return entries


def _stop_reason(span: Json) -> str:
    return str(next(iter(span.get("gen_ai.response.finish_reasons", ())), ""))
