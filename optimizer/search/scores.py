"""How candidates stand against the original, on each side of the split and on both together."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Generic

from optimizer.search.pool import DraftPool
from optimizer.search.results import CandidateStatus, Goal
from optimizer.trials.compare import DIGITS, balanced_weights
from optimizer.trials.measurements import Cell, Measurements, Question, V

Rank = tuple[float, ...]
"""What candidates are sorted by. The highest is the best."""

_REAL_WEIGHT = 3
"""How many other queries one real request is worth, in the choice among candidates."""

_KnownVotes = list[tuple[Question, float, bool]]
"""Each query whose vote is known, with its weight in the score and that vote."""


class SplitScores(Generic[V]):
    """The scores on one side of the split. Read them only once the original is measured.

    These scores choose a candidate, and never decide a verdict. A query that is unknown for the candidate or for the
    original counts for neither. A drafted near miss that the original has not met counts as passed by it.
    """

    def __init__(self, table: Measurements[V], original: V, questions: Sequence[Question]) -> None:
        self.table = table
        self.original = original
        self.questions = tuple(questions)
        """Drafts may be added, and taken away again."""
        self._originals: tuple[object, dict[str, _KnownVotes]] = None, {}

    def cells(self, candidates: Iterable[V]) -> list[Cell[V]]:
        return self.table.cells(candidates, self.questions)

    def untried(self, candidate: V) -> list[Question]:
        return self.table.untried(candidate, self.questions)

    def losses(self, cells: Iterable[Cell[V]]) -> list[Cell[V]]:
        """The cells that fail where the original passes."""
        passed = self.table.passed
        return [cell for cell in cells if passed(cell) is False and passed(cell.under(self.original))]

    def score(self, candidate: V, client: str) -> float | None:
        """Balanced accuracy over the known votes. None unless every query was tried."""
        if self.untried(candidate):
            return None
        known = self._known_votes(candidate, client)
        return round(sum(weight for _, weight, passed in known if passed), DIGITS) if known else None

    def leads(self, candidate: V, real_weight: int = 1) -> list[float]:
        """Each client's lead over the original. An untried query counts as passed, so the lead can only fall."""
        leads = []
        for client, originals in self._original_votes.items():
            lead = 0.0
            for question, weight, before in originals:
                after = self.table.votes.get(Cell(candidate, question, client), True)
                lead += 0 if after is None else weight * (real_weight if question.real else 1) * (after - before)
            leads.append(round(lead, DIGITS))
        return leads

    def rank(self, candidate: V, real_weight: int = 1) -> Rank:
        """The most that a candidate can score on its worst client, and then as a mean over the clients."""
        originals = (sum(weight for _, weight, passed in votes if passed) for votes in self._original_votes.values())
        scores = [score + lead for score, lead in zip(originals, self.leads(candidate, real_weight), strict=True)]
        return round(min(scores), DIGITS), round(fmean(scores), DIGITS)

    def preference(self, candidate: V) -> Rank:
        """What orders candidates. It is as `rank`, except that fixing or breaking a real request counts for more."""
        return self.rank(candidate, _REAL_WEIGHT)

    @property
    def failures(self) -> list[Question]:
        """The queries that the original fails on some client, which are the only ones where a candidate can gain."""
        failed = (question for votes in self._original_votes.values() for question, _, passed in votes if not passed)
        return list(dict.fromkeys(failed))

    def _known_votes(self, variant: V, client: str) -> _KnownVotes:
        votes = {question: self.table.votes.get(Cell(variant, question, client), True) for question in self.questions}
        weights = balanced_weights([question for question, passed in votes.items() if passed is not None])
        return [(question, weight, bool(votes[question])) for question, weight in weights.items()]

    @property
    def _original_votes(self) -> dict[str, _KnownVotes]:
        """By client. A repeat can change a vote, so they are worked out again after each batch of trials."""
        if self._originals[0] != (now := (self.table.batches, self.questions)):
            self._originals = now, {client: self._known_votes(self.original, client) for client in self.table.clients}
        return self._originals[1]


@dataclass(frozen=True)
class Rules(Generic[V]):
    """What a search looks for, and what it may know of a candidate beside its trials."""

    size: Callable[[V], int]
    """Of two candidates that score the same, the smaller wins."""
    goal: Goal = "better"
    by_estimate: bool = False
    """The judge is an estimate. It never varies, so a lead on train is real, and may break a tie."""
    may_tie: Callable[[V], bool] = lambda candidate: False
    """Whether a candidate needs only to be no worse than the original, though the goal is `better`."""
    by_user: Callable[[V], bool] = lambda candidate: False
    """The user's own candidates all reach held-out, however they do on train."""
    is_an_order: Callable[[V], bool] = lambda candidate: False
    """Whether a candidate was written to press the agent, and so is the likelier to take near misses."""

    def must_win(self, candidate: V) -> bool:
        return self.goal == "better" and not self.may_tie(candidate)

    def is_screened(self, candidate: V) -> bool:
        """Whether train decides if a candidate reaches held-out."""
        return self.must_win(candidate) and not self.by_user(candidate)


@dataclass(frozen=True)
class Selection(Generic[V]):
    """The scores on both sides, and how they put candidates in order."""

    train: SplitScores[V]
    held_out: SplitScores[V]
    rules: Rules[V]
    pool: DraftPool

    @property
    def table(self) -> Measurements[V]:
        return self.train.table

    @property
    def original(self) -> V:
        return self.train.original

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.train.questions + self.held_out.questions

    def overall(self, train: float, held_out: float) -> float:
        """One figure for both sides, each weighing as much as its number of queries."""
        total = train * len(self.train.questions) + held_out * len(self.held_out.questions)
        return round(total / len(self.questions), DIGITS)

    def objection(self, candidate: V) -> CandidateStatus | None:
        """Why a candidate cannot win, however its untried queries go."""
        train, held_out = self.train.leads(candidate), self.held_out.leads(candidate)
        if len(train) > 1 and min(*held_out, *map(self.overall, train, held_out)) < 0:
            return "hurts_client"
        if self.rules.goal != "better" or (max(held_out) <= 0 and self.rules.may_tie(candidate)):
            return "worse_on_train" if min(train) < 0 else "beaten" if min(held_out) < 0 else None
        return "beaten" if max(held_out) <= 0 else None

    def rank(self, candidate: V, *, then_by_train: bool = False) -> Rank:
        """By held-out score, then by size. Where the goal is `shortest`, size comes first."""
        tie_break = self.train.preference(candidate) if then_by_train or self.rules.by_estimate else ()
        score, shortness = (*self.held_out.preference(candidate), *tie_break), -self.rules.size(candidate)
        return (shortness, *score) if self.rules.goal == "shortest" else (*score, shortness)
