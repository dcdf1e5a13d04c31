"""What a baseline answers for, what makes it out of date, and how it is written."""

import json
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from optimizer.clients.command import CommandClient
from optimizer.clients.events import Answering
from optimizer.jobs.check.baseline import BASELINE_FILE
from tests.support.agent import Agent, loads_when
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES
from tests.support.checks import only, texts
from tests.support.harness import all_harnesses
from tests.support.program import start
from tests.support.scripted.script import LoadSkill, Say
from tests.support.scripted.server import ScriptedServer

LOSES_THE_FIRST = loads_when(lambda query, skill: query in POSITIVES[1:])


@pytest.fixture
def client(monkeypatch):
    """The scripted agent's `settings_hash`, and the model that it reports."""
    facts, events, create = {"settings": "", "model": "first"}, CommandClient.events, CommandClient.__init__

    def with_model(self, task, spawn):
        yield Answering(facts["model"])
        yield from events(self, task, spawn)

    def with_settings(self, argv, info):
        create(self, argv, info.model_copy(update={"settings_hash": facts["settings"]}))

    monkeypatch.setattr(CommandClient, "events", with_model)
    monkeypatch.setattr(CommandClient, "__init__", with_settings)
    return facts


def let_days_pass(days, folder):
    """Make every journal and baseline under the folder that much older."""
    for file in folder.rglob("journal.jsonl"):
        entries = [json.loads(line) for line in file.read_text().splitlines()]
        file.write_text("".join(json.dumps(each | {"time": each["time"] - days * 86_400}) + "\n" for each in entries))
    for file in folder.rglob("*.baseline.json"):
        then = datetime.now(UTC) - timedelta(days=days)
        file.write_text(re.sub(r'"measured": ".*"', f'"measured": "{then.isoformat()}"', file.read_text()))


def test_a_change_of_the_clients_settings_is_measured(client, check, baseline, agent):
    client["settings"], agent.script = "another model", LOSES_THE_FIRST
    skill = only(check())
    assert (texts(skill, "regressions"), skill["changes"][0][:15]) == (POSITIVES[:1], "client settings")


def test_an_older_baseline_with_no_settings_is_free_until_they_are_recorded_and_change(client, check, baseline):
    baseline.write_text(re.sub(r' *"(client_settings|answering_model)".*\n', "", baseline.read_text()))
    client["settings"] = "the usual model"
    result = check().json
    assert (result["spend"]["trials"], [each["code"] for each in result["notices"]]) == (0, ["settings_unrecorded"])
    assert (check("--update-baseline").json["spend"]["trials"], check().json["notices"]) == (0, [])
    client["settings"] = "another model"
    assert check().json["spend"]["trials"] == 11


def test_a_trial_that_shows_a_new_model_outdates_every_skill(client, check, agent, make_skill, skills):
    make_skill("weather", "Tells the weather.", queries={"a haiku": False}, parent=skills)
    check("--update-baseline")
    make_skill("weather", "Tells the weather.", queries={"a haiku": False, "a sonnet": False}, parent=skills)
    client["model"], agent.script = "second", LOSES_THE_FIRST
    plan, ran = check("--dry-run").json, check()
    assert (ran.code, texts(only(ran), "regressions")) == (1, POSITIVES[:1])
    assert [skill["changes"] for skill in ran.json["skills"]] == [["answering model (first → second)"]] * 2
    assert plan["likely_trials"] == 2
    assert plan["max_trials"] >= ran.json["spend"]["trials"]


def test_the_same_model_measures_only_the_new_query(client, check, baseline, make_skill, skills):
    make_skill(queries=QUERIES | {"a new one": False}, parent=skills)
    assert check().json["spend"]["trials"] == 2


@pytest.mark.parametrize("again", [("--fresh",), ("--max-age", 30)])
def test_a_run_that_was_stopped_long_ago_answers_nothing(check, baseline, agent, tmp_path, again):
    let_days_pass(90, tmp_path)
    assert check(*again, "--max-trials", 6).code == 4
    let_days_pass(90, tmp_path)
    agent.script = LOSES_THE_FIRST
    ran = check(*again)
    assert (ran.code, ran.json["spend"]["cached"], "Resuming" in ran.err) == (1, 0, False)


def test_a_fresh_run_that_ended_unmeasured_is_not_resumed(check, baseline, agent):
    working = agent.script
    agent.script = lambda request: 1 if request["query"] == NEGATIVES[0] else working(request)
    assert check("--fresh").code == 3
    agent.script = LOSES_THE_FIRST
    assert texts(only(check("--fresh")), "regressions") == POSITIVES[:1]


def test_a_run_that_was_just_stopped_is_resumed_and_plans_only_the_rest(check, baseline, agent):
    whole = check("--fresh", "--dry-run").json
    agent.requests.clear()
    assert check("--fresh", "--max-trials", 6).code == 4
    paid, rest = len(agent.trials), check("--fresh", "--dry-run").json
    assert (whole["likely_trials"], rest["likely_trials"], rest["cached_trials"]) == (11, 11 - paid, paid)
    assert (whole["max_trials"], rest["max_trials"]) == (
        1 + 10 * 7,
        1 + (10 - paid) * 7,
    )  # One run and six reruns each.
    ran = check("--fresh")
    assert (ran.code, "Resuming" in ran.err, len(agent.trials)) == (0, True, 10)


def test_an_edit_that_the_journal_has_passed_plans_nothing(check, baseline, make_skill, skills):
    make_skill(description="Builds reports.", parent=skills)
    assert check("--runs", 3).json["spend"]["trials"] == 21
    plan = check("--runs", 3, "--dry-run").json
    assert (plan["likely_trials"], plan["max_trials"], plan["cached_trials"]) == (0, 0, 20)


def test_a_stopped_run_is_not_forgotten_for_another_tree_in_its_workspace(cli, agent, make_skill, tmp_path):
    def run(project, *flags):
        shared = ("--client", agent.spec, "--runs", 1, "--workspace", tmp_path / "ws", "--json")
        return cli("check", tmp_path / project / "skills", "--update-baseline", "--fresh", *shared, *flags)

    for project in ("a", "b"):
        make_skill(f"skill-{project}", queries=QUERIES, parent=tmp_path / project / "skills")
    assert (run("a", "--max-trials", 6).code, run("b").code) == (4, 0)
    assert run("a").json["spend"]["cached"] == 5


def test_a_baseline_made_from_old_trials_is_as_old_as_they_are(cli, check, skills, agent, tmp_path):
    cli("eval", skills / "ledger-report", "--client", agent.spec, "--runs", 1)
    let_days_pass(90, tmp_path)
    agent.script = LOSES_THE_FIRST
    assert check("--update-baseline").json["spend"]["trials"] == 0
    assert check("--max-age", 30).code == 1


@pytest.mark.parametrize("edited", ["weather/SKILL.md", "ledger-report/scripts/run.py"])
def test_what_no_trial_sees_is_not_paid_for_again(check, make_skill, skills, edited):
    make_skill("weather", "Tells the weather.", parent=skills)
    (skills / "ledger-report/scripts").mkdir()
    (skills / "ledger-report/scripts/run.py").write_text("print(1)\n")
    check("--update-baseline")
    make_skill(description="Narrow.", parent=skills)
    assert check().code == 1
    (skills / edited).write_text((skills / edited).read_text() + "# More.\n")
    ran = check()
    assert (ran.code, ran.json["spend"]["trials"]) == (1, 0)


def test_the_runs_own_files_are_no_fixtures(check):
    Path("data.csv").write_text("a")
    flags = ("--fixtures", ".", "--junit", "junit.xml", "--markdown", "out/summary.md")
    check("--update-baseline", *flags)
    ran = check(*flags)
    assert (only(ran)["changes"], ran.json["spend"]["trials"]) == ([], 0)


def test_a_baseline_is_not_written_with_queries_left_out(check, agent, make_skill, skills):
    queries = {f"{text} {number}": label for text, label in QUERIES.items() for number in (1, 2)}
    lost = [*list(queries)[:2], *list(queries)[-2:]]
    make_skill(queries=queries, parent=skills)
    working = agent.script
    agent.script = lambda request: 1 if request["query"] in lost else working(request)
    ran = check("--update-baseline")
    assert (ran.code, texts(only(ran), "unknown"), only(ran)["baseline_written"]) == (3, lost, False)
    assert (check().code, only(check())["status"]) == (0, "new")

    agent.script = working
    assert check("--update-baseline").json["spend"]["trials"] == len(lost) + 1
    assert only(check())["status"] == "passed"


def test_a_query_that_is_added_during_a_run_is_seen_by_the_next(check, agent, make_skill, skills):
    working = agent.script

    def script(request):
        if request["control"]:
            make_skill(queries=QUERIES | {"a new one": False}, parent=skills)
        return working(request)

    agent.script = script
    check("--update-baseline")
    assert texts(only(check()), "added") == ["a new one"]


@pytest.mark.slow
def test_two_updates_at_once_for_two_clients_keep_both(skills, agent, tmp_path_factory):
    with Agent(tmp_path_factory.mktemp("second")) as second:
        working, deadline = agent.script, time.monotonic() + 120

        def once_both_have_started(request):
            while not (agent.requests and second.requests) and time.monotonic() < deadline:
                time.sleep(0.01)
            return working(request)

        agent.script = second.script = once_both_have_started
        flags = ("check", skills, "--runs", 1, "--update-baseline", "--client")
        for program in [start(*flags, each.spec) for each in (agent, second)]:
            program.communicate(timeout=180)
    stored = json.loads((skills / "ledger-report/evals" / BASELINE_FILE).read_text())
    assert {each["client"] for each in stored["clients"]} == {agent.spec, second.spec}
    assert len(list((skills / "ledger-report/evals").iterdir())) == 2


@pytest.mark.real_client
def test_on_claude_code_another_default_model_is_measured(cli, make_skill, monkeypatch):
    harness, skill = all_harnesses()["claude-code"], make_skill(queries={POSITIVES[0]: True})

    def script(request):
        loads = request.turn == 1 and ("ledger-report" in request.query or request.model != "other-model")
        return LoadSkill("ledger-report") if loads else Say("OK")

    def run(*flags):
        return cli("check", skill, "--client", "claude-code:sonnet", "--runs", 1, "--json", *flags)

    with ScriptedServer(script) as server:
        harness.connect(server.url, monkeypatch)
        assert (run("--update-baseline").code, run().json["spend"]["trials"]) == (0, 0)
        monkeypatch.setenv("ANTHROPIC_DEFAULT_SONNET_MODEL", "other-model")
        ran = run()
    changes = [change.split(" (")[0] for change in only(ran)["changes"]]
    assert (ran.code, changes) == (1, ["client settings", "answering model"])
