"""When a session is out of time."""

import time

from optimizer.clients.protocol import Process

DEFAULT_LIMITS = {"trigger": (300.0, 1800.0), "complete": (600.0, 1800.0), "run": (900.0, 3600.0)}
"""The seconds of silence, and the seconds in all, that each kind of task is allowed where no `--timeout` is given.

Slow sessions are mostly misses, so a short limit on the whole would raise recall. Most clients print nothing while the
model thinks, which can take minutes.
"""

_SECONDS_BETWEEN_LOOKS = 1


def limits_in_words(kind: str) -> str:
    silence, overall = DEFAULT_LIMITS[kind]
    return f"{silence:g} of silence, or {overall:g} in all"


class Deadline:
    """One session's time. `timeout` is the user's limit on the whole session, and then the only one."""

    def __init__(self, kind: str, timeout: float | None) -> None:
        self._silence, self.overall = DEFAULT_LIMITS[kind] if timeout is None else (timeout, timeout)
        self._started = self._heard = self._looked = time.monotonic()
        self._processes: list[Process] = []
        self._errors: list[str] = []

    def heard(self) -> None:
        """The client has given a sign of life."""
        self._heard = time.monotonic()

    def listen_to(self, process: Process) -> None:
        """Take what this process adds to its standard error as a sign of life."""
        self._processes.append(process)
        self._errors.append("")

    def missed(self) -> str | None:
        """Which limit has passed, as a sentence. None while there is time."""
        now = time.monotonic()
        if now - self._started > self.overall:
            return f"No answer within {self.overall:g} s."
        if now - max(self._heard, self._looked) > min(_SECONDS_BETWEEN_LOOKS, self._silence / 2):
            errors, self._looked = [process.stderr for process in self._processes], now
            if errors != self._errors:
                self._errors, self._heard = errors, now
        return f"The client was silent for {self._silence:g} s." if now - self._heard > self._silence else None
