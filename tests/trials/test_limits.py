import time

import pytest

from optimizer.base.errors import LimitReached
from optimizer.clients.events import Action, Failed, Finished, Load, TurnEnded, Used
from tests.support.cases import QUERIES, ideal
from tests.support.in_process import run_trials


def priced(request):
    return {**ideal(request), "usage": {"input_tokens": 90, "output_tokens": 10, "usd": 0.25}}


@pytest.fixture
def skill(make_skill):
    return make_skill(queries=QUERIES)


@pytest.fixture
def measure(cli, skill, agent):
    agent.script = priced
    return lambda *flags: cli("eval", skill, "--client", agent.spec, "--json", "--runs", 1, *flags)


def test_a_dry_run_spends_and_writes_nothing(measure, agent, skill):
    ran = measure("--dry-run")
    assert (ran.code, ran.json["kind"], ran.json["max_trials"], ran.json["max_usd"]) == (0, "plan", 11, None)
    assert (agent.requests, list(skill.parent.iterdir())) == ([], [skill])


def test_the_plan_has_a_cost_once_one_is_known(measure):
    assert "at most 11 paid trials" in measure().err.lower()
    assert measure("--dry-run", "--runs", 3).json["max_usd"] == (30 - 10 + 1) * 0.25


@pytest.mark.parametrize("fresh", [(), ("--fresh",)])
def test_max_trials_holds_and_the_same_command_goes_on(measure, agent, fresh):
    runs = [measure("--max-trials", 4, "--jobs", 8, *fresh) for _ in range(3)]
    assert [(ran.code, ran.json["spend"]["trials"]) for ran in runs] == [(4, 4), (4, 4), (0, 3)]
    assert len(agent.requests) == 11


def test_max_cost_holds_with_many_workers(measure, agent):
    ran = measure("--max-cost", 1.1, "--jobs", 8)
    assert (ran.code, len(agent.requests)) == (4, 4)
    assert (ran.json["spend"]["usd"], ran.json["spend"]["tokens"]) == (1, 400)


def test_a_limit_under_the_price_of_one_session_does_not_say_to_run_again(measure):
    assert measure("--max-cost", 0.1).json["error"]["next_step"] == "Raise the limit to go on."


def test_max_cost_is_refused_where_it_could_not_hold(measure, agent):
    agent.script = ideal
    ran = measure("--max-cost", 1)
    assert (ran.code, len(agent.requests)) == (2, 1)
    assert "--max-trials" in ran.json["error"]["message"]


def test_a_paid_client_that_was_picked_automatically_needs_consent(cli, skill, agent, monkeypatch):
    monkeypatch.setattr("optimizer.trials.choice.default_client", lambda: agent.spec)
    agent.script = ideal
    refused = cli("eval", skill)
    assert (refused.code, agent.requests) == (2, [])
    assert "--yes" in refused.err
    assert cli("eval", skill, "--yes", "--runs", 1).code == 0


def test_a_rate_limit_slows_every_worker(skill):
    limited, started = [], []

    def script(task):
        if task.prompt == "0" and not limited:
            limited.append(time.monotonic())
            return [Failed("rate_limit", "429", retry_after=0.6)]
        started.append(time.monotonic())
        time.sleep(0.1)
        return [Load(skill.name, "skill_tool"), Finished()]

    run_trials(skill, script, map(str, range(12)), jobs=3)
    # The control, and what each other worker had begun, may come before the pause ends.
    assert len([moment for moment in started if moment < limited[0] + 0.6]) <= 5
    assert len(started) == 13


def test_a_spent_quota_is_an_outage_and_not_a_long_wait(skill):
    runner = run_trials(skill, lambda task: [Failed("rate_limit", "429", retry_after=3600)], "abc")
    assert (runner.spend.trials, "3600 s" in str(runner.outages["scripted"])) == (1, True)


def test_a_session_stopped_before_its_cost_is_priced_at_the_known_rate(skill):
    def script(task):
        return [Used(500), Load(skill.name, "skill_tool"), Used(1000, usd=0.1), Finished()]

    spend = run_trials(skill, script, "ab").spend
    assert (spend.usd, spend.usd_estimated) == (0.2, True)


def control(skill, **usage):
    """A control of one turn. Its 1,000 tokens of input and 200 of output weigh 2,000, and cost a cent."""
    return [Load(skill.name, "skill_tool"), Used(1000, 200, usd=0.01, **usage), TurnEnded(), Finished()]


@pytest.mark.parametrize(
    ("used", "usd"),
    [
        (Used(1000, 1, unfinished=True), 0.01),
        (Used(1000, 600, unfinished=True), 0.02),
        (Used(1000, 0, cached_tokens=1000), 0.0005),
        (Used(1000, 0, cache_writes=1000), 0.00625),
        (Used(1000, 0, cache_writes=1000, hour_cache_writes=1000), 0.01),
    ],
)
def test_each_kind_of_token_has_its_price_and_an_unfinished_reply_is_of_the_usual_length(skill, used, usd):
    runner = run_trials(skill, lambda task: control(skill) if task.control else [used, control(skill)[0]], "a")
    assert runner.spend.usd == pytest.approx(0.01 + usd)


def test_a_time_out_is_not_free_even_before_a_price_is_known(skill):
    timed_out = [Failed("timeout", "")]
    sessions = iter([timed_out, control(skill), timed_out, [Failed("rejected", "400")]])
    spend = run_trials(skill, lambda task: next(sessions), "a", max_cost=1).spend
    assert (spend.trials, spend.usd, spend.usd_estimated) == (4, 0.03, True)


@pytest.mark.parametrize("limit", [0.1, 0.45])
def test_max_cost_holds_where_trials_cost_far_more_than_the_control(skill, limit):
    def script(task):
        if task.control:
            yield from control(skill)
        for turn in range(1, 5):
            yield from (Used(8000 * turn), Action("Read"), TurnEnded())
            time.sleep(0.01)

    with pytest.raises(LimitReached) as stopped:
        run_trials(skill, script, "abcdefgh", max_cost=limit, jobs=8)
    assert limit - 0.16 < stopped.value.spend.usd <= limit


def test_a_plan_says_when_its_prices_come_from_another_window(measure):
    measure()
    codes = [
        [each["code"] for each in measure("--dry-run", *flags).json["notices"]]
        for flags in (["--fresh"], ["--window", 9])
    ]
    assert codes == [[], ["window_unpriced"]]
