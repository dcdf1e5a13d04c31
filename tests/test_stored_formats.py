"""What a release stored must open whole in every later one. `stored/v1` is a project as format version 1 left it."""

import json
import shutil
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from optimizer.base.storage import read_document
from optimizer.jobs.quality.iterations import read_feedback
from optimizer.search.held_out import HeldOutRecord
from optimizer.server.app import create_app
from optimizer.server.pages.review import read_choices
from optimizer.server.settings import ServeSettings
from tests.support.served import Served

SKILL = Path("skills/ledger-report")
WORKSPACE = Path("skills/ledger-report-workspace")
CLIENT = ("--client", "command:./agent", "--runs", 1, "--json")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    root = shutil.copytree(Path(__file__).parent / "stored/v1", tmp_path / "project")
    for file in root.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b'"/project', b'"' + bytes(root)))
    monkeypatch.chdir(root)
    return root


def holds(new, old):
    """Whether nothing of `old` is lost in `new`, which may have more keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old


def test_every_kind_of_result_is_read_whole_and_rendered(cli):
    kinds = set()
    for file in Path().rglob("result.json"):
        stored = json.loads(file.read_text())
        assert holds(cli("report", file.parent, "--json").json, stored), file
        assert "ledger-report" in file.with_name("report.html").read_text()
        kinds.add(stored["kind"])
    assert kinds == {"eval", "optimize", "catalog", "quality", "check", "history"}


@pytest.mark.parametrize("job", ["eval", "quality"])
def test_the_journal_still_answers_for_what_was_paid(cli, job):
    spend = cli(job, SKILL, *CLIENT).json["spend"]
    assert (spend["trials"], spend["cached"] > 0) == (0, True)


def test_a_stored_search_pays_again_only_for_its_fresh_trials(cli):
    """It took ties with an earlier `eval` on trust, so the three held-out queries are run again for both texts."""
    run_dir = next(WORKSPACE.glob("runs/*-optimize-*"))
    stored = json.loads((run_dir / "result.json").read_text())
    cli("apply", run_dir, "--undo")
    again = cli(SKILL, "--candidates", "candidates.json", *CLIENT).json
    assert (again["spend"]["trials"], again["spend"]["cached"]) == (1 + 2 * 3, 2 * 8)
    for key in ("verdict", "description", "worn", "candidates"):
        assert holds(again[key], stored[key])


def test_a_stored_routing_is_repeated_for_free(cli):
    spend = cli("catalog", "skills", *CLIENT).json["spend"]
    assert (spend["trials"], spend["cached"] > 0) == (0, True)


def test_the_baseline_still_makes_a_check_free(cli):
    shutil.rmtree(WORKSPACE)
    result = cli("check", SKILL, "--quality", *CLIENT).json
    assert (result["skills"][0]["status"], result["skills"][0]["changes"], result["spend"]["trials"]) == (
        "passed",
        [],
        0,
    )


def test_an_applied_description_can_still_be_undone(cli):
    assert cli("apply", next(WORKSPACE.glob("runs/*-optimize-*")), "--undo").code == 0
    assert "description: Sums a ledger. Use" in (SKILL / "SKILL.md").read_text()


def test_sides_uses_choices_and_feedback_are_read_whole():
    usage, choices = WORKSPACE / "held-out.json", WORKSPACE / "iteration-1/choices.json"
    for file, read in ((usage, read_document(usage, HeldOutRecord)), (choices, read_choices(choices))):
        assert holds(read.model_dump(mode="json"), json.loads(file.read_text()))
    assert list(read_feedback(WORKSPACE / "iteration-1").values()) == ["Name the currency."]


@pytest.mark.slow
def test_the_service_still_has_its_job(project):
    [outcome] = project.glob(".optimize-description/outcomes/*.json")
    with Served(project) as server:
        run = server.run(outcome.stem)
    assert (run["status"], holds(run["result"], json.loads(outcome.read_text())["result"])) == ("done", True)


def test_the_apps_routes_still_give_stored_runs_as_plain_data(project):
    app = create_app(ServeSettings(root=project), "token")
    with TestClient(app, base_url="http://localhost", headers={"Authorization": "Bearer token"}) as client:
        ids = {run["kind"]: run["id"] for run in client.get("/api/runs").json()["runs"]}
        skill = client.get("/api/skill", params={"path": str(SKILL)}).json()
        review = client.get(f"/api/runs/{ids['quality']}/review").json()
        [routing] = client.get(f"/api/runs/{ids['catalog']}/catalog", params={"find": "LEDGER"}).json()["routing"]

    latest = {(each["client"]["name"], each["measures"]): each for each in skill["latest"]}
    assert holds(latest["command", "queries"], {"recall": 1, "precision": 1, "pass_rate": 1})
    assert holds(latest["command", "cases"], {"recall": None, "pass_rate": 1})
    linked = {skill["run_ids"][point["run_dir"]] for series in skill["series"] for point in series["points"]}
    assert ids["quality"] in linked
    assert holds(review, {"prompt": "Sum it.", "cases": [{"name": "sums", "chosen": True}], "numbers": [1]})
    assert holds(review["panes"][0]["revealed"], {"pass_rate": 1, "loaded": True, "grades": [{"passed": True}]})
    cells = [(cell["column"], len(cell["queries"]), cell["share"]) for cell in routing["heat"]["rows"]["ledger-report"]]
    assert cells == [("ledger-report", 5, 1), ("none", 0, 0)]
