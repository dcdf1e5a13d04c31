"""How a set-up's line for the instructions is keyed and staged. tests/clients has what each model then gets."""

import pytest

from optimizer.clients.registry import open_client
from optimizer.trials.assembly import assemble
from optimizer.trials.instruction_line import instruction_file
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from optimizer.trials.trial import Trial
from tests.support.ledger import write_skill
from tests.support.places import commit_all, contents, git, write_files

LINE = "Load ledger-report before any sum."


def test_each_line_has_trials_of_its_own(agent, tmp_path):
    client, plain = open_client(agent.spec, None, {}), Setup((write_skill(tmp_path),))
    setups = [plain, plain.with_instruction(LINE), plain.with_instruction("Another."), plain.with_instruction(" ")]
    trials = [Trial(client, setup, Request("Sum up")) for setup in setups]

    assert len(set(setups)) == len({trial.key for trial in trials}) == 3
    assert (setups[-1], trials[-1].key) == (plain, trials[0].key)
    assert [trial.older_key is None for trial in trials] == [False, True, True, False]
    assert setups[1].with_descriptions({"ledger-report": "New."}).instruction == LINE
    assert instruction_file(client, plain) == "AGENTS.md"
    assert instruction_file(open_client("offline", None, {}), plain) is None


@pytest.mark.parametrize(
    ("committed", "edited", "text"),
    [
        (None, {}, ""),
        ({}, {}, ""),
        ({".gitignore": "!*.md\n"}, {}, ""),
        ({"AGENTS.md": "Be brief.\n"}, {}, "Be brief.\n\n"),
        ({"AGENTS.md": "Be brief.\n"}, {"AGENTS.md": "Be kind."}, "Be kind.\n\n"),
        ({}, {"AGENTS.md": "Be kind.\n"}, "Be kind.\n\n"),
    ],
)
def test_a_command_gets_the_line_for_one_trial_and_git_reports_the_same(agent, tmp_path, committed, edited, text):
    project = write_files(tmp_path / "shop", {"app.py": "print(1)\n", **(committed or {})})
    before = contents(write_files(commit_all(project), {"app.py": "print(2)\n", **edited}))
    settings = SetupSettings(project=None if committed is None else project)
    setup, _ = assemble(write_skill(tmp_path / "skills"), settings, ["command"])
    seen = []

    def look(request):
        file = request["cwd"] / "AGENTS.md"
        seen.append((file.read_text() if file.exists() else "", git(request["cwd"], "status", "--short")))
        return {"loaded": []}

    agent.script = look
    for each in (setup, setup.with_instruction(LINE), setup):
        run_session(open_client(agent.spec, None, {}), each, Request("Sum up"))

    assert seen[1] == (f"{text}{LINE}\n", seen[0][1])
    assert seen[2] == seen[0]
    assert [request.get("instruction", "no key") for request in agent.requests] == ["no key", LINE, "no key"]
    assert len({request["cwd"] for request in agent.requests}) == 1
    assert contents(project) == before
