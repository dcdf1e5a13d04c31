"""The lean schedule on simulated trials. Drafts are letters from outside the Latin alphabet."""

import itertools
import random
from collections import Counter

import bench_search
import pytest
from search_worlds import question

from optimizer.search.loop import SCHEDULES
from optimizer.search.pool import DraftPool, round_sizes
from optimizer.search.schedule import SearchSize
from optimizer.search.verdict import Guard
from optimizer.trials.measurements import Measurements
from tests.support.letters import HELD, TRAIN, Trials, both_schedules, cases, is_first, run, statuses, steady

OWN = TRAIN + HELD
SHOULD = "".join(map(chr, range(0x4E00, 0x4E80)))
NEAR = "".join(map(chr, range(0x4F00, 0x4F80)))


class Drafts:
    """Of every five drafts of a label, the second and the fourth are held out."""

    def __init__(self, alike="", wrong=""):
        self.rounds, self.reviews, self.alike, self.wrong = [], [], alike, wrong
        self.unused = {True: enumerate(SHOULD), False: enumerate(NEAR)}

    def draft(self, should, should_not, failures):
        self.rounds.append((should, should_not, "".join(each.text for each in failures)))
        return {
            question(text, text, label): "held_out" if place % 5 in (1, 3) else "train"
            for label, count in ((True, should), (False, should_not))
            for place, text in itertools.islice(self.unused[label], count)
        }

    def resembles(self, asked, failures):
        return bool(failures) and asked.text in self.alike

    def rejected(self, failures):
        self.reviews.append("".join(each.text for each in failures))
        return [each for each in failures if each.text in self.wrong]


def without(letters, text=OWN):
    return "".join(letter for letter in text if letter not in letters)


def met(trials, text):
    return Counter(ask.question.text for ask in trials.asks if ask.variant == text)


def test_where_nothing_fails_each_query_is_tried_once_and_no_candidate_is():
    trials = Trials()
    assert run(OWN, [OWN + "-", OWN + "--"], trials=trials).verdict == "kept"
    assert (met(trials, OWN), len(trials.asks)) == (Counter(OWN), 20)


def test_drafting_stops_once_recall_is_probably_good():
    trials, drafts = Trials(), Drafts()
    run(OWN + SHOULD, [], trials=trials, pool=DraftPool(drafts, 50))
    assert (len(trials.asks), drafts.rounds) == (20 + 12, [(20, 0, "")])


def test_a_set_with_failures_enough_gets_no_drafts():
    drafts = Drafts()
    assert run("abcdefghM", [OWN], pool=DraftPool(drafts, 50)).verdict == "confirmed"
    assert drafts.rounds == []


def test_drafts_confirm_a_gain_that_the_users_queries_are_too_few_to_show():
    original, trials, drafts = without("aM"), Trials(), Drafts()
    assert run(original, [OWN + SHOULD]).verdict == "likely"
    outcome = run(original, [OWN + SHOULD], trials=trials, pool=DraftPool(drafts, 50))
    assert outcome.verdict == "confirmed"
    assert (outcome.gain.own.model_dump(), outcome.gain.drafted.model_dump()) == (
        {"queries": 8, "fixed": 1, "broken": 0},
        {"queries": 8, "fixed": 8, "broken": 0},
    )
    assert (outcome.scored[0].held_out_score, outcome.search.scored(original).held_out_score) == (1, 7 / 8)
    assert len(met(trials, original)) == 20 + 4 + 8


def test_the_gain_is_over_all_the_held_out_queries_and_not_over_the_failures():
    failed = SHOULD[0:20:5] + SHOULD[1:40:10]
    outcome = run(without(failed + "a", OWN + SHOULD), [OWN + SHOULD], pool=DraftPool(Drafts(), 50))
    should_trigger = sum(each.should_trigger for each in outcome.search.held_out.questions)
    assert (outcome.gain.drafted.fixed, should_trigger) == (4, 20)
    assert outcome.gain.measured == pytest.approx(4 / 20 / 2)


def test_a_winner_has_met_every_held_out_draft_and_what_it_breaks_is_named():
    failed = SHOULD[1] + SHOULD[3]
    original, only_those = without(failed + "aceg", OWN + SHOULD), OWN + failed
    outcome = run(original, [only_those], pool=DraftPool(Drafts(), 50))
    assert statuses(outcome) == ["breaks_passes"] and SHOULD[6] in outcome.scored[0].drafts_broken


def test_held_out_results_have_no_say_in_which_drafts_join_train():
    def train(original):
        return run(original + SHOULD, [], pool=DraftPool(Drafts(), 50)).search.train.questions

    assert train(OWN) == train(without("MOQ"))


def test_only_train_failures_steer_a_round_and_near_misses_are_drafted_where_one_was_taken():
    drafts = Drafts()
    run(without("bM") + SHOULD + NEAR, [OWN + SHOULD + NEAR], pool=DraftPool(drafts, 50))
    assert drafts.rounds and set(drafts.rounds) == {(10, 10, "b")}


def test_a_draft_that_resembles_a_train_failure_never_judges():
    outcome = run(without("aceg"), [OWN + SHOULD], pool=DraftPool(Drafts(alike=SHOULD[1] + SHOULD[3]), 50))
    held_out = {each.text for each in outcome.search.held_out.questions}
    assert SHOULD[6] in held_out and held_out.isdisjoint(SHOULD[1] + SHOULD[3])


def test_a_failure_whose_label_the_user_rejects_counts_for_nothing():
    failed, drafts = SHOULD[1] + SHOULD[3], Drafts(wrong=SHOULD[1] + SHOULD[3])
    original = without(failed + "aceg", OWN + SHOULD)
    assert run(original, [OWN + SHOULD], pool=DraftPool(Drafts(), 50)).verdict == "likely"
    assert (run(original, [OWN + SHOULD], pool=DraftPool(drafts, 50)).verdict, drafts.reviews) == ("kept", [failed])


@pytest.mark.parametrize("most", [0, 1, 4, 20, 50, 500])
def test_no_more_is_drafted_than_was_allowed(most):
    drafts = Drafts()
    run(without("aM") + SHOULD[4:], [OWN + SHOULD], pool=DraftPool(drafts, most), is_an_order=lambda text: True)
    assert sum(should + should_not for should, should_not, _ in drafts.rounds) <= most == sum(round_sizes(most))


def test_a_writers_texts_meet_the_train_failures_and_only_the_best_two_go_on():
    original, trials = without("acegMOQ"), Trials()
    texts = [original + fixed for fixed in ("aMOQ", "acegM", "aceMO", "-")]
    outcome = run(original, texts, trials=trials, by_user=False)
    assert statuses(outcome) == ["worse_on_train", "beaten", "winner", "worse_on_train"]
    assert set(met(trials, texts[0])) <= set("aceg") and set(met(trials, texts[2])) == set(OWN)
    assert outcome.gain.compared == 2
    assert run(original, texts).winner == texts[0]


def test_no_held_out_draft_is_paid_for_where_no_text_fixes_a_train_failure():
    trials = Trials()
    run(without("aceg"), [without("aceg") + "-"], trials=trials, by_user=False, pool=DraftPool(Drafts(), 50))
    assert len(trials.asks) == 20 + 4


def test_a_tie_on_held_out_goes_to_the_better_on_train():
    assert run("abcMN", [TRAIN + "MNO", "abcMNO"]).winner == TRAIN + "MNO"


def test_a_failure_that_was_chance_is_no_gain():
    def slips_once(ask):
        return steady(ask) and not (ask.variant == OWN and is_first(ask) and ask.question.text in "aMO")

    assert statuses(run(OWN, [OWN + "-"], trials=Trials(slips_once))) == ["not_repeated"]


def test_a_break_that_was_chance_refuses_nothing():
    def slips_once(ask):
        return steady(ask) and not (ask.variant == OWN and is_first(ask) and ask.question.text == "N")

    assert run(without("M"), [OWN], trials=Trials(slips_once)).winner == OWN


def test_a_text_that_breaks_too_much_gives_way_to_the_next():
    original = without("acMOQ")
    outcome = run(original, [without("bd"), original + "aM"])
    assert statuses(outcome) == ["breaks_passes", "winner"]


@pytest.mark.parametrize(("order", "taken", "guards"), [(False, "", 0), (True, "", 10), (False, "b", 10)])
def test_a_text_that_pushes_hard_meets_more_near_misses(order, taken, guards):
    text, trials = without(taken) + SHOULD + NEAR, Trials()
    rest = {"pool": DraftPool(Drafts(), 50), "is_an_order": lambda text: order}
    assert run(without("acegMOQS") + NEAR, [text], trials=trials, **rest).winner == text
    assert sum(ask.question.text in NEAR for ask in trials.asks) == guards


@pytest.mark.parametrize(("wrong", "status"), [("", "breaks_passes"), (NEAR, "winner")])
def test_an_order_that_takes_drafted_near_misses_is_refused_unless_the_user_rejects_their_labels(wrong, status):
    rest = {"pool": DraftPool(Drafts(wrong=wrong), 50), "is_an_order": lambda text: True}
    assert statuses(run(without("acegMOQS") + NEAR, [OWN + SHOULD], **rest)) == [status]


def test_with_two_clients_a_chance_loss_is_repeated_and_fixing_nothing_is_noticed():
    original = without("aceMOQ")

    def right(ask):
        slips = (ask.variant, ask.client, ask.question.text) == (OWN, "two", "M") and is_first(ask)
        return (ask.client == "two" or steady(ask)) and not slips

    outcome = run(original, [OWN, original + "MOQ"], trials=Trials(right), clients=("one", "two"), by_user=False)
    assert statuses(outcome) == ["winner", "worse_on_train"]


@pytest.mark.parametrize(("wavers", "repeats", "status"), [("", 1, "winner"), ("MO", 2, "within_noise")])
def test_a_client_that_proves_noisy_gets_more_repeats_and_needs_a_clearer_lead(wavers, repeats, status):
    def right(ask):
        return steady(ask) != (
            ask.variant != OWN and bool(ask.round) and not ask.repeat and ask.question.text in wavers
        )

    trials = Trials(right)
    assert statuses(run(without("MOQ"), [OWN], trials=trials)) == [status]
    assert met(trials, OWN)["Q"] == 1 + repeats


@both_schedules
@pytest.mark.parametrize("goal", ["better", "shortest"])
def test_no_trial_is_asked_twice_and_the_plan_is_never_exceeded(schedule, goal):
    for seed in range(24):
        rng, runs, confirm = random.Random(seed), seed % 4 + 1, cases("456789") if seed % 3 == 0 else ()
        trials = Trials(lambda ask, rng=rng: rng.random() < (0.6 if ask.variant == "original" else 0.85))
        drafts = 50 if seed % 5 and (schedule, goal) == ("lean", "better") else 0
        rest = {"goal": goal, "runs": runs, "guards": cases("12"), "confirm": confirm}
        run("original", list("xyz"), schedule, trials, pool=DraftPool(Drafts(), drafts), **rest)
        assert len(set(trials.asks)) == len(trials.asks)
        table, size = Measurements(trials, ["one"], runs, 0.5), SearchSize(12, 8, 3, len(confirm), drafts)
        most = SCHEDULES[schedule].count_trials(table, goal, size).most + Guard.most_trials(2, 3, runs)
        assert len(trials.asks) <= most


@pytest.mark.slow
def test_in_simulation_lean_gains_more_than_the_usual_loop_for_fewer_trials():
    loop, lean = (bench_search.simulate("fitted", method, range(150)) for method in ("usual loop", "lean"))
    assert lean.trials < 0.5 * loop.trials and lean.gain > 1.1 * loop.gain
    assert lean.false_changes < loop.false_changes / 2 and lean.overclaim < loop.overclaim / 2
    assert len(bench_search.misses("fitted", loop, loop)) >= 4
