"""The search loop on simulated trials. A candidate here is the string of the queries that it gets right."""

import random
from types import SimpleNamespace

import pytest

from optimizer.clients.events import Failed
from optimizer.search.loop import SCHEDULES, Search
from optimizer.search.schedule import SearchSize
from optimizer.search.verdict import Guard
from optimizer.trials.measurements import Measurements, TooManyUnknown
from optimizer.trials.session import Session
from scripts import bench_search

TRAIN, HELD = "abcdefghijkl", "MNOPQRST"
both_schedules = pytest.mark.parametrize("schedule", ["lean", "full"])


def cases(letters):
    return [bench_search.question(letter, letter, number % 2 == 0) for number, letter in enumerate(letters)]


def steady(ask):
    return ask.question.text in ask.variant


def is_first(ask):
    return (ask.round, ask.repeat) == ("", 0)


class Trials:
    def __init__(self, right=steady):
        self.right, self.asks = right, []

    def __call__(self, asks, phase):
        self.asks += asks
        return [self.session(ask) for ask in asks]

    def session(self, ask):
        right = self.right(ask)
        if right is None:
            return Session(failure=Failed("crash", "simulated"))
        return bench_search.session(ask.question, right)


def search_for(original, schedule, trials, clients=("one",), goal="better", runs=3, **rest):
    table = Measurements(trials, clients, runs, threshold=0.5)
    return Search(table, original, cases(TRAIN), cases(HELD), SCHEDULES[schedule], len, goal, **rest)


def run(original, candidates, schedule="lean", trials=None, clients=("one",), goal="better", runs=3, guards=(), **rest):
    by_estimate = rest.pop("by_estimate", False)
    search = search_for(original, schedule, trials or Trials(), clients, goal, runs, by_estimate=by_estimate)
    search.start()
    search.enter(candidates)
    conclusion = search.conclude(lambda candidate: [Guard(original, candidate, guards)], **rest)
    return SimpleNamespace(**vars(conclusion), scored=[search.scored(each) for each in candidates])


def statuses(outcome):
    return [scored.status for scored in outcome.scored]


@both_schedules
@pytest.mark.parametrize("train", ["abcdef", TRAIN])
def test_one_steady_gain_on_held_out_wins_though_train_is_tied(schedule, train):
    outcome = run(train + "MNOP", [train + "MNOPQ"], schedule)
    assert (outcome.verdict, outcome.winner) == ("likely", train + "MNOPQ")
    assert outcome.gain.measured == 1 / 8
    assert outcome.gain.low < 0 < outcome.gain.value < outcome.gain.measured < outcome.gain.high
    assert outcome.more_queries == 50


@both_schedules
def test_held_out_chooses_and_not_train(schedule):
    overfit, general = TRAIN + "MNO", "abcde" + "MNOPQR"
    assert run("abcdefMN", [overfit, general], schedule).winner == general


@both_schedules
def test_a_tie_goes_to_the_original_and_then_to_the_shorter_text(schedule):
    assert run("abcMN", [TRAIN + "MN"], schedule).verdict == "kept"
    assert run("abcMN", ["abcMNO---", "abcMNO-", "abcMNO--"], schedule).winner == "abcMNO-"


@both_schedules
def test_a_better_train_score_breaks_no_tie_on_a_steady_client(schedule):
    assert run("abcMN", [TRAIN + "MNO", "abcMNO"], schedule).winner == "abcMNO"


def test_train_breaks_a_tie_of_single_trials_on_a_noisy_client():
    def noisy(ask):
        return steady(ask) != (ask.variant == "abcMN" and is_first(ask) and ask.question.text == "a")

    assert run("abcMN", [TRAIN + "MNO", "abcMNO"], trials=Trials(noisy)).winner == TRAIN + "MNO"


@both_schedules
def test_a_lead_that_fresh_trials_do_not_repeat_is_not_taken(schedule):
    def lucky(ask):
        return ask.question.text in (ask.variant if not ask.round else "abcMN")

    outcome = run("abcMN", [TRAIN + HELD], schedule, Trials(lucky))
    assert (outcome.verdict, outcome.gain, statuses(outcome)) == ("kept", None, ["not_repeated"])


@both_schedules
def test_the_gain_comes_from_fresh_trials_alone(schedule):
    def partly_lucky(ask):
        return steady(ask) and (not ask.round or ask.question.text in "MNOP")

    outcome = run("abcMN", [TRAIN + HELD], schedule, Trials(partly_lucky))
    assert (outcome.scored[0].held_out_score, outcome.gain.measured) == (1, 2 / 8)


@both_schedules
def test_confirming_is_corrected_for_the_candidates_compared(schedule):
    winner = "abcMNOPQRS"
    assert run("abcMN", [winner], schedule).verdict == "confirmed"
    among_two = run("abcMN", [winner, "abcMNO"], schedule)
    assert (among_two.verdict, among_two.gain.p_value) == ("likely", 2 / 32)


def test_a_confirmed_lead_was_run_again_on_every_query():
    assert run("abcMN", ["abcMNOPQRS"]).gain.rerun == len(HELD)
    assert run("abcMN", ["abcMNO"]).gain.rerun == 1


def test_worn_queries_and_an_estimate_confirm_nothing():
    assert run("abc", [HELD], worn=True).verdict == "likely"
    assert run("abc", [HELD], by_estimate=True).verdict == "draft"


@both_schedules
@pytest.mark.parametrize(("fresh", "verdict"), [("123456", "confirmed"), ("1", "likely"), ("", "kept")])
def test_fresh_queries_decide_the_verdict_and_take_no_part_in_selection(schedule, fresh, verdict):
    trials = Trials()
    outcome = run("abcMN", ["abcMNOP" + fresh, "abcMNO12345678"], schedule, trials, confirm=cases("12345678"))
    assert outcome.verdict == verdict
    assert {ask.variant for ask in trials.asks if ask.question.text.isdigit()} == {"abcMN", "abcMNOP" + fresh}


@both_schedules
def test_an_unknown_outcome_is_neither_right_nor_wrong(schedule):
    def crashes_where_it_would_fail(ask):
        return None if "!" in ask.variant and ask.question.text in "ST" else steady(ask)

    original = TRAIN + "MNOPQR"
    assert run(original, [original + "!"], schedule, Trials(crashes_where_it_would_fail)).verdict == "kept"
    better = run(TRAIN + "MST", [TRAIN + "MNOP!"], schedule, Trials(crashes_where_it_would_fail))
    assert (better.verdict, better.gain.queries) == ("likely", 6)


@both_schedules
@pytest.mark.parametrize("goal", ["better", "shortest"])
def test_a_lead_that_the_unknown_outcomes_could_overturn_is_not_taken(schedule, goal):
    def crashes(ask):
        return None if "!" in ask.variant and ask.question.text in "ST" else steady(ask)

    outcome = run(TRAIN + "MNOST---", [TRAIN + "MNOP!"], schedule, Trials(crashes), goal=goal)
    assert (outcome.verdict, statuses(outcome)) == ("kept", ["undecided"])


@both_schedules
def test_unknown_outcomes_count_against_a_winner_in_its_test(schedule):
    def crashes(ask):
        return None if "!" in ask.variant and ask.question.text == "M" else steady(ask)

    assert run("abcMN", ["abcMNOPQRS!"], schedule).verdict == "confirmed"
    assert run("abcMN", ["abcMNOPQRS!"], schedule, Trials(crashes)).verdict == "likely"


@both_schedules
def test_the_limit_on_unknowns_holds_for_each_label_of_each_candidate(schedule):
    def crashes_on_three_positives(ask):
        return None if ask.variant != "bdN" and ask.question.text in "acM" else steady(ask)

    with pytest.raises(TooManyUnknown, match="3 of the 10 that should load"):
        run("bdN", [TRAIN + HELD], schedule, Trials(crashes_on_three_positives))


class AfterAChange(Trials):
    """The original's first trials come from an earlier run, when the client still failed it on these queries."""

    def __init__(self, original, failed_then):
        super().__init__()
        self.original, self.failed_then = original, failed_then

    def session(self, ask):
        if ask.variant != self.original or ask.round:
            return super().session(ask)
        old = bench_search.session(ask.question, steady(ask) and ask.question.text not in self.failed_then)
        return old.model_copy(update={"from_run": "earlier"})


@both_schedules
def test_a_tie_with_an_earlier_runs_trial_is_not_taken_on_trust(schedule):
    outcome = run("abcMNOP", ["abcMNQ"], schedule, AfterAChange("abcMNOP", failed_then="OP"))
    assert (outcome.verdict, statuses(outcome)) == ("kept", ["not_repeated"])


def test_a_guard_that_failed_in_an_earlier_run_is_measured_again():
    outcome = run("MN1", ["MNOP"], trials=AfterAChange("MN1", failed_then="1"), guards=cases("1"))
    assert statuses(outcome) == ["takes_neighbour"]


@both_schedules
@pytest.mark.parametrize("lost", [lambda ask: ask.variant != "abcMN", lambda ask: bool(ask.round)])
def test_too_many_unknowns_are_an_error_and_not_a_verdict(schedule, lost):
    with pytest.raises(TooManyUnknown):
        run("abcMN", [TRAIN + HELD], schedule, Trials(lambda ask: None if lost(ask) else steady(ask)))


def by_client(ask):
    return ask.question.text in ask.variant.split("/")[ask.client == "two"]


@both_schedules
def test_several_clients_select_on_the_worst_and_then_on_the_mean(schedule):
    def winner(*candidates):
        return run("MN/MNO", candidates, schedule, Trials(by_client), ("one", "two")).winner

    assert winner("MNO/MNOPQRST", "MNOP/MNOP") == "MNOP/MNOP"
    assert winner("MNOP/MNOP", "MNOP/MNOPQ") == "MNOP/MNOPQ"


@both_schedules
@pytest.mark.parametrize("candidate", ["abMNOPQR/abMNOPQRS", "abMNOPQR/MNOPQRST"])
def test_a_candidate_that_makes_any_client_worse_is_refused(schedule, candidate):
    outcome = run("abM/ab" + HELD, [candidate], schedule, Trials(by_client), ("one", "two"))
    assert (outcome.verdict, statuses(outcome)) == ("kept", ["hurts_client"])


@both_schedules
def test_a_winner_that_loses_a_guard_gives_way_to_the_next(schedule):
    outcome = run("MN12", [HELD + "1", "MNOP12"], schedule, guards=cases("123"))
    assert statuses(outcome) == ["takes_neighbour", "winner"]
    assert outcome.scored[0].taken == ("2",)


def test_a_guard_that_slips_by_chance_refuses_nothing():
    def slips(ask):
        return ask.variant == "MN" or bool(ask.round) if ask.question.text == "1" else steady(ask)

    assert run("MN", ["MNOP"], trials=Trials(slips), guards=cases("1")).winner == "MNOP"


@both_schedules
def test_shortening_takes_the_shortest_that_loses_nothing_on_either_side(schedule):
    outcome = run("abcMN-----", ["abcMNO--", "abcMN-", "abcM", "abMN"], schedule, goal="shortest")
    assert (outcome.verdict, outcome.winner) == ("likely", "abcMN-")
    assert (outcome.gain.value, outcome.gain.rerun) == (0, len(HELD))
    assert outcome.gain.low < -0.2


def test_lean_stops_a_decided_vote_and_leaves_unmeasured_scores_empty():
    trials = Trials()
    outcome = run("abcdefghMNOPQR", ["abcdefghMNOPQR-"], trials=trials)
    assert sum(ask.variant == "abcdefghMNOPQR" for ask in trials.asks) == 2 * 20
    assert sum(ask.variant == "abcdefghMNOPQR-" for ask in trials.asks) == 8
    assert (outcome.scored[0].train_score, outcome.scored[0].held_out_score) == (None, None)
    assert outcome.scored[0].held_out_at_most == 6 / 8


def test_no_candidate_meets_a_held_out_query_until_all_are_in():
    trials = Trials()
    search = search_for("aM", "full", trials)
    search.start()
    search.enter(["abcMN"])
    assert {ask.question.text for ask in trials.asks if ask.variant == "abcMN"} == set(TRAIN)


@pytest.mark.parametrize(("gained", "status"), [("O", "within_noise"), ("OPQ", "winner")])
def test_a_noisy_client_needs_a_larger_lead(gained, status):
    def noisy(ask):
        """The original slips once on four queries that it passes, and once on four that it fails."""
        return steady(ask) != (ask.variant == "abcdMN" and is_first(ask) and ask.question.text in "abcdefgh")

    assert statuses(run("abcdMN", ["abcdMN" + gained], trials=Trials(noisy))) == [status]


@pytest.mark.parametrize(("lasts", "status"), [(True, "winner"), (False, "within_noise")])
def test_a_close_lead_gets_a_second_look_at_the_queries_tried_once(lasts, status):
    def right(ask):
        if ask.variant == "abcdefMN":
            return steady(ask) != (is_first(ask) and ask.question.text in TRAIN)
        return steady(ask) or (ask.question.text in "kl" and (lasts or is_first(ask)))

    assert statuses(run("abcdefMN", ["abcdefMNO"], trials=Trials(right))) == [status]


@both_schedules
@pytest.mark.parametrize("goal", ["better", "shortest"])
def test_no_trial_is_asked_twice_and_the_plan_is_never_exceeded(schedule, goal):
    for seed in range(12):
        rng, runs, confirm = random.Random(seed), seed % 4 + 1, cases("456789") if seed % 3 == 0 else ()
        trials = Trials(lambda ask, rng=rng: rng.random() < (0.5 if ask.variant == "original" else 0.8))
        run("original", list("xyz"), schedule, trials, goal=goal, runs=runs, guards=cases("12"), confirm=confirm)
        assert len(set(trials.asks)) == len(trials.asks)
        table, size = Measurements(trials, ["one"], runs, 0.5), SearchSize(12, 8, 3, len(confirm))
        assert len(trials.asks) <= SCHEDULES[schedule].count_trials(table, goal, size).most + Guard.most_trials(
            2, 3, runs
        )


@pytest.mark.slow
def test_in_simulation_lean_is_cheaper_and_more_modest_than_the_usual_loop():
    figures = bench_search.simulate(bench_search.CASES["standard"][0], ["usual loop", "lean"], range(500))
    loop, lean = figures["usual loop"], figures["lean"]
    assert bench_search.misses(lean, loop) == []
    assert len(bench_search.misses(loop, loop)) == 3
