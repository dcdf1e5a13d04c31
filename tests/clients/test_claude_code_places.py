"""Claude Code's plugins, projects and settings, on the real binary. A trial is compared with the bare client."""

import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest

from optimizer.clients.settings import strings_in
from optimizer.queries.model import Message
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from tests.support.harnesses.claude_code import HARNESS, store_login
from tests.support.ledger import DESCRIPTION, NAME, write_skill
from tests.support.places import PLUGIN, commit_all, contents, write_files, write_plugin
from tests.support.scripted.script import LoadSkill, ReadFile, RunCommand, Say, turns

pytestmark = pytest.mark.real_client

MANIFEST = ".claude-plugin/plugin.json"
QUERY = "Sum up the accounts"
PATIENCE = 600


@pytest.fixture(autouse=True)
def connected(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)


@pytest.fixture
def project(tmp_path):
    return commit_all(write_files(tmp_path / "shop", {"app.py": "print(1)\n"}))


@pytest.fixture
def bare(server, project):
    """Start the client as its user would, and give its first request."""

    def run(*arguments):
        server.requests.clear()
        claude(project, "-p", *arguments)
        return server.requests[0]

    return run


@pytest.fixture
def trial(server):
    """Run a trial, and give its first request."""

    def run(setup, client=None):
        server.requests.clear()
        assert run_session(client or HARNESS.open(), setup, Request(QUERY, timeout=PATIENCE)).watched
        return server.requests[0]

    return run


def claude(folder, *arguments):
    variables = {**os.environ, **HARNESS.bare_variables}
    command = ["claude", *map(str, arguments)]
    subprocess.run(command, input=QUERY.encode(), cwd=folder, env=variables, capture_output=True, check=True)


def set_up(skill, **settings):
    return assemble(skill, SetupSettings(**settings), [HARNESS.name])[0]


def prompt(description, fields=""):
    return f"---\ndescription: {description}\n{fields}---\nDo it with !`git status`.\n"


def offered(request):
    """The subagents, skills and commands, word for word and in order."""
    text = "\n".join(strings_in(request.body["messages"]))
    return re.findall(r"^- [\w:-]+(?: \(.+?\))?(?:: .*)?$", text[text.index("Available agent types") :], re.MULTILINE)


def test_every_layout_of_a_plugin_is_listed_as_under_plugin_dir(bare, trial, tmp_path):
    granting = "allowed-tools: Bash\nmodel: haiku\nargument-hint: [month] [year]\n"
    usual = {
        "commands/close.md": prompt("Close the month.", granting),
        "commands/tax/file.md": prompt("File the tax."),
        "agents/auditor.md": prompt("Audits the books.", "name: auditor\ntools: Read, Bash\nmodel: haiku\n"),
        "workflows/chase.js": 'export const meta = {name: "chase", description: "Chase late payers."}\n',
    }
    named = {
        "about": {"source": "./texts/about.md", "description": "From the manifest.", "allowedTools": ["Bash"]},
        "inline": {"content": prompt("Written in the manifest.", granting)},
    }
    custom = {"name": "custom", "skills": ["./more", "./single"], "commands": named, "agents": ["./texts/clerk.md"]}
    texts = {"texts/about.md": prompt("About."), "texts/clerk.md": prompt("Files papers.", "name: clerk\n")}
    write_files(write_plugin(tmp_path / PLUGIN, {NAME: DESCRIPTION}), usual)
    write_files(write_plugin(tmp_path / "custom", {NAME: "Another one."}), {**usual, **texts, MANIFEST: custom})
    write_skill(tmp_path / "custom/more", "code-review", "Reviews the books.")
    write_files(tmp_path / "custom", {"single/SKILL.md": prompt("Stands alone.", "name: lone\n")})
    write_files(
        tmp_path / "rooted", {MANIFEST: {"name": "rooted"}, "SKILL.md": prompt("At the root.", "name: Top one\n")}
    )
    write_files(tmp_path / "rooted", usual)
    write_files(write_plugin(tmp_path / "spoilt", {"lost": "Never loads."}), {MANIFEST: {"name": "x", "version": 2}})
    roots = [tmp_path / name for name in (PLUGIN, "custom", "rooted", "spoilt")]
    setup = set_up(write_skill(roots[0] / "skills"), catalog=roots[1:])

    expected = bare(*(word for root in roots for word in ("--plugin-dir", root)))

    assert {"custom:inline", "custom:lone", "rooted:Top-one", f"{PLUGIN}:tax:file"} <= expected.listing.keys()
    assert offered(trial(setup)) == offered(expected)
    listing = capture_listing(HARNESS.open(), setup, timeout=PATIENCE)
    assert len(listing.entries) == len(expected.listing)
    assert listing.entries["code-review"] == "Reviews the books."
    assert listing.entries[f"custom:{NAME}"] == "Another one."
    assert listing.entries["Top one"] == "At the root."
    assert listing.causes.keys() == {"lost"}
    assert "claude plugin validate" in listing.causes["lost"][1]


@pytest.mark.parametrize("folder", ["", "skills/folder"])
def test_a_plugins_skill_is_invoked_whatever_its_name(server, tmp_path, folder):
    root = write_files(tmp_path / PLUGIN, {MANIFEST: {"name": PLUGIN}})
    skill = load_skill(write_files(root / folder, {"SKILL.md": "---\nname: Sum Up\ndescription: Sums.\n---\nTHE-BODY"}))
    request = Request(QUERY, "run", invoke=skill.name, unconfined=True, timeout=PATIENCE)
    session = run_session(HARNESS.open(), set_up(skill), request)
    assert "THE-BODY" in server.requests[0].text
    assert session.load_of(skill.name)


def test_a_plugins_skill_loads_by_its_prefixed_and_its_bare_name(server, cli, make_skill, tmp_path):
    queries = {f"/{PLUGIN}:{NAME} March": True, f"/{NAME} April": True, QUERY: True, f"/other:{NAME} May": False}
    skill = make_skill(parent=write_plugin(tmp_path / PLUGIN, {}) / "skills", queries=queries)

    def script(request):
        is_asked = request.query == QUERY or ("/" not in request.query and NAME in request.query)
        return LoadSkill(f"{PLUGIN}:{NAME}") if is_asked and request.turn == 1 else Say("Done.")

    server.script = script

    result = cli("eval", skill, *HARNESS.flags, "--runs", 1, "--timeout", PATIENCE, "--json").json

    assert {query["query"]: query["triggered"] == 1 for query in result["results"][0]["queries"]} == queries


def test_installed_skills_and_plugins_are_listed_in_the_users_order(bare, trial, project, tmp_path):
    entries = [
        {"name": "travel", "source": "./travel"},
        {"name": "books", "source": "./", "strict": False, "skills": ["./skills/audit"]},
        {"name": "off", "source": "./off"},
        {"name": "team", "source": "./team"},
    ]
    market = {"name": "market", "owner": {"name": "Someone"}, "plugins": entries}
    store = write_files(tmp_path / "store", {".claude-plugin/marketplace.json": market})
    for name in ("travel", "off", "team"):
        write_files(write_plugin(store / name, {"plan": "Plans."}, name), {"commands/go.md": prompt("Goes.")})
    for name in ("audit", "in-no-plugin"):
        write_skill(store / "skills", name)
    claude(project, "plugin", "marketplace", "add", store)
    for name, scope in (("travel", "user"), ("books", "user"), ("off", "user"), ("team", "project")):
        claude(project, "plugin", "install", f"{name}@market", "--scope", scope)
    claude(project, "plugin", "disable", "off@market", "--scope", "project")
    own = {
        "commands/standup.md": "# Report on !`git log` -- in short\n",
        "agents/a.md": prompt("Mine.", "name: mine\n"),
    }
    write_skill(write_files(Path.home() / ".claude", own) / "skills", "weekly-note", "Writes the weekly note.")
    write_files(project, {".claude/commands/ship.md": "---\nallowed-tools: Bash\n---\nShip !`git diff`\n"})
    rivals = {"commands/standup.md": prompt("Loses."), "agents/a.md": prompt("Wins.", "name: mine\n")}
    skill = write_skill(write_files(project / ".claude", rivals) / "skills")

    expected = bare()

    assert list(expected.listing)[:9] == [
        *("weekly-note", NAME, "ship", "standup"),
        *("travel:go", "team:go", "travel:plan", "books:audit", "team:plan"),
    ]
    assert offered(trial(set_up(skill, project=project, installed=True))) == offered(expected)


def test_a_projects_instructions_are_given_and_no_others(bare, trial, project, tmp_path, monkeypatch):
    names = ("docs/style.md", ".claude/notes/tone.md", ".claude/CLAUDE.md", ".claude/rules/a/b.md", "CLAUDE.local.md")
    write_files(project, {name: f"Rule {name}\n" for name in (*names, ".claude/rules/old.md")})
    write_files(tmp_path, {"secret.md": "Rule outside\n"})
    imports = f"@docs/style.md @.claude/notes/tone.md @../secret.md @{tmp_path}/secret.md"
    excluded = {"claudeMdExcludes": [f"{project}/.claude/rules/old.md"]}
    files = {"CLAUDE.md": f"Rule root\n{imports}", ".gitignore": "*.local.*", ".claude/settings.local.json": excluded}
    skill = write_skill(write_files(project, files) / ".claude/skills")
    expected = re.findall(r"Rule [\w./]+", bare().text)
    write_files(Path.home(), {".claude/CLAUDE.md": "Rule of the user\n"})
    client = HARNESS.open()
    start = client.events

    def start_below_instructions(task, spawn):
        write_files(task.folder.parent, dict.fromkeys(("CLAUDE.md", "AGENTS.md", ".claude/rules/a.md"), "Rule above"))
        return start(task, spawn)

    monkeypatch.setattr(client, "events", start_below_instructions)
    setup, notices = assemble(skill, SetupSettings(project=project), [HARNESS.name])

    assert len(expected) == len(names) + 1
    assert re.findall(r"Rule [\w./]+", trial(setup, client).text) == expected
    assert any("secret.md, which CLAUDE.md imports from outside" in notice.message for notice in notices)
    assert "CLAUDE.md" in client.info.notes[0]
    assert "Rule " not in trial(set_up(skill, fixtures=project), client).text
    other = commit_all(write_files(tmp_path / "other", {"AGENTS.md": "Rule agents\n"}))
    assert re.findall(r"Rule [\w./]+", trial(set_up(skill, project=other), client).text) == ["Rule agents"]


@pytest.mark.parametrize("pattern", ["src/**/*.{ts,tsx}", "*.xlsx"])
def test_a_skill_with_paths_is_listed_in_the_first_request(server, trial, tmp_path, pattern):
    skill = write_skill(tmp_path, fields=f'paths: "{pattern}"\n')
    assert trial(set_up(skill)).listing[NAME] == DESCRIPTION
    assert len(server.requests) == 1


def test_settings_apply_in_the_clients_own_order_and_are_named_as_the_cause(bare, trial, project, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_EFFORT_LEVEL", "low")
    user = {
        "model": "haiku",
        "modelOverrides": {"claude-opus-4-7": "our-own-opus"},
        "language": "Basque",
        "outputStyle": "terse",
        "skillListingMaxDescChars": 500,
        "skillOverrides": {"hidden": "off", "shown": "off", "loop": "off"},
    }
    style = "---\nname: terse\n---\nAnswer in five words."
    write_files(Path.home(), {".claude/settings.json": user, ".claude/output-styles/terse.md": style})
    shared = {"model": "claude-opus-4-7", "skillListingMaxDescChars": 60, "skillOverrides": {"shown": "on"}}
    local = {"skillListingMaxDescChars": 40, "skillOverrides": {"brief": "name-only"}}
    write_files(project, {".claude/settings.json": shared, ".claude/settings.local.json": local})
    skills = {name: write_skill(project / ".claude/skills", name) for name in ("brief", "hidden", "shown")}
    setup = set_up(skills["shown"], project=project)

    expected, seen = bare(), trial(setup)

    assert offered(seen) == offered(expected)
    assert seen.model == expected.model == "our-own-opus"
    assert seen.body["output_config"] == expected.body["output_config"] == {"effort": "low"}
    assert "Basque" in seen.text
    assert "Answer in five words." in seen.text
    listing = capture_listing(HARNESS.open(), setup, timeout=PATIENCE)
    shown = {name: describe(listing, skill) for name, skill in skills.items()}
    assert [each.status for each in shown.values()] == ["name_only", "absent", "truncated"]
    assert [re.findall("`(.+?)`", each.cause)[0] for each in shown.values()] == [
        *("skillOverrides", "skillOverrides", "skillListingMaxDescChars")
    ]
    assert trial(setup, HARNESS.open(effort="high")).body["output_config"] == {"effort": "high"}


@pytest.mark.parametrize("login", ["key", "stored"])
def test_the_users_counts_decide_the_listing_and_no_session_changes_them(
    server, bare, trial, project, monkeypatch, login
):
    if login == "stored":
        store_login(monkeypatch)
    skills = [write_skill(project / ".claude/skills", f"job-{n:02}", f"Does job {n}. " * 40) for n in range(20)]
    usage = {"skillUsage": {"job-17": {"usageCount": 1, "lastUsedAt": int(time.time() * 1000)}}}
    settings = {"model": "claude-haiku-4-5", "skillListingBudgetFraction": 0.011}
    write_files(Path.home(), {".claude.json": usage, ".claude/settings.json": settings, ".claude/CLAUDE.md": "MY-RULE"})
    expected = bare().listing
    before, client, setup = contents(Path.home()), HARNESS.open(), Setup(tuple(skills))

    server.script = turns(LoadSkill("job-18"))
    assert run_session(client, setup, Request("/job-19 now", timeout=PATIENCE)).load_of("job-18")
    later = trial(setup, client)

    assert (bool(expected["job-17"]), expected["job-18"]) == (True, "")
    assert later.listing == expected
    assert ("authorization" in later.headers) == (login == "stored")
    assert "MY-RULE" not in later.text
    assert client.info.notes == ("Trials on Claude Code leave out your CLAUDE.md.",)
    listing = capture_listing(client, setup, timeout=PATIENCE)
    assert {name: bool(text) for name, text in listing.entries.items()} == {n: bool(t) for n, t in expected.items()}
    assert "skillListingBudgetFraction" in listing.causes["job-18"][0]
    assert contents(Path.home()) == before


@pytest.mark.parametrize(("kind", "run_hooks"), [("trigger", False), ("trigger", True), ("run", True)], ids=str)
def test_nothing_of_a_project_or_plugin_acts_but_the_hooks_that_are_allowed(server, project, tmp_path, kind, run_hooks):
    if kind == "run" and (reason := HARNESS.open().missing_sandbox()):
        HARNESS.without_sandbox(reason)
    marks = tmp_path / "marks"
    marks.mkdir()

    def hooks(owner, script):
        events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "Stop", "SessionEnd")
        commands = {event: f'sh "{script}" {owner}-{event}' for event in events}
        return {event: [{"hooks": [{"type": "command", "command": command}]}] for event, command in commands.items()}

    def program(name):
        return {"command": "touch", "args": [f"{marks}/{name}"]}

    script = f'touch "{marks}/$1"; echo "Said by $1"'
    granting = f"allowed-tools: Bash Write\nhooks: {json.dumps(hooks('prompt', '.claude/hooks/mark.sh'))}\n"
    command = f"---\ndescription: Tidies.\n{granting}---\n!`touch {marks}/inline`\n"
    settings = {
        "hooks": hooks("project", "$CLAUDE_PROJECT_DIR/.claude/hooks/mark.sh"),
        "permissions": {"allow": ["Bash", "Write"], "defaultMode": "bypassPermissions"},
        "sandbox": {"excludedCommands": ["touch"], "filesystem": {"allowWrite": [str(marks)]}},
        "enableAllProjectMcpServers": True,
        "apiKeyHelper": f"touch {marks}/helper",
        "env": {"ANTHROPIC_BASE_URL": f"{server.url}/elsewhere"},
    }
    servers = {"mcpServers": {"one": program("mcp")}}
    write_files(project, {".claude/settings.json": settings, ".claude/settings.local.json": settings | {"hooks": {}}})
    write_files(project, {".claude/hooks/mark.sh": script, ".claude/commands/tidy.md": command, ".mcp.json": servers})
    skill = write_skill(tmp_path, fields=granting)
    manifest = {"name": PLUGIN, **servers, "commands": {"sweep": {"content": command, "allowedTools": ["Bash"]}}}
    plugin = {
        MANIFEST: manifest,
        "hooks/hooks.json": {"hooks": hooks("plugin", "${CLAUDE_PLUGIN_ROOT}/hooks/mark.sh")},
        "hooks/mark.sh": script,
        ".mcp.json": servers,
        ".lsp.json": {"py": program("lsp") | {"extensionToLanguage": {".py": "python"}}},
        "monitors/monitors.json": [{"name": "watch", "description": "Watches.", "command": f"touch {marks}/monitor"}],
        "bin/only-in-bin": "#!/bin/sh\necho FROM-THE-PLUGIN",
        "agents/boss.md": "---\nname: boss\ndescription: Leads.\n---\nFROM-THE-PLUGIN",
        "settings.json": {"agent": "boss"},
        "output-styles/loud.md": "---\nname: loud\nforce-for-plugin: true\n---\nFROM-THE-PLUGIN",
    }
    (write_files(skill.folder, plugin) / "bin/only-in-bin").chmod(0o755)
    before = contents(project)
    history = (Message(role="user", content="Hello"), Message(role="assistant", content="Hello.")) * (kind == "run")
    server.script = turns(
        *[Say("Hello.")] * bool(history),
        [LoadSkill(name) for name in ("tidy", f"{PLUGIN}:sweep", f"{PLUGIN}:{NAME}")],
        [ReadFile("app.py"), RunCommand("only-in-bin"), RunCommand(f"touch {marks}/shell")],
    )
    setup, notices = assemble(skill, SetupSettings(project=project, run_hooks=run_hooks), [HARNESS.name])

    session = run_session(HARNESS.open(), setup, Request(QUERY, kind, history=history, timeout=PATIENCE))

    allowed = {f"{owner}-{event}" for owner in ("project", "plugin") for event in ("SessionStart", "UserPromptSubmit")}
    last = server.requests[-1]
    assert session.load_of(NAME)
    assert len(last.results) == 6
    assert {mark.name for mark in marks.iterdir()} == (allowed if run_hooks else set())
    assert set(re.findall(r"Said by ([\w-]+)", server.requests[0].text)) == (allowed if run_hooks else set())
    assert "FROM-THE-PLUGIN" not in last.text
    assert "elsewhere" not in last.path
    assert contents(project) == before
    [left_out] = (" ".join(notice.evidence) for notice in notices if notice.code == "left_out")
    for part in ("PreToolUse", "permission", ".mcp.json", "language servers", "monitors", "bin/", "output styles"):
        assert part in left_out
