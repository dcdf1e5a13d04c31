import json
import runpy
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from optimizer.jobs.check.baseline import BASELINE_FILE
from tests.support.agent import loads_when
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES
from tests.support.checks import only, texts
from tests.support.program import start


def test_a_skill_with_no_baseline_is_new_and_costs_nothing(check, agent):
    ran = check()
    assert (ran.code, only(ran)["status"], agent.requests) == (0, "new", [])


def test_an_unchanged_skill_is_free_even_in_a_fresh_clone(cli, baseline, skills, agent, tmp_path):
    clone = shutil.copytree(skills / "ledger-report", tmp_path / "clone/ledger-report")
    (clone / "SKILL.md").write_bytes((clone / "SKILL.md").read_bytes().replace(b"\n", b"\r\n"))
    agent.requests.clear()
    ran = cli("check", clone, "--client", agent.spec, "--runs", 1, "--json", "--update-baseline")
    assert (ran.code, only(ran)["status"], ran.json["spend"]["trials"], agent.requests) == (0, "passed", 0, [])
    assert (clone / "evals" / BASELINE_FILE).read_bytes() == baseline.read_bytes()


def test_each_lost_query_is_a_regression_that_names_the_change(check, baseline, make_skill, skills):
    before = baseline.read_bytes()
    make_skill(description="Narrow.", parent=skills)
    ran = check()
    assert (ran.code, only(ran)["status"], texts(only(ran), "regressions")) == (1, "failed", POSITIVES[:2])
    assert only(ran)["regressions"][0]["changes"] == ["description"]
    assert baseline.read_bytes() == before

    assert texts(only(check("--update-baseline")), "accepted") == POSITIVES[:2]
    assert (check().code, check().json["spend"]["trials"]) == (0, 0)


def test_a_suspect_that_passes_again_is_flaky_and_listed(check, baseline, agent):
    seen = Counter()

    def decide(query, skill):
        seen[query] += 1
        return query in POSITIVES and (query != POSITIVES[0] or seen[query] > 3)

    agent.script = loads_when(decide)
    ran = check("--fresh")
    assert (ran.code, texts(only(ran), "regressions"), texts(only(ran), "flaky")) == (0, [], POSITIVES[:1])


def test_a_suspect_that_cannot_be_run_again_is_never_a_pass(check, baseline, agent, make_skill, skills):
    make_skill(description="Narrow.", parent=skills)
    working, start = agent.script, len(agent.requests)
    agent.script = lambda request: working(request) if len(agent.requests) <= start + 11 or request["control"] else 1
    ran = check()
    assert (ran.code, only(ran)["status"]) == (3, "unmeasured")


def test_only_what_a_change_can_affect_is_measured(check, baseline, agent, make_skill, skills):
    queries = dict(list(QUERIES.items())[:-1]) | {"a new failing one": True}
    make_skill(body="Other steps.", queries=queries, parent=skills)
    agent.requests.clear()
    skill = only(check())
    assert (skill["status"], skill["changes"]) == ("passed", ["body"])
    assert (texts(skill, "added"), texts(skill, "removed")) == (["a new failing one"], NEGATIVES[-1:])
    assert [request["query"] for request in agent.trials] == ["a new failing one"]


@pytest.mark.parametrize("change", ["fixtures", "client version", "client options", "method"])
def test_other_changes_are_measured_and_named(check, baseline, agent, tmp_path, change):
    (tmp_path / "files").mkdir()
    (tmp_path / "files/a.csv").write_text("a")
    if change == "client version":
        agent.path.write_text(agent.path.read_text() + "# an update\n")
    flags = {
        "fixtures": ("--fixtures", tmp_path / "files"),
        "client options": ("--model", "m2"),
        "method": ("--window", 2),
    }
    ran = check(*flags.get(change, ()))
    assert (ran.json["spend"]["trials"], [each.split(" (")[0] for each in only(ran)["changes"]]) == (11, [change])


def test_fresh_and_max_age_measure_again_past_the_journal(check, baseline, agent):
    agent.script = loads_when(lambda query, skill: query in POSITIVES[1:])
    assert [check().code, check("--max-age", 7).code, check("--max-age", 0).code, check("--fresh").code] == [0, 0, 1, 1]


@pytest.mark.slow
def test_a_new_neighbour_that_takes_queries_is_named_with_its_collision(check, baseline, agent, make_skill, skills):
    make_skill("ledger-reports", "Builds ledger reports.", parent=skills)
    agent.script = lambda request: {"loaded": ["ledger-report" if request["control"] else "ledger-reports"]}
    skill = only(check())
    assert (skill["changes"], len(skill["regressions"])) == (["neighbours (ledger-reports added)"], 5)
    assert [each["skill"] for each in skill["collisions"]] == ["ledger-reports"]
    check("--update-baseline")
    make_skill("weather", "Tells the weather.", parent=skills)
    assert only(check())["collisions"] == []


def test_an_outage_is_unmeasured_and_writes_no_baseline(check, baseline, agent):
    before, agent.script = baseline.read_bytes(), lambda request: 1
    for flags in (("--fresh",), ("--fresh", "--update-baseline")):
        ran = check(*flags)
        assert (ran.code, only(ran)["status"], bool(ran.json["error"]["message"])) == (3, "unmeasured", True)
    assert baseline.read_bytes() == before


def test_a_lost_trigger_set_or_client_does_not_pass(cli, check, baseline, skills):
    assert cli("check", skills).code == 3
    (baseline.parent / "triggers.json").unlink()
    assert check().code == 3


def test_lint_errors_fail_and_a_broken_skill_ends_nothing(check, baseline, skills):
    (skills / "broken").mkdir()
    (skills / "broken/SKILL.md").write_text("no frontmatter")
    ran = check()
    assert (ran.code, [skill["status"] for skill in ran.json["skills"]]) == (1, ["failed", "passed"])


@pytest.mark.slow
def test_the_estimate_has_a_baseline_of_its_own(cli, check, baseline, skills):
    assert only(cli("check", skills, "--client", "offline", "--json"))["status"] == "new"
    assert "offline estimate" in cli("check", skills, "--client", "offline", "--update-baseline").out
    assert [each["evidence"] for each in json.loads(baseline.read_text())["clients"]] == ["client", "offline"]
    assert check().json["spend"]["trials"] == 0


def test_a_damaged_baseline_is_set_aside_and_a_newer_one_left_alone(check, baseline):
    baseline.write_text(newer := '{"format_version": 2, "kind": "baseline"}')
    ran = check("--update-baseline")
    assert (ran.code, "newer release" in only(ran)["error"], baseline.read_text()) == (3, True, newer)

    baseline.write_text(damaged := "<<<<<<< HEAD\n{")
    assert (check().code, baseline.read_text()) == (3, damaged)
    assert check("--update-baseline").code == 0
    assert [file.read_text() for file in baseline.parent.glob("*.damaged-*")] == [damaged]
    assert only(check())["status"] == "passed"


def test_changed_since_picks_the_skills_that_a_change_can_affect(check, make_skill, skills):
    make_skill("weather", "Tells the weather.", parent=skills)
    for words in ("init", "add .", "-c user.name=t -c user.email=t@example.com commit -m start"):
        subprocess.run(["git", *words.split()], cwd=skills.parent, check=True, capture_output=True)

    def picked():
        return [skill["name"] for skill in check("--changed-since", "HEAD").json["skills"]]

    assert picked() == []
    make_skill("weather", "Tells the weather.", body="Look outside.", parent=skills)
    assert picked() == ["weather"]
    shutil.rmtree(skills / "weather")
    assert picked() == ["ledger-report"]
    assert check("--changed-since=--output=x").code == check("--changed-since", "nowhere").code == 2


@pytest.mark.slow
def test_three_merged_shards_equal_the_unsharded_result(cli, check, make_skill, skills, tmp_path):
    for name in ("alpha", "beta", "omega"):
        make_skill(name, f"Handles {name}.", queries={f"{name} one": True, f"{name} two": False}, parent=skills)
    check("--update-baseline")
    make_skill(description="Narrow.", parent=skills)
    shards = [check("--shard", f"{n}/3", "--workspace", tmp_path / f"shards/{n}").json["run_dir"] for n in (1, 2, 3)]
    whole, merged = check(), cli("report", tmp_path / "shards", "--json")
    varying = dict.fromkeys(("run_dir", "created", "spend", "seconds"))
    assert (merged.code, merged.json | varying) == (1, whole.json | varying)

    short = cli("report", shards[0], shards[2], "--json")
    assert (short.code, short.json["missing_shards"]) == (3, [2])
    assert cli("report", *shards, shards[0]).code == cli("report", shards[0], whole.json["run_dir"]).code == 2


@pytest.mark.slow
def test_two_runs_at_once_in_one_workspace_corrupt_nothing(cli, check, skills, agent, tmp_path):
    flags = ("--client", agent.spec, "--runs", 3, "--jobs", 6, "--workspace", tmp_path / "ws", "--json")
    programs = [start("check", skills, "--update-baseline", "--fresh", *flags) for _ in range(2)]
    results = [json.loads(program.communicate(timeout=120)[0]) for program in programs]
    assert len({result["run_dir"] for result in results}) == 2
    assert [cli("report", result["run_dir"]).code for result in results] == [0, 0]
    sessions = [json.loads(line)["session"] for line in (tmp_path / "ws/journal.jsonl").read_text().splitlines()]
    assert sum(map(bool, sessions)) == len(agent.requests)
    assert only(cli("check", skills, *flags))["status"] == "passed"


@pytest.mark.slow
def test_in_simulation_the_gate_spares_a_harmless_edit_and_stops_a_harmful_one():
    simulate = runpy.run_path(str(Path(__file__).parents[2] / "scripts/bench_check.py"))["simulate"]
    assert simulate({}, 100)[0] <= 0.05
    assert simulate(dict.fromkeys(range(3), 0.1), 100)[0] >= 0.9


def test_a_query_that_passed_and_is_now_unknown_neither_passes_nor_leaves_the_baseline(check, baseline, agent):
    before, working = baseline.read_bytes(), agent.script
    agent.script = lambda request: 1 if request["query"] == POSITIVES[0] else working(request)
    for flags in (("--fresh",), ("--fresh", "--update-baseline")):
        ran = check(*flags)
        assert (ran.code, only(ran)["status"], texts(only(ran), "unknown")) == (3, "unmeasured", POSITIVES[:1])
    assert baseline.read_bytes() == before


def test_a_check_whose_only_trials_fail_is_unmeasured(check, baseline, agent, make_skill, skills):
    make_skill(queries=QUERIES | {"a new one": True}, parent=skills)
    working = agent.script
    agent.script = lambda request: working(request) if request["control"] else 1
    assert only(check())["status"] == "unmeasured"


@pytest.mark.slow
def test_two_new_skills_that_collide_are_reported_in_any_shard(check, baseline, make_skill, skills):
    for name in ("weather", "weather-now"):
        make_skill(name, "Tells the weather forecast.", queries={"will it rain": True}, parent=skills)
    whole = check("--fail-on-collision").json["skills"]
    assert [skill["status"] for skill in whole] == ["passed", "failed", "failed"]
    assert check("--fail-on-collision", "--shard", "2/3").json["skills"] == whole[1:2]


@pytest.mark.slow
def test_changed_since_does_not_pass_over_a_skill_that_git_cannot_see_into(cli, make_skill, skills, tmp_path_factory):
    def commit(folder):
        for words in ("init", "add .", "-c user.name=t -c user.email=t@example.com commit -m change"):
            subprocess.run(["git", *words.split()], cwd=folder, check=True, capture_output=True)

    def picked(*paths):
        ran = cli("check", *paths, "--client", "offline", "--changed-since", "HEAD", "--json", "--workspace", outside)
        return [skill["name"] for skill in ran.json["skills"]]

    outside = tmp_path_factory.mktemp("outside")
    commit(skills / "ledger-report")
    commit(skills)
    assert picked(skills, make_skill("weather", parent=outside)) == ["weather"]
    commit(make_skill(description="Narrow.", parent=skills))
    assert picked(skills) == ["ledger-report"]


@pytest.mark.slow
def test_shards_on_different_clients_are_not_merged(cli, check, make_skill, skills):
    make_skill("weather", queries={"will it rain": True}, parent=skills)
    other = cli("check", skills, "--client", "offline", "--runs", 1, "--shard", "2/2", "--json")
    assert cli("report", check("--shard", "1/2").json["run_dir"], other.json["run_dir"]).code == 2


def test_unknowns_are_limited_for_each_label(check, agent, make_skill, skills):
    """The positives never passed, so only the limit can notice that the client crashes on most of them."""
    negatives = {f"{text} {number}": False for text in NEGATIVES for number in range(3)}
    make_skill(queries=dict.fromkeys(POSITIVES, True) | negatives, parent=skills)
    agent.script = working = loads_when(lambda query, skill: False)
    check("--update-baseline")
    agent.script = lambda request: 1 if request["query"] in POSITIVES[:4] else working(request)
    ran = check("--fresh")
    assert (ran.code, "4 of the 5 that should load" in (only(ran)["error"] or "")) == (3, True)


def test_a_suspect_is_not_cleared_by_one_load_among_crashes(check, baseline, agent):
    seen, working = Counter(), agent.script

    def script(request):
        if request["query"] != POSITIVES[0]:
            return working(request)
        seen.update(["asked"])
        return {1: {"loaded": []}, 2: working(request)}.get(seen["asked"], 1)

    agent.script = script
    ran = check("--fresh", "--jobs", 1)
    assert (ran.code, texts(only(ran), "unknown")) == (3, POSITIVES[:1])


@pytest.mark.parametrize("order", [1, -1])
def test_the_estimate_cannot_fail_what_an_agent_passes(cli, agent, make_skill, skills, order):
    def run(*flags):
        clients = [word for spec in (agent.spec, "offline")[::order] for word in ("--client", spec)]
        return cli("check", skills, *clients, "--runs", 1, "--json", *flags)

    agent.script = loads_when(lambda query, skill: query in POSITIVES)
    run("--update-baseline")
    make_skill(description=" ".join(NEGATIVES), parent=skills)
    ran = run()
    assert (ran.code, only(ran)["status"], only(ran)["regressions"]) == (0, "passed", [])
    assert [notice["code"] for notice in only(ran)["notices"]] == ["estimate_disagrees"]
    assert cli("check", skills, "--client", "offline", "--runs", 1).code == 1
