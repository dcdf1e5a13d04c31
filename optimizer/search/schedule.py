"""A schedule decides which trials a search pays for. The `full` schedule is here, and `lean` has its own module."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from optimizer.search.results import CandidateStatus, Goal
from optimizer.search.scores import Selection
from optimizer.search.verdict import Rerun
from optimizer.trials.measurements import Measurements, V


class SearchSize(NamedTuple):
    """How much there is to measure, for a plan. All but `candidates` count queries."""

    train: int
    held_out: int
    candidates: int
    confirm: int = 0
    drafts: int = 0


class TrialCount(NamedTuple):
    """The trials that one client is likely to run, and the most that it can."""

    likely: int
    most: int


class SearchSchedule(Protocol):
    texts_at_once: int
    """How many candidates a writer is asked for, before it learns how they did."""

    def measure_original(self, selection: Selection[V]) -> None:
        """Measure the original on every query of both sides."""

    def find_failures(self, selection: Selection[V]) -> None:
        """Add drafted queries to train, where it has too few failures for a writer to learn from."""

    def best_on_train(self, selection: Selection[V], new: Sequence[V], leader: V) -> V:
        """Try new candidates on train. The best meets all the failures there, and a tie goes to the present leader."""

    def best_on_held_out(self, selection: Selection[V], candidates: Sequence[V]) -> V | None:
        """The best candidate to which there is no objection. It is tried on all of the user's own queries."""

    def objection(self, selection: Selection[V], candidate: V) -> CandidateStatus | None:
        """Why a candidate cannot win, however its untried queries go."""

    def judge(self, rerun: Rerun[V]) -> CandidateStatus:
        """Run the fresh trials. The answer is `winner`, or the reason why the original stays."""

    def count_trials(self, table: Measurements[V], goal: Goal, size: SearchSize) -> TrialCount:
        """The trials of a whole search, without those of its guards."""


class FullSchedule:
    """Runs every query the planned number of times for every candidate."""

    texts_at_once = 1

    def measure_original(self, selection: Selection[V]) -> None:
        selection.table.repeat(selection.table.cells([selection.original], selection.questions), "Measuring: original")

    def find_failures(self, selection: Selection[V]) -> None:
        """It keeps to the user's queries."""

    def best_on_train(self, selection: Selection[V], new: Sequence[V], leader: V) -> V:
        selection.table.repeat(selection.train.cells(new), "Measuring: train")
        return max([leader, *new], key=selection.train.preference)

    def best_on_held_out(self, selection: Selection[V], candidates: Sequence[V]) -> V | None:
        selection.table.repeat(selection.held_out.cells(candidates), "Measuring: held-out")
        return max((each for each in candidates if not selection.objection(each)), key=selection.rank, default=None)

    def objection(self, selection: Selection[V], candidate: V) -> CandidateStatus | None:
        return selection.objection(candidate)

    def judge(self, rerun: Rerun[V]) -> CandidateStatus:
        """The lead must be more than one standard error of the repeats."""
        rerun.run(rerun.cells(), rerun.table.runs)
        return rerun.status(margin=rerun.error / math.sqrt(rerun.table.runs))

    def count_trials(self, table: Measurements[V], goal: Goal, size: SearchSize) -> TrialCount:
        fresh = 2 * (size.confirm or size.held_out) if size.candidates else 0
        trials = table.runs * ((size.train + size.held_out) * (1 + size.candidates) + fresh)
        return TrialCount(trials, trials)
