"""What a result may claim when runs fail, when they are old, and when a revision does harm."""

import json
import tarfile
from pathlib import Path
from uuid import uuid4

import pytest

from tests.support.quality import codes, contains, field, tasks, with_cases, worker

pytestmark = pytest.mark.slow

NEW_BODY = "<explanation>Tighter.</explanation>\n<new_body>\n{}\n</new_body>"


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr("optimizer.trials.supervisor.RETRY_PAUSES", {})


@pytest.fixture
def five_cases(make_skill):
    cases = ({"prompt": f"Task {number}", "assertions": [contains("good")]} for number in range(5))
    return with_cases(make_skill(body="Present.\n"), *cases)


@pytest.fixture
def half_right(make_skill):
    """With an agent that repeats the body, this skill passes one of two assertions."""
    return with_cases(make_skill(body="alpha\n"), {"prompt": "Go", "assertions": [contains("alpha"), contains("beta")]})


def revises_to(new_body, work=lambda request, body: body or "nothing"):
    return worker(work, write=lambda request: NEW_BODY.format(new_body))


@pytest.mark.parametrize("arm", ["with_skill", "without_skill"])
def test_an_arm_that_crashes_on_most_cases_gives_no_lift(quality, agent, five_cases, arm):
    def work(request, body):
        is_the_arm = bool(request["invoke"]) if arm == "with_skill" else not request["skills"]
        return 1 if is_the_arm and request["prompt"] != "Task 0" else "good" if body else "poor"

    agent.script = worker(work)
    ran = quality(five_cases)
    assert (ran.code, ran.json["lift"], ran.json["lift_interval"]) == (3, None, None)
    assert f"4 of 5 cases in the {arm} arm (crash" in ran.json["error"]["message"]
    benchmark = json.loads((Path(ran.json["run_dir"]) / "benchmark.json").read_text())
    assert "pass_rate" not in benchmark["run_summary"]["delta"]


@pytest.mark.parametrize(("won", "lift", "at_worst"), [(1, None, 0), (4, 1, 0.6)])
def test_a_lift_is_given_only_if_the_failed_runs_could_not_overturn_it(quality, agent, five_cases, won, lift, at_worst):
    def work(request, body):
        number = int(request["prompt"][-1])
        return 1 if body and number == 4 else "good" if body or number >= won else "poor"

    agent.script = worker(work)
    ran = quality(five_cases)
    assert (ran.code, ran.json["lift"], ran.json["lift_at_worst"]) == (0, lift, at_worst)
    assert ("undecided" in codes(ran.json["flags"])) == (lift is None)


def test_a_revision_that_does_worse_is_not_offered(cli, quality, agent, half_right):
    before, agent.script = (half_right / "SKILL.md").read_text(), revises_to("gamma")
    result = quality(half_right, "--revise").json
    assert (result["gain"], result["edits"], codes(result["revision"]["warnings"])[0]) == (-0.5, [], "not_offered")
    assert cli("apply", result["run_dir"], "--json").json["status"] == "nothing_to_apply"
    assert (half_right / "SKILL.md").read_text() == before
    shown = " ".join(cli("report", result["run_dir"]).out.split())
    assert "present version, the revision lowered the pass rate by 50 points" in shown
    assert "optimize-description apply" not in shown


def test_a_revision_that_crashes_on_most_cases_is_not_offered(quality, agent, five_cases):
    def work(request, body):
        return "poor" if "Revised" not in body else "good" if request["prompt"] == "Task 0" else 1

    agent.script = revises_to("Revised.", work)
    ran = quality(five_cases, "--revise")
    assert (ran.code, ran.json["gain"], ran.json["edits"]) == (3, None, [])


def test_a_revision_that_loses_more_on_missing_inputs_than_it_gains_is_not_offered(quality, agent, half_right):
    asks = {"prompt": "No file", "kind": "missing_input", "assertions": [{"type": "not_contains", "value": "beta"}]}
    with_cases(half_right, {"prompt": "Go", "assertions": [contains("alpha"), contains("beta")]}, asks)
    agent.script = revises_to("alpha beta")
    result = quality(half_right, "--revise").json
    assert (result["gain"], result["edits"]) == (0.5, [])


def test_a_revision_with_equal_scores_is_offered_unless_it_loses_the_blind_comparison(quality, agent, half_right):
    def writes(request):
        if "Judge which" in request["system"]:
            return "B" if "waffle" in field(request, "output_a") else "A"
        return NEW_BODY.format("alpha waffle") if "<current_body>" in request["prompt"] else "It waffles."

    agent.script = worker(lambda request, body: body or "nothing", write=writes)
    assert len(quality(half_right, "--revise").json["edits"]) == 1
    assert quality(half_right, "--revise", "--compare").json["edits"] == []


def test_a_revision_is_compared_with_new_runs_of_the_present_version(quality, agent, half_right):
    """The agent gets better between the two commands. That must not count for the revision."""
    agent.script = revises_to("alpha, reworded")
    quality(half_right)
    agent.script = revises_to("alpha, reworded", lambda request, body: f"{body} beta")
    assert quality(half_right, "--revise").json["gain"] == 0


def test_a_result_that_mixes_old_and_new_runs_says_so(quality, agent, half_right, make_skill):
    agent.script = revises_to("")
    assert [quality(half_right).json["notices"] for _ in range(2)] == [[], []]
    (found,) = quality(make_skill(body="alpha beta\n")).json["notices"]
    assert (found["code"], found["evidence"]) == ("reused_runs", ["without_skill"])


def test_fresh_runs_everything_again_after_a_run_that_could_not_be_scored(quality, agent, half_right):
    agent.script = worker(lambda request, body: "alpha" if request["skills"] else 1)
    assert quality(half_right, "--fresh").code == 3
    agent.script = worker(lambda request, body: "neither")
    result = quality(half_right, "--fresh").json
    assert (result["lift"], result["spend"]["cached"]) == (0, 0)


def test_a_file_that_is_edited_during_a_run_reaches_no_agent_checker_or_archive(quality, agent, make_skill):
    assertions = [contains("first"), {"type": "script", "path": "same.sh"}]
    files = {"a.txt": "first", "same.sh": 'grep -q first "$INPUTS_DIR/a.txt"'}
    skill = with_cases(make_skill(), {"prompt": "Go", "files": ["a.txt"], "assertions": assertions}, files=files)
    (skill / "guide.md").write_text("first")

    def edits_the_originals(request, body):
        for file in (skill / "evals/a.txt", skill / "guide.md"):
            file.write_text("second")
        return (request["cwd"] / "a.txt").read_text()

    agent.script = worker(edits_the_originals)
    edited = quality(skill, "--jobs", 1).json
    assert (set(edited["cases"][0]["pass_rates"].values()), codes(edited["notices"])) == ({1}, ["originals_changed"])
    with tarfile.open(Path(edited["run_dir"]) / "skill-snapshot.tar.gz") as archive:
        assert archive.extractfile("guide.md").read() == b"first"
    for file in (skill / "evals/a.txt", skill / "guide.md"):
        file.write_text("first")
    restored = quality(skill).json
    assert (restored["spend"]["trials"], restored["cases_hash"]) == (0, edited["cases_hash"])
    assert restored["cases"] == edited["cases"]


def test_a_fixture_that_appears_during_a_run_reaches_no_arm(quality, agent, half_right, tmp_path):
    (fixtures := tmp_path / "project").mkdir()
    seen = []

    def work(request, body):
        (fixtures / "late.txt").write_text("late")
        seen.append((request["cwd"] / "late.txt").exists())
        return body or "nothing"

    agent.script = revises_to("alpha beta", work)
    assert (quality(half_right, "--revise", "--fixtures", fixtures).code, seen) == (0, [False] * 5)


def test_the_plan_names_the_model_and_counts_the_runs_and_grader_calls_that_remain(quality, agent, make_skill):
    model = str(agent.path)
    agent.script = worker(
        lambda request, body: f"Total {uuid4()}", write=lambda request: '[{"passed": true, "quote": "Total"}]'
    )
    case = {"prompt": "Go", "files": [{"path": "a.txt", "content": "1"}], "assertions": ["Has a total"]}
    skill = with_cases(make_skill(), case)

    def plan():
        found = quality(skill, "--dry-run").json
        return found["max_trials"], found["cached_trials"], found["likely_writer_calls"], found["clients"][0]["model"]

    assert (plan(), skill.with_name("ledger-report-workspace").exists()) == ((4, 0, 3, model), False)
    assert quality(skill, "--max-trials", 3).code == 4
    assert plan() == (2, 2, 3, model)
    assert (quality(skill).code, len(tasks(agent, "complete"))) == (0, 3)
    assert plan() == (0, 3, 0, model)


def test_the_plan_of_a_revision_covers_what_is_spent(quality, agent, half_right):
    agent.script = revises_to("alpha beta")
    plan = quality(half_right, "--revise", "--dry-run").json
    assert quality(half_right, "--revise", "--max-trials", 3).code == 4
    rest = quality(half_right, "--revise", "--dry-run").json
    quality(half_right, "--revise")
    assert (plan["max_trials"], plan["likely_writer_calls"]) == (1 + len(tasks(agent, "run")), 1)
    assert (rest["max_trials"], rest["likely_writer_calls"], len(tasks(agent, "complete"))) == (4, 0, 1)


@pytest.mark.parametrize("flags", ["-c offline -c AGENT", "-c AGENT -c offline", "--writer offline -c AGENT"])
def test_the_offline_estimate_neither_works_nor_writes_beside_an_agent(cli, agent, half_right, flags):
    words = [{"-c": "--client", "AGENT": agent.spec}.get(word, word) for word in flags.split()]
    assert (cli("quality", half_right, "--revise", *words).code, agent.requests) == (2, [])
