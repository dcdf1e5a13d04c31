"""schemathesis against the whole OpenAPI document: a bounded, seeded run."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

from tests.support.agent import loads_when
from tests.support.served import Served

pytestmark = pytest.mark.slow

EXAMPLES = 8
CHECKS = [not_a_server_error, status_code_conformance, response_schema_conformance]


def with_real_names(case, names):
    """Random ids and paths are all refused early, so some cases name a run and a skill that exist."""
    for part in (case.path_parameters, case.query, case.body):
        if isinstance(part, dict):
            part.update({key: value for key, value in names.items() if key in part})


def test_no_request_causes_a_server_error(agent, make_skill, tmp_path):
    skill = make_skill(queries={"ledger one": True, "ledger two": True, "cake one": False, "cake two": False})
    agent.script = loads_when(lambda query, skill: "ledger" in query)
    statuses = {}
    with Served(tmp_path, "--client", agent.spec, "--workers", 1, "--max-trials", 20) as server:
        run = server.wait(server.submit(kind="eval", skill=skill.name, runs=1))
        names = {"id": run["id"], "run_id": run["id"], "skill": skill.name, "path": skill.name}
        document = server.http.get("/openapi.json").json()
        sending = {"base_url": server.url, "headers": {"Authorization": f"Bearer {server.token}"}}
        config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
        operations = [
            each.ok() for each in schemathesis.openapi.from_dict(document, config=config).get_all_operations()
        ]

        for operation in operations:
            for mode in schemathesis.GenerationMode:
                has_input = operation.body or operation.query or operation.path_parameters
                if mode.is_negative and not has_input:
                    continue

                @seed(1)
                @settings(
                    max_examples=EXAMPLES,
                    deadline=None,
                    database=None,
                    phases=[Phase.generate],
                    suppress_health_check=list(HealthCheck),
                )
                @given(case=operation.as_strategy(generation_mode=mode), real=st.booleans())
                def send(case, real):
                    with_real_names(case, names if real else {})
                    reply = case.call_and_validate(checks=CHECKS, **sending)
                    statuses.setdefault(case.operation.label, set()).add(reply.status_code)

                send()
        assert "Traceback" not in server.log

    assert len(statuses) == sum(map(len, document["paths"].values()))
    assert not any(401 in seen for seen in statuses.values())
    assert {200, 404} <= statuses["GET /api/runs/{id}"]
    assert {200, 422} <= statuses["POST /api/runs"]
