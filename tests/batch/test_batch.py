"""`eval` and `optimize` on several skills: one plan, one budget, one table, and a run of its own for each skill."""

import json
import re
import shutil
import time
from pathlib import Path
from urllib.parse import unquote

import pytest
from fastapi.testclient import TestClient

import optimizer
from optimizer.cli.monitor import TerminalMonitor
from optimizer.clients.events import Failed, Quota
from optimizer.clients.protocol import Listing
from optimizer.jobs.batch import inputs
from optimizer.server.app import create_app
from optimizer.server.settings import ServeSettings
from optimizer.trials import assembly, pacing, preflight
from tests.support.drafted import drafted_rows, drafting_writer, is_drafting
from tests.support.repository import RepositoryClient, build_repository
from tests.support.topics import SET, covering, rows, write_json

ALL_TRIALS = 3 + 15 + 4
"""A control for each skill, their own queries, and the negatives that they share."""


def statuses(result):
    return {row["name"]: row["status"] for row in result["skills"]}


def test_each_skill_gets_the_run_that_it_would_get_alone(run, cli, tree):
    plan, result = run("eval", tree, "--dry-run").json, run("eval", tree).json
    assert (result["kind"], result["spend"]["trials"], plan["likely_trials"]) == ("batch", ALL_TRIALS, ALL_TRIALS)
    assert sum(each["spend"]["trials"] for each in result["runs"]) == ALL_TRIALS
    for each in result["runs"]:
        skill = tree / each["skill"]["name"]
        assert [s["points"][0]["run_dir"] for s in cli("history", skill, "--json").json["series"]] == [each["run_dir"]]
        alone = run("eval", skill).json
        assert (alone["results"], alone["neighbours"]) == (each["results"], each["neighbours"])
        assert alone["spend"]["trials"] == 0


def test_the_page_links_to_each_report_and_can_be_drawn_again(run, cli, tree):
    folder = Path(run("eval", tree).json["run_dir"])
    links = re.findall(r'href="(\./[^"]+)"', (folder / "report.html").read_text())
    assert [(folder / unquote(link)).is_file() for link in links] == [True] * 3
    assert re.search(r"metals +has mistakes +4 of 5 +0 of 4", cli("report", folder).out)


def test_a_skill_with_skills_inside_is_one_skill(run, tree, make_skill):
    make_skill("citrus", covering("apple"), queries=SET, parent=tree / "fruit")
    assert run("eval", tree / "fruit").json["kind"] == "eval"
    assert list(statuses(run("eval", tree / "fruit", tree / "trees/SKILL.md", tree / "trees").json)) == [
        "fruit",
        "trees",
    ]


def test_the_worst_skill_goes_first(run, tree):
    run("eval", tree / "trees")
    assert next(iter(statuses(run("eval", tree).json))) == "trees"


@pytest.mark.parametrize(
    ("job", "flag"), [("optimize", "--candidates"), ("optimize", "--confirm"), ("eval", "--description")]
)
def test_a_flag_for_one_skill_is_refused(run, tree, job, flag):
    assert f"{flag} is for one skill" in run(job, tree, flag, "x").json["error"]["message"]


def test_the_command_name_may_be_left_out_and_drafts_are_not_applied(cli, tree, make_skill):
    bare = make_skill("bare", parent=tree)
    result = cli(tree, "--client", "offline", "--apply", "--json").json
    assert (result["job"], len(result["runs"]), result["edits"], result["applied"]) == ("optimize", 3, [], False)
    assert (statuses(result)["bare"], (bare / "evals").exists()) == ("no_queries", False)


@pytest.mark.parametrize(("limit", "amount"), [("--max-trials", 12), ("--max-cost", 0.12)])
def test_a_limit_holds_over_the_whole_batch_and_the_same_command_goes_on(run, client, tree, limit, amount):
    stopped = run("eval", tree, limit, amount, "--fresh")
    assert (stopped.code, len(client.sessions), stopped.json["spend"]["trials"]) == (4, 12, 12)
    assert list(statuses(stopped.json).values()) == ["done", "stopped", "not_started"]
    assert "finished 1 of 3 skills" in Path(stopped.json["run_dir"], "report.html").read_text()

    ended = run("eval", tree, limit, amount * 2, "--fresh")
    assert (ended.code, ended.json["partial"]) == (0, None)
    assert stopped.json["runs"][0] in ended.json["runs"]
    assert len(client.sessions) == ALL_TRIALS


def test_a_skill_that_was_edited_after_a_stop_is_measured_again(run, tree):
    before, stopped = run("eval", tree, "--max-trials", 12).json["runs"]
    assert (before["partial"], bool(stopped["partial"])) == (None, True)
    file = Path(before["skill"]["path"], "evals/triggers.json")
    file.write_text(file.read_text().replace("socks", "hats"))
    after = next(each for each in run("eval", tree).json["runs"] if each["skill"] == before["skill"])
    assert "hats" in str(after["results"])


def test_a_set_that_was_drafted_before_a_stop_is_not_drafted_again(run, client, tree, make_skill):
    bare = make_skill("bare", "Sorts out money.", parent=tree)
    client.drafter = drafting_writer(drafted_rows(20))
    client.replies = ["Handles invoices."]
    command = "optimize", bare, tree / "trees", "--fresh"
    whole = run(*command, "--dry-run").json
    assert "not_started" not in statuses(run(*command, "--max-trials", 25).json).values()
    drafted = [call for call in client.calls if is_drafting(call)]
    assert (bool(drafted), whole["likely_writer_calls"] > len(drafted)) == (True, True)
    assert set(statuses(run(*command).json).values()) == {"done"}
    assert [call for call in client.calls if is_drafting(call)] == drafted


def test_central_queries_are_sampled_and_skills_excluded(cli, monkeypatch, tmp_path):
    repository = build_repository(tmp_path, skills=3, queries=10, negatives=4)
    RepositoryClient().install(monkeypatch)
    flags = "--queries", repository.queries, "--sample", 4, "--exclude", repository.names[0], "--runs", 1
    runs = cli("eval", repository.skills, *flags, "--client", "scripted", "--json").json["runs"]
    sizes = {each["skill"]["name"]: len(each["results"][0]["queries"]) for each in runs}
    assert sizes == dict.fromkeys(repository.names[1:], 4)


def test_skills_that_fail_stop_no_other(run, client, tree, make_skill):
    (make_skill("broken", parent=tree) / "SKILL.md").write_text("---\nname: [\n")
    make_skill("bare", parent=tree)
    client.before = lambda task: [Failed("crash", "boom")] if "fruit" in task.prompt else []
    ran = run("eval", tree)
    failed = {row["name"]: row["error"] for row in ran.json["skills"] if row["status"] == "failed"}
    assert {name: error["exit_code"] for name, error in failed.items()} == {"broken": 2, "fruit": 3}
    assert (ran.code, len(ran.json["runs"]), "boom" in failed["fruit"]["message"]) == (3, 2, True)
    assert "broken: " in run("eval", tree, json=False).out


def test_a_skill_with_no_queries_is_skipped_unless_they_may_be_in_a_broken_file(run, tree, make_skill, tmp_path):
    bare = [make_skill(name, parent=tree) for name in ("bare", "empty")]
    ran = run("eval", tree, json=False)
    assert (ran.code, "2 with no queries" in ran.out, "failed" in ran.out) == (0, True, False)
    assert run("eval", *bare, json=False).code == 2
    (tmp_path / "central").mkdir()
    (tmp_path / "central/triggers.json").write_text('[{"query": ')
    ran = run("eval", tree, "--queries", tmp_path / "central")
    assert (ran.code, statuses(ran.json)["bare"]) == (2, "failed")


def test_a_batchs_search_prefers_real_requests(run, client, tree):
    file = tree / "fruit/evals/triggers.json"
    real = rows(["quince"], [], "train")[0] | {"real": True}
    write_json(file, [*json.loads(file.read_text()), real])
    run("optimize", tree / "fruit", tree / "trees")
    shown = next(prompt for prompt in client.prompts if "quince" in prompt)
    assert shown.index("quince batch") < min(shown.index("pear batch"), shown.index("plum batch"))
    sampled = run("eval", tree, "--sample", 2).json["runs"]
    assert real["query"] in [query["query"] for each in sampled for query in each["results"][0]["queries"]]


def test_a_writers_bad_reply_stops_no_other_skill(run, client, tree):
    client.rewrites["metals"] = ""
    ran = run("optimize", tree)
    assert statuses(ran.json) == {"fruit": "done", "metals": "failed", "trees": "done"}
    assert (ran.code, len(ran.json["edits"])) == (3, 2)


@pytest.mark.parametrize("failure", [Failed("auth", "logged out"), Failed("rate_limit", "limit reached", 3600)])
def test_a_client_that_is_barred_is_met_once(run, client, tree, failure):
    client.before = lambda task: [failure]
    ran = run("eval", tree)
    assert (ran.code, len(client.sessions)) == (3, 1)
    assert list(statuses(ran.json).values()) == ["stopped", "not_started", "not_started"]


def test_a_client_that_fails_on_three_skills_in_a_row_stops_the_batch_and_those_go_last(run, client, tree, make_skill):
    make_skill("zoo", "Books a visit to see animals.", queries=SET[2:4], parent=tree)
    client.before = lambda task: [] if "zoo" in task.prompt or not task.control else [Failed("crash", "boom")]
    first = statuses(run("eval", tree).json)
    assert list(first.values()) == ["failed", "failed", "stopped", "not_started"]
    assert statuses(run("eval", tree).json)["zoo"] == "done"


def test_nothing_is_asked_after_the_start_and_wait_outlasts_a_usage_limit(run, client, tree, monkeypatch):
    monkeypatch.setattr(TerminalMonitor, "ask", lambda self, question: pytest.fail(question))
    monkeypatch.setattr(pacing, "CLOCK_MARGIN", 0)
    limit = lambda seconds: [Quota("overage_next", "five-hour limit", time.time() + seconds, 1.0)]  # noqa: E731
    client.before = lambda task: limit(3600) if len(client.sessions) == 10 else []
    assert (run("eval", tree).code, len(client.sessions)) == (4, 10)  # The first skill's last trial met the limit.

    client.before = lambda task: limit(0.5) if len(client.sessions) == 12 else []
    assert (run("eval", tree, "--wait").code, len(client.sessions)) == (0, ALL_TRIALS)


def test_a_search_that_would_ask_about_its_drafts_asks_nothing_in_a_batch(cli, client, tree, monkeypatch):
    asked = []
    monkeypatch.setattr(TerminalMonitor, "is_attended", True)
    for method in ("ask", "choose"):
        monkeypatch.setattr(TerminalMonitor, method, lambda self, question, *choices: asked.append(question))
    client.drafter = drafting_writer(drafted_rows(20))
    flags = "--client", "scripted", "--runs", 1, "--iterations", 2, "--json"
    batch = cli("optimize", tree, "--exclude", "metals", *flags).json
    assert (asked, [bool(each["failures_file"]) for each in batch["runs"]]) == ([], [True, True])
    cli("optimize", tree / "metals", *flags)
    assert any("should load metals" in question for question in asked)


@pytest.mark.parametrize("job", ["eval", "optimize"])
def test_a_skill_that_is_not_listed_is_not_paid_for_and_stops_no_other(run, client, tree, monkeypatch, job):
    def capture_listing(client, setup, **limits):
        return Listing({skill.name: skill.description for skill in setup.skills if skill.name != "fruit"}, 0)

    monkeypatch.setattr(preflight, "AgentCli", type(client))
    monkeypatch.setattr(preflight, "capture_listing", capture_listing)
    ran = run(job, tree)
    assert (ran.code, statuses(ran.json)) == (3, {"fruit": "failed", "metals": "done", "trees": "done"})
    assert {task.prompt.split()[2] for task in client.sessions if task.control} == {"metals", "trees"}
    assert "fruit not at all" in next(row["error"]["message"] for row in ran.json["skills"] if row["error"])


def test_skills_that_are_measured_apart_are_said_to_be_whatever_other_neighbours_they_have(
    run, cli, make_tree, make_skill, tmp_path
):
    tree, other = make_tree(tmp_path / "skills"), make_skill("other", "Plans trips.", parent=tmp_path / "others")

    def notices(catalog):
        return [each["code"] for each in run("eval", tree, "--catalog", catalog).json["notices"]]

    assert (notices(other.parent), notices(tree)) == (["measured_apart"], [])
    assert "--catalog" in cli("status", tree, "--no-listing").out.partition("Next:")[2]


def test_the_next_command_has_the_same_skills_and_queries(cli, monkeypatch, tmp_path):
    repository = build_repository(tmp_path, skills=3, queries=5, negatives=2)
    RepositoryClient().install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    central = "--queries activation --column query=prompt"

    def next_step(words, client="scripted"):
        out = cli(*f"{words} {central} --runs 1 --client {client}".split()).out
        return " ".join(out.partition("Next:")[2].split())

    assert f"check skills --exclude shipping-desk {central}" in next_step("eval skills --exclude shipping-desk")
    repository.cover("billing-desk", ["invoices"])
    assert f"skills/billing-desk {central}" in next_step("eval skills/billing-desk")
    assert f"skills/billing-desk {central}" in next_step("optimize skills/billing-desk", "offline")
    assert central in next_step("catalog skills", "offline")


@pytest.mark.parametrize("words", [["eval"], ["catalog"], ["check", "--update-baseline"]])
def test_a_run_that_is_stopped_says_once_how_to_go_on(cli, client, tree, words):
    ran = cli(*words, tree, "--client", "scripted", "--max-trials", 3)
    assert (ran.code, "This result is partial" in ran.out, (ran.out + ran.err).count("Next:")) == (4, True, 1)
    cause = ran.err.split("Next:")[0].splitlines()[-1]
    assert ("3 trials" in cause or "--max-trials" in cause, cause in ran.out) == (True, False)


def test_the_user_agrees_once(cli, client, tree, monkeypatch):
    asked = []
    monkeypatch.setattr(TerminalMonitor, "ask", lambda self, question: not asked.append(question))
    Path("optimize-description.toml").write_text('client = "scripted"\nruns = 1')
    assert (cli("eval", tree).code, len(asked)) == (0, 1)


def test_under_workspace_each_skill_has_a_folder_that_later_commands_find(run, cli, tree, tmp_path):
    flag = "--workspace", tmp_path / "out"
    run("eval", tree / "trees", *flag)
    places = {each["skill"]["name"]: Path(each["run_dir"]).parents[1] for each in run("eval", tree, *flag).json["runs"]}
    assert places == {"trees": flag[1], "fruit": flag[1] / "fruit-workspace", "metals": flag[1] / "metals-workspace"}
    assert run("eval", tree / "fruit", *flag).json["spend"]["trials"] == 0
    assert len(cli("history", tree / "fruit", *flag, "--json").json["series"][0]["points"]) == 2
    assert list(tree.glob("*-workspace")) == []


def test_the_project_is_copied_once_and_siblings_are_assembled_for_all(run, tree, monkeypatch):
    copies, setups, copy, set_up = [], [], inputs.copy_project, assembly.Assembly.set_up
    for module in (inputs, assembly):
        monkeypatch.setattr(module, "copy_project", lambda *given: copies.append(1) or copy(*given))
    monkeypatch.setattr(assembly.Assembly, "set_up", lambda *given: setups.append(1) or set_up(*given))
    monkeypatch.setenv("PATH", str(Path(shutil.which("git", path="/usr/bin:/bin:/usr/local/bin")).parent))
    assert run("optimize", tree, "--project", tree.parents[1], "--dry-run").code == 0
    assert (copies, setups) == ([1], [1])


def test_python_has_a_function_for_a_batch(tree):
    settings = optimizer.EvalSettings(skill=tree, client=("offline",))
    assert len(optimizer.batch(settings).runs) == 3
    with pytest.raises(optimizer.InputError, match=r"optimizer\.batch"):
        optimizer.evaluate(settings)


def test_the_service_lists_a_batchs_runs_and_refuses_a_folder(run, make_tree, tmp_path):
    run("eval", make_tree(tmp_path / "skills"))
    app = create_app(ServeSettings(root=tmp_path), "token")
    with TestClient(app, base_url="http://localhost", headers={"Authorization": "Bearer token"}) as service:
        assert re.findall(r'"kind":"(\w+)"', service.get("/api/runs").text) == ["batch", *["eval"] * 3]
        refused = service.post("/api/plan", json={"kind": "eval", "skill": "skills", "client": ["offline"]})
    assert "takes one skill" in refused.json()["error"]["message"]
