"""What each client has cost, and the limits on it."""

import threading
from collections.abc import Iterable

from optimizer.base.documents import Record
from optimizer.base.errors import InputError, LimitReached
from optimizer.clients.events import Used
from optimizer.trials.session import Session

# Relative prices, used only to scale a reported cost to a session that was stopped before it reported its own.
_CACHED_WEIGHT = 0.1
_OUTPUT_WEIGHT = 5


class ClientSpend(Record):
    trials: int = 0
    """Paid in this invocation, with controls and retries."""
    cached: int = 0
    writer_calls: int = 0
    tokens: int | None = None
    """Those that the client reported. Some report none for a session that was stopped early."""
    usd: float | None = None
    usd_estimated: bool = False
    """Some sessions reported no cost, and were priced at the rate of those that did."""


class Spend(ClientSpend):
    clients: dict[str, ClientSpend] = {}  # noqa: RUF012
    whole_run: ClientSpend | None = None
    """Where this invocation went on with a stopped run: the total of all its parts."""

    @classmethod
    def of(cls, clients: dict[str, ClientSpend]) -> "Spend":
        """The total. Its cost is unknown where that of any client that was used is."""
        used = [each for each in clients.values() if each.trials or each.writer_calls]
        costs = [each.usd for each in used if each.usd is not None]
        return cls(
            trials=sum(each.trials for each in used),
            cached=sum(each.cached for each in clients.values()),
            writer_calls=sum(each.writer_calls for each in used),
            tokens=sum(each.tokens or 0 for each in used) or None,
            usd=round(sum(costs), 6) if costs and len(costs) == len(used) else None,
            usd_estimated=any(each.usd_estimated for each in used),
            clients=clients,
        )


class Prices:
    """Learns a client's rate from the sessions that report their cost."""

    def __init__(self, sessions: Iterable[Session] = ()) -> None:
        self._usd = self._weight = 0.0
        self.highest: float | None = None
        for session in sessions:
            self.learn(session)

    def learn(self, session: Session) -> None:
        if session.usage and session.usage.usd:
            self._usd += session.usage.usd
            self._weight += _weight(session.usage)
            self.highest = max(self.highest or 0, session.usage.usd)

    def of(self, session: Session) -> float | None:
        if session.usage and session.usage.usd:
            return session.usage.usd
        if session.usage and self._weight and _weight(session.usage):
            return _weight(session.usage) * self._usd / self._weight
        return 0 if session.failure else self.highest


def spend_on(sessions: Iterable[tuple[str, Session]], label: str) -> ClientSpend:
    """What one client's sessions cost, given each with its kind."""
    budget = ClientBudget(label, None, None)
    for kind, session in sessions:
        budget.reserve(trial=kind != "complete")
        budget.settle(session)
    return budget.spend()


class ClientBudget:
    """What one client has spent in this invocation, and its limits.

    A session starts only if one as dear as the dearest so far would still fit, beside those that are running.
    """

    def __init__(self, label: str, max_trials: int | None, max_cost: float | None) -> None:
        self._label = label
        self._max_trials = max_trials
        self._max_cost = max_cost
        self._changed = threading.Condition()
        self._in_flight = self._trials = self._writer_calls = self._tokens = 0
        self._usd = self._dearest = 0.0
        self._estimated = self._unpriced = False
        self.prices = Prices()
        self.cached = 0
        self._sharing = [self]

    def share_limit(self, other: "ClientBudget") -> None:
        """Count this client's cost and the other's towards one `max_cost`."""
        self._sharing = other._sharing
        self._sharing.append(self)

    def reserve(self, *, trial: bool) -> None:
        """Make room for one trial or writer call. Raises `LimitReached` where there is none."""
        with self._changed:
            while self._in_flight and not self._affordable():
                self._changed.wait()
            if trial and self._max_trials is not None and self._trials >= self._max_trials:
                raise self._stop(f"--max-trials {self._max_trials}")
            if self._max_cost is not None and self._unpriced and not self.prices.highest:
                raise InputError(
                    f"{self._label} reports no cost, so --max-cost cannot hold. Its first session is saved.",
                    "Limit the run with --max-trials instead.",
                )
            if not self._affordable():
                raise self._out_of_money()
            self._in_flight += 1
            self._trials += trial
            self._writer_calls += not trial

    def settle(self, session: Session | None) -> None:
        """Count the cost of a session that was reserved. It is None where the session was interrupted."""
        with self._changed:
            self._in_flight -= 1
            self._changed.notify_all()
            if session is None:
                return
            self.prices.learn(session)
            cost = self.prices.of(session)
            self._usd += cost or 0
            self._dearest = max(self._dearest, cost or 0)
            self._unpriced |= cost is None
            self._estimated |= cost != 0 and not (session.usage and session.usage.usd)
            self._tokens += session.usage.input_tokens + session.usage.output_tokens if session.usage else 0

    def spend(self) -> ClientSpend:
        return ClientSpend(
            trials=self._trials,
            cached=self.cached,
            writer_calls=self._writer_calls,
            tokens=self._tokens or None,
            usd=round(self._usd, 6) or None,
            usd_estimated=self._estimated and bool(self._usd),
        )

    def _affordable(self) -> bool:
        if self._max_cost is None:
            return True
        if not self._next_price:  # Until one session has shown a price, they go one at a time.
            return not self._in_flight and self._spent < self._max_cost
        return self._spent + (self._in_flight + 1) * self._next_price <= self._max_cost + 1e-9

    @property
    def _spent(self) -> float:
        return sum(budget._usd for budget in self._sharing)

    @property
    def _next_price(self) -> float:
        return max(self._dearest, self.prices.highest or 0)

    def _out_of_money(self) -> LimitReached:
        limit = f"--max-cost {self._max_cost:g}"
        if self._next_price > (self._max_cost or 0):
            return LimitReached(
                f"Stopped {self._label} at {limit}: one session can cost ${self._next_price:.4f}. "
                "Finished trials are saved.",
                "Raise the limit to go on.",
            )
        return self._stop(f"{limit}, having spent ${self._spent:.4f}")

    def _stop(self, limit: str) -> LimitReached:
        return LimitReached(
            f"Stopped {self._label} at {limit}. Finished trials are saved.",
            "Run the same command again to go on, or raise the limit.",
        )


def _weight(usage: Used) -> float:
    uncached = usage.input_tokens - usage.cached_tokens
    return uncached + _CACHED_WEIGHT * usage.cached_tokens + _OUTPUT_WEIGHT * usage.output_tokens
