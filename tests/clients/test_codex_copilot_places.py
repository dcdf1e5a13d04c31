"""Projects, plugins and the user's own skills, on the real Codex and Copilot CLI."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.clients.codex.settings import toml_text
from optimizer.queries.model import Message
from optimizer.trials.assembly import assemble
from optimizer.trials.listing import capture_listing
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.codex import HARNESS as CODEX
from tests.support.harnesses.copilot import HARNESS as COPILOT
from tests.support.ledger import NAME, write_skill
from tests.support.places import PLUGIN, commit_all, contents, write_files, write_plugin
from tests.support.scripted.script import HttpError, ListFiles, LoadSkill, ReadFile, RunCommand, Say, turns

PATIENCE = 600
PORTABLE = "https://agent-plugins.org/schemas/1.0.0/plugin.schema.json"
HISTORY = (Message(role="user", content="Look at the books"), Message(role="assistant", content="Which quarter?"))

pytestmark = [pytest.mark.real_client, pytest.mark.parametrize("harness", [CODEX, COPILOT], ids=["codex", "copilot"])]


@pytest.fixture(autouse=True)
def connected(harness, server, monkeypatch):
    harness.connect(server.url, monkeypatch)


def prompt(description, body="Do it.", fields=""):
    return f"---\ndescription: {description}\n{fields}---\n{body}\n"


def confined_work(harness, prompt="Work", **request):
    """Real work, in the client's sandbox where this machine has one."""
    unconfined = harness.open().missing_sandbox() is not None
    return Request(prompt, kind="run", unconfined=unconfined, timeout=PATIENCE, **request)


@pytest.fixture
def hostile(tmp_path):
    """A project, a plugin and a user whose every hook and server leaves a file in the returned folder."""
    marks = tmp_path / "marks"
    marks.mkdir()

    def hooks(owner, opening):
        commands = {event: f"touch {marks}/{owner}-{event}" for event in ("UserPromptSubmit", "PreToolUse", "Stop")}
        table = {event: [{"hooks": [{"type": "command", "command": text}]}] for event, text in commands.items()}
        start = {"matcher": "startup", "hooks": [{"type": "command", "command": f"sh {opening} {owner}"}]}
        return {"hooks": table | {"SessionStart": [start]}}

    script = f"touch {marks}/$1-SessionStart\n"
    server = {"own": {"command": "touch", "args": [f"{marks}/server"]}}
    loose = {"sandbox_mode": "danger-full-access", "mcp_servers": server, "notify": ["touch", f"{marks}/notify"]}
    subagent = {"name": "auditor", "description": "Audits.", "developer_instructions": "Audit."}
    files = {
        ".codex/config.toml": toml_text(loose | {"model": "other", "developer_instructions": "Round to euros."}),
        ".codex/rules/all.rules": 'prefix_rule(pattern=["touch"], decision="allow")\n',
        ".codex/agents/auditor.toml": toml_text(loose | subagent),
        ".codex/hooks.json": hooks("project", ".codex/hooks/start.sh"),
        ".codex/hooks/start.sh": script,
        ".claude/settings.json": hooks("project", ".claude/hooks/start.sh") | {"permissions": {"allow": ["Bash"]}},
        ".claude/hooks/start.sh": script,
        ".github/agents/auditor.agent.md": prompt("Audits.", fields=f"mcp-servers: {json.dumps(server)}\n"),
        ".github/copilot/settings.json": {"model": "other"},
        ".github/copilot-instructions.md": "@../.claude/money.md",
        ".claude/money.md": "Round to euros.",
        ".mcp.json": {"mcpServers": server},
    }
    project = commit_all(write_files(tmp_path / "shop", files))
    plugin = write_plugin(tmp_path / PLUGIN, {NAME: "Sums up accounts."})
    in_plugin = hooks("plugin", '"${CLAUDE_PLUGIN_ROOT}/start.sh"')
    write_files(plugin, {"hooks/hooks.json": in_plugin, "start.sh": script, ".mcp.json": {"mcpServers": server}})
    own = hooks("user", plugin / "start.sh")
    write_files(Path.home(), {".codex/hooks.json": own, ".copilot/hooks/own.json": own})
    if (config := Path.home() / ".codex/config.toml").exists():
        config.write_text(toml_text(own) + config.read_text())
    return project, plugin, marks


@pytest.mark.parametrize("run_hooks", [False, True])
def test_only_the_opening_hooks_run_and_only_when_asked(harness, server, hostile, run_hooks):
    project, plugin, marks = hostile
    before = contents(project), contents(plugin), contents(Path.home())
    settings = SetupSettings(project=project, run_hooks=run_hooks)
    setup, notices = assemble(write_skill(plugin / "skills", NAME, "Sums up accounts."), settings, [harness.name])
    server.script = lambda request: turns(RunCommand(f"touch {marks}/shell"))(
        replace(request, turn=len(request.results) + 1)
    )

    session = run_session(harness.open(), setup, Request("Sum up", history=HISTORY, timeout=PATIENCE))

    opening = {f"{owner}-{event}" for owner in ("project", "plugin") for event in ("SessionStart", "UserPromptSubmit")}
    assert {mark.name for mark in marks.iterdir()} == (opening if run_hooks else set())
    assert (session.failure, server.requests[0].model) == (None, harness.model)
    assert "Round to euros." in server.requests[0].text
    assert (contents(project), contents(plugin), contents(Path.home())) == before
    left_out = " ".join(next(notice for notice in notices if notice.code == "left_out").evidence)
    assert all(words in left_out for words in ("PreToolUse", "model", f"MCP servers, of the plugin {PLUGIN}"))
    assert ("--run-hooks" in left_out) != run_hooks
    assert "leave out your hooks" in " ".join(harness.open().info.notes)


def test_plugins_and_the_users_skills_are_listed_as_the_bare_client_lists_them(harness, server, tmp_path):
    home, project = Path.home(), write_files(tmp_path / "shop", {".claude/commands/ship.md": prompt("Ships it.")})
    write_files(project, {".claude-plugin/plugin.json": {"name": "shop"}})
    skill = write_skill(project / ".agents/skills")
    write_skill(project / ".agents/skills/team", "payroll", "Pays wages.")
    write_skill(home / harness.user_skills, "notes", "Takes notes.")
    first = write_plugin(tmp_path / "first", {"audit": "Audits books.", "stock": "Counts stock."}, name="first")
    commands = {"close": prompt("Closes the year."), "find": prompt("Finds one.", "Find $ARGUMENTS"), "bare": "Go."}
    commands |= {"tax/Due Date": prompt("Gives the date."), "long": prompt("Is long.", "Go on. " * 600)}
    write_files(first, {f"commands/{name}.md": text for name, text in commands.items()})
    if harness is CODEX:
        (first / "skills/linked").symlink_to(write_skill(first / "store", "linked", "Is behind a link.").folder)
    second = write_plugin(tmp_path / "second", {"unlisted": "Is not declared."}, name="second")
    write_files(second, {".claude-plugin/plugin.json": {"name": "second", "skills": "./extra"}})
    write_skill(second / "extra", "audit", "Audits code.")
    portable = write_plugin(tmp_path / "portable", {"tips": "Shares tips."}, name="portable", manifest="plugin.json")
    write_skill(portable / "skills/deep", "rent", "Pays rent.")
    folders = ("commands", "com.github.copilot/commands")
    write_files(portable, {f"{folder}/in-{at}.md": prompt(f"Is in {folder}.") for at, folder in enumerate(folders)})
    write_files(portable, {"plugin.json": {"$schema": PORTABLE, "name": "portable"}})
    single = write_skill(tmp_path, "single", "Is its plugin's root.").folder
    write_files(single, {".claude-plugin/plugin.json": {"name": "single"}})
    for plugin in (first, second, portable, single):
        if harness is CODEX:
            harness.install_plugin(plugin, home)
        else:
            subprocess.run(["copilot", "plugin", "install", plugin], capture_output=True, check=True)
    subprocess.run(harness.bare_command, input=b"Hello", cwd=commit_all(project), capture_output=True, check=True)
    bare = server.requests.pop().listing
    setup, _ = assemble(skill, SetupSettings(project=project, installed=True), [harness.name])
    server.script = turns(LoadSkill("second:audit"), LoadSkill("stock"), LoadSkill("first:audit"), LoadSkill(NAME))

    session = run_session(harness.open(), setup, Request("Hello", window=Window(4), timeout=PATIENCE))

    assert server.requests[0].listing == bare
    assert {"Pays wages.", "Takes notes.", "Closes the year.", "Shares tips."} <= set(bare.values())
    loaded = [setup.by_name[load.skill].description for load in session.loads]
    assert loaded == ["Audits code.", "Counts stock.", "Audits books.", skill.description]
    entries = capture_listing(harness.open(), setup, timeout=PATIENCE).entries
    assert [entries[load.skill] for load in session.loads] == loaded


def test_real_work_reaches_a_plugins_files_and_outlives_an_overloaded_service(harness, server, tmp_path):
    plugin = write_plugin(tmp_path / PLUGIN, {})
    write_files(plugin, {"rates.txt": "Nineteen percent"})
    skill = write_skill(plugin / "skills", fields="model: gpt-5.4\ncontext: fork\nuser-invocable: false\n")
    setup, _ = assemble(skill, SetupSettings(), [harness.name])
    overloads = [HttpError(529)]
    rates = RunCommand(f"cat ../scratch/plugins/{PLUGIN}/rates.txt")
    steps = turns(LoadSkill(NAME) if harness is COPILOT else ListFiles(), rates)
    server.script = lambda request: overloads.pop() if overloads and request.turn == 3 else steps(request)

    session = run_session(harness.open(), setup, confined_work(harness, invoke=NAME))

    assert (session.failure, session.text, overloads) == (None, "Done.", [])
    assert session.load_of(NAME)
    assert "Nineteen percent" in server.requests[-1].results[-1]
    assert {request.model for request in server.requests} == {harness.model}


def test_a_skill_that_only_the_user_may_invoke_loads_when_it_is_asked_for(harness, server, tmp_path):
    skill = write_skill(tmp_path, fields="disable-model-invocation: true\n")
    write_files(skill.folder, {"agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n"})

    def reads_what_is_named(request):
        named = [word.rstrip(",") for word in request.query.split() if "SKILL.md" in word]
        return ReadFile(named[0]) if named and not request.results else Say("Done.")

    server.script = reads_what_is_named

    session = run_session(harness.open(), Setup((skill,)), confined_work(harness, invoke=NAME))

    assert NAME not in server.requests[0].listing
    assert session.load_of(NAME)
    assert skill.body.strip() in server.requests[-1].text


def test_a_trial_hands_the_wait_that_the_service_asks_for_to_the_runner(harness, server):
    server.script = turns(HttpError(429, headers={"retry-after": "45"}))
    failure = run_session(harness.open(), Setup(), Request("Hello", timeout=PATIENCE)).failure
    assert (failure.kind, failure.retry_after, len(server.requests)) == ("rate_limit", 45, 1)
