"""Shows the log of client sessions, for `--verbose`."""

import contextlib
import logging
from collections.abc import Iterator

from rich.console import Console

SESSIONS_LOG = logging.getLogger("optimizer.sessions")
"""Each client command and its outcome is logged here at INFO, with credentials removed."""


class _ConsoleHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(self.format(record), soft_wrap=True)


@contextlib.contextmanager
def showing_sessions(console: Console) -> Iterator[None]:
    """Print each record on the console, above any progress bar that it is showing."""
    handler, level = _ConsoleHandler(console), SESSIONS_LOG.level
    SESSIONS_LOG.addHandler(handler)
    SESSIONS_LOG.setLevel(logging.INFO)
    try:
        yield
    finally:
        SESSIONS_LOG.removeHandler(handler)
        SESSIONS_LOG.setLevel(level)
