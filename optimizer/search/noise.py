"""Whether a lead that the lean schedule found in single trials is more than the client's own noise."""

from collections.abc import Sequence

from optimizer.search.board import balanced_weights, mean
from optimizer.search.ledger import Ledger
from optimizer.search.seam import C
from optimizer.search.selection import Selection

# In standard errors. They trade gain against needless changes, and were chosen on other seeds than the benchmark's.
MARGIN = 0.75
CLEAR = 1.6


def stands_out(selection: Selection[C], winner: C, fresh: Ledger[C], second_look: Ledger[C]) -> bool:
    """Judge by every trial of both sides. That lead helps to decide, and is never reported as the gain.

    Where it is close, the winner gets another trial of each query that it has had only once.
    """
    train, held_out = selection.train, selection.held_out
    error = selection.error(len(train.cases) + len(held_out.cases))
    ledgers = train.ledger, fresh, second_look
    if 0 < _pooled_lead(selection, winner, ledgers) < CLEAR * error:
        cells = train.cells([winner]) + held_out.cells([winner])
        once = [cell for cell in cells if len(train.ledger.known(cell) + fresh.known(cell)) == 1]
        second_look.repeat(once, 1, "second look")
    return _pooled_lead(selection, winner, ledgers) > MARGIN * error


def _pooled_lead(selection: Selection[C], winner: C, ledgers: Sequence[Ledger[C]]) -> float:
    sides = []
    for board in (selection.train, selection.held_out):
        lead = 0.0
        for case, weight in balanced_weights(board.cases).items():
            for client in board.clients:
                before, after = (
                    [outcome for ledger in ledgers for outcome in ledger.known((text, case, client))]
                    for text in (board.original, winner)
                )
                lead += weight * (mean(after) - mean(before)) if before and after else 0
        sides.append(lead / len(board.clients))
    return selection.overall(*sides)
