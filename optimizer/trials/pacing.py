"""When one client may start its next session, given its service's rate limits and its plan's usage limits."""

import math
import threading
import time

from optimizer.base.errors import Interrupted, LimitReached
from optimizer.base.monitor import Monitor
from optimizer.clients.events import Quota
from optimizer.trials.session import Session
from optimizer.trials.settings import SpendSettings

CLOCK_MARGIN = 3.0
"""Seconds to wait beyond a limit's reset, in case this machine's clock is ahead."""

_POLL_SECONDS = 1


class Pacing:
    """Shared by all of a client's workers. Times are the wall clock's, which goes on while a laptop sleeps."""

    def __init__(self, label: str, settings: SpendSettings, monitor: Monitor) -> None:
        self.waits = settings.wait
        self.allows_overage = settings.allow_overage
        self._label = label
        self._may_ask = not settings.yes
        self._monitor = monitor
        self._deciding = threading.Lock()
        self._paused_until = 0.0
        self._overage: tuple[Quota, float] | None = None
        """The limit that stands in the way of the next session, and when the session that saw it began."""
        self._said: set[tuple[str, str]] = set()

    def await_turn(self) -> None:
        """Return once a session may start. Raises `LimitReached` where it would be overage that nobody agreed to."""
        with self._deciding:
            if self._overage:
                self._decide(*self._overage)
                self._overage = None
        while (until := self._paused_until) > time.time():
            self.sleep(until - time.time())
        self.sleep(0)

    def sleep(self, seconds: float) -> None:
        """Pause this worker alone."""
        until = time.time() + seconds
        while not self._monitor.cancelled.wait(min(max(until - time.time(), 0), _POLL_SECONDS)):
            if time.time() >= until:
                return
        raise Interrupted

    def pause(self, seconds: float, cause: str) -> None:
        """Pause every worker. Given a `cause`, tell the user, unless they know of a pause that ends about then."""
        with self._deciding:
            self._pause(seconds, cause)

    def learn(self, session: Session) -> None:
        """Take note of what a session saw of a usage limit."""
        if (quota := session.quota) is None:
            return
        with self._deciding:
            if quota.state != "near" and not self.allows_overage:
                self._overage = quota, time.time() - session.seconds
            else:
                self._warn(quota)

    def finish(self) -> None:
        """Tell of overage that only the run's last sessions met, and that so stopped nothing."""
        if self._overage:
            self._warn(self._overage[0])

    def _warn(self, quota: Quota) -> None:
        if (quota.state, quota.limit) not in self._said:
            self._said.add((quota.state, quota.limit))
            self._monitor.note(self._standing(quota))

    def _decide(self, quota: Quota, seen: float) -> None:
        standing, left = self._standing(quota), (quota.resets or 0) - time.time()
        if left <= 0 and seen < (quota.resets or 0):
            return  # The limit has been reset since.
        self._said.add((quota.state, quota.limit))
        if self.waits and left > 0:
            self._pause(left + CLOCK_MARGIN, f"would pay for overage beyond its plan's {quota.limit}")
        elif self._may_ask and self._monitor.ask(f"{standing} Go on, and pay for overage?"):
            self.allows_overage = True
        else:
            self._may_ask = False
            waiting = "Add --wait to sleep until then" if left > 0 else "Run the same command again later"
            raise LimitReached(
                f"Stopped. {standing} Finished trials are saved.", f"{waiting}, or add --allow-overage to pay for more."
            )

    def _pause(self, seconds: float, cause: str) -> None:
        until = time.time() + seconds
        if cause and until > self._paused_until + max(CLOCK_MARGIN, seconds / 4):
            self._monitor.note(
                f"{self._label} {cause}. Waiting until {in_words(until)}. Finished trials are saved if you stop."
            )
        self._paused_until = max(self._paused_until, until)

    def _standing(self, quota: Quota) -> str:
        limit = f"its plan's {quota.limit}"
        share = f"has used {quota.used:.0%} of {limit}" if quota.used else f"is near {limit}"
        standing = {
            "near": share,
            "overage_next": f"{share}, and would go on as paid overage",
            "overage": f"has reached {limit}, and is now on paid overage",
        }
        resets = f" The limit resets at {in_words(quota.resets)}." if quota.resets else ""
        return f"{self._label} {standing[quota.state]}.{resets}"


def in_words(moment: float) -> str:
    """A moment in local time, such as "17:30 on 4 March, in 2 h 5 min"."""
    left = min(moment - time.time(), 366 * 86_400)
    clock = time.localtime(max(time.time() + left, 0))
    hours, minutes = divmod(math.ceil(left / 60), 60)
    span = f"{left:.0f} s" if left < 90 else f"{hours} h {minutes} min" if hours else f"{minutes} min"
    return f"{clock.tm_hour:02}:{clock.tm_min:02} on {clock.tm_mday} {time.strftime('%B', clock)}" + (
        f", in {span}" if left > 0 else ""
    )
