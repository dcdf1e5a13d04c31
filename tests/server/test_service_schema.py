"""schemathesis against the whole OpenAPI document: a bounded, seeded run."""

import json

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from tests.support.served import Served

pytestmark = pytest.mark.slow

BOUNDED = settings(
    max_examples=6, deadline=None, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def fuzz(operation, mode, names, sending):
    statuses = set()

    @seed(1)
    @BOUNDED
    @given(operation.as_strategy(generation_mode=mode))
    def send(case):
        statuses.add(case.call_and_validate(checks=CHECKS, **sending).status_code)
        # Random ids and paths are all refused early, so send it again with a run and a skill that exist.
        for part in (case.path_parameters, case.query, case.body):
            if isinstance(part, dict):
                part.update({key: value for key, value in names.items() if key in part})
        statuses.add(case.call_and_validate(checks=CHECKS, **sending).status_code)

    send()
    return statuses


def answer(request):
    """Load every skill. A writer's call has none."""
    return {"text": "A ledger.", "loaded": [each["name"] for each in request.get("skills", ())]}


def test_no_request_causes_a_server_error(agent, make_skill, tmp_path, capsys):
    skill = make_skill(queries={"ledger one": True, "ledger two": True, "cake one": False, "cake two": False})
    case = {"prompt": "Write it.", "assertions": [{"type": "contains", "value": "ledger"}]}
    (skill / "evals/evals.json").write_text(json.dumps({"evals": [case]}))
    agent.script = answer
    statuses = {}
    with Served(tmp_path, "--client", agent.spec, "--workers", 1, "--max-trials", 20) as server:
        run = server.wait(server.submit(kind="quality", skill=skill.name, runs=1))
        names = {"id": run["id"], "run_id": run["id"], "skill": skill.name, "path": skill.name}
        document = server.http.get("/openapi.json").json()
        # The first plan waits for a worker to start, which on a busy machine outlasts the default of 10 seconds.
        sending = {
            "base_url": server.url,
            "headers": {"Authorization": f"Bearer {server.token}"},
            "timeout": server.http.timeout.read,
        }
        config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
        operations = [
            each.ok() for each in schemathesis.openapi.from_dict(document, config=config).get_all_operations()
        ]

        for operation in operations:
            # Any text is a valid id or path, so only a body can break its schema.
            for mode in GenerationMode if operation.body else [GenerationMode.POSITIVE]:
                statuses.setdefault(operation.label, set()).update(fuzz(operation, mode, names, sending))
        for queued in server.http.get("/api/runs").json()["runs"]:
            server.wait(queued["id"])
        assert "Traceback" not in server.log
    assert "Traceback" not in capsys.readouterr().err, "the stand-in client failed"

    assert len(statuses) == sum(map(len, document["paths"].values()))
    assert not any(401 in seen for seen in statuses.values())
    assert {200, 404} <= statuses["GET /api/runs/{id}"]
    assert 200 in statuses["GET /api/runs/{run_id}/review"]
    assert {200, 422} <= statuses["POST /api/runs"]
