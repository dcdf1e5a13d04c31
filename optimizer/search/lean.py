"""The `lean` schedule: one trial a query, spent on the original's failures and on what a new text might break.

Candidates race. An untried query counts as passed, so a candidate's score is a ceiling that can only fall. Trials go to
the highest ceiling, and the first candidate to finish on top cannot be overtaken.
"""

import math
from collections.abc import Callable, Sequence

from optimizer.scoring import paired
from optimizer.search.failures import WANTED, add_near_misses, find_failures
from optimizer.search.noise import Noise
from optimizer.search.results import CandidateStatus, Goal
from optimizer.search.schedule import SearchSize, TrialCount
from optimizer.search.scores import Rank, Selection
from optimizer.search.verdict import Rerun
from optimizer.trials.compare import Comparison, Measured, VariantScores, by_rate, compare
from optimizer.trials.measurements import Cell, Measurements, Question, V

_FINALISTS = 2
"""How many of a writer's candidates held-out chooses between, since each more makes a winner harder to confirm.
If one of them drops out, a third takes its place."""

_MOST_CHANCE = 0.1
"""A change is offered where chance would give its fixes, against its breaks, no more often than this."""
_LARGE_LEAD = 0.1
_FIXES_A_BREAK = 4
"""A small set can seldom show that. There it is enough to lead this far on held-out, with this many fixes a break."""

_FEWEST_IN_BATCH = 4
_MOST_BATCHES = 6
_MOST_FRESH_RUNS = 2


class LeanSchedule:
    texts_at_once = 3

    def measure_original(self, selection: Selection[V]) -> None:
        selection.table.sample(selection.table.cells([selection.original], selection.questions), "Measuring: original")

    def find_failures(self, selection: Selection[V]) -> None:
        find_failures(selection, "train")

    def best_on_train(self, selection: Selection[V], new: Sequence[V], leader: V) -> V:
        """Candidates meet only the original's failures, and one that cannot take the lead is paused."""
        train, table = selection.train, selection.table

        def rank(candidate: V) -> Rank:
            return *train.rank(candidate), candidate == leader

        while True:
            leaders = _leaders([leader, *new], rank)
            if not table.untried(leaders[0], train.failures):
                return leaders[0]
            table.sample(_batch(table, leaders, train.failures), "Measuring: train")

    def best_on_held_out(self, selection: Selection[V], candidates: Sequence[V]) -> V | None:
        """The leader meets the held-out failures, and then the queries that it might break."""
        table, rules = selection.table, selection.rules
        left = _best_on_train(selection, candidates, _FINALISTS + 1)
        if any(map(rules.must_win, left)):
            find_failures(selection, "held_out")
        while finalists := _best_on_train(selection, left, _FINALISTS):
            leaders = _leaders(finalists, lambda each: selection.rank(each, then_by_train=True))
            best = leaders[0]
            if self.objection(selection, best):
                left.remove(best)
            elif table.untried(best, failures := selection.held_out.failures):
                table.sample(_batch(table, leaders, failures), "Measuring: held-out")
            elif table.untried(best, checks := _checks(selection, best)):
                _check(selection, _batch(table, [best], checks))
            elif not (_pushes_hard(selection, best) and add_near_misses(selection)):
                return best
        return None

    def objection(self, selection: Selection[V], candidate: V) -> CandidateStatus | None:
        """Single trials are weak evidence, so a better candidate must also stand out over both sides together."""
        if _fixes_nothing(selection, candidate):
            return "worse_on_train"
        if (objection := selection.objection(candidate)) or not selection.rules.must_win(candidate):
            return objection
        both_sides = _on_both_sides(selection, candidate)
        noise = Noise.of(selection.table.cells([selection.original, candidate], selection.questions), selection.table)
        if _stands_out(both_sides, max(selection.held_out.leads(candidate)), noise):
            return None
        return "breaks_passes" if both_sides.broken else "within_noise"

    def judge(self, rerun: Rerun[V]) -> CandidateStatus:
        """Both texts are run again where they differed, since a failure or a fix may have been chance."""
        selection, finalist = rerun.selection, rerun.finalist
        runs, must_win = min(rerun.table.runs, _MOST_FRESH_RUNS), selection.rules.must_win(finalist)
        if rerun.confirm or not must_win:
            rerun.run(rerun.cells(), 1)
            rerun.run(rerun.differing(), runs)
            return rerun.status(margin=rerun.error / math.sqrt(runs))
        untied = [cell for cell in rerun.cells() if not _is_tie(selection, cell)]
        rerun.run(untied, 1)
        if rerun.noise.is_high:
            rerun.run(untied, runs)
        if rerun.comparison().gain.mean > 0 and rerun.gain().p_value <= paired.ALPHA:
            # A lead that could be confirmed is tested with no query taken for a tie that the finalist has not met.
            unmet = [cell for cell in rerun.cells() if cell not in selection.table.votes]
            selection.table.sample(unmet, "Measuring: what it might break")
            rerun.run([cell for cell in unmet if not _is_tie(selection, cell)], 1)
        if (status := rerun.status()) != "winner":
            return status
        both_sides, lead = _on_both_sides(selection, finalist, rerun.table), rerun.comparison().gain.mean
        return "winner" if _stands_out(both_sides, lead, rerun.noise) else "within_noise"

    def count_trials(self, table: Measurements[V], goal: Goal, size: SearchSize) -> TrialCount:
        own, runs = size.train + size.held_out, min(table.runs, _MOST_FRESH_RUNS)
        if not size.candidates:
            return TrialCount(own, own)
        queries, judges = own + size.drafts, size.confirm or size.held_out + size.drafts // 2
        repeats = 2 * (table.runs - 1) * _most_repeated(queries)
        most = queries + size.candidates * (queries + repeats) + 2 * runs * judges
        fresh = size.confirm or (size.held_out if goal != "better" else min(WANTED["train"], size.held_out))
        likely = 2 * own + size.drafts // 2 + size.candidates * min(WANTED["train"], size.train) + 2 * fresh
        return TrialCount(min(likely, most), most)


def _leaders(candidates: Sequence[V], rank: Callable[[V], Rank]) -> list[V]:
    """The best candidate, and then those that only the last tie-break puts behind it."""
    ranks = {each: rank(each) for each in candidates}
    in_order = sorted(ranks, key=ranks.__getitem__, reverse=True)
    return [each for each in in_order if ranks[each][:-1] == ranks[in_order[0]][:-1]]


def _batch(table: Measurements[V], candidates: Sequence[V], questions: Sequence[Question]) -> list[Cell[V]]:
    """The next trials. Their number follows from the set and never from --jobs, which so changes nothing but speed."""
    each = max(max(_FEWEST_IN_BATCH, len(questions) // _MOST_BATCHES) // len(candidates), 2)
    return [cell for one in candidates for cell in table.cells([one], table.untried(one, questions)[:each])]


def _is_screened(selection: Selection[V], candidate: V) -> bool:
    """Whether train decides if a candidate reaches held-out."""
    return selection.rules.must_win(candidate) and not selection.rules.by_user(candidate)


def _fixes_nothing(selection: Selection[V], candidate: V) -> bool:
    """Whether a candidate has missed every one of the train failures that it was written for."""
    cells = selection.table.cells([candidate], selection.train.failures)
    return bool(cells) and _is_screened(selection, candidate) and {*map(selection.table.passed, cells)} == {False}


def _best_on_train(selection: Selection[V], candidates: Sequence[V], count: int) -> list[V]:
    """Up to `count` of the candidates that train screens, and all the others."""
    train, screened = selection.train, [each for each in candidates if _is_screened(selection, each)]
    # Of two equal ceilings, the one with more trials behind it is the likelier to hold.
    screened.sort(
        key=lambda each: (train.rank(each), -len(train.untried(each)), -selection.rules.size(each)), reverse=True
    )
    return [each for each in candidates if each not in screened[count:] and not _fixes_nothing(selection, each)]


def _checks(selection: Selection[V], candidate: V) -> list[Question]:
    """What a leader must meet, near misses first: the user's queries, and the drafted failures.

    One that pushes hard meets every drafted near miss too.
    """
    wanted = set(selection.train.failures)
    if _pushes_hard(selection, candidate):
        wanted.update(each for each in selection.questions if not each.should_trigger)
    both = selection.held_out.questions + selection.train.questions
    checks = [each for each in both if each in wanted or each not in selection.pool.taken]
    return sorted(checks, key=lambda each: each.should_trigger)


def _pushes_hard(selection: Selection[V], candidate: V) -> bool:
    """Whether a candidate is worded as an order, or has been seen to take a near miss."""
    lost = _losses(selection, candidate)
    return selection.rules.is_an_order(candidate) or any(not cell.question.should_trigger for cell in lost)


def _losses(selection: Selection[V], candidate: V) -> list[Cell[V]]:
    return selection.train.losses(selection.table.cells([candidate], selection.questions))


def _check(selection: Selection[V], cells: Sequence[Cell[V]]) -> None:
    """Try one candidate on these cells. A loss may be chance, so both texts get a vote on it, unless there are many."""
    table, candidate, phase = selection.table, cells[0].variant, "Measuring: what it might break"
    table.sample(cells, phase)
    table.sample([cell.under(selection.original) for cell in cells if not table.passed(cell)], phase)
    repeated = {cell.question for cell in table.cells([candidate], selection.questions) if table.sessions(cell)[1:]}
    room = max(_most_repeated(len(selection.questions)) - len(repeated), 0) * len(table.clients)
    lost = selection.train.losses(cells)[:room]
    table.settle([*lost, *(cell.under(selection.original) for cell in lost)], phase)


def _most_repeated(queries: int) -> int:
    return max(_FEWEST_IN_BATCH, queries // 10)


def _is_tie(selection: Selection[V], cell: Cell[V]) -> bool:
    """Whether a candidate had the original's vote, in the same run.

    A draft that only one of the two has met is a tie if that one passed it.
    """
    table, original = selection.table, cell.under(selection.original)
    if cell not in table.votes or original not in table.votes:
        return table.votes.get(cell, True) is True
    same_vote = table.passed(cell) is not None and table.passed(cell) == table.passed(original)
    return same_vote and table.in_one_run(cell, original)


def _on_both_sides(selection: Selection[V], candidate: V, fresh: Measurements[V] | None = None) -> Comparison:
    """The candidate against the original on every query, with `fresh` trials in place of the first ones.

    It is never reported, since train flatters a text that was written for it. An untried query counts as passed.
    """
    table, questions = selection.table, selection.questions

    def scores(variant: V) -> VariantScores:
        votes = {cell[1:]: Measured.of([table.votes.get(cell, True)]) for cell in table.cells([variant], questions)}
        return {**votes, **(by_rate(fresh, variant, questions) if fresh else {})}

    return compare(scores(selection.original), scores(candidate))


def _stands_out(both_sides: Comparison, held_out_lead: float, noise: Noise) -> bool:
    """A noisy client fixes and breaks queries by chance alone, so its lead must be clearer."""
    if noise.is_high:
        return paired.p_value(both_sides.gain.groups) <= _MOST_CHANCE / 2
    is_large = held_out_lead >= _LARGE_LEAD and len(both_sides.fixed) >= _FIXES_A_BREAK * len(both_sides.broken)
    return is_large or paired.p_value(both_sides.gain.groups) <= _MOST_CHANCE
