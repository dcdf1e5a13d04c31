"""The whole job, on a scripted agent of known effect."""

import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.support.quality import codes, contains, tasks, with_cases, worker

WORDS = ["alpha", "beta", "gamma", "delta"]
EXAMPLES = Path(__file__).parents[2] / "trigger_sets"


def says_the_body(request, body):
    """It knows one word by itself, and the others from the skill."""
    return {"text": f"alpha {body}", "usage": {"input_tokens": 100 + 50 * bool(body), "output_tokens": 10}}


def rates(summary):
    return {arm: each["pass_rate"]["mean"] for arm, each in summary.items()}


@pytest.fixture
def skill(make_skill, agent):
    agent.script = worker(says_the_body)
    return with_cases(make_skill(body="beta gamma\n"), {"prompt": "First", "assertions": list(map(contains, WORDS))})


@pytest.mark.slow
def test_every_rate_and_the_lift_are_exact(cli, agent, skill):
    agent.script = worker(says_the_body, loads=lambda prompt: "First" in prompt)
    with_cases(
        skill,
        {"prompt": "First", "assertions": list(map(contains, WORDS))},
        {"prompt": "Second", "assertions": [contains("beta")]},
        {"prompt": "Third", "kind": "negative", "assertions": [{"type": "not_contains", "value": "beta"}]},
    )
    ran = cli("quality", skill, "--client", agent.spec, "--json")
    result = ran.json
    assert (ran.code, result["kind"], result["spend"]["trials"], tasks(agent, "complete")) == (0, "quality", 28, [])
    assert rates(result["run_summary"]) == {"with_skill": 0.875, "without_skill": 0.125, "automatic": 0.375}
    assert (result["lift"], result["automatic_lift"]) == (0.75, 0.25)
    assert result["lift_interval"][0] < 0.75 < result["lift_interval"][1]
    assert result["run_summary"]["with_skill"]["pass_rate"]["stddev"] == pytest.approx((6 * 0.125**2 / 5) ** 0.5)
    assert [each["tokens"]["mean"] for each in result["run_summary"].values()] == [160, 110, 135]
    assert rates(result["apart"]["negative"]) == {"with_skill": 0, "without_skill": 1, "automatic": 1}
    assert [case["layer"] for case in result["cases"]] == ["procedure", "description", None]
    assert len(tasks(agent, "run")) == 27


def test_arms_differ_only_in_the_skill_and_see_no_assertion_checker_or_copy(quality, agent, skill, tmp_path):
    (skill / "scripts").mkdir()
    (skill / "scripts/help.sh").write_text("echo")
    (skill / "scripts/check.sh").write_text("# SECRET")
    assertions = [contains("SECRET"), {"type": "script", "path": "scripts/check.sh"}]
    with_cases(skill, {"prompt": "Go", "files": ["a.csv"], "assertions": assertions}, files={"a.csv": "1,2"})
    shutil.copytree(skill, tmp_path / "project/backup")
    (tmp_path / "project/notes.txt").write_text("notes")
    seen = []

    def looks_round(request, body):
        files = [file for file in request["cwd"].rglob("*") if file.is_file() and ".git" not in file.parts]
        leaks = "SECRET" in json.dumps(request, default=str) + "".join(file.read_text() for file in files)
        seen.append((request["invoke"], sorted(file.name for file in files), request["prompt"], leaks))
        (request["cwd"] / "a.csv").write_text("spoilt")
        return "Done"

    agent.script = worker(looks_round)
    result = quality(skill, "--fixtures", tmp_path / "project", "--brief", "Write out.md.", "--jobs", 1).json
    prompt, installed = "Go\n\nInput files: a.csv\n\nWrite out.md.", ["SKILL.md", "a.csv", "help.sh", "notes.txt"]
    assert seen == [
        ("ledger-report", installed, prompt, False),
        (None, ["a.csv", "notes.txt"], prompt, False),
        (None, installed, prompt, False),
    ]
    assert [run["changed_inputs"] for run in result["cases"][0]["runs"]] == [["a.csv"]] * 3
    assert [[output["name"] for output in run["outputs"]] for run in result["cases"][0]["runs"]] == [["a.csv"]] * 3
    assert ((skill / "evals/a.csv").read_text(), codes(result["notices"])) == ("1,2", ["helper_withheld"])


def test_the_workspace_has_the_names_that_other_tools_read(quality, agent, skill):
    foreign = skill.with_name("ledger-report-workspace") / "iteration-3"
    foreign.mkdir(parents=True)
    (foreign / "result.json").write_text("theirs")
    folder = Path(quality(skill).json["run_dir"])

    def read(name):
        return json.loads((folder / name).read_text())

    assert (folder.name, [file.read_text() for file in foreign.iterdir()]) == ("iteration-4", ["theirs"])
    assert read("eval-1/eval_metadata.json").items() >= {"eval_id": 1, "eval_name": "1", "prompt": "First"}.items()
    grading, timing = read("eval-1/with_skill/run-1/grading.json"), read("eval-1/with_skill/run-1/timing.json")
    assert grading["summary"] == {"passed": 3, "failed": 1, "total": 4, "pass_rate": 0.75}
    assert {"text", "passed", "evidence"} <= grading["expectations"][0].keys()
    assert (timing["total_tokens"], timing["duration_ms"] > 0) == (160, True)
    assert (folder / "eval-1/without_skill/run-1/outputs/final-answer.md").read_text() == "alpha "
    assert "loaded the skill" in (folder / "eval-1/with_skill/run-1/transcript.md").read_text()
    benchmark = read("benchmark.json")
    assert [row["configuration"] for row in benchmark["runs"]] == ["with_skill", "without_skill", "automatic"]
    assert benchmark["run_summary"]["delta"]["pass_rate"] == "+0.50"
    assert "| With the skill | 75% ± 0% |" in (folder / "benchmark.md").read_text()
    with tarfile.open(folder / "skill-snapshot.tar.gz") as snapshot:
        assert snapshot.extractfile("SKILL.md").read() == (skill / "SKILL.md").read_bytes()


@pytest.mark.slow
def test_odd_outputs_are_kept_safely(quality, agent, skill, tmp_path, monkeypatch):
    monkeypatch.setattr("optimizer.jobs.quality.outputs.MAX_OUTPUT_BYTES", 100)
    (tmp_path / "private.txt").write_text("PRIVATE")

    def litters(request, body):
        folder = request["cwd"]
        (folder / ".agents/skills/made").mkdir(parents=True)
        for name, content in {
            ".agents/skills/made/SKILL.md": b"x",
            "final-answer.md": b"own",
            "a.png": b"\0\xff",
            "big": b"x" * 101,
        }.items():
            (folder / name).write_bytes(content)
        (folder / "link").symlink_to(tmp_path / "private.txt")
        (folder / "folder-link").symlink_to(tmp_path)
        return "said"

    agent.script = worker(litters)
    result = quality(skill).json
    folder, run = Path(result["run_dir"]), result["cases"][0]["runs"][0]
    kept = {each["name"]: each["path"] and (folder / each["path"]).read_bytes() for each in run["outputs"]}
    left_out = dict.fromkeys(("big", "link", "folder-link"))
    assert kept == {".agents/skills/made/SKILL.md": b"x", "final-answer.md": b"own", "a.png": b"\0\xff", **left_out}
    assert (folder / run["folder"] / "outputs/_final-answer.md").read_text() == "said"
    stored = [file for file in folder.parent.rglob("*") if file.is_file()]
    assert not any(file.name == "SKILL.md" or b"PRIVATE" in file.read_bytes() for file in stored)


@pytest.mark.slow
def test_a_failed_run_is_unscored_and_no_score_at_all_exits_3(quality, agent, skill):
    agent.script = worker(lambda request, body: "alpha" if request["skills"] else 1)
    ran = quality(skill)
    without = ran.json["run_summary"]["without_skill"]
    assert (ran.code, ran.json["lift"], without["pass_rate"]["mean"], without["unscored"]) == (3, None, None, 1)
    assert "unscored" in codes(ran.json["flags"])
    assert not (Path(ran.json["run_dir"]) / "eval-1/without_skill/run-1/grading.json").exists()
    agent.script = worker(lambda request, body: 1)
    ran = quality(skill, "--fresh")
    assert (ran.code, "No run could be scored" in ran.json["error"]["message"]) == (3, True)


@pytest.mark.slow
def test_cases_with_no_assertions_still_run(quality, skill):
    ran = quality(with_cases(skill, {"prompt": "Go"}))
    assert (ran.code, "--draft-assertions" in ran.json["error"]["next_step"]) == (3, True)
    assert ran.json["cases"][0]["runs"][1]["answer"] == "alpha "


@pytest.mark.slow
def test_a_golden_negative_is_graded_where_the_agent_has_the_choice(quality, agent, skill):
    agent.script = worker(says_the_body, loads=lambda prompt: True)
    result = quality(with_cases(skill, {"input": "Sing", "expect": {"skill_should_not_match": True}})).json
    assert result["cases"][0]["pass_rates"] == {"with_skill": None, "without_skill": None, "automatic": 0}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["folder", "iteration", "git"])
def test_a_baseline_adds_the_old_skill(quality, skill, tmp_path, source):
    baseline = {"folder": tmp_path / "old", "iteration": quality(skill).json["run_dir"], "git": "HEAD"}[source]
    shutil.copytree(skill, tmp_path / "old")
    for words in (
        ["init"],
        ["add", skill.name],
        ["-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-m."],
    ):
        subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)
    (skill / "SKILL.md").write_text((skill / "SKILL.md").read_text() + "delta\n")
    result = quality(skill, "--baseline", baseline).json
    assert (rates(result["run_summary"])["old_skill"], result["gain"], result["lift"]) == (0.75, 0.25, 0.75)
    assert (result["previous"]["iteration"], result["previous"]["lift"], result["spend"]["cached"]) == (1, 0.5, 2)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--baseline", "no-such-ref"], "git cannot give it"),
        (["--baseline=--output=x"], "no ref's name"),
        (["--revise", "--baseline", "HEAD"], "leave --baseline out"),
        (["--client", "offline"], "one client at a time"),
        (["--compare", "--writer", "offline"], "needs a model"),
        (["--cases", "gone.json"], "not a file"),
    ],
)
def test_bad_input_spends_and_writes_nothing(quality, agent, skill, flags, problem):
    ran = quality(skill, *flags)
    assert (ran.code, agent.requests, skill.with_name("ledger-report-workspace").exists()) == (2, [], False)
    assert problem in ran.json["error"]["message"]


def test_offline_is_refused_with_the_reason(cli, skill):
    ran = cli("quality", skill, "--client", "offline")
    assert (ran.code, "does no work" in ran.err) == (2, True)


def test_a_dry_run_gives_the_plan(quality, agent, skill):
    plan = quality(skill, "--runs", 3, "--dry-run").json
    assert (plan["max_trials"], plan["max_writer_calls"], agent.requests) == (10, 0, [])
    assert not skill.with_name("ledger-report-workspace").exists()


@pytest.mark.slow
def test_reports_keep_text_as_text_and_show_the_previous_iteration(cli, quality, agent, skill):
    hostile = "<script>x</script>|[a](b)\x1b[2J"
    agent.script = worker(lambda request, body: f"EARLIER {hostile}")
    with_cases(skill, {"prompt": hostile, "assertions": [contains("absent", text=hostile)]})
    (Path(quality(skill).json["run_dir"]) / "feedback.json").write_text('{"1": "Too terse"}')
    agent.script = worker(lambda request, body: "LATER")
    folder = Path(quality(skill, "--fresh").json["run_dir"])
    page, markdown = (folder / "report.html").read_text(), (folder / "benchmark.md").read_text()
    assert all(text in page for text in ("EARLIER &lt;script&gt;", "LATER", "Too terse", "Iteration 1"))
    assert "<script>" not in page + markdown
    assert r"\|\[a\](b)" in markdown
    shown = cli("report", folder).out
    assert ("\x1b" not in shown, "adds_nothing" in shown, "Next: " in shown) == (True, True, True)


NOTES = {
    "3.7.0": "# 3.7.0 (2026-05-12)\n\n## New\n- a (#607)\n- b (#611)\n\n## Fixed\n- c (#604)\n- d (#615)\n",
    "4.0.0": "# 4.0.0 (2026-07-01)\n\n## Breaking changes\n- Call /v2/cards (#708)\n\n## Security\n- a (#713)\n\n"
    "## New\n- b (#702)\n\n## Fixed\n- c (#714)\n",
}


@pytest.mark.slow
def test_the_release_notes_example_tells_right_notes_from_a_list_of_changes(quality, agent, tmp_path):
    def writes(request, body):
        if (manifest := request["cwd"] / "changes.json").exists():
            notes = NOTES[json.loads(manifest.read_text())["version"]]
            careless = notes.replace("## Fixed", "## Fixed\n- test suite (#609)").replace(" (2026", " - 2026")
            (request["cwd"] / "RELEASE_NOTES.md").write_text(notes if body else careless.replace("/v2/", ""))
        return "4.0.0"

    agent.script = worker(writes, write=lambda request: json.dumps([{"passed": False}] * 2))
    result = quality(EXAMPLES / "release-notes", "--workspace", tmp_path / "workspace").json
    assert (result["lift"], list(result["apart"])) == (1, ["missing_input", "negative"])
    assert ["/release-notes" in notice["message"] for notice in result["notices"]] == [True]
    assert "#609 is internal" in result["cases"][0]["runs"][1]["grades"][1]["evidence"]


@pytest.mark.slow
def test_the_headings_example_tells_converted_files_from_untouched_ones(quality, agent, tmp_path):
    right = [
        *("Getting started with Tidepool", "Connect to PostgreSQL on macOS", "Step 2: call the REST API"),
        *("Using `MaxRetries` in built-in jobs", "Frequently asked questions", "Can I sign in with GitHub?"),
        *("Why is Harbor Sync slow?", "Read the [migration guide](docs/Migration-Guide.md)"),
    ]

    def converts(request, body):
        (file,) = request["cwd"].glob("*.md")
        text = file.read_text()
        for heading in right if body else ():
            if (start := text.lower().find(heading.lower())) >= 0:
                text = text[:start] + heading + text[start + len(heading) :]
        file.write_text(text)
        return "Four changed." if body else "Done."

    agent.script = worker(converts)
    assert quality(EXAMPLES / "sentence-case-headings", "--workspace", tmp_path / "workspace").json["lift"] == 1
