"""What a new user reads at the command line: each thing once, true of their client, and with one next step."""

import json
import re
import shutil
from pathlib import Path

import pytest

from optimizer.jobs.report import read_run
from optimizer.reports.render import to_markdown
from tests.support.cases import NEGATIVES, POSITIVES, QUERIES, ideal

OFFLINE = ("--client", "offline")


def page_of(ran):
    return Path(re.search(r"^Report: (.+)", ran.out, re.MULTILINE)[1]).read_text()


@pytest.mark.parametrize(("most", "negatives", "precision"), [(5, 2, 1), (2, 0, None)])
def test_a_partial_eval_has_both_labels_or_no_precision(cli, make_skill, agent, most, negatives, precision):
    agent.script = ideal
    ran = cli("eval", make_skill(queries=QUERIES), "--client", agent.spec, "--jobs", 1, "--max-trials", most, "--json")
    [scores] = ran.json["results"]
    assert (ran.code, scores["confusion"]["tn"], scores["recall"]) == (4, negatives, 1)
    assert (scores["precision"], scores["f1"]) == (precision, precision)
    assert (scores["intervals"]["precision"] is None) == (precision is None)
    assert "The scores cover each query that has had a trial" in cli("report", ran.json["run_dir"]).out


def test_a_check_gives_a_lint_finding_once(cli, make_skill):
    skill = make_skill("debug", queries=QUERIES, parent=Path.cwd())
    ran = cli("check", skill, *OFFLINE, "--markdown", "summary.md")
    assert "debug/SKILL.md:2: warning builtin-name" in ran.out
    [finding] = [each for each in cli("lint", skill, "--json").json["findings"] if each["rule"] == "builtin-name"]
    words = max(re.split(r"[^\w ]", finding["message"]), key=len)
    assert [text.count(words) for text in (ran.out, page_of(ran), Path("summary.md").read_text())] == [1, 1, 1]
    assert str(Path.cwd()) not in ran.out + cli("eval", skill, *OFFLINE).err


def test_only_a_paid_check_is_promised_to_become_free(cli, make_skill, agent):
    skill, agent.script = make_skill(queries=QUERIES), ideal
    for client, is_paid in (("offline", False), (agent.spec, True)):
        cli("check", skill, "--client", client, "--runs", 1, "--update-baseline")
        last = cli("check", skill, "--client", client, "--runs", 1, "--fresh").out.splitlines()[-1]
        assert ("--update-baseline" in last, "is free" in last) == (True, is_paid)


def test_a_check_offers_to_fix_only_what_lint_can(cli, make_skill):
    skill = make_skill(description="Use when ledgers. " * 80, queries=QUERIES, parent=Path.cwd())
    assert "--fix" not in cli("check", skill, *OFFLINE).out
    (skill / "SKILL.md").write_text("---\nname: ledger-report\ndescription: Use when: a ledger is off\n---\nGo.\n")
    assert cli("check", skill, *OFFLINE, "--strict").out.endswith(": optimize-description lint ledger-report --fix\n")


def test_a_check_gives_its_next_step_once(cli, make_skill):
    assert cli("check", make_skill(), *OFFLINE).out.count("Put a trigger set") == 1


def test_a_check_without_the_queries_of_its_baseline_asks_for_them(cli, make_skill):
    skill = make_skill()
    Path("central.json").write_text(json.dumps([{"query": q, "should_trigger": b} for q, b in QUERIES.items()]))
    cli("check", skill, *OFFLINE, "--queries", "central.json", "--update-baseline")
    ran = cli("check", skill, *OFFLINE)
    assert (ran.code, (ran.out + ran.err).count("Next:"), "--draft" in ran.out) == (3, 1, False)
    assert "pass the --queries that it was made with" in ran.err


def test_a_batch_leads_with_its_result_and_names_what_to_run(cli):
    skill = shutil.copytree(Path(__file__).parents[2] / "trigger_sets/csv-cleanup", Path("skills/csv-cleanup"))
    ran = cli("skills", *OFFLINE)
    page = page_of(ran)
    assert page.index("Results: 1 draft.") < page.index("<table") < page.index("so <code>apply</code> leaves")
    assert "`" not in page[page.index("<main") :]
    assert "so `apply` leaves" in to_markdown(read_run(next(Path("skills-workspace").glob("runs/*-batch-*"))))
    [run_dir] = re.findall("To take the draft for csv-cleanup: optimize-description apply (.+)", ran.out)
    assert cli("apply", run_dir).code == 0
    assert "Helps with data files." not in (skill / "SKILL.md").read_text()


def test_a_batch_counts_the_skills_that_it_runs_and_gives_the_others_one_cure(cli, make_skill):
    for name, queries in {"books": QUERIES, "maps": None, "songs": None}.items():
        make_skill(name, queries=queries, parent=Path("skills"))
    ran = cli("eval", "skills", *OFFLINE)
    assert "Skill 1 of 1: books" in ran.err
    assert "there are no queries under evals/: maps, songs." in ran.out
    assert (ran.code, ran.out.count("optimize-description queries SKILL --draft 20")) == (0, 1)


def test_a_plan_explains_its_most_only_where_that_is_far_from_the_likely(cli, make_skill, agent):
    flags = make_skill(queries=QUERIES), "--client", agent.spec, "--dry-run"
    assert ["worst case" in cli(job, *flags).out for job in ("optimize", "eval")] == [True, False]


@pytest.mark.slow
def test_trials_on_the_users_own_server_are_not_called_paid(cli, make_skill, monkeypatch):
    command = "eval", make_skill(queries=QUERIES), "--client", "openai:small", "--dry-run"
    assert "31 paid trials" in cli(*command).out
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")  # A dry run sends nothing.
    plan = cli(*command).out
    assert ("31 trials" in plan, "what your server charges" in plan, "paid" in plan) == (True, True, False)


def test_a_writer_with_no_iteration_to_fill_is_pointed_out(cli, make_skill):
    command = make_skill(queries=QUERIES), *OFFLINE, "--writer", "offline", "--dry-run", "--iterations"
    assert ["the writer is not asked" in cli(*command, number).err for number in (1, 2)] == [True, False]


def test_a_key_that_any_client_quotes_is_hidden(cli, make_skill, agent, tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_TOKEN", key := "made-up-0123456789")
    agent.script = lambda request: {"error": f"{key} is refused"} if "haiku" in request["query"] else ideal(request)
    ran = cli("eval", make_skill(queries=QUERIES), "--client", agent.spec, "--runs", 1)
    stored = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert "*** is refused" in stored
    assert key not in stored + ran.out + ran.err


def test_a_suffix_may_be_in_capitals(cli, make_skill):
    skill = make_skill()
    (skill / "evals").mkdir()
    (skill / "evals/triggers.TOML").write_text(f"should_trigger = {POSITIVES}\nshould_not_trigger = {NEGATIVES}")
    Path("optimize-description.TOML").write_text("runs = 7")
    result = cli("eval", skill, *OFFLINE, "--json").json
    assert (result["runs"], len(result["results"][0]["queries"])) == (7, 10)


def test_help_gives_a_switch_no_value(cli):
    assert "<bool>" not in cli("--help").out + (of_eval := cli("eval", "--help").out)
    assert "eval [OPTIONS] PATH [PATH]... " in of_eval
