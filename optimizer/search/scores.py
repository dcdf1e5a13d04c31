"""How candidates stand against the original, on each side of the split and on both together."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Generic

from optimizer.search.results import CandidateStatus, Goal
from optimizer.trials.compare import DIGITS, balanced_weights
from optimizer.trials.measurements import Cell, Measurements, Question, V

Rank = tuple[float, ...]
"""What candidates are sorted by. The highest is the best."""


class SplitScores(Generic[V]):
    """The scores on one side of the split. Read them only once the original is measured.

    These scores choose a candidate, and never decide a verdict. A query that is unknown for the candidate or for the
    original counts for neither.
    """

    def __init__(self, table: Measurements[V], original: V, questions: Sequence[Question]) -> None:
        self.table = table
        self.original = original
        self.questions = tuple(questions)

    def cells(self, candidates: Iterable[V]) -> list[Cell[V]]:
        return self.table.cells(candidates, self.questions)

    def untried(self, candidate: V) -> list[Question]:
        client = self.table.clients[0]
        return [question for question in self.questions if (candidate, question, client) not in self.table.votes]

    def disputed(self, cells: Iterable[Cell[V]]) -> list[Cell[V]]:
        """The cells whose vote is the opposite of the original's."""
        passed = self.table.passed
        return [cell for cell in cells if {passed(cell), passed(cell.under(self.original))} == {True, False}]

    def score(self, candidate: V, client: str) -> float | None:
        """Balanced accuracy over the known votes. None unless every query was tried."""
        if self.untried(candidate):
            return None
        known = self._known_votes(candidate, client)
        return round(sum(weight for _, weight, passed in known if passed), DIGITS) if known else None

    def leads(self, candidate: V) -> list[float]:
        """Each client's lead over the original. An untried query counts as passed, so the lead can only fall."""
        leads = []
        for client, originals in self._original_votes.items():
            lead = 0.0
            for question, weight, before in originals:
                after = self.table.votes.get(Cell(candidate, question, client), True)
                lead += 0 if after is None else weight * (after - before)
            leads.append(round(lead, DIGITS))
        return leads

    def rank(self, candidate: V) -> Rank:
        """The most that a candidate can score on its worst client, and then as a mean over the clients."""
        scores = [score + lead for score, lead in zip(self._original_scores, self.leads(candidate), strict=True)]
        return round(min(scores), DIGITS), round(fmean(scores), DIGITS)

    @cached_property
    def failures(self) -> set[Question]:
        """The queries that the original fails on some client, which are the only ones where a candidate can gain."""
        return {question for votes in self._original_votes.values() for question, _, passed in votes if not passed}

    def _known_votes(self, variant: V, client: str) -> list[tuple[Question, float, bool]]:
        """Each query whose vote is known, with its weight in the score and that vote."""
        votes = {question: self.table.passed(Cell(variant, question, client)) for question in self.questions}
        weights = balanced_weights([question for question, passed in votes.items() if passed is not None])
        return [(question, weight, bool(votes[question])) for question, weight in weights.items()]

    @cached_property
    def _original_votes(self) -> dict[str, list[tuple[Question, float, bool]]]:
        return {client: self._known_votes(self.original, client) for client in self.table.clients}

    @cached_property
    def _original_scores(self) -> list[float]:
        return [sum(weight for _, weight, passed in votes if passed) for votes in self._original_votes.values()]


@dataclass(frozen=True)
class Selection(Generic[V]):
    """The scores on both sides, and the rules by which they put candidates in order."""

    train: SplitScores[V]
    held_out: SplitScores[V]
    goal: Goal
    size: Callable[[V], int]
    """Of two candidates that score the same, the smaller wins."""
    may_tie: Callable[[V], bool]
    """Whether a candidate needs only to be no worse than the original, though the goal is `better`."""
    by_estimate: bool
    """The judge is an estimate. It never varies, so a lead on train is real, and may break a tie."""

    @property
    def table(self) -> Measurements[V]:
        return self.train.table

    @property
    def original(self) -> V:
        return self.train.original

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.train.questions + self.held_out.questions

    @cached_property
    def noise(self) -> float:
        """How often the original's first two trials of a query disagree, which is the variance of a paired change.

        Later repeats may be run only where those two differ, so they would overstate it.
        """
        outcomes = map(self.table.known, self.table.cells([self.original], self.questions))
        return fmean([known[0] != known[1] for known in outcomes if len(known) > 1] or [0])

    def error(self, queries: int) -> float:
        """The standard error that repeats alone give a lead over this many queries. It is 0 for a steady client."""
        return math.sqrt(self.noise / queries / len(self.table.clients))

    def overall(self, train: float, held_out: float) -> float:
        """One figure for both sides, each weighing as much as its number of queries."""
        total = train * len(self.train.questions) + held_out * len(self.held_out.questions)
        return round(total / len(self.questions), DIGITS)

    def objection(self, candidate: V) -> CandidateStatus | None:
        """Why a candidate cannot win, however its untried queries go."""
        train, held_out = self.train.leads(candidate), self.held_out.leads(candidate)
        if len(train) > 1 and min(*held_out, *map(self.overall, train, held_out)) < 0:
            return "hurts_client"
        if self.goal != "better" or (max(held_out) <= 0 and self.may_tie(candidate)):
            return "worse_on_train" if min(train) < 0 else "beaten" if min(held_out) < 0 else None
        return "beaten" if max(held_out) <= 0 else None

    def rank(self, candidate: V, tie_break: Rank = ()) -> Rank:
        """By held-out score, then by `tie_break`, then by size. Where the goal is `shortest`, size comes first."""
        tie_break = self.train.rank(candidate) if self.by_estimate else tie_break
        score, shortness = (*self.held_out.rank(candidate), *tie_break), -self.size(candidate)
        return (shortness, *score) if self.goal == "shortest" else (*score, shortness)
