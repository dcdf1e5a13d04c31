"""What each client has cost, and the limits on it."""

import threading
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from optimizer.base.documents import Record
from optimizer.base.errors import InputError, LimitReached
from optimizer.clients.tokens import weight
from optimizer.trials.session import Session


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

    @staticmethod
    def total(parts: Collection["ClientSpend"]) -> "ClientSpend":
        """Its cost is unknown where that of any part that paid for something is."""
        used = [each for each in parts if each.trials or each.writer_calls]
        costs = [each.usd for each in used if each.usd is not None]
        return ClientSpend(
            trials=sum(each.trials for each in used),
            cached=sum(each.cached for each in parts),
            writer_calls=sum(each.writer_calls for each in used),
            tokens=sum(each.tokens or 0 for each in used) or None,
            usd=round(sum(costs), 6) if costs and len(costs) == len(used) else None,
            usd_estimated=any(each.usd_estimated for each in used),
        )


class Spend(ClientSpend):
    clients: dict[str, ClientSpend] = {}  # noqa: RUF012
    whole_run: ClientSpend | None = None
    """Where this invocation went on with a stopped run: the total of all its parts."""

    @classmethod
    def of_all(cls, spends: Iterable["Spend"]) -> "Spend":
        """What several jobs spent together, in this invocation."""
        shares: dict[str, list[ClientSpend]] = {}
        for spend in spends:
            for label, share in spend.clients.items():
                shares.setdefault(label, []).append(share)
        return cls.of({label: ClientSpend.total(each) for label, each in shares.items()})

    @classmethod
    def of(cls, clients: dict[str, ClientSpend]) -> "Spend":
        return cls(**dict(ClientSpend.total(clients.values())), clients=clients)


class ReportsNoCost(InputError):
    """A limit on cost was set for a client that reports none."""


class Prices:
    """Learns a client's rate from the sessions that report their cost."""

    def __init__(self, sessions: Iterable[Session] = ()) -> None:
        self._usd = self._weight = 0.0
        self._output_tokens = self._turns = 0
        self.highest: float | None = None
        for session in sessions:
            self.learn(session)

    def learn(self, session: Session) -> None:
        if (usage := session.usage) and usage.usd:
            self._usd += usage.usd
            self._weight += weight(usage, session.model)
            self.highest = max(self.highest or 0, usage.usd)
            if not usage.unfinished:
                self._output_tokens += usage.output_tokens
                self._turns += session.turns

    def of(self, session: Session) -> float | None:
        """What a session cost, or is estimated to have. None while there is no price to go by."""
        cost = self.so_far(session)
        if session.failure and session.failure.kind == "timeout":  # The service may have worked on, unseen.
            return max(cost or 0, self.highest) if self.highest else cost
        if cost is not None:
            return cost
        return 0 if session.failure and not (session.usage and session.usage.input_tokens) else self.highest

    def so_far(self, session: Session) -> float | None:
        """The cost that a session reported, else that of its tokens."""
        usage = session.usage
        if usage is None or usage.usd or not self._weight:
            return (usage and usage.usd) or None
        if usage.unfinished and self._turns:
            usual = round(self._output_tokens / self._turns * (session.turns + 1))
            usage = replace(usage, output_tokens=max(usage.output_tokens, usual))
        return weight(usage, session.model) * self._usd / self._weight or None


def spend_on(sessions: Iterable[tuple[str, Session]], label: str) -> ClientSpend:
    """What one client's sessions cost, given each with its kind."""
    budget = ClientBudget(label, None, None)
    for kind, session in sessions:
        budget.settle(budget.reserve(kind), session)
    return budget.spend()


@dataclass(eq=False)
class Reservation:
    """The room that is kept for one running session."""

    kind: str
    usd: float


class ClientBudget:
    """What one client has spent in this invocation, and its limits.

    A session starts only if one as dear as the dearest so far would still fit, beside those that are running. One that
    turns out dearer takes each further turn only if that fits too.
    """

    def __init__(self, label: str, max_trials: int | None, max_cost: float | None) -> None:
        self._label = label
        self._max_trials = max_trials
        self._max_cost = max_cost
        self._changed = threading.Condition()
        self._running: list[Reservation] = []
        self._trials = self._earlier_trials = self._writer_calls = self._tokens = 0
        self._usd = self._dearest = 0.0
        self._estimated = False
        self._unpriced: list[Session] = []
        self._priced_kinds: set[str] = set()
        self.prices = Prices()
        self.cached = 0
        self._sharing = [self]

    def share_limit(self, other: "ClientBudget") -> None:
        """Count this client's cost and the other's towards one `max_cost`."""
        self._sharing = other._sharing
        if self not in self._sharing:
            self._sharing.append(self)

    def follow(self, earlier: "ClientBudget") -> None:
        """Count what an earlier job of this command spent on the client towards the limits, and keep its prices."""
        self.share_limit(earlier)
        self._earlier_trials = earlier._earlier_trials + earlier._trials
        self.prices, self._dearest = earlier.prices, earlier._dearest
        self._unpriced, self._priced_kinds = earlier._unpriced, earlier._priced_kinds

    def reserve(self, kind: str) -> Reservation:
        """Make room for one session of this kind. Raises `LimitReached` where there is none."""
        with self._changed:
            while self._running and not self._affordable(kind):
                self._changed.wait()
            is_trial = kind != "complete"
            if is_trial and self._max_trials is not None and self._earlier_trials + self._trials >= self._max_trials:
                raise self._stop(f"--max-trials {self._max_trials}")
            if self._max_cost is not None and not self.prices.highest and any(not s.failure for s in self._unpriced):
                raise ReportsNoCost(
                    f"{self._label} reports no cost, so --max-cost cannot hold. Its first session is saved.",
                    "Limit the run with --max-trials instead.",
                )
            if not self._affordable(kind):
                raise self._out_of_money()
            self._running.append(Reservation(kind, self._next_price))
            self._trials += is_trial
            self._writer_calls += not is_trial
            return self._running[-1]

    def release(self, reservation: Reservation) -> None:
        """Give back the room of a session that never started."""
        with self._changed:
            self._trials -= reservation.kind != "complete"
            self._writer_calls -= reservation.kind == "complete"
            self.settle(reservation, None)

    def affords_turn(self, reservation: Reservation, so_far: Session) -> bool:
        """Whether a running session may take another turn, if that costs as much as its earlier ones did."""
        with self._changed:
            needed = (self.prices.so_far(so_far) or 0) * (1 + 1 / so_far.turns)
            if self._max_cost is None or needed <= reservation.usd:
                return True
            reservation.usd = needed
            self._dearest = max(self._dearest, needed)
            return self._fits(sum(each.usd for each in self._running))

    def settle(self, reservation: Reservation, session: Session | None) -> None:
        """Count the cost of a session that was reserved. It is None where the session was interrupted."""
        with self._changed:
            self._running.remove(reservation)
            self._changed.notify_all()
            if session is None:
                return
            self._tokens += session.usage.input_tokens + session.usage.output_tokens if session.usage else 0
            if not session.failure:
                self._priced_kinds.add(reservation.kind)
            self.prices.learn(session)
            self._unpriced.append(session)
            # A session that ended before any had shown a price is counted as soon as one has.
            while self._unpriced and (cost := self.prices.of(self._unpriced[-1])) is not None:
                usage = self._unpriced.pop().usage
                self._usd += cost
                self._dearest = max(self._dearest, cost)
                self._estimated |= cost != 0 and not (usage and usage.usd == cost and not usage.unfinished)

    def spend(self) -> ClientSpend:
        return ClientSpend(
            trials=self._trials,
            cached=self.cached,
            writer_calls=self._writer_calls,
            tokens=self._tokens or None,
            usd=round(self._usd, 6) or None,
            usd_estimated=self._estimated and bool(self._usd),
        )

    def _affordable(self, kind: str) -> bool:
        if self._max_cost is None:
            return True
        if self._running and not (self._next_price and kind in self._priced_kinds):
            return False  # Until a session of this kind has shown its price, they go one at a time.
        if not self._next_price:
            return self._spent < self._max_cost
        return self._fits(sum(max(each.usd, self._next_price) for each in self._running) + self._next_price)

    def _fits(self, usd: float) -> bool:
        return self._max_cost is None or self._spent + usd <= self._max_cost + 1e-9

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
