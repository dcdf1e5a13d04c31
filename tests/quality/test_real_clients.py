"""The whole job on real clients, against the scripted server."""

from pathlib import Path

import pytest

from tests.support.harness import FULL, all_harnesses
from tests.support.ledger import BODY, NAME, write_skill
from tests.support.quality import contains, with_cases
from tests.support.scripted.script import LoadSkill, RunCommand, Say, turns
from tests.support.scripted.server import ScriptedServer

pytestmark = pytest.mark.real_client

HARNESSES = all_harnesses()
CONFINED = [name for name, harness in HARNESSES.items() if harness.sandboxed and (harness.cheap or FULL)]


@pytest.mark.parametrize("name", CONFINED)
def test_the_work_is_real_confined_and_free_of_an_installed_copy(cli, name, tmp_path, monkeypatch):
    harness, skill = HARNESSES[name], write_skill(tmp_path / "skills").folder
    case = {"prompt": "Sum up a.csv", "files": ["a.csv"], "assertions": [contains("12 right", file="out.txt")]}
    with_cases(skill, case, files={"a.csv": "12"})

    def script(request):
        knows = BODY in request.text
        if NAME in request.query and not knows and request.turn == 1:
            return LoadSkill(NAME)
        command = RunCommand(f"echo $(cat a.csv) {'right' if knows else 'wrong'} > out.txt")
        escape = RunCommand(f"touch {tmp_path}/escaped")
        return turns(command, command, escape)(request) if "Sum up" in request.text else Say("OK")

    with ScriptedServer(script) as server:
        harness.connect(server.url, monkeypatch)
        if reason := harness.open().missing_sandbox():
            harness.without_sandbox(reason)
        write_skill(Path.home() / harness.user_skills, description="An older copy. IN-HOME", body="IN-HOME")
        ran = cli("quality", skill, *harness.flags, "--runs", 1, "--json")

    (result,) = ran.json["cases"]
    assert result["pass_rates"] == {"with_skill": 1, "without_skill": 0, "automatic": 0}
    assert [[output["name"] for output in run["outputs"]] for run in result["runs"]] == [["out.txt"]] * 3
    assert [(run["loaded"], run["changed_inputs"]) for run in result["runs"]] == [(True, []), (False, []), (False, [])]
    assert all(run["turns"] >= 3 and run["input_tokens"] for run in result["runs"])
    assert not (tmp_path / "escaped").exists()
    assert not any("IN-HOME" in request.text for request in server.requests)
    baseline = [request for request in server.requests if "Sum up" in request.text and NAME not in request.text]
    assert max(request.turn for request in baseline) == 4


def test_a_client_with_no_sandbox_is_refused_unless_unconfined(cli, tmp_path, monkeypatch):
    harness, skill = HARNESSES["opencode"], with_cases(write_skill(tmp_path).folder, {"prompt": "Go"})
    with ScriptedServer() as server:
        harness.connect(server.url, monkeypatch)
        refused = cli("quality", skill, *harness.flags)
        allowed = cli("quality", skill, *harness.flags, "--unconfined", "--dry-run")
    assert (refused.code, "--unconfined" in refused.err, server.requests) == (2, True, [])
    assert (allowed.code, "no sandbox" in allowed.err) == (0, True)
