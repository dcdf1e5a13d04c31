"""What `--verbose` shows: each client command and its outcome, with no credential."""

import contextlib
import itertools
import logging
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console

from optimizer.base.secrets import HIDDEN, SECRET_NAME, without_secrets
from optimizer.base.text import clip

_log = logging.getLogger("optimizer.sessions")
_numbers = itertools.count(1)

_SECRET_FLAG = re.compile(rf"-[\w-]*{SECRET_NAME}", re.IGNORECASE)
_SECRET_SETTING = re.compile(rf"({SECRET_NAME}[\w.-]*\W?\s*[=:]).*", re.IGNORECASE | re.DOTALL)
_LOGIN_IN_ADDRESS = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SHORTEST_SECRET = 6
_SHOWN_CHARS = 200


class SessionLog:
    """The lines about one session. They share a number, since sessions run side by side."""

    def __init__(self, client: str, prompt: str) -> None:
        self._name = f"#{next(_numbers)} {client}"
        self._prompt = prompt
        self._environments: list[Mapping[str, str]] = [os.environ]

    def command(self, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        """Log a command. Its environment is never shown, and serves only to find the secrets to hide."""
        if _log.isEnabledFor(logging.INFO):
            self._environments.append(environment)
            _log.info("%s runs: %s", self._name, shlex.join(self._shown_arguments(argv)))

    def outcome(self, what: str, seconds: float) -> None:
        """Log how the session ended. It takes one line, even where it quotes a client's traceback."""
        if _log.isEnabledFor(logging.INFO):
            asked = clip(self._without_secrets(self._prompt), 80)
            on_one_line = " ".join(self._without_secrets(what).split())
            _log.info('%s %s in %.1f s, for "%s"', self._name, on_one_line, seconds, asked)

    def _shown_arguments(self, argv: Sequence[str]) -> list[str]:
        return [
            HIDDEN if _SECRET_FLAG.fullmatch(before) else clip(self._without_secrets(argument), _SHOWN_CHARS)
            for before, argument in itertools.pairwise(("", *argv))
        ]

    def _without_secrets(self, text: str) -> str:
        """Hide the value of each secret variable, a login in an address, and all that follows a secret setting."""
        text = without_secrets(text, self._environments, _SHORTEST_SECRET)
        return _SECRET_SETTING.sub(rf"\1{HIDDEN}", _LOGIN_IN_ADDRESS.sub(HIDDEN, text))


class _ConsoleHandler(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        self._console.print(self.format(record), soft_wrap=True)


@contextlib.contextmanager
def showing_sessions(console: Console) -> Iterator[None]:
    """Print each record on the console, above any progress bar that it is showing."""
    handler, level = _ConsoleHandler(console), _log.level
    _log.addHandler(handler)
    _log.setLevel(logging.INFO)
    try:
        yield
    finally:
        _log.removeHandler(handler)
        _log.setLevel(level)
