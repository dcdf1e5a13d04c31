"""The two tests that the best candidate must pass: it loses no guarded query, and its lead holds in fresh trials."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

from optimizer.scoring import paired
from optimizer.search.results import CandidateStatus, Gain, Tally, Verdict
from optimizer.search.scores import Selection
from optimizer.trials.compare import DIGITS, Comparison, Gains, Measured, by_rate, compare
from optimizer.trials.measurements import Cell, Measurements, Question, V

FRESH_ROUND = "fresh"

_NOISY_SHARE = 0.2


@dataclass(frozen=True)
class Guard(Generic[V]):
    """Queries that pass under `before`, and so must pass under `after`."""

    before: V
    after: V
    questions: Sequence[Question]
    status: CandidateStatus = "takes_neighbour"
    """What becomes of a candidate that loses one."""

    def lost(self, table: Measurements[V], round_name: str) -> tuple[Question, ...]:
        """The queries that are lost. Among many, one will slip by chance, so a loss must recur in a new round."""
        phase = "Measuring: guarded queries"
        suspects = table.cells([self.after], self.questions)
        table.sample(suspects, phase)
        table.require_known([self.after], self.questions, "guarded queries")
        suspects = [cell for cell in suspects if not table.passed(cell)]
        for each in (table, table.round(round_name)):
            each.settle([*(cell.under(self.before) for cell in suspects), *suspects], phase)
            suspects = [cell for cell in suspects if not each.passed(cell) and not self._failed_before(each, cell)]
        return tuple(dict.fromkeys(cell.question for cell in suspects))

    @staticmethod
    def most_trials(queries: int, candidates: int, runs: int) -> int:
        """The most trials that `lost` can ask of one client, if every candidate has to meet the guard."""
        return queries * runs * (1 + 3 * candidates)

    def _failed_before(self, table: Measurements[V], cell: Cell[V]) -> bool:
        """Neither an unknown outcome nor a failure in another run excuses a loss."""
        before = cell.under(self.before)
        return table.passed(before) is False and table.in_one_run(before, cell)


class Noise(NamedTuple):
    """How much a client's repeats disagree, as far as a search has repeated anything."""

    repeated: int
    """The cells that have two known trials."""
    disagreed: int
    """Those whose first two differ. Later repeats may be run only where these do, so they would overstate it."""

    @classmethod
    def of(cls, cells: Iterable[Cell[V]], *tables: Measurements[V]) -> "Noise":
        """A cell's trials may lie in several rounds."""
        repeated = (cell for cell in cells if sum(len(table.sessions(cell)) for table in tables) > 1)
        outcomes = ([outcome for table in tables for outcome in table.known(cell)] for cell in repeated)
        differ = [known[0] != known[1] for known in outcomes if len(known) > 1]
        return cls(len(differ), sum(differ))

    @property
    def share(self) -> float:
        """It is also the variance that chance gives the change on one query."""
        return self.disagreed / self.repeated if self.repeated else 0

    @property
    def is_high(self) -> bool:
        """Even a steady client has the odd query that wavers."""
        return self.disagreed > 1 and self.share >= _NOISY_SHARE


@dataclass(frozen=True)
class Rerun(Generic[V]):
    """The best candidate against the original, in trials that took no part in choosing it.

    Every batch holds both of them, so that a client which has changed since an earlier run cannot favour either.
    """

    selection: Selection[V]
    finalist: V
    confirm: Sequence[Question]
    """New queries. With none, the held-out ones are run again."""
    compared: int
    """How many candidates these queries chose among."""
    round: str = FRESH_ROUND

    @property
    def table(self) -> Measurements[V]:
        return self.selection.table.round(self.round)

    @property
    def questions(self) -> Sequence[Question]:
        return self.confirm or self.selection.held_out.questions

    @property
    def noise(self) -> Noise:
        first, variants = self.selection.table, (self.selection.original, self.finalist)
        return Noise.of(first.cells(variants, [*self.selection.questions, *self.confirm]), first, self.table)

    @property
    def error(self) -> float:
        """The standard error that repeats alone give a lead on these queries. It is 0 for a steady client."""
        return math.sqrt(self.noise.share / len(self.questions) / len(self.table.clients))

    def cells(self) -> list[Cell[V]]:
        """The finalist's cells."""
        return self.table.cells([self.finalist], self.questions)

    def differing(self) -> list[Cell[V]]:
        """Those whose fresh trials have not gone as the original's did."""
        outcomes = self.table.outcomes
        return [cell for cell in self.cells() if outcomes(cell) != outcomes(cell.under(self.selection.original))]

    def run(self, cells: Sequence[Cell[V]], times: int) -> None:
        """Bring these cells of the finalist, and the same ones of the original, to `times` fresh trials."""
        variants = self.selection.original, self.finalist
        self.table.repeat([cell.under(each) for cell in cells for each in variants], "Measuring: fresh re-run", times)
        # A query that was unknown in selection has already been counted against the limit there.
        votes = self.selection.table.votes
        counted = {cell.question for cell in cells for each in variants if votes.get(cell.under(each), True) is None}
        questions = [question for question in self.questions if question not in counted]
        self.table.require_known(variants, questions, "queries in the fresh re-run")

    def comparison(self) -> Comparison:
        """A query that was not run again counts as a tie, so the gain is over all of them and not over the failures."""
        ties = {cell[1:]: Measured.of([1]) for cell in self.cells()}
        before, after = (by_rate(self.table, each, self.questions) for each in (self.selection.original, self.finalist))
        return compare({**ties, **before}, {**ties, **after})

    def status(self, margin: float = 0) -> CandidateStatus:
        """Whether the trials so far make the finalist the winner, with a lead of more than `margin`."""
        comparison = self.comparison()
        if self._holds(comparison.worst_case, margin):
            return "winner"
        return "undecided" if self._holds(comparison.gain, margin) else "not_repeated"

    def gain(self) -> Gain:
        comparison = self.comparison()
        measured = comparison.gain.mean
        centre, low, high = paired.interval(comparison.gain.groups)
        # The winner was picked for suiting the held-out queries, and new trials of the same ones cannot undo that.
        value = measured if self.confirm else min(centre, measured)
        known = {cell: len(self.table.known(cell)) for cell in self.table.votes}
        drafted = self.selection.pool.taken.keys() & comparison.compared
        return Gain(
            source="confirm" if self.confirm else "held_out",
            measured=measured,
            value=value,
            low=min(low, value),
            high=max(high, measured),
            p_value=min(1.0, comparison.p_value * self.compared),
            compared=self.compared,
            queries=len(comparison.compared),
            groups=len(comparison.gain.groups),
            rerun=len({cell.question for cell, trials in known.items() if trials}),
            trials=sum(known.values()),
            by_client=dict(comparison.gain.by_client),
            own=_tally(comparison, set(comparison.compared) - drafted) if drafted else None,
            drafted=_tally(comparison, drafted) if drafted else None,
        )

    def more_queries(self) -> int | None:
        """About how many new queries would confirm the lead, rounded up to five."""
        groups = self.comparison().gain.groups
        needed = paired.groups_to_settle(groups)
        return needed and 5 * math.ceil(needed * len(self.questions) / len(groups) / 5)

    def _holds(self, gains: Gains, margin: float) -> bool:
        """No client may lose more than its repeats can account for."""
        slack = self.error * math.sqrt(len(self.table.clients))
        harmless = all(round(gain + slack, DIGITS) >= 0 for gain in gains.by_client.values())
        return harmless and (gains.mean > margin or not self.selection.rules.must_win(self.finalist))


def _tally(comparison: Comparison, questions: set[Question]) -> Tally:
    fixed, broken = (len(questions.intersection(each)) for each in (comparison.fixed, comparison.broken))
    return Tally(queries=len(questions), fixed=fixed, broken=broken)


def verdict_for(p_value: float, *, worn: bool = False, by_estimate: bool = False) -> Verdict:
    """The verdict on a change that is offered. Worn queries cannot confirm one, and the estimate gives only drafts."""
    if by_estimate:
        return "draft"
    return "confirmed" if p_value <= paired.ALPHA and not worn else "likely"
