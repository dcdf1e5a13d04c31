"""Look for more of the original's failures among drafted queries.

A writer learns only from failures, and a candidate can gain only on them. A trigger set often holds one or none.
"""

from collections.abc import Mapping

from optimizer.queries.model import Side
from optimizer.scoring.intervals import share_of_groups
from optimizer.search.scores import Selection, SplitScores
from optimizer.trials.measurements import V

WANTED: Mapping[Side, int] = {"train": 4, "held_out": 7}
"""Enough failures to learn from, and enough to confirm a text that fixes most of them."""

GOOD_ENOUGH = 0.8
"""Once the original is probably right more often than this, another failure would take too many trials to find."""

_BATCH = 4


def find_failures(selection: Selection[V], side: Side) -> None:
    """Try the original on drafts of one side, until it has failed enough or they are not worth trying."""
    scores = _side(selection, side)
    while len(scores.failures) < WANTED[side] and (labels := _labels_in_doubt(selection)):
        if not (drafts := selection.pool.take(side, labels, _BATCH, selection.train.failures)):
            break
        scores.table.sample(scores.table.cells([scores.original], drafts), "Measuring: drafted queries")
        scores.questions += tuple(drafts)
    rejected = selection.pool.review(scores.failures)
    scores.questions = tuple(each for each in scores.questions if each not in rejected)


def add_near_misses(selection: Selection[V]) -> bool:
    """Add the near misses that guard a winner, and say whether any were left. The original is not tried on them."""
    by_side = selection.pool.take_near_misses(selection.train.failures)
    for side, drafts in by_side.items():
        _side(selection, side).questions += tuple(drafts)
    return any(by_side.values())


def _side(selection: Selection[V], side: Side) -> SplitScores[V]:
    return selection.train if side == "train" else selection.held_out


def _labels_in_doubt(selection: Selection[V]) -> list[bool]:
    """Nearly all errors are misses, so near misses are tried only once the original has taken one on train."""
    failed = {*selection.train.failures, *selection.held_out.failures}

    def is_in_doubt(label: bool) -> bool:
        rights = [(each.group, each not in failed) for each in selection.questions if each.should_trigger == label]
        return (share_of_groups(rights) or (0, 1))[0] < GOOD_ENOUGH

    return list(filter(is_in_doubt, sorted({True, *(each.should_trigger for each in selection.train.failures)})))
