"""The `lean` schedule, which pays for about a third of the trials of `full`.

It is a best-first search. An untried query counts as passed, so a candidate's score is a ceiling that can only fall.
Trials go to the highest ceiling, and the first candidate to finish on top cannot be overtaken.
"""

from collections.abc import Callable, Sequence
from statistics import fmean

from optimizer.scoring.paired import ALPHA
from optimizer.search.results import CandidateStatus, Goal
from optimizer.search.schedule import SearchSize, TrialCount
from optimizer.search.scores import Rank, Selection, SplitScores
from optimizer.search.verdict import Rerun
from optimizer.trials.compare import balanced_weights
from optimizer.trials.measurements import Cell, Measurements, Question, V, fewest_to_decide

_FEWEST_IN_BATCH = 4
_MOST_BATCHES = 6
_FRESH_RUNS = 2

# In standard errors. They trade gain against needless changes, and were chosen on other seeds than the benchmark's.
_LEAST_LEAD = 0.75
_CLEAR_LEAD = 1.6


class LeanSchedule:
    def measure_original(self, selection: Selection[V]) -> None:
        selection.table.settle(selection.table.cells([selection.original], selection.questions), "Measuring: original")

    def best_on_train(self, selection: Selection[V], new: Sequence[V], leader: V) -> V:
        """A candidate that cannot take the lead on train is paused there. It may still win on held-out."""

        def rank(candidate: V) -> Rank:
            return *selection.train.rank(candidate), candidate == leader

        order = _most_telling_first(selection.train, [selection.original, leader, *new])
        best = _best_first(selection, [leader, *new], rank, order, "Measuring: train")
        return leader if best is None else best

    def best_on_held_out(self, selection: Selection[V], candidates: Sequence[V]) -> V | None:
        def rank(candidate: V) -> Rank | None:
            if self.objection(selection, candidate):
                return None
            # Single trials of a noisy client tie by luck, and train is paid for already.
            return selection.rank(candidate, selection.train.rank(candidate) if selection.noise else ())

        variants = [selection.original, *candidates]
        held_out, failures = _most_telling_first(selection.held_out, variants), len(selection.held_out.failures)
        order = [*held_out[:failures], *_most_telling_first(selection.train, variants), *held_out[failures:]]
        return _best_first(selection, candidates, rank, order, "Measuring: held-out")

    def objection(self, selection: Selection[V], candidate: V) -> CandidateStatus | None:
        """Single trials are weak evidence, so a better candidate must also lead over both sides together."""
        if (objection := selection.objection(candidate)) or selection.goal != "better":
            return objection
        overall = map(selection.overall, selection.train.leads(candidate), selection.held_out.leads(candidate))
        return "worse_on_train" if fmean(overall) <= 0 else None

    def judge(self, rerun: Rerun[V]) -> CandidateStatus:
        selection, runs = rerun.selection, min(rerun.table.runs, _FRESH_RUNS)
        if rerun.confirm or selection.goal != "better":
            return rerun.run_all(runs)
        untied = [cell for cell in rerun.cells() if not _is_tie(selection, cell)]
        rerun.run(untied, runs)
        if -rerun.error < rerun.comparison().gain.mean <= 0:
            rerun.run(untied, 2 * runs)
        if rerun.comparison().gain.mean > 0 and rerun.gain().p_value <= ALPHA:
            # A lead that could be confirmed is tested on every query, with none taken for a tie.
            rerun.run(rerun.cells(), 1)
        status = rerun.status()
        return "within_noise" if status == "winner" and not _stands_out(rerun) else status

    def count_trials(self, table: Measurements[V], goal: Goal, size: SearchSize) -> TrialCount:
        queries, runs, fresh_runs = size.train + size.held_out, table.runs, min(table.runs, _FRESH_RUNS)
        likely = queries * (fewest_to_decide(runs, table.threshold) + size.candidates)
        most = queries * (runs + size.candidates * (runs if _needs_votes(table, goal) else 1))
        if size.candidates and (size.confirm or goal != "better"):
            fresh = 2 * fresh_runs * (size.confirm or size.held_out)
            return TrialCount(likely + fresh, most + fresh)
        second_look = queries
        return TrialCount(likely, most + (4 * fresh_runs * size.held_out + second_look if size.candidates else 0))


def _best_first(
    selection: Selection[V],
    candidates: Sequence[V],
    rank: Callable[[V], Rank | None],
    order: Sequence[Question],
    phase: str,
) -> V | None:
    """Give trials to the leaders until one has met every query of `order`. A rank of None drops a candidate."""
    table = selection.table
    # The size of a batch follows from the set and never from --jobs, so any number of workers pays for the same trials.
    width = max(_FEWEST_IN_BATCH, len(order) // _MOST_BATCHES)
    ranks = {each: value for each in candidates if (value := rank(each))}
    while ranks:
        best = max(ranks, key=ranks.__getitem__)
        leaders = [each for each in ranks if ranks[each][:-1] == ranks[best][:-1]]
        untried = {each: {*selection.train.untried(each), *selection.held_out.untried(each)} for each in leaders}
        batches = {each: [question for question in order if question in untried[each]][:width] for each in leaders}
        if not batches[best]:
            return best
        cells = [cell for each, questions in batches.items() for cell in table.cells([each], questions)]
        table.sample(cells, phase)
        if _needs_votes(table, selection.goal):
            table.settle(selection.train.disputed(cells), phase)
        ranks = {each: value for each, old in ranks.items() if (value := rank(each) if each in leaders else old)}
    return None


def _needs_votes(table: Measurements[V], goal: Goal) -> bool:
    """Where one loss is enough to refuse a candidate, that loss has to be a vote and not a single trial."""
    return goal != "better" or len(table.clients) > 1


def _most_telling_first(side: SplitScores[V], variants: Sequence[V]) -> list[Question]:
    """The original's failures, and then the queries that these variants got wrong most often."""

    def rightness(question: Question) -> tuple[bool, float]:
        known = [outcome for cell in side.table.cells(variants, [question]) for outcome in side.table.known(cell)]
        return question not in side.failures, fmean(known or [True])

    return sorted(side.questions, key=rightness)


def _is_tie(selection: Selection[V], cell: Cell[V]) -> bool:
    """Whether a candidate had the same known vote as the original, in the same run."""
    table, original = selection.table, cell.under(selection.original)
    same_vote = table.passed(cell) is not None and table.passed(cell) == table.passed(original)
    return same_vote and table.in_one_run(cell, original)


def _stands_out(rerun: Rerun[V]) -> bool:
    """Whether the lead over every trial of both sides is more than the client's noise. It is never reported.

    Where that is close, the finalist gets another trial of each query that it has had only once.
    """
    selection, table = rerun.selection, rerun.selection.table
    second_look = table.round("second look")
    tables, error = (table, rerun.table, second_look), selection.error(len(selection.questions))

    def known(cell: Cell[V]) -> list[bool]:
        return [outcome for each in tables for outcome in each.known(cell)]

    def lead_on(side: SplitScores[V]) -> float:
        weights = balanced_weights(side.questions)
        pairs = ((cell, known(cell.under(side.original)), known(cell)) for cell in side.cells([rerun.finalist]))
        changes = (weights[cell.question] * (fmean(new) - fmean(old)) for cell, old, new in pairs if old and new)
        return sum(changes) / len(table.clients)

    def lead() -> float:
        return selection.overall(lead_on(selection.train), lead_on(selection.held_out))

    if 0 < lead() < _CLEAR_LEAD * error:
        cells = table.cells([rerun.finalist], selection.questions)
        second_look.repeat([cell for cell in cells if len(known(cell)) == 1], "Measuring: second look", 1)
    return lead() > _LEAST_LEAD * error
