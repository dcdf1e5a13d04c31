"""A program written against the last release keeps working: nothing in `stored/interface.json` may go."""

import json
from pathlib import Path

import pytest
import typer.main
from fastapi.testclient import TestClient

from optimizer import api
from optimizer.base.errors import InputError
from optimizer.cli.app import build_app
from optimizer.server.app import create_app
from optimizer.server.settings import ServeSettings
from tests.support import interface
from tests.support.cases import QUERIES

RELEASE = json.loads((Path(__file__).parent / "stored/interface.json").read_text())
FILE_VALUES = {
    **dict.fromkeys(("catalog", "fixtures", "workspace"), "folder"),
    **dict.fromkeys(("client", "writer"), "offline"),
    **dict.fromkeys(("threshold", "holdout", "min-recall", "min-precision"), 0.25),
    **dict.fromkeys(("strict", "fail-on-collision"), True),
    "model": "small",
    "client-option": ["effort=low"],
    "schedule": "full",
    "ignore": ["a-rule"],
    "accept": ["one,other"],
}


def gone(section, present):
    """What the release had in this section and `present` lacks."""
    missing = [owner for owner in RELEASE[section] if owner not in present]
    return missing or [
        f"{owner}: {name}" for owner, names in RELEASE[section].items() for name in names if name not in present[owner]
    ]


@pytest.fixture
def service(tmp_path):
    app = create_app(ServeSettings(root=tmp_path), "token")
    with TestClient(app, base_url="http://localhost", headers={"Authorization": "Bearer token"}) as client:
        yield client


def test_every_command_still_takes_its_arguments_and_flags():
    commands = typer.main.get_command(build_app()).commands
    assert gone("flags", interface.flags(commands)) == []
    assert [sum(each.required for each in commands[name].params) for name in RELEASE["flags"]] == [
        int(name not in ("serve", "catalog")) for name in RELEASE["flags"]
    ]


@pytest.mark.parametrize("command", RELEASE["settings_file"])
def test_a_settings_file_can_still_set_its_keys(cli, monkeypatch, command):
    keys, received = RELEASE["settings_file"][command], set()

    def run(settings, monitor):
        received.update(name.replace("_", "-") for name in settings.model_fields_set)
        raise InputError("Stopped by the test.")

    monkeypatch.setattr(api, "run", run)
    lines = [f"[{command}]", *(f"{key} = {json.dumps(FILE_VALUES.get(key, 7))}" for key in keys)]
    Path("optimize-description.toml").write_text("\n".join(lines))
    assert "Stopped by the test." in cli(command, ".").err
    assert set(keys) <= received


def test_every_route_still_has_its_parameters_and_keys(service):
    assert gone("routes", interface.routes(service.get("/openapi.json").json())) == []


@pytest.mark.parametrize(
    "body",
    [
        {"kind": "eval", "skill": "ledger-report", "eval-set": "missing.json"},
        {"kind": "quality", "skill": "ledger-report", "evals": "missing.json"},
        {"kind": "catalog", "dirs": "missing.json"},
        {"kind": "check", "paths": "missing.json"},
    ],
    ids=lambda body: body["kind"],
)
def test_a_request_can_still_use_the_other_name_of_a_key(service, make_skill, body):
    make_skill(queries=QUERIES)
    assert "missing.json does not exist" in service.post("/api/plan", json=body).json()["error"]["message"]


def test_every_result_still_has_its_json_keys():
    assert gone("results", interface.results()) == []


def test_every_exported_name_still_has_its_arguments():
    assert gone("exports", interface.exports()) == []
