"""The one comparison of two variants on the same questions: what was fixed, what was broken, and the gain."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from optimizer.scoring import paired
from optimizer.scoring.intervals import Interval
from optimizer.trials.measurements import Cell, Measurements, Question, V

DIGITS = 9
"""Sums of weights are rounded to this many digits, so that equal scores compare as equal."""


class Measured(NamedTuple):
    """One variant's score on one question, from 0 to 1."""

    value: float | None
    """The mean of the known scores. None unless most of them are known."""
    lowest: float
    highest: float
    """The mean of all, had every unknown score been 0, or 1."""

    @classmethod
    def of(cls, scores: Sequence[float | None]) -> "Measured":
        """From the score of each trial, or from a single vote. None is unknown."""
        known = [score for score in scores if score is not None]
        total, unknown = math.fsum(known), len(scores) - len(known)
        value = total / len(known) if len(known) > unknown else None
        return cls(value, total / len(scores), (total + unknown) / len(scores))


VariantScores = Mapping[tuple[Question, str], Measured]
"""One variant's scores, by question and client."""


def by_vote(table: Measurements[V], variant: V, questions: Sequence[Question]) -> VariantScores:
    """Score each question that was tried as passed or failed."""
    return {cell[1:]: Measured.of([table.votes[cell]]) for cell in _tried(table, variant, questions)}


def by_rate(table: Measurements[V], variant: V, questions: Sequence[Question]) -> VariantScores:
    """Score each question that was tried by the share of its trials that went right."""
    return {cell[1:]: Measured.of(table.outcomes(cell)) for cell in _tried(table, variant, questions)}


@dataclass(frozen=True)
class Gains:
    """The change in the score, on each client and in each group of questions. The two labels weigh the same."""

    by_client: Mapping[str, float]
    groups: Sequence[paired.GroupChange]

    @cached_property
    def mean(self) -> float:
        return round(sum(group.change for group in self.groups), DIGITS)


@dataclass(frozen=True)
class Comparison:
    fixed: tuple[Question, ...]
    broken: tuple[Question, ...]
    """The questions whose score rose, or fell, on any client."""
    unknown: tuple[Question, ...]
    """Those that have no score on one side. They are in neither list above, and not in `gain`."""
    compared: tuple[Question, ...]
    """Those that have a score on both sides."""
    gain: Gains
    worst_case: Gains
    """The gain had every unknown trial gone against the change. Only this may pass a gate or decide a verdict."""

    @cached_property
    def p_value(self) -> float:
        """How often a gain as large as the worst case would arise by chance. The test is one-sided, by group."""
        return paired.p_value(self.worst_case.groups)

    @cached_property
    def interval(self) -> Interval | None:
        """A 95% interval for the gain on questions like these. None where no question has a score on both sides."""
        if not self.gain.groups:
            return None
        _, low, high = paired.interval(self.gain.groups)
        return min(low, self.gain.mean), max(high, self.gain.mean)


def compare(before: VariantScores, after: VariantScores) -> Comparison:
    """Compare two variants on the questions and clients that both were tried on."""
    both = {place: (old, after[place]) for place, old in before.items() if place in after}
    changes = {
        place: round(new.value - old.value, DIGITS)
        for place, (old, new) in both.items()
        if old.value is not None and new.value is not None
    }
    return Comparison(
        fixed=_questions(place for place, change in changes.items() if change > 0),
        broken=_questions(place for place, change in changes.items() if change < 0),
        unknown=_questions(place for place in both if place not in changes),
        compared=_questions(changes),
        gain=_gains(changes),
        worst_case=_gains({place: round(new.lowest - old.highest, DIGITS) for place, (old, new) in both.items()}),
    )


def balanced_weights(questions: Sequence[Question]) -> dict[Question, float]:
    """Each question's part in balanced accuracy: the labels that are present share the score equally."""
    counts = Counter(question.should_trigger for question in questions)
    return {question: 1 / (len(counts) * counts[question.should_trigger]) for question in questions}


def _gains(changes: Mapping[tuple[Question, str], float]) -> Gains:
    parts: dict[str, list[paired.GroupChange]] = {}
    for client in dict.fromkeys(client for _, client in changes):
        weights = balanced_weights([question for question, each in changes if each == client])
        parts[client] = [
            paired.GroupChange(question.group, weight, weight * changes[question, client])
            for question, weight in weights.items()
        ]
    return Gains(
        by_client={client: round(sum(part.change for part in each), DIGITS) for client, each in parts.items()},
        groups=paired.by_group(part for each in parts.values() for part in each),
    )


def _tried(table: Measurements[V], variant: V, questions: Sequence[Question]) -> list[Cell[V]]:
    return [cell for cell in table.cells([variant], questions) if cell in table.votes]


def _questions(places: Iterable[tuple[Question, str]]) -> tuple[Question, ...]:
    return tuple(dict.fromkeys(question for question, _ in places))
