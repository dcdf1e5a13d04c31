"""Which candidate gets the next trials, and which one wins.

The lean schedule is a best-first search. An untried query counts as passed, so a candidate's score is a ceiling that
can only fall. Trials go to the highest ceiling, and the first candidate to finish on top cannot be overtaken.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic

from optimizer.search.board import DIGITS, Board, mean
from optimizer.search.outcome import Status
from optimizer.search.seam import C, Case, Rules

_FEWEST_IN_WAVE = 4
_MOST_WAVES = 6

_Key = tuple[float, ...]


@dataclass(frozen=True)
class Selection(Generic[C]):
    train: Board[C]
    held_out: Board[C]
    rules: Rules
    size: Callable[[C], int]
    noise: float
    """How often two trials of one query disagree under the original: the variance of a paired difference."""

    def error(self, queries: int) -> float:
        """The standard error that repeats alone give a lead over this many queries. 0 for a steady client."""
        return math.sqrt(self.noise / queries / len(self.train.clients))

    def overall(self, train: float, held_out: float) -> float:
        """One figure for both sides, each weighing as its number of queries."""
        sizes = len(self.train.cases), len(self.held_out.cases)
        return round((train * sizes[0] + held_out * sizes[1]) / sum(sizes), DIGITS)

    def screen(self, field: Sequence[C], leader: C) -> C:
        """The best text on train: the leader, unless one of the field beats it."""

        def key(each: C) -> _Key:
            return *self.train.rank(self.train.leads(each)), each == leader

        order = self.train.order([self.train.original, leader, *field])
        return self._best_first([leader, *field], key, lambda _: True, order, "train") or leader

    def choose(self, field: Sequence[C]) -> C | None:
        """The best on held-out to which there is no objection. It is measured on every query of both sides."""
        texts = [self.train.original, *field]
        held_out = self.held_out.order(texts)
        gains = len(self.held_out.failures)
        order = [*held_out[:gains], *self.train.order(texts), *held_out[gains:]]
        return self._best_first(field, self._key, lambda each: not self.objection(each), order, "held-out")

    def objection(self, candidate: C) -> Status | None:
        """Why a candidate cannot win, however its untried queries go."""
        train, held_out = self.train.leads(candidate), self.held_out.leads(candidate)
        overall = list(map(self.overall, train, held_out))
        if len(overall) > 1 and min(*held_out, *overall) < 0:
            return "hurts_client"
        if self.rules.goal != "better":
            return "worse_on_train" if min(train) < 0 else "beaten" if min(held_out) < 0 else None
        if max(held_out) <= 0:
            return "beaten"
        return "worse_on_train" if self.rules.schedule == "lean" and mean(overall) <= 0 else None

    def _key(self, candidate: C) -> _Key:
        rank: _Key = self.held_out.rank(self.held_out.leads(candidate))
        if self.rules.schedule == "lean" and self.noise:
            # Single trials of a noisy client tie by luck, and train is paid for already.
            rank += self.train.rank(self.train.leads(candidate))
        shortness = -self.size(candidate)
        return (shortness, *rank) if self.rules.goal == "shortest" else (*rank, shortness)

    def _best_first(
        self,
        field: Sequence[C],
        key: Callable[[C], _Key],
        viable: Callable[[C], bool],
        order: Sequence[Case],
        phase: str,
    ) -> C | None:
        ledger = self.train.ledger
        # A wave's size is fixed by the set, never by --jobs, so any number of workers pays for the same trials.
        width = max(_FEWEST_IN_WAVE, len(order) // _MOST_WAVES)
        keys = {each: key(each) for each in field if viable(each)}
        while keys:
            best = max(keys, key=keys.__getitem__)
            ahead = [each for each in keys if keys[each][:-1] == keys[best][:-1]]
            untried = {each: {*self.train.untried(each), *self.held_out.untried(each)} for each in ahead}
            waves = {each: [case for case in order if case in untried[each]][:width] for each in ahead}
            if not waves[best]:
                return best
            cells = [cell for each, cases in waves.items() for cell in self.train.cells([each], cases)]
            ledger.sample(cells, phase)
            if self.rules.goal != "better" or len(self.train.clients) > 1:
                # Here one loss is enough to refuse a text, so it has to be a vote and not a slip.
                ledger.settle(self.train.disputed(cells), phase)
            keys |= {each: key(each) for each in ahead}
            keys = {each: value for each, value in keys.items() if each not in ahead or viable(each)}
        return None
