"""What the writer's real prompt holds in `--revise`, and how a revision for lost comparisons is judged."""

import shutil
from pathlib import Path

import pytest

from optimizer.clients.events import Failed
from optimizer.jobs.quality.faults import EarlierFaults, Feedback, find_faults
from optimizer.jobs.quality.outputs import CaseRun
from optimizer.queries.model import Case
from optimizer.trials.session import Session
from tests.support.places import write_files
from tests.support.quality import codes, contains, field, tasks, with_cases, worker

pytestmark = pytest.mark.slow

LEDGER = {"path": "ledger.csv", "content": "account,sum\nrent,900"}
CASE = {"name": "q3", "prompt": "Report on Q3", "files": [LEDGER], "assertions": [contains("Report")]}


def script(new_body="Be brief.", **more):
    """The agent waffles once for each time that the body tells it to, and the judge prefers less of that."""

    def works(request, body):
        (request["cwd"] / "report.md").write_text("Figures." + " waffle" * body.count("Waffle"))
        return "Report done."

    def writes(request):
        if "<current_body>" in request["prompt"]:
            return f"<explanation>Shorter.</explanation>\n<new_body>\n{new_body}\n</new_body>"
        if "<output_a>" not in request["prompt"]:
            return "The skill tells the agent to pad."
        a, b = (field(request, f"output_{side}").count("waffle") for side in "ab")
        winner = "?" if "Waffle" in new_body and more.get("judge_fails") and min(a, b) else "AB"[a > b]
        return f"<reason>One of them is padded.</reason>\n<winner>{winner}</winner>"

    return worker(more.get("works", works), write=writes, loads=lambda prompt: True)


def revising(agent):
    (call,) = (call for call in tasks(agent, "complete") if "<current_body>" in call["prompt"])
    return call


@pytest.fixture
def waffler(make_skill, agent):
    agent.script = script()
    return with_cases(make_skill(body="Waffle.\n"), CASE)


def test_a_skill_that_passes_every_assertion_and_loses_the_comparison_is_revised(cli, quality, agent, waffler):
    plan = quality(waffler, "--revise", "--compare", "--dry-run").json
    result = quality(waffler, "--revise", "--compare").json

    verdict, losing, winning = field(revising(agent), "lost_comparisons").split(" output, ")
    assert "In 1 of 1 pair(s), the judge preferred the run with no skill." in verdict
    assert "One of them is padded." in verdict
    assert "The skill tells the agent to pad." in verdict
    assert "Figures. waffle" in losing
    assert "Figures.\n" in winning
    assert LEDGER["content"] in field(revising(agent), "input_files")
    assert (result["gain"], len(result["edits"]), result["revision"]["lost_cases"]) == (0, 1, ["q3"])
    assert plan["likely_writer_calls"] == 7 >= len(tasks(agent, "complete"))
    shown = " ".join(cli("report", result["run_dir"]).out.split())
    assert "Judged blind against your present version, the revision won 1 of 1 case and lost 0." in shown
    assert "Read the diff, and write it into SKILL.md" in shown


def test_an_earlier_loss_is_used_and_judged_again_on_its_dimensions_without_the_flag(cli, quality, agent, waffler):
    with_cases(waffler, CASE | {"assertions": []})
    first = quality(waffler, "--compare", "--dimension", "brevity").json
    assert "--revise" in cli("report", first["run_dir"]).out
    result = quality(waffler, "--revise").json

    lost = field(revising(agent), "lost_comparisons")
    assert all(text in lost for text in ("brevity", "Figures. waffle", "Report done.", "[loaded the skill"))
    comparison = result["cases"][0]["comparison"]
    assert (comparison["against"], comparison["dimensions"], len(result["edits"])) == ("old_skill", ["brevity"], 1)


def test_a_loss_to_an_older_version_counts_until_the_skill_is_edited(quality, agent, waffler, make_skill, tmp_path):
    old = make_skill(body="Be plain.\n", parent=tmp_path / "old")
    first = quality(waffler, "--compare", "--baseline", old).json
    shutil.rmtree(Path(first["run_dir"], "eval-q3/x_old_skill"))
    assert quality(waffler, "--revise").json["revision"]
    assert "The winning output, with an older version of the skill" in field(revising(agent), "lost_comparisons")
    assert "nothing_to_revise" in codes(quality(make_skill(body="Other.\n"), "--revise").json["notices"])


@pytest.mark.parametrize(("judge_fails", "reason"), [(False, "judge preferred"), (True, "comparisons failed")])
def test_a_revision_for_a_lost_comparison_must_not_lose_its_own(quality, agent, waffler, judge_fails, reason):
    """It scores higher, which would otherwise be enough."""
    with_cases(waffler, CASE | {"assertions": [contains("waffle waffle", file="report.md")]})
    agent.script = script("Waffle. Waffle more.", judge_fails=judge_fails)
    result = quality(waffler, "--revise", "--compare").json

    assert (result["gain"], result["edits"]) == (1, [])
    assert reason in result["revision"]["warnings"][0]["message"]


def test_a_loss_on_a_negative_case_is_no_fault_of_the_body(quality, waffler):
    with_cases(waffler, CASE | {"kind": "negative"})
    assert "nothing_to_revise" in codes(quality(waffler, "--revise", "--compare").json["notices"])


def test_a_failure_after_the_agent_loaded_the_skill_by_itself_is_revised(quality, agent, waffler):
    agent.script = script(works=lambda request, body: "Oops." if body and not request["invoke"] else "Report done.")
    assert codes(quality(waffler).json["diagnosis"]) == ["procedure"]
    assert quality(waffler, "--revise").json["revision"]
    assert "has Report\n  Without the skill it passed in 1 run(s)." in field(revising(agent), "failures")
    assert "Oops." in field(revising(agent), "transcripts")


def test_only_the_inputs_at_fault_are_shown_and_binary_or_huge_ones_only_named(quality, agent, waffler, tmp_path):
    failing = {
        "prompt": "Follow docs/style.md.",
        "files": [LEDGER, "logo.png", "big.log"],
        "assertions": [contains("X")],
    }
    passing = CASE | {"files": [{"path": "other.txt", "content": "Not at fault"}]}
    with_cases(waffler, failing, passing, files={"logo.png": "PNG\0pixels", "big.log": "entry\n" * 100_000})
    fixtures = write_files(tmp_path / "files", {"docs/style.md": "House style", "unnamed.txt": "Not at fault"})
    quality(waffler, "--revise", "--fixtures", fixtures)

    inputs = field(revising(agent), "input_files")
    assert all(text in inputs for text in (LEDGER["content"], "House style", "a binary file of 10 bytes"))
    assert "file big.log ===\n(a text file of 600,000 bytes, too long to show)" in inputs
    assert len(inputs) < 1000
    assert not any(text in revising(agent)["prompt"] for text in ("pixels", "Not at fault"))


def test_a_small_context_gets_the_whole_body_and_both_sides_of_a_loss(quality, agent, make_skill):
    agent.script = script(works=lambda request, body: ("waffle 報告 " if body else "plain 報告 ") * 5000)
    body = "Waffle. " + "A long instruction. " * 100
    skill = with_cases(make_skill(body=body), *(CASE | {"name": name, "prompt": f"Task {name}"} for name in "abcd"))
    quality(skill, "--compare")
    result = quality(skill, "--revise", "--writer-context", 6000).json

    call = revising(agent)
    assert len((call["system"] + call["prompt"]).encode()) < 3 * 6000 * 0.75
    assert field(call, "current_body").strip() == body.strip()
    assert (
        field(call, "lost_comparisons").count("plain 報告") > 10 < field(call, "lost_comparisons").count("waffle 報告")
    )
    assert "body_too_long" not in codes(result["notices"])
    assert "may not fit" in quality(skill, "--revise", "--dry-run", "--writer-context", 2048).err


@pytest.mark.parametrize(
    ("own", "rival", "evidence"),
    [
        (Session(failure=Failed("timeout", "")), Session(turns=2), ["It ran out of time"]),
        (Session(turns=5), Session(turns=2), ["It ran out of turns"]),
        (Session(turns=5), Session(turns=5), []),
        (Session(failure=Failed("rate_limit", "")), Session(turns=2), []),
    ],
)
def test_not_finishing_is_a_fault_only_where_the_skill_is_to_blame(make_work, own, rival, evidence):
    runs = [
        CaseRun(Case(1, "q3", "Go"), arm, 1, "Go", session, True, None if session.failure else make_work())
        for arm, session in (("with_skill", own), ("without_skill", rival))
    ]
    faults = find_faults(runs, {}, EarlierFaults(), Feedback(), max_turns=5)
    assert [grade.evidence.split(",")[0] for run in faults.failed for grade in run.failed] == evidence
