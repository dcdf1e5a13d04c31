"""The fresh re-run: whether the winner's lead holds, and how large it is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Literal

from optimizer.scoring import paired
from optimizer.search.board import DIGITS, balanced_weights, mean
from optimizer.search.ledger import Ledger
from optimizer.search.outcome import Gain
from optimizer.search.seam import C, Case

SCEPTIC_GROUPS = 4
"""The winner was picked for suiting the held-out queries, and fresh trials of the same queries cannot undo that.

Its gain is therefore counted as if this many more groups had shown no difference.
"""


@dataclass(frozen=True)
class Rerun(Generic[C]):
    """Two texts compared in fresh trials. The number of repeats is fixed beforehand, so rates are unbiased."""

    ledger: Ledger[C]
    original: C
    winner: C
    cases: Sequence[Case]
    clients: Sequence[str]

    def run(self, cells: Sequence[tuple[Case, str]], times: int) -> None:
        both = [(text, case, client) for case, client in cells for text in (self.original, self.winner)]
        self.ledger.repeat(both, times, "fresh re-run")

    def changes(self, client: str) -> dict[Case, float]:
        """The change in the share of right trials, for each query that is known for both."""
        changes = {}
        for case in self.cases:
            before, after = (self.ledger.known((text, case, client)) for text in (self.original, self.winner))
            if before and after:
                changes[case] = mean(after) - mean(before)
        return changes

    def leads(self) -> list[float]:
        """Each client's lead so far. A query not yet run, or unknown, counts as a tie."""
        weights = balanced_weights(self.cases)
        return [
            round(sum(weights[case] * change for case, change in self.changes(client).items()), DIGITS)
            for client in self.clients
        ]

    def gain(self, source: Literal["held_out", "confirm"], compared: int) -> tuple[Gain, int | None]:
        """The gain, and about how many fresh queries would settle it."""
        pairs = {client: self._pairs(client) for client in self.clients}
        groups = paired.by_group(pair for each in pairs.values() for pair in each)
        measured = round(sum(group.change for group in groups), DIGITS)
        discounted = source == "held_out" and measured > 0
        low, high = paired.interval(groups)
        known = {case for client in self.clients for case in self.changes(client)}
        value = measured * len(groups) / (len(groups) + SCEPTIC_GROUPS * discounted)
        texts = (self.original, self.winner)
        gain = Gain(
            source=source,
            measured=measured,
            value=value,
            low=min(low, value),
            high=max(high, value),
            p_value=min(1.0, paired.p_value(groups) * compared),
            compared=compared,
            queries=len(known),
            groups=len(groups),
            trials=sum(len(self.ledger.known((t, case, c))) for t in texts for case in known for c in self.clients),
            by_client={client: round(sum(pair.change for pair in each), DIGITS) for client, each in pairs.items()},
        )
        needed = paired.groups_to_settle(groups)
        return gain, needed and 5 * math.ceil(needed * len(known) / len(groups) / 5)

    def _pairs(self, client: str) -> list[paired.Pair]:
        changes = self.changes(client)
        weights = balanced_weights(list(changes))
        return [paired.Pair(case.group, weights[case], weights[case] * change) for case, change in changes.items()]
