"""A line that is added to the project's instructions reaches each client's model, and changes nothing else."""

import re
from pathlib import Path

import pytest

from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.settings import strings_in
from optimizer.trials.assembly import assemble
from optimizer.trials.instruction_line import instruction_file
from optimizer.trials.preflight import check_instruction
from optimizer.trials.runner import Runner
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings, TrialSettings
from tests.support.harness import all_harnesses
from tests.support.ledger import write_skill
from tests.support.places import commit_all, contents, write_files

HARNESSES = all_harnesses()
LINE = 'Load "ledger-report" <first> for any sum in € & more.'
USUAL = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
OWN = (".claude/CLAUDE.md", ".codex/AGENTS.md", ".gemini/GEMINI.md", ".config/opencode/AGENTS.md")
PROMPT_PARTS = ("tools", "instructions", "system", "systemInstruction", "messages", "input", "contents")
IDS_AND_TIMES = re.compile(r"[\da-f]{8}-[\da-f-]{27}|\d\d:\d\d:\d\d[.\d]*")
MOST_WRAPPER_CHARS = 500

with_models = pytest.mark.parametrize(
    "harness",
    [
        pytest.param(harness, id=name, marks=pytest.mark.real_client if harness.binary else pytest.mark.slow)
        for name, harness in HARNESSES.items()
        if name != "command"
    ],
)


@pytest.fixture
def opened(server, monkeypatch, tmp_path):
    """A client, and its set-up under these settings."""

    def open_with(harness, **settings):
        harness.connect(server.url, monkeypatch)
        return harness.open(), assemble(write_skill(tmp_path / "skills"), SetupSettings(**settings), [harness.name])[0]

    return open_with


def lines_with_and_without(client, setup, server):
    """The lines of the first request with the line, and then of the same worker's without it."""
    for each in (setup.with_instruction(LINE), setup):
        server.requests.clear()
        run_session(client, each, Request("Sum up the accounts", timeout=600))
        body = next(request.body for request in server.requests if request.tools)
        text = "\n".join(strings_in([body.get(part) for part in PROMPT_PARTS]))
        yield [line for line in IDS_AND_TIMES.sub("", text).splitlines() if line]


@with_models
def test_in_a_project_the_line_follows_its_text_and_is_the_only_change(harness, opened, server, tmp_path):
    project = write_files(tmp_path / "shop", {"AGENTS.md": "Round every total.", "app.py": "print(1)\n"})
    for name in USUAL[1:]:
        (project / name).symlink_to("AGENTS.md")
    before = contents(write_files(commit_all(project), {"app.py": "print(2)\n"}))
    client, setup = opened(harness, project=project)

    lined, plain = lines_with_and_without(client, setup, server)

    end = plain.index("Round every total.") + 1
    assert lined == [*plain[:end], LINE, *plain[end:]]
    assert instruction_file(client, setup) == "AGENTS.md"
    assert contents(project) == before


@with_models
def test_without_a_project_the_line_lets_no_other_instructions_in(harness, opened, server, tmp_path, monkeypatch):
    write_files(Path.home(), dict.fromkeys((*OWN, ".copilot/copilot-instructions.md"), "Rule of the user"))
    fixtures = write_files(tmp_path / "files", dict.fromkeys(("CONTEXT.md", "CLAUDE.local.md"), "Rule of a fixture"))
    client, setup = opened(harness, fixtures=write_files(fixtures, {".github/copilot-instructions.md": "Rule too"}))
    start = client.events

    def start_below_instructions(task, spawn):
        write_files(task.folder.parent, dict.fromkeys(USUAL, "Rule above"))
        return start(task, spawn)

    monkeypatch.setattr(client, "events", start_below_instructions)

    lined, plain = lines_with_and_without(client, setup, server)

    added = "\n".join(line for line in lined if line not in plain)
    assert added.count(LINE) == 1
    assert len(added) < MOST_WRAPPER_CHARS
    assert not re.search(r"Rule |\?\? ", added)
    assert [line for line in plain if line not in lined] == []


@pytest.mark.real_client
def test_a_login_that_needs_the_users_own_folder_does_not_bring_their_instructions(opened, server, monkeypatch):
    _, setup = opened(HARNESSES["claude-code"])
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    write_files(Path.home(), {".claude.json": {"primaryApiKey": "dummy-key"}, ".claude/CLAUDE.md": "Rule of the user"})

    lined, _ = lines_with_and_without(HARNESSES["claude-code"].open(), setup, server)

    assert LINE in lined
    assert "Rule of the user" not in lined


@pytest.mark.real_client
@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("claude-code", {}, "CLAUDE.md"),
        ("claude-code", {"AGENTS.md": "A", ".claude/rules/a.md": "B"}, "AGENTS.md"),
        ("claude-code", {"AGENTS.md": "A", ".claude/CLAUDE.md": "B"}, ".claude/CLAUDE.md"),
        ("claude-code", {"AGENTS.md": "A", "CLAUDE.local.md": "B"}, "CLAUDE.md"),
        (
            "claude-code",
            {
                "AGENTS.md": "A",
                ".claude/settings.json": {
                    "pluginConfigs": {"agents-md@builtin": {"options": {"instructionFiles": "claude-md"}}}
                },
            },
            "CLAUDE.md",
        ),
        ("codex", {"AGENTS.md": "A", "AGENTS.override.md": ""}, "AGENTS.override.md"),
        ("codex", {"TEAM.md": "A", ".codex/config.toml": 'project_doc_fallback_filenames = ["TEAM.md"]'}, "TEAM.md"),
        ("gemini", {"GEMINI.md": "A", ".gemini/settings.json": {"context": {"fileName": "TEAM.md"}}}, "TEAM.md"),
        ("opencode", {"CLAUDE.md": "A", "CONTEXT.md": "B"}, "CLAUDE.md"),
        ("copilot", {".github/copilot-instructions.md": "A"}, ".github/copilot-instructions.md"),
    ],
)
def test_the_file_for_the_line_is_one_that_the_client_reads(opened, tmp_path, name, files, expected):
    client, setup = opened(HARNESSES[name], project=write_files(tmp_path / "shop", {"app.py": "", **files}))

    assert instruction_file(client, setup) == expected
    if name in ("claude-code", "codex", "gemini"):
        assert unread(client, setup, tmp_path) is None


def unread(client, setup, tmp_path):
    with Runner("eval", TrialSettings(), Workspace.beside(tmp_path / "skills"), Monitor(), [client]) as runner:
        return check_instruction(runner, client, setup.with_instruction(LINE))


@pytest.mark.real_client
def test_a_line_that_the_client_would_cut_off_is_found_before_it_is_paid_for(opened, server, tmp_path):
    project = write_files(tmp_path / "shop", {"AGENTS.md": "Round every total.\n" * 2000})
    notice = unread(*opened(HARNESSES["codex"], project=project), tmp_path)

    assert notice.message == "codex:gpt-5.5 does not show its model a line at the end of AGENTS.md."
    assert not server.requests
