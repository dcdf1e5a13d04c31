"""What Gemini CLI keeps of the user's set-up, and what it leaves. The conformance suite covers the rest."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.events import Load
from optimizer.clients.gemini.client import Gemini
from optimizer.clients.gemini.settings import NOT_CONFINED, confined_path
from optimizer.clients.gemini.user import users_settings
from optimizer.clients.protocol import ClientInfo
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.gemini import HARNESS
from tests.support.ledger import BODY, DESCRIPTION, NAME, staged_task, write_skill
from tests.support.replay import Replay, launch_of
from tests.support.scripted.script import CallTool, LoadSkill, RunCommand, WriteFile, turns

SECRET = "the-users-secret"
PATIENCE = 600
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


def write_users(name, content):
    file = Path.home() / ".gemini" / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    return file


def client_with(**options):
    return Gemini(
        "gemini", ClientInfo(name="gemini", model=None, version="1", evidence="client"), users_settings(options)
    )


def request_listing(description, tools=("read_file", "activate_skill")):
    entry = f"<skill>\n<name>{NAME}</name>\n<description>{description}</description>\n</skill>" if description else ""
    return {
        "systemInstruction": {"parts": [{"text": f"<available_skills>\n{entry}\n</available_skills>"}]},
        "tools": [{"functionDeclarations": [{"name": name} for name in tools]}],
    }


@pytest.mark.real_client
def test_a_trial_has_the_users_login_and_usual_tools_and_changes_nothing(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    monkeypatch.delenv("GEMINI_API_KEY")
    write_users(".env", f"GEMINI_API_KEY={SECRET}\n")
    write_users("GEMINI.md", "PRIVATE-MEMORY")
    mark = tmp_path / "ran"
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]},
        "mcpServers": {"mine": {"command": "touch", "args": [str(mark)]}},
        "tools": {"allowed": ["run_shell_command"]},
    }
    write_users("settings.json", settings)
    users_files = set(Path.home().rglob("*"))
    writes = [RunCommand(command) for command in ("ls > a", "ls; touch b", "> c", "ls $(touch d)")]
    server.script = turns([RunCommand("ls -a"), *writes, WriteFile("e", "x")], LoadSkill(NAME))

    session = run_session(
        HARNESS.open(),
        Setup((write_skill(tmp_path),)),
        Request("/init the accounts", timeout=PATIENCE),
        collect=lambda folder, _: {"files": [file.name for file in folder.iterdir()]},
    )

    assert (session.loads, session.collected) == ((Load(NAME, "skill_tool"),), {"files": [".git"]})
    first, second, _ = server.requests
    assert (first.query, first.headers["x-goog-api-key"]) == ("/init the accounts", SECRET)
    assert {"run_shell_command", "write_file", "web_fetch", "invoke_agent"} <= set(first.tools)
    assert ".git" in second.results[0]
    assert "PRIVATE-MEMORY" not in first.text
    assert not mark.exists()
    assert set(Path.home().rglob("*")) == users_files


@pytest.mark.real_client
def test_real_work_runs_the_skills_script_and_cannot_widen_the_sandbox(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    client = HARNESS.open()
    if reason := client.missing_sandbox():
        HARNESS.without_sandbox(reason)
    skill = write_skill(tmp_path)
    (skill.folder / "total.sh").write_text("echo 42")
    write_users("policies/sandbox.toml", "[modes.default]\nnetwork = true\n")
    connect = f"echo > /dev/tcp/127.0.0.1/{server.server_port} && echo CONNECTED"
    server.script = turns(
        LoadSkill(NAME),
        RunCommand(f"echo $(sh ../scratch/home/.agents/skills/{NAME}/total.sh) > out.txt; env"),
        CallTool("run_shell_command", {"command": connect, "additional_permissions": {"network": True}}),
        RunCommand(connect),
    )
    request = Request("Sum up", kind="run", invoke=NAME, window=Window(9), timeout=PATIENCE)

    session = run_session(
        client,
        Setup((skill,)),
        request,
        collect=lambda folder, _: {file.name: file.read_text() for file in folder.iterdir() if file.is_file()},
    )

    assert (session.failure, session.text, session.collected) == (None, "Done.", {"out.txt": "42\n"})
    loaded, variables, widened, connected = server.requests[-1].results
    assert NAME in server.requests[0].query
    assert BODY in loaded
    assert "PATH=" in variables
    assert "dummy-key" not in variables
    assert "denied" in widened
    assert "Connection refused" in connected


@pytest.mark.real_client
def test_the_capture_follows_the_users_settings_with_no_login(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    write_users(
        "settings.json", {"security": {"auth": {"selectedType": "oauth-personal"}}, "skills": {"disabled": [NAME]}}
    )
    hidden, shown = write_skill(tmp_path), write_skill(tmp_path, "shown", "Use for <a> & b.\n- one\n" + "Long. " * 300)

    listing = capture_listing(HARNESS.open(), Setup((hidden, shown)), timeout=PATIENCE)

    assert (describe(listing, hidden).status, describe(listing, shown).status) == ("absent", "full")
    assert "--client-option 'gemini:skills.disabled=[]'" in describe(listing, hidden).cure
    assert server.requests == []


def test_the_login_is_linked_and_never_copied(tmp_path):
    login = write_users("oauth_creds.json", SECRET)
    write_users("settings.json", {"mcpServers": {"mine": {"env": {"TOKEN": SECRET}}}})
    task = staged_task(tmp_path)
    home = Path(launch_of(client_with(), task).env["GEMINI_CLI_HOME"])
    holders = [file for file in task.scratch.rglob("*") if file.is_file() and SECRET in file.read_text()]
    assert holders == [home / ".gemini/oauth_creds.json"]
    assert holders[0].samefile(login)


def test_a_capture_can_reach_no_login(tmp_path, monkeypatch):
    for name in ("oauth_creds.json", ".env"):
        write_users(name, SECRET)
    for name in ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GEMINI_CLI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, SECRET)
    task = staged_task(tmp_path, endpoint="http://127.0.0.1:1")
    assert SECRET not in launch_of(client_with(), task).env.values()
    assert not any(SECRET in file.read_text() for file in task.scratch.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("settings", "tools"),
    [
        ({"skills": {"enabled": False}}, ["read_file"]),
        ({"skills": {"disabled": [NAME.upper()]}}, ["activate_skill"]),
        ({"tools": {"exclude": ["activate_skill"]}}, ["read_file"]),
        ({"tools": {"core": ["read_file"]}}, ["read_file"]),
    ],
)
def test_a_setting_that_hides_the_skill_is_named_and_its_cure_removes_it(tmp_path, settings, tools):
    write_users("settings.json", settings)
    skills = staged_task(tmp_path).skills
    request = request_listing("" if "skills" in settings else DESCRIPTION, tools)

    cause, cure = client_with().read_listing(request, skills).causes[NAME]

    key, value = cure.split("'")[1].removeprefix("gemini:").split("=")
    assert key in cause
    assert "lint" in client_with(**{key: value}).read_listing(request, skills).causes[NAME][1]


def test_a_cut_description_has_a_cause_and_the_routers_request_is_passed_over(tmp_path):
    skills = staged_task(tmp_path).skills
    assert client_with().read_listing(request_listing(DESCRIPTION), skills).causes == {}
    assert "frontmatter" in client_with().read_listing(request_listing(DESCRIPTION[:40]), skills).causes[NAME][0]
    assert client_with().read_listing({"contents": []}, skills) is None


def test_a_projects_skills_win_over_the_users(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "moved"))
    folders = client_with().usual_folders(tmp_path / "home", tmp_path / "project")
    assert (folders[0], folders[-1]) == (tmp_path / "project/.agents/skills", tmp_path / "moved/.gemini/skills")


def test_settings_may_hold_comments_and_options_win():
    write_users("settings.json", '\ufeff{"model": {"name": "pro", "compressionThreshold": 0.5} // mine\n}')
    assert users_settings({"model.name": "flash"})["model"] == {"name": "flash", "compressionThreshold": 0.5}


@pytest.mark.parametrize("text", ['{"model": ', "[]"])
def test_broken_settings_are_named(text):
    write_users("settings.json", text)
    with pytest.raises(InputError, match=r"settings\.json"):
        users_settings({})


@pytest.mark.parametrize("key", ["hooksConfig.enabled", "security.toolSandboxing", "security", "skillsets"])
def test_an_option_cannot_undo_the_isolation(key):
    with pytest.raises(InputError, match=r"no option.*It takes"):
        users_settings({key: "true"})


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs bubblewrap only on Linux")
def test_real_work_is_refused_without_bubblewrap(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (failure,) = client_with().events(staged_task(tmp_path, "run"), lambda launch: Replay([]))
    assert failure.kind == "unsafe"
    assert "apt install bubblewrap" in failure.message


@posix
def test_a_version_with_no_sandbox_runs_no_command(tmp_path):
    variables = {"PATH": confined_path(tmp_path, "/usr/bin:/bin")}
    done = subprocess.run(["bash", "-c", "touch ran"], env=variables, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == NOT_CONFINED
    assert not (tmp_path / "ran").exists()
