"""From trial counts to a vote for each query, and from votes to a confusion matrix."""

from collections.abc import Iterable
from dataclasses import dataclass

from optimizer.base.documents import Record

MAX_UNKNOWN_SHARE = 0.2


def vote(triggered: int, not_triggered: int, threshold: float, unknown: int = 0, runs: int = 0) -> bool | None:
    """Whether a query counts as triggering: its rate is at least the threshold. None where that is not known.

    Once a trial is unknown, the vote needs a majority of the planned `runs`, and must hold whatever the others were.
    """
    known = triggered + not_triggered
    if not unknown:
        return triggered / known >= threshold if known else None
    planned = max(runs, known + unknown)
    return decided_vote(triggered, not_triggered, planned, threshold) if 2 * known > planned else None


def decided_vote(triggered: int, not_triggered: int, runs: int, threshold: float) -> bool | None:
    """The vote that `runs` trials will give whatever the rest of them show, or None while it is open."""
    left = max(runs - triggered - not_triggered, 0)
    lowest, highest = vote(triggered, not_triggered + left, threshold), vote(triggered + left, not_triggered, threshold)
    return lowest if lowest == highest else None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass(frozen=True)
class Vote:
    group: str
    should_trigger: bool
    triggered: bool | None


class Confusion(Record):
    """Counts of queries. An unknown query is in no other cell and in no ratio."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0
    unknown: int = 0

    @classmethod
    def of(cls, votes: Iterable[Vote]) -> "Confusion":
        cells = [(each.should_trigger, each.triggered) for each in votes]
        return cls(
            tp=cells.count((True, True)),
            fp=cells.count((False, True)),
            fn=cells.count((True, False)),
            tn=cells.count((False, False)),
            unknown=sum(triggered is None for _, triggered in cells),
        )

    @property
    def precision(self) -> float | None:
        return ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> float | None:
        return ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> float | None:
        return ratio(self.tn, self.tn + self.fp)

    @property
    def f1(self) -> float | None:
        return ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def balanced_accuracy(self) -> float | None:
        if self.recall is None or self.specificity is None:
            return None
        return (self.recall + self.specificity) / 2
