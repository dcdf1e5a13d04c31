"""What skill-creator's aggregator and viewer need of an iteration's files."""

import json
from pathlib import Path

import pytest

from tests.support.quality import contains, field, tasks, with_cases, worker

CASE = {"prompt": "Go", "assertions": [contains("beta")]}


@pytest.fixture
def skill(make_skill, agent):
    agent.script = worker(lambda request, body: f"alpha {body}")
    return with_cases(make_skill(body="beta\n"), CASE)


def read(file):
    return json.loads(file.read_text())


def iteration(ran):
    return Path(ran.json["run_dir"])


def test_the_first_two_arms_by_name_give_the_lift_and_the_others_are_still_found(quality, skill, make_skill, tmp_path):
    old = make_skill(body="gamma\n", parent=tmp_path / "old")
    ran = quality(skill, "--baseline", old)
    arms = sorted(folder for folder in (iteration(ran) / "eval-1").iterdir() if folder.is_dir())
    rates = [read(arm / "run-1/grading.json")["summary"]["pass_rate"] for arm in arms]
    assert [arm.name for arm in arms] == ["with_skill", "without_skill", "x_automatic", "x_old_skill"]
    assert rates[0] - rates[1] == ran.json["lift"] == 1
    summary = read(iteration(ran) / "benchmark.json")["run_summary"]
    assert (list(summary)[:2], summary["delta"]["pass_rate"]) == (["with_skill", "without_skill"], "+1.00")
    # The viewer names a run by its path, and the app must find the feedback that was given under that name.
    paths = {each.parent.relative_to(iteration(ran)) for each in iteration(ran).glob("*/*/*/outputs")}
    assert {run["id"] for run in ran.json["cases"][0]["runs"]} == {"-".join(path.parts) for path in paths}


def test_an_unknown_figure_is_left_out_of_their_files_and_stays_null_in_ours(quality, agent, skill):
    agent.script = worker(lambda request, body: "beta" if request["skills"] else 1)
    ran = quality(skill)
    summary = read(iteration(ran) / "benchmark.json")["run_summary"]
    figures = [figure for arm in summary.values() for figure in arm.values() if isinstance(figure, dict)]
    assert None not in [value for figure in figures for value in figure.values()]
    assert (summary["with_skill"]["pass_rate"]["mean"], "tokens" in summary["with_skill"]) == (1, False)
    assert ({"pass_rate", "time_seconds"} & summary["without_skill"].keys(), summary["delta"]) == (set(), {})
    assert "total_tokens" not in read(iteration(ran) / "eval-1/with_skill/run-1/timing.json")
    assert ran.json["run_summary"]["with_skill"]["tokens"]["mean"] is None
    assert "session failed" in (iteration(ran) / "eval-1/without_skill/run-1/outputs/about-this-run.md").read_text()


@pytest.mark.parametrize(
    ("stated", "written"),
    [([7, 10], [7, 10]), ([7, "Totals"], ["7", "Totals"]), ([7, "7"], ["7", "7-2"]), (["a", "<b>/表"], ["a", "b-表"])],
)
def test_ids_can_be_sorted_and_tell_the_cases_apart(quality, skill, stated, written):
    ran = quality(with_cases(skill, *({**CASE, "id": each} for each in stated)))
    folders = [iteration(ran) / f"eval-{case['name']}" for case in ran.json["cases"]]
    for place in ("eval_metadata.json", "x_automatic/eval_metadata.json"):
        assert [read(folder / place)["eval_id"] for folder in folders] == written
    benchmark = read(iteration(ran) / "benchmark.json")
    assert benchmark["metadata"]["evals_run"] == list(dict.fromkeys(row["eval_id"] for row in benchmark["runs"]))
    assert benchmark["metadata"]["evals_run"] == written


def test_every_output_has_a_copy_where_the_viewer_looks(quality, agent, skill):
    deep = "/".join(["d" * 100] * 4)
    files = {
        "out/chart.png": b"\x89PNG\0",
        "out__chart.png": b"a namesake",
        "out/a/b.csv": b"1,2",
        "made/SKILL.md": b"a skill",
        "metrics.json": b"{}",
        f"{deep}/far.txt": b"far",
    }

    def writes(request, body):
        for name, content in files.items():
            (request["cwd"] / name).parent.mkdir(parents=True, exist_ok=True)
            (request["cwd"] / name).write_bytes(content)
        return "said"

    agent.script = worker(writes)
    outputs = iteration(quality(skill)) / "eval-1/with_skill/run-1/outputs"
    shown = {file.read_bytes(): file for file in outputs.iterdir() if file.is_file() and file.name != "metrics.json"}
    assert shown.keys() == {*files.values(), b"said"}
    assert [shown[content].suffix for content in files.values()] == [".png", ".png", ".csv", ".txt", ".json", ".txt"]
    assert (outputs / "out/a/b.csv").read_bytes() == b"1,2"


def test_the_viewers_feedback_reaches_the_writer_with_its_case_and_arm(quality, agent, skill):
    remarks = {
        "eval-1-with_skill-run-1": "",
        "eval-1-x_automatic-run-1": "Too long.",
        "eval-1-automatic-run-1": "From an older iteration.",
        "iteration-1-eval-1-with_skill-run-1": "From the whole workspace.",
        "eval-1-without_skill-run-1": "Nicer tone.",
    }
    reviews = [{"run_id": run, "feedback": text, "timestamp": "2026-01-01T00:00:00Z"} for run, text in remarks.items()]
    (iteration(quality(skill)) / "feedback.json").write_text(json.dumps({"reviews": reviews, "status": "complete"}))
    agent.script = worker(lambda request, body: f"alpha {body}", write=lambda request: 1)
    quality(skill, "--revise")
    not_loaded = "(Of a run without the skill: it was installed, but the agent did not load it.)"
    assert field(tasks(agent, "complete")[0], "feedback").splitlines() == [
        f"- On Go: {not_loaded} Too long.",
        f"- On Go: {not_loaded} From an older iteration.",
        "- On Go: From the whole workspace.",
        "- On Go: (Of the run without the skill.) Nicer tone.",
    ]
