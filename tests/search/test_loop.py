"""What holds for the search loop under either schedule."""

import pytest
from search_worlds import session

from optimizer.trials.measurements import TooManyUnknown
from tests.support.letters import HELD, TRAIN, Trials, both_schedules, cases, run, search_for, statuses, steady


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


def test_worn_queries_and_an_estimate_confirm_nothing():
    assert run("abc", ["abc" + HELD], worn=True).verdict == "likely"
    assert run("abc", ["abc" + HELD], by_estimate=True).verdict == "draft"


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
        old = session(ask.question, steady(ask) and ask.question.text not in self.failed_then)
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


def test_no_candidate_meets_a_held_out_query_until_all_are_in():
    trials = Trials()
    search = search_for("aM", "full", trials)
    search.start()
    search.enter(["abcMN"])
    assert {ask.question.text for ask in trials.asks if ask.variant == "abcMN"} == set(TRAIN)
