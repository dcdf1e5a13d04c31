"""95% intervals for the scores of a confusion matrix.

Paraphrases tend to pass or fail together, so each interval is Wilson's on the effective number of groups, as if the
queries of a group were wholly correlated. That errs on the wide side.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from math import hypot, sqrt
from statistics import NormalDist

from optimizer.base.documents import Record
from optimizer.scoring.confusion import Confusion, Vote

Interval = tuple[float, float]

_Z = NormalDist().inv_cdf(0.975)


class Intervals(Record):
    precision: Interval | None
    recall: Interval | None
    f1: Interval | None
    balanced_accuracy: Interval | None


def wilson(rate: float, size: float) -> Interval:
    shrink = 1 + _Z**2 / size
    centre = (rate + _Z**2 / (2 * size)) / shrink
    half = _Z * sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2)) / shrink
    return max(min(centre - half, rate), 0), min(max(centre + half, rate), 1)


def share_of_groups(rights: Sequence[tuple[str, bool]]) -> Interval | None:
    """The interval for the share of queries that are right, from each one's group and outcome. None with no query."""
    if not rights:
        return None
    effective_groups = len(rights) ** 2 / sum(size**2 for size in Counter(group for group, _ in rights).values())
    return wilson(sum(right for _, right in rights) / len(rights), effective_groups)


def intervals(votes: Sequence[Vote]) -> Intervals:
    known = [vote for vote in votes if vote.triggered is not None]
    recall = _share_right(known, lambda vote: vote.should_trigger)
    specificity = _share_right(known, lambda vote: not vote.should_trigger)
    jaccard = _share_right(known, lambda vote: vote.should_trigger or bool(vote.triggered))
    return Intervals(
        precision=_share_right(known, lambda vote: bool(vote.triggered)),
        recall=recall,
        # F1 is 2J / (1 + J), which rises with J.
        f1=(2 * jaccard[0] / (1 + jaccard[0]), 2 * jaccard[1] / (1 + jaccard[1])) if jaccard else None,
        balanced_accuracy=_mean_of_two(Confusion.of(known), recall, specificity),
    )


def _share_right(votes: Sequence[Vote], counts: Callable[[Vote], bool]) -> Interval | None:
    return share_of_groups([(vote.group, vote.triggered == vote.should_trigger) for vote in votes if counts(vote)])


def _mean_of_two(confusion: Confusion, recall: Interval | None, specificity: Interval | None) -> Interval | None:
    """Newcombe's square-and-add rule."""
    if recall is None or specificity is None or confusion.recall is None or confusion.specificity is None:
        return None
    total = confusion.recall + confusion.specificity
    below = hypot(confusion.recall - recall[0], confusion.specificity - specificity[0])
    above = hypot(recall[1] - confusion.recall, specificity[1] - confusion.specificity)
    return (total - below) / 2, (total + above) / 2
