"""The search loop: measure the original, try candidates on train, select on held-out, and test the best afresh.

No candidate gets a held-out trial until all are in, so nothing that proposes them can learn from one. The loop knows
no client and no description, which lets a simulation drive it. `candidates.py` runs it on real skills.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from optimizer.queries.model import caption
from optimizer.search.lean import LeanSchedule
from optimizer.search.results import CandidateStatus, Gain, Goal, Scored, Verdict
from optimizer.search.schedule import FullSchedule, SearchSchedule
from optimizer.search.scores import Selection, SplitScores
from optimizer.search.verdict import Guard, Rerun, verdict_for
from optimizer.trials.measurements import Measurements, Question, V
from optimizer.trials.settings import Schedule

SCHEDULES: Mapping[Schedule, SearchSchedule] = {"full": FullSchedule(), "lean": LeanSchedule()}


@dataclass(frozen=True)
class Conclusion(Generic[V]):
    verdict: Verdict
    winner: V
    """The original where the verdict is `kept`."""
    finalist: V | None = None
    """The candidate that got the fresh trials, whether or not its lead held."""
    gain: Gain | None = None
    """None where the verdict is `kept`."""
    more_queries: int | None = None
    """After `likely`: about how many new queries would settle it."""


class Search(Generic[V]):
    """Call `start`, then `enter` any number of times, then `conclude`. Each can raise `TooManyUnknown`."""

    def __init__(
        self,
        table: Measurements[V],
        original: V,
        train: Sequence[Question],
        held_out: Sequence[Question],
        schedule: SearchSchedule,
        size: Callable[[V], int],
        goal: Goal = "better",
        may_tie: Callable[[V], bool] = lambda candidate: False,
        *,
        by_estimate: bool = False,
    ) -> None:
        self.table = table
        self.original = original
        self.train = SplitScores(table, original, train)
        self.held_out = SplitScores(table, original, held_out)
        self.candidates: list[V] = []
        self.train_leader = original
        """The best variant on train. It has been tried on every train query."""
        self._schedule = schedule
        self._selection = Selection(self.train, self.held_out, goal, size, may_tie, by_estimate)
        self._decided: dict[V, CandidateStatus] = {original: "original"}
        self._lost: dict[V, tuple[Question, ...]] = {}

    def start(self) -> None:
        """Measure the original on both sides."""
        self._schedule.measure_original(self._selection)
        self.table.require_known([self.original], self._selection.questions)

    def enter(self, candidates: Iterable[V]) -> None:
        """Try candidates on train."""
        new = [each for each in dict.fromkeys(candidates) if each != self.original and each not in self.candidates]
        self.candidates += new
        self.train_leader = self._schedule.best_on_train(self._selection, new, self.train_leader)
        self.table.require_known(new, self._selection.questions)

    @property
    def train_is_solved(self) -> bool:
        """Whether the leader fails no train query, which leaves a writer nothing to learn from."""
        return False not in map(self.table.passed, self.train.cells([self.train_leader]))

    def conclude(
        self,
        guards_for: Callable[[V], Iterable[Guard[V]]] = lambda candidate: (),
        *,
        confirm: Sequence[Question] = (),
        worn: bool = False,
    ) -> Conclusion[V]:
        """Select the best candidate that passes its guards, test it in fresh trials, and give the verdict.

        With `confirm`, those new queries take the place of the held-out ones in the fresh trials.
        """
        finalist = self._select(guards_for)
        if finalist is None:
            return Conclusion("kept", self.original)
        held_out = self.held_out
        met_held_out = sum(len(held_out.untried(each)) < len(held_out.questions) for each in self.candidates)
        rerun = Rerun(self._selection, finalist, confirm, compared=1 if confirm else met_held_out)
        self._decided[finalist] = self._schedule.judge(rerun)
        if self._decided[finalist] != "winner":
            return Conclusion("kept", self.original, finalist)
        gain = rerun.gain()
        verdict = verdict_for(gain.p_value, worn=worn, by_estimate=self._selection.by_estimate)
        unsettled = verdict == "likely" and self._selection.goal == "better"
        return Conclusion(verdict, finalist, finalist, gain, rerun.more_queries() if unsettled else None)

    def scored(self, variant: V) -> Scored:
        """How the original or a candidate has fared so far."""
        return Scored(
            status=self._decided.get(variant) or self._schedule.objection(self._selection, variant) or "beaten",
            train_score=self._worst_score(self.train, variant),
            held_out_score=self._worst_score(self.held_out, variant),
            train_at_most=self.train.rank(variant)[0],
            held_out_at_most=self.held_out.rank(variant)[0],
            taken=tuple(dict.fromkeys(caption(each.text, each.history) for each in self._lost.get(variant, ()))),
        )

    def _select(self, guards_for: Callable[[V], Iterable[Guard[V]]]) -> V | None:
        """A candidate that loses a guarded query gives way to the next best."""
        while True:
            remaining = [each for each in self.candidates if each not in self._decided]
            best = self._schedule.best_on_held_out(self._selection, remaining)
            self.table.require_known(self.candidates, self._selection.questions)
            if best is None or self._passes(best, guards_for(best)):
                return best

    def _passes(self, candidate: V, guards: Iterable[Guard[V]]) -> bool:
        for guard in guards:
            if lost := guard.lost(self.table, f"guards {len(self._lost) + 1}"):
                self._decided[candidate], self._lost[candidate] = guard.status, lost
                return False
        return True

    def _worst_score(self, side: SplitScores[V], variant: V) -> float | None:
        scores = [side.score(variant, client) for client in self.table.clients]
        return None if None in scores else min(score for score in scores if score is not None)
