"""When the journal may answer for a trial, and when that trial must be paid for again."""

import json
import threading

import pytest

from tests.support.agent import loads_when
from tests.support.cases import QUERIES, ideal
from tests.support.program import start
from tests.support.topics import TopicClient

PAID_IN_FULL = 1 + len(QUERIES)


@pytest.fixture
def skill(make_skill):
    return make_skill(queries=QUERIES)


@pytest.fixture
def measure(cli, skill, agent):
    agent.script = ideal
    return lambda *flags, of=skill: cli("eval", of, "--client", agent.spec, "--runs", 1, "--jobs", 1, "--json", *flags)


def paid(ran):
    return ran.json["spend"]["trials"]


def test_a_recent_run_that_was_stopped_is_resumed_and_says_so(measure):
    assert measure("--fresh", "--max-trials", 5).code == 4
    ran = measure("--fresh")
    assert (paid(ran), ran.json["spend"]["whole_run"]["trials"]) == (PAID_IN_FULL - 5, PAID_IN_FULL)
    assert "Resuming the run" in ran.err
    again = measure("--fresh")
    assert (paid(again), "Resuming" in again.err) == (PAID_IN_FULL, False)


def test_a_run_that_was_stopped_days_ago_is_not_taken_for_fresh(measure, tmp_path):
    assert measure("--fresh", "--max-trials", 5).code == 4
    journal = tmp_path / "ledger-report-workspace/journal.jsonl"
    entries = map(json.loads, journal.read_text().splitlines())
    journal.write_text("".join(json.dumps(each | {"time": each["time"] - 2 * 86_400}) + "\n" for each in entries))
    ran = measure("--fresh")
    assert (paid(ran), "Resuming" in ran.err) == (PAID_IN_FULL, False)


def test_a_run_that_failed_is_not_taken_for_fresh(measure, agent):
    crashing = list(QUERIES)[:3]
    agent.script = lambda request: 1 if request["query"] in crashing else ideal(request)
    assert measure("--fresh").code == 3
    agent.script = ideal
    assert paid(measure("--fresh")) == PAID_IN_FULL


def test_a_stopped_run_outlives_another_skills_run_in_the_same_workspace(measure, make_skill, tmp_path):
    flags = "--fresh", "--workspace", tmp_path / "shared"
    assert measure(*flags, "--max-trials", 5).code == 4
    assert measure(*flags, of=make_skill("other", queries=QUERIES)).code == 0
    assert paid(measure(*flags)) == PAID_IN_FULL - 5


def test_trials_of_another_model_are_not_mixed_with_new_ones(cli, skill, monkeypatch):
    client = TopicClient("aliased")
    monkeypatch.setattr("optimizer.trials.choice.open_client", lambda *_: client)
    client.model = "first-model"
    cli("eval", skill, "--client", "aliased", "--runs", 1)
    client.model = "second-model"
    ran = cli("eval", skill, "--client", "aliased", "--runs", 2, "--json")
    assert (ran.json["spend"]["cached"], ran.json["results"][0]["client"]["model"]) == (0, "second-model")
    assert "earlier trials on first-model are not used" in ran.err


def test_a_resumed_run_drops_its_own_trials_of_another_model(cli, skill, monkeypatch):
    client = TopicClient("aliased")
    monkeypatch.setattr("optimizer.trials.choice.open_client", lambda *_: client)
    monkeypatch.setattr("optimizer.trials.supervisor._CONTROL_VALID_SECONDS", 0)
    client.model = "first-model"
    assert cli("eval", skill, "--client", "aliased", "--max-trials", 4).code == 4
    client.model = "second-model"
    ran = cli("eval", skill, "--client", "aliased", "--json")
    assert (ran.json["spend"]["cached"], ran.json["results"][0]["client"]["model"]) == (0, "second-model")


def test_a_fixture_that_is_edited_during_a_run_reaches_no_trial(measure, agent, tmp_path):
    (tmp_path / "fixtures").mkdir()
    notes, seen = tmp_path / "fixtures/notes.txt", set()
    notes.write_text("as it was")

    def edits(request):
        seen.add((request["cwd"] / "notes.txt").read_text())
        notes.write_text("edited")
        return ideal(request)

    agent.script = edits
    assert (measure("--fixtures", notes.parent).code, seen) == (0, {"as it was"})


def test_what_no_session_saw_can_change_for_free(measure, agent, skill, make_skill, tmp_path):
    agent.script = loads_when(lambda text, shown: shown["name"] == skill.name and QUERIES[text])
    make_skill("neighbour", "Plans trips.", parent=tmp_path / "catalog")
    (skill / "scripts").mkdir()
    (skill / "scripts/build.py").write_text("print(1)\n")
    flags = "--catalog", tmp_path / "catalog"
    assert paid(measure(*flags)) == PAID_IN_FULL
    make_skill("neighbour", "Plans trips.", body="Other steps.\n", parent=tmp_path / "catalog")
    (skill / "scripts/build.py").write_text("print(2)\n")
    assert paid(measure(*flags)) == 0
    make_skill("neighbour", "Plans long trips.", parent=tmp_path / "catalog")
    assert paid(measure(*flags)) == PAID_IN_FULL


def test_a_workspace_inside_the_fixtures_is_no_part_of_them(measure, tmp_path):
    (tmp_path / "project").mkdir()
    flags = "--fixtures", tmp_path / "project", "--workspace", tmp_path / "project/results"
    assert [paid(measure(*flags)) for _ in range(2)] == [PAID_IN_FULL, 0]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--fresh",)])
def test_two_equal_runs_at_once_pay_once(agent, skill, flags):
    began, second_waits = threading.Event(), threading.Event()

    def held(request):
        began.set()
        second_waits.wait(60)
        return ideal(request)

    agent.script = held
    command = "eval", skill, "--client", agent.spec, "--runs", 1, "--json", *flags
    with start(*command) as first:
        assert began.wait(60)
        with start(*command) as second:
            told = any("already running" in line for line in second.stderr)
            second_waits.set()
            results = [json.loads(each.stdout.read())["results"] for each in (first, second)]
    assert (told, len(agent.requests), results[0]) == (True, PAID_IN_FULL, results[1])
