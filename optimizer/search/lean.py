"""The `lean` schedule: one trial a query, spent on the original's failures and on what a new text might break.

Candidates race. An untried query counts as passed, so a candidate's score is a ceiling that can only fall. Trials go to
the highest ceiling, and the first candidate to finish on top cannot be overtaken.

A writer learns only from failures, and a candidate can gain only on them. A trigger set often holds one or none, so
this schedule looks for more among drafted queries.
"""

import math
from collections.abc import Callable, Sequence

from optimizer.queries.model import Side
from optimizer.scoring import paired
from optimizer.scoring.intervals import share_of_groups
from optimizer.search.results import CandidateStatus, Goal
from optimizer.search.schedule import SearchSize, TrialCount
from optimizer.search.scores import Rank, Selection, SplitScores
from optimizer.search.verdict import Noise, Rerun
from optimizer.trials.compare import Comparison, Measured, VariantScores, by_rate, compare
from optimizer.trials.measurements import Cell, Measurements, Question, V

_TO_LEARN = 4
_TO_CHOOSE = 5
_TO_CONFIRM = 7
"""How many failures are enough: on train for a writer, and on held-out for each of the two decisions."""

_GOOD_ENOUGH = 0.8
"""Once the original is probably right more often than this, another failure would take too many trials to find."""

_FINALISTS = 2
"""How many of a writer's candidates held-out chooses between, since each more makes a winner harder to confirm.
If one of them drops out, a third takes its place."""

_MOST_CHANCE = 0.1
"""A change is offered where chance would give its fixes, against its breaks, no more often than this."""
_LARGE_LEAD = 0.1
_FIXES_A_BREAK = 4
"""A small set can seldom show that. There it is enough to lead this far on held-out, with this many fixes a break."""

_DRAFTS_IN_BATCH = 4
_FEWEST_IN_BATCH = 4
_MOST_BATCHES = 6
_MOST_FRESH_RUNS = 2
_CHECKING = "Measuring: what it might break"


class LeanSchedule:
    texts_at_once = 3

    def measure_original(self, selection: Selection[V]) -> None:
        selection.table.sample(selection.table.cells([selection.original], selection.questions), "Measuring: original")

    def find_failures(self, selection: Selection[V]) -> None:
        _find_failures(selection, "train", _TO_LEARN)

    def best_on_train(self, selection: Selection[V], new: Sequence[V], leader: V) -> V:
        """Candidates meet only the original's failures, and one that cannot take the lead is paused."""
        train, table = selection.train, selection.table

        def rank(candidate: V) -> Rank:
            return *train.preference(candidate), candidate == leader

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
            _find_failures(selection, "held_out", _TO_CHOOSE)
        while finalists := _best_on_train(selection, left, _FINALISTS):
            leaders = _leaders(finalists, lambda each: selection.rank(each, then_by_train=True))
            best = leaders[0]
            if _look_again(selection, best):
                continue
            if self.objection(selection, best):
                left.remove(best)
            elif table.untried(best, failures := selection.held_out.failures):
                table.sample(_batch(table, leaders, failures), "Measuring: held-out")
            elif table.untried(best, checks := _checks(selection, best)):
                table.sample(_batch(table, [best], checks), _CHECKING)
            elif not _add_drafts_for(selection, best):
                return best
        return None

    def objection(self, selection: Selection[V], candidate: V) -> CandidateStatus | None:
        """Single trials are weak evidence, so a better candidate must also stand out over both sides together."""
        if _fixes_nothing(selection, candidate):
            return "worse_on_train"
        objection, must_win = selection.objection(candidate), selection.rules.must_win(candidate)
        if objection == "beaten" and must_win and _losses(selection, candidate):
            return "breaks_passes"
        if objection or not must_win:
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
        fresh = size.confirm or (size.held_out if goal != "better" else min(_TO_CHOOSE, size.held_out))
        likely = 2 * own + size.drafts // 2 + size.candidates * min(_TO_LEARN, size.train) + 2 * fresh
        return TrialCount(min(likely, most), most)


def _find_failures(selection: Selection[V], side: Side, wanted: int) -> bool:
    """Try the original on drafts of one side, until it has failed enough or they are not worth trying.

    Returns whether it tried any.
    """
    scores, before = _side(selection, side), selection.table.batches
    while len(scores.failures) < wanted and (labels := _labels_in_doubt(selection, side)):
        if not (drafts := selection.pool.take(side, labels, _DRAFTS_IN_BATCH, selection.train.failures)):
            break
        scores.table.sample(scores.table.cells([scores.original], drafts), "Measuring: drafted queries")
        scores.questions += tuple(drafts)
    _review(selection, scores.failures)
    return selection.table.batches > before


def _review(selection: Selection[V], failed: Sequence[Question]) -> None:
    """Have the user check the drafts among these failed queries, and take out those that they reject."""
    if rejected := selection.pool.review(failed):
        for scores in (selection.train, selection.held_out):
            scores.questions = tuple(each for each in scores.questions if each not in rejected)


def _add_near_misses(selection: Selection[V]) -> bool:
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
        return (share_of_groups(rights) or (0, 1))[0] < _GOOD_ENOUGH

    return list(filter(is_in_doubt, sorted({True, *(each.should_trigger for each in selection.train.failures)})))


def _leaders(candidates: Sequence[V], rank: Callable[[V], Rank]) -> list[V]:
    """The best candidate, and then those that only the last tie-break puts behind it."""
    ranks = {each: rank(each) for each in candidates}
    in_order = sorted(ranks, key=ranks.__getitem__, reverse=True)
    return [each for each in in_order if ranks[each][:-1] == ranks[in_order[0]][:-1]]


def _batch(table: Measurements[V], candidates: Sequence[V], questions: Sequence[Question]) -> list[Cell[V]]:
    """The next trials. Their number follows from the set and never from --jobs, which so changes nothing but speed."""
    each = max(max(_FEWEST_IN_BATCH, len(questions) // _MOST_BATCHES) // len(candidates), 2)
    return [cell for one in candidates for cell in table.cells([one], table.untried(one, questions)[:each])]


def _fixes_nothing(selection: Selection[V], candidate: V) -> bool:
    """Whether a candidate has missed every one of the train failures that it was written for."""
    table, failures = selection.table, selection.train.failures
    failed = (cell for cell in table.cells([selection.original], failures) if table.passed(cell) is False)
    return selection.rules.is_screened(candidate) and {table.passed(cell.under(candidate)) for cell in failed} == {
        False
    }


def _best_on_train(selection: Selection[V], candidates: Sequence[V], count: int) -> list[V]:
    """Up to `count` of the candidates that train screens, and all the others."""
    train, screened = selection.train, [each for each in candidates if selection.rules.is_screened(each)]
    # Of two equal ceilings, the one with more trials behind it is the likelier to hold.
    screened.sort(
        key=lambda each: (train.preference(each), -len(train.untried(each)), -selection.rules.size(each)), reverse=True
    )
    return [each for each in candidates if each not in screened[count:] and not _fixes_nothing(selection, each)]


def _checks(selection: Selection[V], candidate: V) -> list[Question]:
    """What a leader must meet: all of held-out, and on train the user's queries and the failures.

    One that pushes hard meets the drafted near misses of train too. Near misses come first, as they fail soonest.
    """
    train, drafts, pushes = selection.train, selection.pool.taken, _pushes_hard(selection, candidate)
    failures = set(train.failures)
    on_train = (q for q in train.questions if q not in drafts or q in failures or (pushes and not q.should_trigger))
    return sorted([*selection.held_out.questions, *on_train], key=lambda each: (each.should_trigger, each in drafts))


def _add_drafts_for(selection: Selection[V], leader: V) -> bool:
    """Add queries for a leader that has met all the others, and say whether there were any.

    One that pushes hard gets near misses. One that has fixed nearly every failure gets enough more to be confirmed.
    An estimate confirms nothing, and cannot be pressed as an agent can, so it gets neither.
    """
    if selection.rules.by_estimate:
        return False
    if _pushes_hard(selection, leader) and _add_near_misses(selection):
        return True
    cells = selection.table.cells([leader], selection.held_out.failures)
    unfixed = {cell.question for cell in cells if not selection.table.passed(cell)}
    is_near = selection.rules.must_win(leader) and len(unfixed) <= 1
    return is_near and _find_failures(selection, "held_out", _TO_CONFIRM)


def _pushes_hard(selection: Selection[V], candidate: V) -> bool:
    """Whether a candidate is worded as an order, or has been seen to take a near miss."""
    lost = _losses(selection, candidate)
    return selection.rules.is_an_order(candidate) or any(not cell.question.should_trigger for cell in lost)


def _losses(selection: Selection[V], candidate: V) -> list[Cell[V]]:
    return selection.train.losses(selection.table.cells([candidate], selection.questions))


def _look_again(selection: Selection[V], candidate: V) -> bool:
    """Make sure of what a candidate seems to break, and say whether that took any trial.

    A loss may be chance, so both texts get a vote on it, unless there are many. It may also be a draft's wrong label.
    """
    table, before = selection.table, selection.table.batches
    cells = table.cells([candidate], selection.questions)
    table.sample([cell.under(selection.original) for cell in cells if not table.votes.get(cell, True)], _CHECKING)
    repeated = sum(len(table.sessions(cell)) > 1 for cell in cells)
    room = _most_repeated(len(selection.questions)) * len(table.clients) - repeated
    lost = [cell for cell in selection.train.losses(cells) if len(table.sessions(cell)) == 1][: max(room, 0)]
    table.settle([*lost, *(cell.under(selection.original) for cell in lost)], _CHECKING)
    _review(selection, [cell.question for cell in selection.train.losses(cells)])
    return table.batches > before


def _most_repeated(queries: int) -> int:
    return max(_FEWEST_IN_BATCH, queries // 10)


def _is_tie(selection: Selection[V], cell: Cell[V]) -> bool:
    """Whether a candidate had the original's vote, in the same run, or passed a near miss that only it has met."""
    table, original = selection.table, cell.under(selection.original)
    if original not in table.votes:
        return bool(table.passed(cell))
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
    """A noisy client fixes and breaks queries by chance alone, so a few of them are not enough there."""
    is_large = held_out_lead >= _LARGE_LEAD and len(both_sides.fixed) >= _FIXES_A_BREAK * len(both_sides.broken)
    return (is_large and not noise.is_high) or paired.p_value(both_sides.gain.groups) <= _MOST_CHANCE
