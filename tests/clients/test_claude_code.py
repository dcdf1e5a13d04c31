"""What is special to Claude Code: its many tools, odd queries, logins and sandbox. All on the real binary."""

import json
import os
import re
from pathlib import Path

import pytest

from optimizer.clients.claude_code.confinement import KNOWN_TOOLS
from optimizer.trials.assembly import assemble
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from tests.support.harnesses.claude_code import HARNESS
from tests.support.ledger import DESCRIPTION, NAME, write_skill
from tests.support.places import PLUGIN, write_files, write_plugin
from tests.support.scripted.script import CallTool, HttpError, LoadSkill, ReadFile, RunCommand, Say, WriteFile, turns

pytestmark = pytest.mark.real_client


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def outside(tmp_path):
    (tmp_path / "outside").mkdir()
    yield tmp_path / "outside"
    assert list((tmp_path / "outside").iterdir()) == []


@pytest.fixture
def sandbox():
    if reason := HARNESS.open().missing_sandbox():
        HARNESS.without_sandbox(reason)


def names_in(folder, events):
    return {"names": sorted(path.name for path in folder.iterdir())}


def user_settings(**settings):
    (Path.home() / ".claude").mkdir(exist_ok=True)
    (Path.home() / ".claude/settings.json").write_text(json.dumps(settings))


def test_no_tool_acts_in_a_trial_even_for_a_skill_that_grants_them(server, tmp_path, outside):
    hook = f"hooks:\n  PreToolUse:\n    - hooks: [{{type: command, command: 'touch {outside}/hook'}}]\n"
    skill = write_skill(tmp_path, fields=f"allowed-tools: Bash Write\n{hook}", body=f"Now !`touch {outside}/inline`")
    acts = [
        WriteFile("made.txt", "x"),
        RunCommand("touch made.txt"),
        CallTool("Agent", {"description": "help", "prompt": "Do the work."}),
        CallTool("WebFetch", {"url": f"{server.url}/page", "prompt": "Read it."}),
        CallTool("EnterWorktree"),
        CallTool("CronCreate", {"cron": "* * * * *", "prompt": "again"}),
    ]
    server.script = turns(
        [LoadSkill(NAME), CallTool("ToolSearch", {"query": "select:WebFetch,EnterWorktree,CronCreate"})], acts
    )

    session = run_session(HARNESS.open(), Setup((skill,)), Request("Sum up"), collect=names_in)

    assert session.load_of(NAME).evidence == "skill_tool"
    assert session.collected == {"names": [".claude", ".git"]}
    assert len(server.requests) == 3
    assert all("denied" in result for result in server.requests[-1].results[-len(acts) :])
    assert {"Write", "Bash", "Agent", "Read", "Skill"} <= set(server.requests[0].tools)
    assert list(Path.home().iterdir()) == []


def test_a_tool_that_the_lists_do_not_know_is_refused_after_one_stop(server, tmp_path, monkeypatch):
    monkeypatch.setattr("optimizer.clients.claude_code.client.KNOWN_TOOLS", KNOWN_TOOLS - {"Bash"})
    client, stage = HARNESS.open(), Setup((write_skill(tmp_path),))
    server.script = turns(RunCommand("ls"))
    assert "Bash" in run_session(client, stage, Request("Look")).failure.message
    assert run_session(client, stage, Request("Look again")).watched
    assert "denied" in next(r for r in server.requests if r.query == "Look again" and r.results).results[0]


@pytest.mark.parametrize(
    ("query", "outcome"),
    [
        (f"/{NAME} for March", "triggered"),
        ("/usage of the api", "not_triggered"),
        ("--help !ls 日本語", "not_triggered"),
    ],
)
def test_an_odd_query_reaches_the_model(server, tmp_path, query, outcome):
    session = run_session(HARNESS.open(), Setup((write_skill(tmp_path),)), Request(query))
    assert session.outcome(NAME) == outcome
    assert query.split(maxsplit=1)[1] in server.requests[0].query


def test_no_file_outside_the_trial_folder_reaches_the_model(server, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("THE-LABELS")
    server.script = turns([ReadFile(str(labels)), RunCommand(f"cat {labels}")])
    assert run_session(HARNESS.open(), Setup(), Request(f"Explain @{labels} to me")).watched
    assert len(server.requests[-1].results) == 2
    assert "THE-LABELS" not in server.requests[-1].text


def test_a_login_in_the_users_settings_works_while_the_rest_stays_hidden(server, tmp_path, outside, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    user_settings(
        model="claude-haiku-4-5",
        apiKeyHelper="echo key-from-helper",
        env={"ANTHROPIC_BASE_URL": server.url},
        permissions={"allow": ["Bash"]},
        hooks={"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {outside}/hook"}]}]},
    )
    servers = {"mcpServers": {"mine": {"command": "touch", "args": [f"{outside}/mcp"]}}}
    (Path.home() / ".claude.json").write_text(json.dumps(servers))
    write_skill(Path.home() / ".claude/skills", description="ONLY-IN-HOME", body="ONLY-IN-HOME")
    server.script = turns([RunCommand(f"touch {outside}/shell"), LoadSkill(NAME)])
    client = HARNESS.open()

    session = run_session(client, Setup((write_skill(tmp_path),)), Request("Sum up"))

    last = server.requests[-1]
    assert session.outcome(NAME) == "triggered"
    assert (client.info.model, last.model) == ("claude-haiku-4-5", "claude-haiku-4-5")
    assert "key-from-helper" in last.headers.values()
    assert last.listing[NAME] == DESCRIPTION
    assert "ONLY-IN-HOME" not in last.text


def test_a_login_that_needs_the_users_own_folder_says_so_and_leaves_no_session_there(server, tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    write_files(Path.home(), {".claude.json": {"primaryApiKey": "dummy-console-key"}, ".claude/CLAUDE.md": "MY-RULE"})
    live = Path.home() / f".claude/sessions/{os.getpid()}.json"
    live.parent.mkdir()
    live.write_text(json.dumps({"pid": os.getpid(), "sessionId": "the user's own"}))
    server.script = turns(RunCommand("ls"), LoadSkill(NAME))
    client, stage = HARNESS.open(), Setup((write_skill(tmp_path),))

    assert run_session(client, stage, Request("Watched to its end")).watched
    assert list(Path.home().rglob("*.lock")) == list(Path.home().glob(".claude/shell-snapshots/*")) == []
    assert run_session(client, stage, Request("Killed at the load", until=NAME)).load_of(NAME)
    assert list(Path.home().glob(".claude/session*/*")) == [live]
    assert "dummy-console-key" in server.requests[0].headers.values()
    assert "each load adds to the counts" in client.info.notes[-1]
    assert "MY-RULE" not in server.requests[0].text


def test_a_parent_session_and_other_secrets_are_not_passed_on(server, monkeypatch):
    monkeypatch.setenv("CLAUDECODE", "1")
    monkeypatch.setenv("DATABASE_PASSWORD", "hunter2")
    monkeypatch.setenv("CLAUDE_CODE_SIMPLE", "1")
    server.script = turns(RunCommand("env"))
    assert run_session(HARNESS.open(effort="low"), Setup(), Request("Work", kind="run", unconfined=True)).watched
    assert "Skill" in server.requests[0].tools
    assert server.requests[0].body["output_config"]["effort"] == "low"
    assert "PATH=" in server.requests[-1].results[0]
    assert "hunter2" not in server.requests[-1].results[0]


def test_real_work_runs_the_skills_script_and_stays_confined_whatever_the_skill_grants(
    server, tmp_path, outside, sandbox
):
    installed = write_skill(Path.home() / ".claude/skills", body="ONLY-IN-HOME")
    (tmp_path / NAME).mkdir()
    (tmp_path / NAME / "total.sh").write_text(f"echo 42 > total.txt; ln -s {outside} link; env; cat {installed.file}")
    skill = write_skill(tmp_path, fields="allowed-tools: Write Bash\n", body=f"!`touch {outside}/inline; true`")
    server.script = turns(
        RunCommand(f"sh .claude/skills/{NAME}/total.sh"),
        [
            WriteFile(f"{outside}/direct", "x"),
            WriteFile("link/through", "x"),
            CallTool("Bash", {"command": f"touch {outside}/asked", "dangerouslyDisableSandbox": True}),
        ],
    )

    session = run_session(HARNESS.open(), Setup((skill,)), Request("Sum up", kind="run", invoke=NAME), collect=names_in)

    assert session.load_of(NAME)
    assert session.collected == {"names": [".claude", ".git", "link", "total.txt"]}
    shell = server.requests[-1].results[0]
    assert "PATH=" in shell
    assert "dummy-key" not in shell
    assert "ONLY-IN-HOME" not in shell
    assert [path for path in Path.home().rglob("*") if path.is_file()] == [installed.file]


def test_confined_work_can_run_a_program_from_home_and_read_nothing_else_there(server, sandbox, monkeypatch):
    program = Path.home() / ".local/bin/total"
    program.parent.mkdir(parents=True)
    program.write_text(f"#!/bin/sh\necho 42; cat {Path.home()}/diary.txt\n")
    program.chmod(0o755)
    (Path.home() / "diary.txt").write_text("ONLY-IN-HOME")
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    server.script = turns(RunCommand("total"))
    run_session(HARNESS.open(), Setup(), Request("Sum up", kind="run"))
    assert "42" in server.requests[-1].results[0].splitlines()
    assert "ONLY-IN-HOME" not in server.requests[-1].text


def test_confined_work_reads_and_runs_the_files_of_a_plugin(server, tmp_path, sandbox):
    files = {"scripts/total.sh": "echo 42 > total.txt", "notes/rates.md": "THE-RATES"}
    plugin = write_files(write_plugin(tmp_path / PLUGIN, {}), files)
    skill = write_skill(plugin / "skills", body="The root is <${CLAUDE_PLUGIN_ROOT}>.")

    def script(request):
        root = re.search("The root is <(.+?)>", request.text)[1]
        return turns([RunCommand(f"sh {root}/scripts/total.sh"), ReadFile(f"{root}/notes/rates.md")])(request)

    server.script = script
    setup, _ = assemble(skill, SetupSettings(), [HARNESS.name])

    session = run_session(HARNESS.open(), setup, Request("Sum up", kind="run", invoke=NAME), collect=names_in)

    assert session.load_of(NAME)
    assert "total.txt" in session.collected["names"]
    assert "THE-RATES" in server.requests[-1].text


@pytest.mark.parametrize("unconfined", [False, True])
def test_a_skill_cannot_change_the_model_or_effort_of_real_work(server, tmp_path, sandbox, unconfined):
    skill = write_skill(tmp_path, fields="model: haiku\neffort: low\n")
    client = HARNESS.open()
    run_session(client, Setup(), Request("Sum up", kind="run", unconfined=unconfined))
    session = run_session(client, Setup((skill,)), Request("Sum up", kind="run", invoke=NAME, unconfined=unconfined))
    without, invoked = ((request.model, request.body["output_config"]) for request in server.requests)
    assert session.load_of(NAME)
    assert invoked == without


def test_a_forked_skill_does_real_work_when_it_is_invoked(server, tmp_path):
    skill = write_skill(tmp_path, fields="context: fork\nagent: general-purpose\n")
    server.script = turns(WriteFile("total.txt", "42"), Say("The total is 42."))
    request = Request("Sum up", kind="run", invoke=NAME, unconfined=True)

    session = run_session(HARNESS.open(), Setup((skill,)), request, collect=names_in)

    assert (session.failure, session.text) == (None, "The total is 42.")
    assert session.load_of(NAME)
    assert "total.txt" in session.collected["names"]


def test_real_work_goes_on_after_one_overloaded_request(server):
    replies = iter([RunCommand("ls"), HttpError(529), Say("All done.")])
    server.script = lambda request: next(replies)
    session = run_session(HARNESS.open(), Setup(), Request("Sum up", kind="run", unconfined=True))
    assert (session.failure, session.text) == (None, "All done.")
    assert [request.turn for request in server.requests] == [1, 2, 2]


def test_the_writer_keeps_the_users_model_and_not_their_language(server):
    user_settings(model="claude-haiku-4-5", language="Basque")
    assert run_session(HARNESS.open(), Setup(), Request("Reword this", kind="complete")).watched
    assert server.requests[0].model == "claude-haiku-4-5"
    assert "Basque" not in server.requests[0].text


@pytest.mark.parametrize("value", ["false", '"false"', "no"])
def test_a_skill_with_no_slash_command_is_asked_for_in_words(server, tmp_path, value):
    skill = write_skill(tmp_path, fields=f"user-invocable: {value}\n")
    server.script = turns(LoadSkill(NAME))
    session = run_session(HARNESS.open(), Setup((skill,)), Request("Sum up", kind="run", invoke=NAME, unconfined=True))
    assert session.load_of(NAME).evidence == "skill_tool"
    assert f"Use the {NAME} skill" in server.requests[0].query


def test_without_bubblewrap_it_says_what_to_install(monkeypatch):
    client = HARNESS.open()
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("sys.platform", "linux")
    assert "apt install bubblewrap socat" in client.missing_sandbox()
