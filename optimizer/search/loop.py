"""The search loop: measure the original, try candidates on train, select on held-out, and test the best afresh.

No candidate gets a held-out trial until all are in, so nothing that proposes them can learn from one. The loop knows
no client and no description, which lets a simulation drive it. `candidates.py` runs it on real skills.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic

from optimizer.queries.model import caption
from optimizer.search.lean import LeanSchedule
from optimizer.search.pool import DraftPool
from optimizer.search.results import CandidateStatus, Gain, Scored, Tally, Verdict
from optimizer.search.schedule import FullSchedule, SearchSchedule
from optimizer.search.scores import Rules, Selection, SplitScores
from optimizer.search.verdict import FRESH_ROUND, Guard, Rerun, verdict_for
from optimizer.trials.compare import by_vote, compare
from optimizer.trials.measurements import Measurements, Question, V
from optimizer.trials.settings import Schedule

SCHEDULES: Mapping[Schedule, SearchSchedule] = {"full": FullSchedule(), "lean": LeanSchedule()}

GuardsFor = Callable[[V], Iterable[Guard[V]]]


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
    """Call `start`, then `enter` any number of times, then `conclude`. Each can raise `TooManyUnknown`.

    Call `find_failures` before a writer is asked for candidates.
    """

    def __init__(
        self,
        table: Measurements[V],
        original: V,
        train: Sequence[Question],
        held_out: Sequence[Question],
        schedule: SearchSchedule,
        rules: Rules[V],
        pool: DraftPool | None = None,
    ) -> None:
        self.table = table
        self.original = original
        self.train = SplitScores(table, original, train)
        self.held_out = SplitScores(table, original, held_out)
        self.schedule = schedule
        self.pool = pool or DraftPool()
        self.candidates: list[V] = []
        self.train_leader = original
        """The best variant on train. It has been tried on each of the original's failures there."""
        self._selection = Selection(self.train, self.held_out, rules, self.pool)
        self._own = {*train, *held_out} - self.pool.taken.keys()
        self._decided: dict[V, CandidateStatus] = {original: "original"}
        self._lost: dict[V, tuple[Question, ...]] = {}

    def start(self) -> None:
        """Measure the original on both sides."""
        self.schedule.measure_original(self._selection)
        self.table.require_known([self.original], self._selection.questions)

    def find_failures(self) -> None:
        """Where the schedule drafts queries, look among them for more train failures."""
        self.schedule.find_failures(self._selection)
        self.table.require_known([self.original], self._selection.questions)

    def enter(self, candidates: Iterable[V]) -> None:
        """Try candidates on train."""
        new = [each for each in dict.fromkeys(candidates) if each != self.original and each not in self.candidates]
        self.candidates += new
        self.train_leader = self.schedule.best_on_train(self._selection, new, self.train_leader)
        self.table.require_known(new, self._selection.questions)

    @property
    def train_is_solved(self) -> bool:
        """Whether the leader fails no train query, which leaves a writer nothing to learn from."""
        return False not in map(self.table.passed, self.train.cells([self.train_leader]))

    def conclude(
        self,
        guards_for: GuardsFor[V] = lambda candidate: (),
        *,
        confirm: Sequence[Question] = (),
        is_worn: Callable[[], bool] = lambda: False,
        round: str = FRESH_ROUND,
    ) -> Conclusion[V]:
        """Select the best candidate that passes its guards, test it in fresh trials, and give the verdict.

        With `confirm`, those new queries take the place of the held-out ones in the fresh trials. `is_worn` is asked
        at the end, when it is known which drafts were held out.
        """
        finalist = self._select(guards_for)
        if finalist is None:
            return Conclusion("kept", self.original)
        compared = 1 if confirm else sum(map(self._met_held_out, self.candidates))
        rerun = Rerun(self._selection, finalist, confirm, compared, round)
        self._decided[finalist] = self.schedule.judge(rerun)
        if self._decided[finalist] != "winner":
            return Conclusion("kept", self.original, finalist)
        gain, rules = rerun.gain(), self._selection.rules
        verdict = verdict_for(gain.p_value, worn=is_worn(), by_estimate=rules.by_estimate)
        unsettled = verdict == "likely" and rules.goal == "better"
        return Conclusion(verdict, finalist, finalist, gain, rerun.more_queries() if unsettled else None)

    def own(self, side: SplitScores[V]) -> SplitScores[V]:
        """One side without its drafts."""
        return SplitScores(self.table, self.original, [each for each in side.questions if each in self._own])

    def scored(self, variant: V) -> Scored:
        """How the original or a candidate has fared so far."""
        train, held_out = self.own(self.train), self.own(self.held_out)
        broken = self.train.losses(self.table.cells([variant], self._selection.questions))
        return Scored(
            status=self._status(variant),
            train_score=self._worst_score(train, variant),
            held_out_score=self._worst_score(held_out, variant),
            train_at_most=train.rank(variant)[0],
            held_out_at_most=held_out.rank(variant)[0],
            train_failures=self._fixes(self.train, variant),
            held_out_failures=self._fixes(self.held_out, variant),
            taken=_captions(self._lost.get(variant, ())),
            drafts_broken=_captions(cell.question for cell in broken if cell.question not in self._own),
        )

    def _select(self, guards_for: GuardsFor[V]) -> V | None:
        """A candidate that loses a guarded query gives way to the next best."""
        while True:
            remaining = [each for each in self.candidates if each not in self._decided]
            best = self.schedule.best_on_held_out(self._selection, remaining)
            self.table.require_known([self.original, *self.candidates], self._selection.questions)
            if best is None or self._passes(best, guards_for(best)):
                return best

    def _passes(self, candidate: V, guards: Iterable[Guard[V]]) -> bool:
        for guard in guards:
            if lost := guard.lost(self.table, f"guards {len(self._lost) + 1}"):
                self._decided[candidate], self._lost[candidate] = guard.status, lost
                return False
        return True

    def _status(self, variant: V) -> CandidateStatus:
        status = self._decided.get(variant) or self.schedule.objection(self._selection, variant)
        was_screened = self._selection.rules.is_screened(variant) and not self._met_held_out(variant)
        return status or ("worse_on_train" if was_screened else "beaten")

    def _met_held_out(self, candidate: V) -> bool:
        return len(self.held_out.untried(candidate)) < len(self.held_out.questions)

    def _worst_score(self, side: SplitScores[V], variant: V) -> float | None:
        scores = [side.score(variant, client) for client in self.table.clients]
        return None if None in scores else min(score for score in scores if score is not None)

    def _fixes(self, side: SplitScores[V], variant: V) -> Tally:
        change = compare(*(by_vote(self.table, each, side.failures) for each in (self.original, variant)))
        return Tally(queries=len(change.compared), fixed=len(change.fixed))


def _captions(questions: Iterable[Question]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(caption(each.text, each.history) for each in questions))
