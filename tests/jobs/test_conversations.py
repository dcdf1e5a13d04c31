"""Each job keeps apart two queries that have the same words after different earlier turns."""

import json
from pathlib import Path

import pytest

from optimizer.base.monitor import Monitor
from optimizer.jobs.check.baseline import BASELINE_FILE, hash_evals
from optimizer.jobs.reviewing import review
from optimizer.queries.load import load_trigger_set
from optimizer.skills.read import load_skill
from optimizer.writer.excerpts import PromptSize
from optimizer.writer.proposing import train_lines
from optimizer.writer.protocol import TrainResult
from tests.support.cases import POSITIVES, QUERIES
from tests.support.talk import BOOKS, FOLLOW_UPS, LUNCH, turns

ROWS = [*({"query": text, "should_trigger": label} for text, label in QUERIES.items()), *FOLLOW_UPS]


def follows(history):
    """An agent that is right on the plain queries, and loads the skill after one conversation."""

    def script(request):
        wanted = request["control"] or request["query"] in POSITIVES or request.get("history") == history
        return {
            "loaded": [
                each["name"]
                for each in request["skills"]
                if wanted and (request["control"] or each["name"] == "ledger-report")
            ]
        }

    return script


@pytest.fixture
def skill(make_skill, tmp_path):
    return make_skill(queries=ROWS, parent=tmp_path / "skills")


@pytest.fixture
def run(cli, agent):
    agent.script = follows(BOOKS)
    return lambda *arguments: cli(*arguments, "--client", agent.spec, "--runs", 1, "--json")


def test_a_command_gets_the_earlier_turns_and_the_report_shows_them(run, cli, agent, skill):
    result = run("eval", skill).json
    assert [(each["history"], each["triggered"]) for each in result["results"][0]["queries"][-2:]] == [
        (BOOKS, 1),
        (LUNCH, 0),
    ]
    assert sum("history" in request for request in agent.trials) == 2
    assert "Assistant: Shall I order a pizza?" in (Path(result["run_dir"]) / "report.html").read_text()
    assert '[after "Shall I order a pizza?"] go ahead' in cli("eval", skill, "--client", agent.spec, "--runs", 1).out


def test_the_estimate_judges_a_short_reply_with_its_exchange_and_a_new_subject_alone(cli, make_skill):
    changed = {"query": "what will the weather do in Oslo tomorrow", "history": BOOKS, "should_trigger": False}
    ran = cli("eval", make_skill(queries=[*FOLLOW_UPS, changed]), "--client", "offline", "--json", "--runs", 1)
    assert [each["triggered"] for each in ran.json["results"][0]["queries"]] == [1, 0, 0]


def test_history_compares_each_follow_up_with_itself(run, cli, agent, skill):
    run("eval", skill)
    agent.script = follows(None)
    run("eval", skill, "--fresh")
    [compared] = cli("history", skill, "--compare", 1, 2, "--json").json["comparisons"]
    assert [(each["change"], each["history"]) for each in compared["queries"] if each["history"]] == [
        ("broke", BOOKS),
        ("same", LUNCH),
    ]


def test_a_catalog_routes_each_follow_up(run, skill, make_skill):
    make_skill("pizza", "Orders pizza.", queries=[{**FOLLOW_UPS[1], "should_trigger": True}], parent=skill.parent)
    [routing] = run("catalog", skill.parent).json["routing"]
    followed = [(each["expected"], each["got"]) for each in routing["queries"] if each["history"]]
    assert followed == [("ledger-report", "ledger-report"), ("pizza", "none")]


def test_a_baseline_keeps_earlier_turns_and_a_change_to_them_is_measured(run, agent, skill):
    assert run("check", skill, "--update-baseline").code == 0
    assert (skill / "evals" / BASELINE_FILE).read_text().count('"history"') == 2
    written = (skill / "evals" / BASELINE_FILE).read_text()
    agent.requests.clear()
    assert (run("check", skill, "--update-baseline").code, agent.trials) == (0, [])
    assert (skill / "evals" / BASELINE_FILE).read_text() == written
    file = skill / "evals/triggers.json"
    file.write_text(file.read_text().replace("pizza", "curry"))
    run("check", skill)
    assert [request["history"] for request in agent.trials] == [turns("I am starving", "Shall I order a curry?")]


def test_a_baseline_row_that_was_measured_without_its_earlier_turns_is_measured_again(run, agent, make_skill):
    skill = make_skill(queries=ROWS[:-1])
    run("check", skill, "--update-baseline")
    baseline = json.loads((file := skill / "evals" / BASELINE_FILE).read_text())
    triggers = baseline["clients"][0]["triggers"]
    del triggers["queries"][-1]["history"]
    triggers["evals_hash"] = hash_evals(load_skill(skill))
    file.write_text(json.dumps(baseline))
    agent.requests.clear()
    run("check", skill, "--workspace", skill.parent / "elsewhere")
    assert [request["history"] for request in agent.trials] == [BOOKS]


def test_a_search_splits_confirms_and_tests_for_copies_by_the_whole_conversation(run, make_skill, tmp_path):
    sides = [{**FOLLOW_UPS[0], "split": "held_out"}, {**FOLLOW_UPS[1], "split": "train"}]
    skill = make_skill(queries=[*ROWS[:-2], *sides])
    fresh = [
        {"query": "go ahead", "history": turns("VAT is due on Friday", "Total it up?"), "should_trigger": True},
        {"query": "go ahead", "history": turns("my tyre is flat", "Ring a garage?"), "should_trigger": False},
        {"query": "no, wait for Priya", "history": BOOKS, "should_trigger": False},
    ]
    (tmp_path / "fresh.json").write_text(json.dumps(fresh))
    (tmp_path / "texts.json").write_text(json.dumps(["Builds ledger reports when VAT is due on Friday."]))
    result = run("optimize", skill, "--candidates", tmp_path / "texts.json", "--confirm", tmp_path / "fresh.json").json
    notices = {each["code"]: each["evidence"] for each in result["notices"]}
    assert [result["split"][side].count("go ahead") for side in ("train", "held_out")] == [1, 1]
    assert [text.partition(" [")[0] for text in notices["confirm_not_fresh"]] == ["no, wait for Priya"]
    assert "copies_held_out" in notices


def test_the_writer_sees_what_a_missed_reply_answers(skill):
    *_, missed, _ = load_trigger_set(load_skill(skill)).queries
    assert train_lines([TrainResult.of(missed, False)], PromptSize(1000)).text.splitlines()[1:] == [
        f'1. go ahead [after user: "{missed.turns[0]}", then assistant: "{missed.turns[1]}"]'
    ]


def test_a_review_shows_the_earlier_turns_and_changes_only_the_row_that_was_asked_about(make_skill):
    class Reviewer(Monitor):
        def choose(self, question, choices):
            return "drop" if "order a pizza" in question else "accept"

    skill = load_skill(make_skill(queries=[{**row, "reviewed": False} for row in FOLLOW_UPS]))
    review(skill, [skill.folder / "evals/triggers.json"], Reviewer())
    [kept] = load_trigger_set(skill).queries
    assert (kept.turns[1], kept.unreviewed) == (BOOKS[1]["content"], False)
