"""What OpenCode keeps of the user's set-up, and what it leaves. The conformance suite covers the rest."""

import json
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.events import Load
from optimizer.clients.opencode.client import OpenCode, create
from optimizer.clients.opencode.user import skill_rules, users_settings, usual_model
from optimizer.clients.protocol import ClientInfo
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.opencode import HARNESS
from tests.support.ledger import BODY, NAME, staged_task, write_skill
from tests.support.replay import Replay, launch_of
from tests.support.scripted.script import HttpError, LoadSkill, RunCommand, WriteFile, turns

CONFIG = ".config/opencode/opencode.json"
SECRET = "the-users-secret"
PATIENCE = 600


def write_users(name, content):
    file = Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(content if isinstance(content, str) else json.dumps(content))
    return file


def client_with(model=None, **options):
    info = ClientInfo(name="opencode", model=model, version="1", evidence="client")
    return OpenCode("opencode", info, users_settings(options))


def files_in(folder, events):
    return {file.name: file.read_text() for file in folder.iterdir() if file.is_file()}


@pytest.mark.real_client
def test_a_trial_has_the_users_login_and_usual_tools_and_changes_nothing(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    mark = tmp_path / "ran"
    config = json.loads((Path.home() / CONFIG).read_text())
    del config["provider"]["scripted"]["options"]["apiKey"]
    config |= {
        "permission": {"bash": "allow", "edit": "allow", "skill": "ask"},
        "mcp": {"mine": {"type": "local", "command": ["touch", str(mark)]}},
        "instructions": [str(write_users("rules.md", "PRIVATE"))],
    }
    file = write_users(CONFIG, config)
    write_users(".local/share/opencode/auth.json", {"scripted": {"type": "api", "key": SECRET}})
    for name in (".config/opencode/AGENTS.md", ".claude/CLAUDE.md"):
        write_users(name, "PRIVATE")
    for folder in (".config/opencode", ".opencode", ".claude"):
        write_skill(Path.home() / folder / "skills", "notes", "PRIVATE")
    server.script = turns([RunCommand("touch a"), RunCommand("> b"), WriteFile("c", "x")], LoadSkill(NAME))

    request = Request("Sum up", timeout=PATIENCE)
    session = run_session(HARNESS.open(), Setup((write_skill(tmp_path),)), request, collect=files_in)

    assert (session.watched, session.loads, session.collected) == (True, (Load(NAME, "skill_tool"),), {})
    first = server.requests[0]
    assert first.headers["authorization"] == f"Bearer {SECRET}"
    assert {"bash", "write", "webfetch", "task"} <= set(first.tools)
    assert "PRIVATE" not in first.text
    assert not mark.exists()
    assert json.loads(file.read_text()) == config
    assert list(Path.home().rglob("*.db")) == []


@pytest.mark.real_client
def test_unconfined_work_runs_the_staged_skill_and_not_the_installed_one(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    write_skill(Path.home() / HARNESS.user_skills, description="PRIVATE", body="PRIVATE")
    skill = write_skill(tmp_path)
    (skill.folder / "total.sh").write_text("echo 42")
    script = f"../scratch/config/opencode/skills/{NAME}/total.sh"
    server.script = turns(LoadSkill(NAME), [RunCommand(f"sh {script} > a"), WriteFile("b", "x")])
    request = Request("Sum up", kind="run", invoke=NAME, unconfined=True, window=Window(9), timeout=PATIENCE)

    session = run_session(HARNESS.open(), Setup((skill,)), request, collect=files_in)

    assert (session.text, session.collected) == ("Done.", {"a": "42\n", "b": "x"})
    assert NAME in server.requests[0].query
    assert BODY in server.requests[-1].text
    assert "PRIVATE" not in server.requests[-1].text


@pytest.mark.real_client
def test_the_capture_follows_the_users_settings_with_no_login(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    write_users(CONFIG, {"permission": {"skill": {"ledger-*": "deny"}}})
    hidden, shown = write_skill(tmp_path), write_skill(tmp_path, "shown", "Use for <a> & b.\n- one\n" + "Long. " * 300)

    listing = capture_listing(HARNESS.open(), Setup((hidden, shown)), timeout=PATIENCE)

    assert (describe(listing, hidden).status, describe(listing, shown).status) == ("absent", "full")
    assert "--client-option opencode:permission.skill=allow" in describe(listing, hidden).cure
    assert server.requests == []


def test_confined_work_is_refused(tmp_path):
    (failure,) = client_with().events(staged_task(tmp_path, "run"), lambda launch: Replay([]))
    assert (failure.kind, failure.message) == ("unsafe", client_with().missing_sandbox())


def test_a_key_in_the_users_config_reaches_no_file_and_no_capture(tmp_path, monkeypatch):
    write_users(CONFIG, {"provider": {"mine": {"options": {"apiKey": SECRET}}}})
    monkeypatch.setenv("MINE_API_KEY", SECRET)
    trial, capture = staged_task(tmp_path), staged_task(tmp_path, endpoint="http://127.0.0.1:1")
    assert SECRET in launch_of(client_with("mine/model"), trial).env["OPENCODE_CONFIG_CONTENT"]
    captured = launch_of(client_with("mine/model"), capture)
    assert SECRET not in str(captured)
    assert Path(captured.env["XDG_DATA_HOME"]).is_relative_to(capture.scratch)
    assert not any(SECRET in file.read_text() for file in trial.scratch.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    ("model", "passed"),
    [
        ("mine/model", {"MY_TOKEN"}),
        ("amazon-bedrock/model", {"MY_TOKEN", "AWS_PROFILE", "OPENAI_API_KEY"}),
        (None, {"MY_TOKEN", "OPENAI_API_KEY"}),
    ],
)
def test_only_variables_that_a_provider_may_need_are_passed(tmp_path, monkeypatch, model, passed):
    write_users(CONFIG, {"provider": {"mine": {"options": {"apiKey": "{env:MY_TOKEN}"}}}})
    for name in ("MY_TOKEN", "AWS_PROFILE", "OPENAI_API_KEY", "DATABASE_PASSWORD", "OPENCODE_PERMISSION"):
        monkeypatch.setenv(name, SECRET)
    variables = launch_of(client_with(model), staged_task(tmp_path)).env
    assert {name for name, value in variables.items() if value == SECRET} == passed


def test_a_key_file_is_found_beside_the_config_that_names_it():
    options = {"apiKey": "{file:./key}", "baseURL": "{file:~/url}"}
    file = write_users(CONFIG, {"provider": {"mine": {"options": options}}})
    expected = options | {"apiKey": f"{{file:{(file.parent / 'key').as_posix()}}}"}
    assert users_settings({})["provider"]["mine"]["options"] == expected


def test_the_model_is_the_one_that_opencode_would_start_with(monkeypatch):
    assert usual_model(users_settings({})) is None
    write_users(".local/state/opencode/model.json", {"recent": [{"providerID": "last", "modelID": "used"}]})
    assert usual_model(users_settings({})) == "last/used"
    write_users(f"{CONFIG}c", '{"model": "in/file", // mine\n}')
    assert usual_model(users_settings({})) == "in/file"
    monkeypatch.setenv("OPENCODE_CONFIG", str(write_users("custom.json", {"model": "{env:MY_MODEL}"})))
    monkeypatch.setenv("MY_MODEL", "in/variable")
    assert usual_model(users_settings({})) == "in/variable"
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"model": "in/line"}')
    assert usual_model(users_settings({})) == "in/line"


@pytest.mark.parametrize(
    "config",
    [
        {"permission": "deny"},
        {"permission": {"*": "deny"}},
        {"tools": {"skill": False}},
        {"permission": {"skill": "allow"}, "agent": {"build": {"permission": {"skill": "deny"}}}},
    ],
)
def test_each_way_to_deny_skills_is_kept_and_the_option_cures_it(config):
    write_users(CONFIG, config)
    assert skill_rules(users_settings({})) == {"*": "deny"}
    assert skill_rules(users_settings({"permission.skill": "allow"})) == {"*": "allow"}


def test_the_writers_instructions_are_not_expanded(tmp_path):
    task = staged_task(tmp_path, "complete", system="Quote {env:HOME} as it is.")
    assert "{env:HOME}" not in launch_of(client_with(), task).env["OPENCODE_CONFIG_CONTENT"]
    assert (task.scratch / "system.md").read_text() == task.system


def test_it_finds_skills_where_other_clients_keep_them(tmp_path):
    folders = client_with().usual_folders(tmp_path / "home", tmp_path / "project")
    assert {tmp_path / "home/.claude/skills", tmp_path / "project/.agents/skills"} <= set(folders)


@pytest.mark.parametrize(
    ("model", "options", "said"),
    [
        ("gpt-5", {}, "PROVIDER/MODEL"),
        ("openai/", {}, "PROVIDER/MODEL"),
        (None, {"permission.bash": "allow"}, "It takes"),
        (None, {"provider.mine.options.apiKey": SECRET}, "would record an API key"),
    ],
)
def test_a_wrong_model_or_option_is_refused(model, options, said):
    with pytest.raises(InputError, match=said):
        create(model, options)


@pytest.mark.real_client
def test_a_rate_limit_ends_a_trial_at_its_second_failure_and_tells_the_wait(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)
    server.script = lambda request: HttpError(429, "Rate limit reached", {"retry-after": "6"})
    session = run_session(HARNESS.open(), Setup(), Request("Tell me a joke", timeout=PATIENCE))
    assert session.failure.kind == "rate_limit"
    assert "Rate limit reached" in session.failure.message
    assert session.failure.retry_after >= 6
    assert len(server.requests) == 2
