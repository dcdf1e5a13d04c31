"""CI formats, read back by other libraries; the Action and the hooks, run as their hosts run them."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from sarif_pydantic import Sarif

from tests.support.cases import POSITIVES, QUERIES
from tests.support.harness import REQUIRED

ROOT = Path(__file__).resolve().parents[2]
ODD = "ledger | <b>x</b> `@team` ![i](http://x) 100%\n::error::\x07"


@pytest.fixture
def failed(check, make_skill, skills, agent, tmp_path):
    """A check with a regression on an odd query, a lint error and a new skill."""
    working = agent.script
    agent.script = lambda request: working(request | {"query": request["query"].replace(ODD, POSITIVES[0])})
    make_skill(queries=QUERIES | {ODD: True}, parent=skills)
    check("--update-baseline")
    make_skill(description="Narrow.", parent=skills)
    (skills / "a, b").mkdir()
    (skills / "a, b/SKILL.md").write_text("no frontmatter")
    files = {name: tmp_path / "out" / name for name in ("junit", "sarif", "markdown")}
    os.chdir(tmp_path)
    return check("--annotations", *(word for name, file in files.items() for word in (f"--{name}", file))), files


def test_junit_has_a_case_for_each_skill(failed):
    [suite] = JUnitXml.fromfile(str(failed[1]["junit"]))
    cases = {case.name: case.result[0] for case in suite}
    assert (suite.tests, suite.failures, cases["ledger-report"].message) == (2, 2, "3 regressions, 11 measured")
    assert "<b>x</b>" in cases["ledger-report"].text


def test_sarif_places_each_lint_finding_under_a_declared_rule(failed):
    [run] = Sarif.model_validate_json(failed[1]["sarif"].read_text()).runs
    places = {each.rule_id: each.locations[0].physical_location.artifact_location.uri for each in run.results}
    assert places["invalid-frontmatter"] == "skills/a%2C%20b/SKILL.md"
    assert places.keys() <= {rule.id for rule in run.tool.driver.rules}


def test_users_text_stays_text_in_annotations_and_markdown(failed):
    ran, files = failed
    commands = [line for line in ran.err.splitlines() if line.lstrip().startswith("::")]
    assert [line.split(",")[0] for line in commands if line.startswith("::error")] == [
        "::error file=skills/a%2C b/SKILL.md",
        *["::error file=skills/ledger-report/SKILL.md"] * 3,
    ]
    page = MarkdownIt("commonmark").enable("table").render(files["markdown"].read_text())
    assert "ledger | &lt;b&gt;x&lt;/b&gt; `@team` ![i](http://x)" in page


def test_lint_writes_the_same_formats(cli, skills, tmp_path):
    assert cli("lint", skills, "--strict", "--junit", tmp_path / "junit", "--markdown", tmp_path / "md").code == 1
    assert JUnitXml.fromfile(str(tmp_path / "junit")).failures == 1
    assert "no-when-to-use" in (tmp_path / "md").read_text()


def test_an_unmeasured_skill_is_a_junit_error(check, agent, tmp_path):
    check("--update-baseline")
    agent.script = lambda request: 1
    assert check("--fresh", "--junit", tmp_path / "junit").code == 3
    [suite] = JUnitXml.fromfile(str(tmp_path / "junit"))
    assert (suite.errors, [case.name for case in suite]) == (2, ["ledger-report", "Partial result"])


def test_the_workflows_pass_actionlint():
    if not (actionlint := shutil.which("actionlint")):
        (pytest.fail if REQUIRED else pytest.skip)("actionlint is not installed")
    workflows = [*ROOT.glob(".github/workflows/*.yml"), *ROOT.glob("docs/workflows/*.yml")]
    ran = subprocess.run([actionlint, *workflows], capture_output=True, text=True, check=False)
    assert (len(workflows), ran.returncode, ran.stdout) == (3, 0, "")


@pytest.fixture
def offline_pip(monkeypatch):
    """A real pip install of the project, whose dependencies come from the test's own environment."""
    variables = {"PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1", "PIP_IGNORE_INSTALLED": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    for name, value in (variables | {"PYTHONPATH": sysconfig.get_path("purelib")}).items():
        monkeypatch.setenv(name, value)


@pytest.mark.slow
def test_the_actions_steps_run(check, agent, skills, make_skill, tmp_path, offline_pip):
    check("--update-baseline")
    make_skill(description="Narrow.", parent=skills)
    folder = skills.rename(tmp_path / "my $(skills)")
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    inputs = {name: each["default"] for name, each in action["inputs"].items()}
    inputs |= {"paths": f"{folder.name}\n", "client": agent.spec, "arguments": "--runs 1"}
    files = {name: tmp_path / name for name in ("GITHUB_PATH", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    runner = {**os.environ, **files, "RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ROOT}
    codes = []
    for step in action["runs"]["steps"]:
        variables = {name: inputs[value.strip("${} ").removeprefix("inputs.")] for name, value in step["env"].items()}
        argv = [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        codes.append(subprocess.run(argv, cwd=tmp_path, env=runner | variables, check=False).returncode)
        runner["PATH"] = files["GITHUB_PATH"].read_text().strip() + os.pathsep + os.environ["PATH"]
    assert codes == [0, 1]
    assert POSITIVES[0] in files["GITHUB_STEP_SUMMARY"].read_text()
    results = Path(files["GITHUB_OUTPUT"].read_text().strip().removeprefix("results="))
    assert json.loads((results / "result.json").read_text())["skills"][0]["status"] == "failed"


@pytest.mark.slow
def test_the_hooks_run_under_pre_commit_from_a_git_url(cli, skills, make_skill, offline_pip):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")

    def run(*argv, cwd=skills.parent):
        return subprocess.run(argv, cwd=cwd, capture_output=True, text=True, check=False)

    cli("check", skills, "--client", "offline", "--update-baseline")
    hooks = [{"id": "lint-skills"}, {"id": "check-skills"}]
    repository = {
        "repo": ROOT.as_uri(),
        "rev": run("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip(),
        "hooks": hooks,
    }
    (skills.parent / ".pre-commit-config.yaml").write_text(yaml.dump({"repos": [repository]}))
    run("git", "init")
    run("git", "add", ".")
    passed = run(sys.executable, "-m", "pre_commit", "run")
    assert (passed.returncode, passed.stdout.count("Passed")) == (0, 2), passed.stdout

    (skills / "ledger-report/SKILL.md").write_text("\n---\nname: ledger-report\ndescription: x\n---\n")
    run("git", "add", ".")
    failed = run(sys.executable, "-m", "pre_commit", "run")
    assert (failed.returncode, failed.stdout.count("Failed")) == (1, 2), failed.stdout
