"""scripts/live_check.py, with the scripted server in place of a real model."""

import pytest

from scripts import live_check
from tests.support.harnesses.command import HARNESS
from tests.support.scripted.script import HttpError, LoadSkill, Say, turns

pytestmark = pytest.mark.slow


def model_that_loads_for(word):
    return lambda request: turns(*[LoadSkill("quillfeather-invoices")] * (word in request.query.lower()), Say("OK"))(
        request
    )


@pytest.mark.parametrize(
    ("script", "code", "failures"),
    [
        (model_that_loads_for("quillfeather"), 0, 0),
        (model_that_loads_for("skill"), 1, 2),
        (lambda _: HttpError(401), 3, 1),
    ],
    ids=["working", "never-chosen", "logged-out"],
)
def test_it_passes_only_a_working_set_up(server, monkeypatch, capsys, script, code, failures):
    HARNESS.connect(server.url, monkeypatch)
    server.script = script
    monkeypatch.setattr("sys.argv", ["live_check.py", HARNESS.spec])
    assert live_check.main() == code
    assert capsys.readouterr().out.count("FAILED") == failures
