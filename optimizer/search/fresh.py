"""The fresh re-run: whether the winner's lead holds, and how large it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from optimizer.scoring import paired
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE
from optimizer.search.board import DIGITS, balanced_weights, mean
from optimizer.search.ledger import Ledger, TooManyUnknown
from optimizer.search.outcome import Gain
from optimizer.search.seam import C, Case
from optimizer.search.selection import Selection

LEAN_FRESH_RUNS = 2
"""Of each text in a round. The lean schedule takes a second round where the first is too close to call."""

_Place = tuple[Case, str]
"""A query and a client."""


@dataclass(frozen=True)
class Rerun(Generic[C]):
    """The winner against the original, in trials that took no part in choosing it."""

    ledger: Ledger[C]
    selection: Selection[C]
    winner: C
    confirm: Sequence[Case]
    """Fresh queries. With none, the held-out ones are run again."""
    compared: int
    """How many candidates the held-out queries chose among."""

    def holds(self) -> bool:
        """Run the trials, and say whether they bear the selection out."""
        rules = self.selection.rules
        every = [(case, client) for case in self._cases for client in self._clients]
        runs = rules.runs if rules.schedule == "full" else min(rules.runs, LEAN_FRESH_RUNS)
        error = self.selection.error(len(self._cases))
        if rules.schedule == "full" or self.confirm or rules.goal != "better":
            self._run(every, runs)
            slack = error / math.sqrt(runs)
            return self._lead > slack and self._harmless if rules.goal == "better" else self._harmless

        board = self.selection.held_out
        disputed = [(case, client) for _, case, client in board.disputed(board.cells([self.winner]))]
        self._run(disputed, runs)
        if -error < self._lead <= 0:
            self._run(disputed, 2 * runs)
        if self._lead > 0 and self.gain().p_value <= paired.ALPHA:
            # A lead that could be confirmed is tested on every query, with none taken for a tie.
            self._run(every, 1)
        return self._lead > 0 and self._harmless

    def gain(self) -> Gain:
        pairs = {client: self._pairs(client) for client in self._clients}
        groups = self._groups()
        measured = round(sum(group.change for group in groups), DIGITS)
        compared = 1 if self.confirm else self.compared
        centre, low, high = paired.interval(groups)
        # The winner was picked for suiting the held-out queries, and new trials of the same ones cannot undo that.
        value = measured if self.confirm else min(centre, measured)
        known = {cell: len(self.ledger.known(cell)) for cell in self.selection.held_out.cells(self._texts, self._cases)}
        return Gain(
            source="confirm" if self.confirm else "held_out",
            measured=measured,
            value=value,
            low=min(low, value),
            high=max(high, measured),
            p_value=min(1.0, paired.p_value(groups) * compared),
            compared=compared,
            queries=len({case for client in self._clients for case in self._changes(client)}),
            groups=len(groups),
            rerun=len({case for (_, case, _), trials in known.items() if trials}),
            trials=sum(known.values()),
            by_client={client: round(sum(pair.change for pair in each), DIGITS) for client, each in pairs.items()},
        )

    def more_queries(self) -> int | None:
        """About how many fresh queries would settle it."""
        groups = self._groups()
        needed = paired.groups_to_settle(groups)
        return needed and 5 * math.ceil(needed * len(self._cases) / len(groups) / 5)

    @property
    def _cases(self) -> Sequence[Case]:
        return self.confirm or self.selection.held_out.cases

    @property
    def _clients(self) -> Sequence[str]:
        return self.selection.held_out.clients

    @property
    def _texts(self) -> tuple[C, C]:
        return self.selection.held_out.original, self.winner

    @property
    def _lead(self) -> float:
        return round(sum(group.change for group in self._groups()), DIGITS)

    @property
    def _harmless(self) -> bool:
        """No client lost more than its repeats can account for."""
        slack = self.selection.error(len(self._cases)) * math.sqrt(len(self._clients))
        return all(round(sum(p.change for p in self._pairs(client)) + slack, DIGITS) >= 0 for client in self._clients)

    def _run(self, places: Sequence[_Place], times: int) -> None:
        self.ledger.repeat([(text, *place) for place in places for text in self._texts], times, "fresh re-run")
        for client in self._clients:
            # A query that was already unknown in selection has been counted there.
            asked = {case for case, each in places if each == client and (self.confirm or self._judged(case, client))}
            lost = len(asked - self._changes(client).keys())
            if lost > MAX_UNKNOWN_SHARE * len(self._cases) or 0 < lost == len(asked):
                raise TooManyUnknown(client, lost, len(asked), "queries in the fresh re-run")

    def _judged(self, case: Case, client: str) -> bool:
        """Whether selection has a vote for both texts."""
        return all(self.selection.held_out.ledger.passed((text, case, client)) is not None for text in self._texts)

    def _changes(self, client: str) -> dict[Case, float]:
        """The change in the share of right trials, for each query known for both. One that tied may not be re-run."""
        changes = {}
        for case in self._cases:
            before, after = (self.ledger.known((text, case, client)) for text in self._texts)
            if before and after:
                changes[case] = mean(after) - mean(before)
            elif (self.winner, case, client) not in self.ledger.votes and self._judged(case, client):
                changes[case] = 0.0
        return changes

    def _pairs(self, client: str) -> list[paired.GroupChange]:
        changes = self._changes(client)
        weights = balanced_weights(list(changes))
        return [
            paired.GroupChange(case.group, weights[case], weights[case] * change) for case, change in changes.items()
        ]

    def _groups(self) -> list[paired.GroupChange]:
        return paired.by_group(pair for client in self._clients for pair in self._pairs(client))
