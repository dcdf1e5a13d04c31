"""The program as users get it: installed outside the checkout, from a wheel and from a git URL."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.harnesses.claude_code import HARNESS
from tests.support.scripted.script import Say, loads_when
from tests.support.scripted.server import ScriptedServer
from tests.support.served import Served

ROOT = Path(__file__).resolve().parents[1]
BETTER = "Repairs messy tabular exports. Use when rows, columns, dates or encodings in a file are broken."

pytestmark = pytest.mark.slow


def output_of(*argv, **options):
    ran = subprocess.run(list(map(str, argv)), capture_output=True, text=True, check=False, **options)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def build_wheel(folder):
    output_of(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def install(source, folder):
    """Dependencies come from the test's own environment, so no network is needed."""
    flags = ("--no-deps", "--no-index", "--no-build-isolation", "--target", folder)
    output_of(sys.executable, "-m", "pip", "install", *flags, source)

    def run(*arguments):
        return output_of(folder / "bin/optimize-description", *arguments, env={**os.environ, "PYTHONPATH": str(folder)})

    where = [sys.executable, "-c", "import optimizer; print(optimizer.__file__)"]
    assert output_of(*where, env={"PYTHONPATH": str(folder)}).startswith(str(folder))
    return run


@pytest.fixture
def skill(tmp_path):
    return shutil.copytree(ROOT / "trigger_sets/csv-cleanup", tmp_path / "csv-cleanup")


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    files = [path for path in (ROOT / "optimizer").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        assert {file.relative_to(ROOT).as_posix() for file in files} <= set(wheel.namelist())


@pytest.mark.real_client
def test_from_a_wheel_it_reaches_a_verdict_on_claude_code(tmp_path, skill, monkeypatch):
    program = install(build_wheel(tmp_path), tmp_path / "installed")
    rows = json.loads((skill / "evals/triggers.json").read_text(encoding="utf-8"))["queries"]
    wanted = {row["query"] for row in rows if row["should_trigger"]}
    agent = loads_when(skill.name, lambda request: request.listing[skill.name] == BETTER and request.query in wanted)
    with ScriptedServer(lambda request: agent(request) if request.tools else Say(BETTER)) as server:
        HARNESS.connect(server.url, monkeypatch)
        result = json.loads(program(skill, "--yes", "--runs", 1, "--json"))
    assert (result["results"][0]["client"]["name"], result["description"]) == ("claude-code", BETTER)
    assert result["verdict"] in ("likely", "confirmed")
    assert "tabular" in Path(result["run_dir"], "report.html").read_text(encoding="utf-8")


def test_from_a_wheel_serve_has_all_its_pages_and_assets_and_runs_a_job(tmp_path, skill, monkeypatch):
    installed = tmp_path / "installed"
    install(build_wheel(tmp_path), installed)
    # Only the installed copy has this mark, so the checkout cannot stand in for it.
    with (installed / "optimizer/server/static/index.html").open("a", encoding="utf-8") as index:
        index.write("<!-- installed -->")
    static = ROOT / "optimizer/server/static"
    monkeypatch.chdir(tmp_path)
    with Served(skill, environment={**os.environ, "PYTHONPATH": str(installed)}) as server:
        page = server.http.get("/").text
        assert page.endswith("<!-- installed -->")
        linked = set(re.findall(r'"(/static/[^"]+)"', page))
        own = {f"/static/{file.relative_to(static).as_posix()}" for file in static.rglob("*.*")}
        assert "/static/report.css" in linked
        assert [path for path in {"/openapi.json", *linked, *own} if server.http.get(path).status_code != 200] == []
        run = server.wait(server.submit(kind="eval", skill=".", client="offline"))
        assert skill.name in server.http.get(f"/api/runs/{run['id']}/report").text
        assert run["status"] == "done"


def test_from_a_git_url_it_reaches_a_verdict_offline(tmp_path, skill):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    result = json.loads(install(f"git+{ROOT.as_uri()}", tmp_path / "installed")(skill, "--json"))
    assert (result["verdict"], Path(result["run_dir"], "report.html").is_file()) == ("draft", True)
