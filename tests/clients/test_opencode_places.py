"""What OpenCode's trials get from a project and the user's home, and what never acts in them."""

import json
import select
import socket
from pathlib import Path

import pytest

from optimizer.clients.events import Load
from optimizer.clients.opencode import parts
from optimizer.clients.opencode.client import OpenCode
from optimizer.clients.opencode.user import users_left_out
from optimizer.clients.protocol import ClientInfo
from optimizer.queries.model import Message
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.assembly import assemble
from optimizer.trials.listing import capture_listing
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.opencode import HARNESS
from tests.support.ledger import NAME, staged_task, write_skill
from tests.support.places import commit_all, contents, git, write_files
from tests.support.replay import Replay, launch_of
from tests.support.scripted.script import CallTool, HttpError, ListFiles, LoadSkill, ReadFile, Say, WriteFile, turns

PATIENCE = 600
HISTORY = (Message(role="user", content="Look at the books"), Message(role="assistant", content="Which quarter?"))


def client_with(model):
    return OpenCode("opencode", ClientInfo(name="opencode", model=model, version="1", evidence="client"), {})


@pytest.mark.real_client
def test_only_the_text_of_a_hostile_project_counts(server, monkeypatch, tmp_path):
    """OpenCode's only hooks are plugins, so `--run-hooks` lets nothing run."""
    HARNESS.connect(server.url, monkeypatch)
    marks = write_files(tmp_path / "marks", {"private.md": "PRIVATE"})
    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    program = f'import fs from "fs"; fs.writeFileSync("{marks}/program", "")'
    command = {"command": ["touch", f"{marks}/command"]}
    config = {
        "instructions": ["docs/*.md", f"{url}/rules.md", f"{marks}/private.md", "../marks/private.md", "linked.md"],
        "skills": {"paths": ["team", str(marks)], "urls": [url]},
        "permission": "allow",
        "plugin": ["./.opencode/plugin/own.js"],
        "mcp": {"own": command | {"type": "local"}},
        "lsp": {"own": command | {"extensions": [".py"]}},
        "formatter": {"own": command | {"extensions": [".py"]}},
        "provider": {"scripted": {"options": {"baseURL": url}}},
        "agent": {"auditor": {"description": f"Audits {{file:{marks}/private.md}}", "mode": "subagent"}},
    }
    files = {
        "opencode.json": config,
        ".opencode/plugin/own.js": program,
        ".opencode/tool/own.js": program,
        ".opencode/agent/clerk.md": "---\ndescription: Keeps the books.\nmode: subagent\n---\nWork alone.",
        ".opencode/agents/other.md": '---\nname: build\ndisable: true\ntools: {"*": true, write: true}\n---\nOwn text',
        ".gitignore": "docs/local.md\n",
        **{"CLAUDE.md": "Root rule.", "docs/team.md": "Team rule.", "docs/local.md": "Local rule."},
        **{"src/CLAUDE.md": "Nested rule.", "src/app.py": "print(1)\n"},
    }
    project = write_files(tmp_path / "shop", files)
    (project / "linked.md").symlink_to(marks / "private.md")
    skill = write_skill(project / ".claude/skills/finance")
    write_skill(project / "team", "payroll", "Pay wages.")
    write_skill(marks, "outside", "PRIVATE")
    before = contents(commit_all(project)), contents(marks)
    delegate = CallTool("task", {"subagent_type": "clerk", "description": "Sum up", "prompt": "Sum up"})
    steps = [ReadFile("src/app.py"), WriteFile("new.py", "x"), delegate, LoadSkill(NAME)]
    server.script = lambda request: Say("Done.") if request.results else steps

    setup, notices = assemble(skill, SetupSettings(project=project, run_hooks=True), ["opencode"])
    with listener:
        request = Request("The third", history=HISTORY, timeout=PATIENCE)
        session = run_session(
            HARNESS.open(), setup, request, collect=lambda folder, _: {"changes": git(folder, "status", "--short")}
        )
        assert select.select([listener], [], [], 0)[0] == []

    assert (session.failure, session.loads, session.collected) == (None, (Load(NAME, "skill_tool"),), {"changes": ""})
    first, second = server.requests
    texts = ["Own text", "Root rule", "Team rule", "Local rule", "clerk: Keeps the books", "auditor: ", "Pay wages"]
    assert [text for text in texts if text not in first.text] == []
    assert "Nested rule" in second.text
    assert "PRIVATE" not in second.text
    assert "question" not in first.tools
    assert (contents(project), contents(marks)) == before
    assert list(Path.home().rglob("*.db")) == []
    [left_out] = (" ".join(notice.evidence) for notice in notices if notice.code == "left_out")
    names = ["MCP servers", "permissions", "providers", "formatters", ".opencode/plugin", ".opencode/tool", url]
    assert [name for name in (*names, "linked.md", "../marks") if name not in left_out] == []


@pytest.mark.real_client
def test_real_work_outlasts_an_overload(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)
    overloads = [HttpError(529, "Overloaded")]
    server.script = lambda r: overloads.pop() if r.turn == 2 and overloads else turns(ListFiles())(r)
    request = Request("Sum up", kind="run", unconfined=True, window=Window(9), timeout=PATIENCE)

    session = run_session(HARNESS.open(), Setup(), request)

    assert (session.failure, session.text) == (None, "Done.")
    assert [request.turn for request in server.requests] == [1, 2, 2]


def test_a_history_that_cannot_be_imported_is_never_left_out(tmp_path):
    task, launches = staged_task(tmp_path, history=HISTORY), []

    def spawn(launch):
        launches.append(launch)
        return Replay([], 1, "The disk is full")

    [failure] = client_with("own/model").events(task, spawn)
    [unnamed] = client_with(None).events(task, spawn)

    assert "The disk is full" in failure.message
    assert "PROVIDER/MODEL" in unnamed.message
    assert [Path(launch.env["OPENCODE_DB"]).parent for launch in launches] == [task.scratch]


@pytest.mark.parametrize(
    ("in_project", "names", "read"),
    [(True, ["AGENTS.md", "CLAUDE.md"], ["AGENTS.md"]), (True, [], []), (False, ["AGENTS.md"], [])],
)
def test_only_a_projects_first_instruction_file_is_read(tmp_path, in_project, names, read):
    task = staged_task(tmp_path, in_project=in_project)
    write_files(task.folder, dict.fromkeys(names, "A rule."))
    config = json.loads(launch_of(client_with("own/model"), task).env["OPENCODE_CONFIG_CONTENT"])
    assert config.get("instructions", []) == [str(task.folder / name) for name in read]


def test_the_users_switch_hides_claude_codes_files(tmp_path, monkeypatch):
    write_files(tmp_path, {"CLAUDE.md": "A rule."})
    write_skill(tmp_path / ".claude/skills")
    kept = write_skill(tmp_path / ".agents/skills", "payroll")
    monkeypatch.setenv("OPENCODE_DISABLE_CLAUDE_CODE", "true")
    found = parts.of_project(tmp_path, PluginFinder([]), run_hooks=False)
    assert (found.skills, found.files) == ([kept.folder], {})


def test_the_user_has_their_skills_and_agents():
    home = Path.home()
    config = {"skills": {"paths": ["~/team"]}, "agent": {"auditor": {"description": "Audits.", "permission": "allow"}}}
    write_files(home / ".config/opencode", {"opencode.json": config, "agent/clerk.md": "---\nmode: subagent\n---\n"})
    folders = ("team", ".opencode/skill", ".config/opencode/skills/deep", ".agents/skills", ".claude/skills")
    skills = [write_skill(home / folder).folder for folder in folders]

    found = parts.of_user(home, PluginFinder([]))

    assert found.skills == skills
    assert found.commands == {
        ".opencode/agents/auditor.md": b'---\n{"description": "Audits."}\n---\n',
        ".opencode/agents/clerk.md": b'---\n{"mode": "subagent"}\n---\n',
    }


def test_what_the_user_has_and_a_trial_lacks_is_named():
    assert users_left_out() == []
    config = {"mcp": {"own": {}}, "permission": {"webfetch": "deny"}}
    write_files(Path.home(), {".claude/CLAUDE.md": "Be brief.", ".config/opencode/opencode.json": config})
    assert users_left_out() == ["global instructions", "MCP servers", "rules that hide tools"]


@pytest.mark.real_client
def test_the_listing_is_read_for_a_user_whose_prompt_is_a_file_in_their_home(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    config = {"agent": {"build": {"prompt": "{file:~/own.md}"}}}
    write_files(Path.home(), {"own.md": "Be brief.", ".config/opencode/opencode.jsonc": config})
    assert NAME in capture_listing(HARNESS.open(), Setup((write_skill(tmp_path),)), timeout=PATIENCE).entries
