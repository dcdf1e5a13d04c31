"""How candidates stand against the original on one side of the split."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Generic

from optimizer.search.ledger import Cell, Ledger
from optimizer.search.seam import C, Case

DIGITS = 9
"""Sums of weights are rounded to this, so that equal scores compare as equal."""


def balanced_weights(cases: Sequence[Case]) -> dict[Case, float]:
    """Each query's part in balanced accuracy: the labels present share the score equally."""
    counts = Counter(case.should_trigger for case in cases)
    return {case: 1 / (len(counts) * counts[case.should_trigger]) for case in cases}


class Board(Generic[C]):
    """Leads are paired: a query that is unknown for either text counts for neither, so a crash never gains a point.

    Read it only once the original is measured.
    """

    def __init__(self, ledger: Ledger[C], original: C, cases: Sequence[Case], clients: Sequence[str]) -> None:
        self.ledger = ledger
        self.original = original
        self.cases = tuple(cases)
        self.clients = tuple(clients)

    def cells(self, candidates: Iterable[C], cases: Sequence[Case] | None = None) -> list[Cell[C]]:
        cases = self.cases if cases is None else cases
        return [(each, case, client) for each in candidates for case in cases for client in self.clients]

    def order(self, texts: Iterable[C]) -> list[Case]:
        """The queries that tell most first: the original's failures, then by how often these texts got them wrong."""
        texts = list(texts)

        def rightness(case: Case) -> tuple[bool, float]:
            known = [outcome for cell in self.cells(texts, [case]) for outcome in self.ledger.known(cell)]
            return case not in self.failures, mean(known or [True])

        return sorted(self.cases, key=rightness)

    def untried(self, candidate: C) -> list[Case]:
        return [case for case in self.cases if (candidate, case, self.clients[0]) not in self.ledger.votes]

    def unknown(self, candidate: C, client: str) -> int:
        return sum(self.ledger.votes.get((candidate, case, client), True) is None for case in self.cases)

    def disputed(self, cells: Iterable[Cell[C]]) -> list[Cell[C]]:
        """The cells whose vote is the opposite of the original's."""
        passed = self.ledger.passed
        return [cell for cell in cells if {passed(cell), passed((self.original, *cell[1:]))} == {True, False}]

    def score(self, candidate: C, client: str) -> float | None:
        """Balanced accuracy over the known votes. None unless every query was tried."""
        if self.untried(candidate):
            return None
        votes = {case: self.ledger.passed((candidate, case, client)) for case in self.cases}
        weights = balanced_weights([case for case, passed in votes.items() if passed is not None])
        return round(sum(weight for case, weight in weights.items() if votes[case]), DIGITS) if weights else None

    def leads(self, candidate: C) -> list[float]:
        """Each client's lead over the original. An untried query counts as passed, so until the end it is a ceiling."""
        leads = []
        for client, stakes in self._stakes.items():
            lead = 0.0
            for case, weight, before in stakes:
                after = self.ledger.votes.get((candidate, case, client), True)
                lead += 0 if after is None else weight * (after - before)
            leads.append(round(lead, DIGITS))
        return leads

    def rank(self, leads: Sequence[float]) -> tuple[float, float]:
        """The worst client's score, then the mean, of a candidate with these leads."""
        scores = [base + lead for base, lead in zip(self._bases, leads, strict=True)]
        return round(min(scores), DIGITS), round(mean(scores), DIGITS)

    @cached_property
    def failures(self) -> set[Case]:
        """The queries that the original fails on some client: the only ones where a candidate can gain."""
        return {case for stakes in self._stakes.values() for case, _, passed in stakes if not passed}

    @cached_property
    def _stakes(self) -> dict[str, list[tuple[Case, float, bool]]]:
        """For each client, the queries known for the original, with their weight and its vote."""
        stakes = {}
        for client in self.clients:
            votes = {case: self.ledger.passed((self.original, case, client)) for case in self.cases}
            weights = balanced_weights([case for case, passed in votes.items() if passed is not None])
            stakes[client] = [(case, weight, bool(votes[case])) for case, weight in weights.items()]
        return stakes

    @cached_property
    def _bases(self) -> list[float]:
        return [sum(weight for _, weight, passed in stakes if passed) for stakes in self._stakes.values()]


def mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)
