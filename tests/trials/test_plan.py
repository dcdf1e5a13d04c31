"""What a plan says that a run will cost, and what the run then spends."""

import json

import pytest

from optimizer.cli.monitor import TerminalMonitor
from tests.support.agent import loads_when
from tests.support.topics import HELD_YES, SET, TRAIN_YES, TopicClient, covering, on_topic

TRIAL_USD, WRITER_USD = 0.01, 0.25


@pytest.fixture
def skill(make_skill):
    return make_skill(description=covering("apple"), queries=SET)


@pytest.fixture
def run(cli, agent, skill):
    trial = loads_when(lambda text, skill: on_topic(text, skill["description"]), usage={"usd": TRIAL_USD})

    def written(request):
        is_check = "</new_text>" in request["prompt"]
        text = json.dumps(TopicClient("").scope) if is_check else covering(*TRAIN_YES, *HELD_YES)
        return {"text": text, "usage": {"usd": WRITER_USD}}

    agent.script = lambda request: written(request) if request["task"] == "complete" else trial(request)
    return lambda job, *flags: cli(job, skill, "--client", agent.spec, "--json", *flags)


def test_a_plan_counts_only_what_the_journal_lacks(run):
    run("eval", "--runs", 1)
    plan = run("eval", "--dry-run").json
    assert (plan["cached_trials"], plan["max_trials"], plan["max_usd"]) == (10, 21, pytest.approx(21 * TRIAL_USD))
    assert run("eval").json["spend"]["usd"] == pytest.approx(plan["max_usd"])
    assert run("eval", "--dry-run").json["max_trials"] == 0


@pytest.mark.slow
def test_the_dollars_of_a_plan_include_the_writer(run):
    command = "optimize", "--iterations", 2, "--drafts", 0
    run(*command)
    plan = run(*command, "--fresh", "--dry-run").json
    spent = run(*command, "--fresh").json["spend"]["usd"]
    assert plan["likely_usd"] == pytest.approx(
        plan["likely_trials"] * TRIAL_USD + plan["likely_writer_calls"] * WRITER_USD
    )
    assert 0.8 * spent <= plan["likely_usd"] <= 1.25 * spent <= plan["max_usd"]


@pytest.mark.slow
def test_a_finished_search_is_planned_as_free_until_an_input_changes(run, make_skill, tmp_path):
    make_skill("neighbour", "Plans trips.", parent=tmp_path / "catalog")
    command = "optimize", "--catalog", tmp_path / "catalog"
    first = run(*command, "--dry-run").json
    run(*command)
    again = run(*command, "--dry-run").json
    assert (again["likely_trials"], again["likely_writer_calls"]) == (0, 0)
    make_skill("neighbour", "Plans long trips.", parent=tmp_path / "catalog")
    changed = run(*command, "--dry-run").json
    assert (changed["likely_trials"], changed["max_trials"]) == (first["likely_trials"], first["max_trials"])


@pytest.mark.parametrize(("limit", "low", "enough"), [("--max-trials", 20, 31), ("--max-cost", 0.2, 0.31)])
def test_a_limit_that_is_too_low_to_finish_is_named_before_anything_is_spent(run, limit, low, enough):
    run("eval")

    def codes(amount):
        return [each["code"] for each in run("eval", "--fresh", "--dry-run", limit, amount).json["notices"]]

    assert (codes(low), codes(enough)) == (["limit_too_low"], [])


def test_a_resumed_run_gives_the_cost_of_all_its_parts(run):
    assert run("eval", "--max-trials", 12).code == 4
    spend = run("eval").json["spend"]
    assert (spend["usd"], spend["whole_run"]["usd"]) == pytest.approx((19 * TRIAL_USD, 31 * TRIAL_USD))


def test_the_question_of_consent_names_the_model_that_answered_last(cli, skill, monkeypatch):
    client, questions = TopicClient("picked"), []
    client.model = "large-model"
    monkeypatch.setattr("optimizer.trials.choice.default_client", lambda: "picked")
    monkeypatch.setattr("optimizer.trials.choice.open_client", lambda *_: client)
    monkeypatch.setattr(TerminalMonitor, "ask", lambda self, question: questions.append(question))
    assert [cli("eval", skill, *flags).code for flags in ([], ["--yes"], ["--fresh"])] == [2, 0, 2]
    assert questions == ["Spend this on picked (its default model)?", "Spend this on picked (large-model)?"]


def test_an_eval_that_stops_at_a_limit_reports_what_it_has_and_passes_no_gate(run, cli, skill):
    ran = run("eval", "--runs", 1, "--max-trials", 1 + 4, "--min-precision", 0)
    result = ran.json
    assert (ran.code, result["partial"]["finished"], result["partial"]["unfinished"], result["gates"]) == (4, 4, 6, [])
    assert (len(result["results"][0]["queries"]), result["spend"]["trials"], result["error"]["exit_code"]) == (4, 5, 4)
    assert "finished 4 of 10 queries" in " ".join(cli("report", result["run_dir"]).out.split())
    assert run("eval", "--runs", 1, "--min-precision", 0).json["spend"]["cached"] == 4
    assert [len(each["points"]) for each in cli("history", skill, "--json").json["series"]] == [1]
