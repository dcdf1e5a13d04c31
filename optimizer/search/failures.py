"""Look for more of the original's failures among drafted queries.

A writer learns only from failures, and a candidate can gain only on them. A trigger set often holds one or none.
"""

from collections.abc import Sequence

from optimizer.queries.model import Side
from optimizer.scoring.intervals import share_of_groups
from optimizer.search.scores import Selection, SplitScores
from optimizer.trials.measurements import Question, V

TO_LEARN = 4
TO_CHOOSE = 5
TO_CONFIRM = 7
"""How many failures are enough: on train for a writer, and on held-out for each of the two decisions."""

GOOD_ENOUGH = 0.8
"""Once the original is probably right more often than this, another failure would take too many trials to find."""

_BATCH = 4


def find_failures(selection: Selection[V], side: Side, wanted: int) -> bool:
    """Try the original on drafts of one side, until it has failed enough or they are not worth trying.

    Returns whether it tried any.
    """
    scores, before = _side(selection, side), selection.table.batches
    while len(scores.failures) < wanted and (labels := _labels_in_doubt(selection, side)):
        if not (drafts := selection.pool.take(side, labels, _BATCH, selection.train.failures)):
            break
        scores.table.sample(scores.table.cells([scores.original], drafts), "Measuring: drafted queries")
        scores.questions += tuple(drafts)
    review(selection, scores.failures)
    return selection.table.batches > before


def review(selection: Selection[V], failed: Sequence[Question]) -> None:
    """Have the user check the drafts among these failed queries, and take out those that they reject."""
    if rejected := selection.pool.review(failed):
        for scores in (selection.train, selection.held_out):
            scores.questions = tuple(each for each in scores.questions if each not in rejected)


def add_near_misses(selection: Selection[V]) -> bool:
    """Add the near misses that guard a winner, and say whether any were left. The original is not tried on them."""
    by_side = selection.pool.take_near_misses(selection.train.failures)
    for side, drafts in by_side.items():
        _side(selection, side).questions += tuple(drafts)
    return any(by_side.values())


def _side(selection: Selection[V], side: Side) -> SplitScores[V]:
    return selection.train if side == "train" else selection.held_out


def _labels_in_doubt(selection: Selection[V], side: Side) -> list[bool]:
    """Nearly all errors are misses, so near misses are tried only once the original has taken one on train.

    What joins train reaches the writer, so no held-out result has a say in that.
    """
    failed = {*selection.train.failures, *selection.held_out.failures}
    questions = selection.train.questions if side == "train" else selection.questions

    def is_in_doubt(label: bool) -> bool:
        rights = [(each.group, each not in failed) for each in questions if each.should_trigger == label]
        return (share_of_groups(rights) or (0, 1))[0] < GOOD_ENOUGH

    return list(filter(is_in_doubt, sorted({True, *(each.should_trigger for each in selection.train.failures)})))
