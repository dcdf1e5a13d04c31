"""The trials of a search so far, and the only place that asks for more."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Generic

from optimizer.base.errors import MeasureError
from optimizer.scoring.confusion import decided_vote, vote
from optimizer.search.seam import Ask, C, Case, Measure, Rules

FRESH_REPEAT = 1000
"""Fresh trials are numbered from here, so the journal can never answer one with a trial that chose the winner."""
SECOND_LOOK_REPEAT = 2 * FRESH_REPEAT


Cell = tuple[C, Case, str]
"""A candidate, a query and a client."""


class TooManyUnknown(MeasureError):
    def __init__(self, client: str, unknown: int, total: int, what: str) -> None:
        super().__init__(
            f"{client} gave no known outcome for {unknown} of {total} {what}.",
            "Mend the cause and run the same command again. Only the missing trials are paid for.",
        )


class Ledger(Generic[C]):
    """Each batch follows from the outcomes before it alone, so a search replays exactly from its journal."""

    def __init__(self, measure: Measure[C], rules: Rules, first_repeat: int = 0) -> None:
        self._measure = measure
        self._rules = rules
        self._first_repeat = first_repeat
        self._outcomes: dict[Cell[C], list[bool | None]] = {}
        self.votes: dict[Cell[C], bool | None] = {}
        """Whether each cell that was tried passes. None with no known outcome."""

    def repeat(self, cells: Iterable[Cell[C]], times: int, phase: str) -> None:
        """Bring each cell to `times` trials."""
        self._fill(cells, lambda _, outcomes: times - len(outcomes), phase)

    def sample(self, cells: Iterable[Cell[C]], phase: str) -> None:
        """Get one known outcome for each cell, within its runs."""
        runs = self._rules.runs
        self._fill(cells, lambda _, outcomes: int(outcomes.count(None) == len(outcomes) < runs), phase)

    def settle(self, cells: Iterable[Cell[C]], phase: str) -> None:
        """Repeat each cell until the rest of its runs could not change its vote."""

        def wanted(case: Case, outcomes: Sequence[bool | None]) -> int:
            runs = self._rules.runs - outcomes.count(None)
            return _fewest_to_decide(*_triggers(case, outcomes), runs, self._rules.threshold)

        self._fill(cells, wanted, phase)

    def known(self, cell: Cell[C]) -> list[bool]:
        return [outcome for outcome in self._outcomes.get(cell, ()) if outcome is not None]

    def passed(self, cell: Cell[C]) -> bool | None:
        """The cell's vote, or None where it is untried or unknown."""
        return self.votes.get(cell)

    def _fill(self, cells: Iterable[Cell[C]], wanted: Callable[[Case, Sequence[bool | None]], int], phase: str) -> None:
        open_cells = list(dict.fromkeys(cells))
        while True:
            asks = [
                Ask(*cell, self._first_repeat + len(outcomes) + more)
                for cell in open_cells
                for outcomes in [self._outcomes.get(cell, [])]
                for more in range(wanted(cell[1], outcomes))
            ]
            if not asks:
                return
            for ask, outcome in zip(asks, self._measure(asks, phase), strict=True):
                self._record((ask.candidate, ask.case, ask.client), outcome)

    def _record(self, cell: Cell[C], outcome: bool | None) -> None:
        outcomes = self._outcomes.setdefault(cell, [])
        outcomes.append(outcome)
        triggered = vote(*_triggers(cell[1], outcomes), self._rules.threshold)
        self.votes[cell] = None if triggered is None else triggered == cell[1].should_trigger


def _triggers(case: Case, outcomes: Sequence[bool | None]) -> tuple[int, int]:
    """How many trials triggered, and how many did not."""
    return outcomes.count(case.should_trigger), outcomes.count(not case.should_trigger)


@cache
def _fewest_to_decide(triggered: int, not_triggered: int, runs: int, threshold: float) -> int:
    """Trials that are needed whatever they show, and so can run side by side."""
    left = runs - triggered - not_triggered
    for more in range(left):
        ends = ((triggered + more, not_triggered), (triggered, not_triggered + more))
        if triggered + not_triggered + more and any(decided_vote(*end, runs, threshold) is not None for end in ends):
            return more
    return max(left, 0)
