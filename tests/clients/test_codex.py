"""Codex on the user's own set-up. The conformance suite covers what all clients share."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.codex.client import create
from optimizer.clients.codex.settings import CodexUser
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.codex import HARNESS
from tests.support.ledger import DESCRIPTION, NAME, write_skill
from tests.support.scripted.script import ListFiles, LoadSkill, RunCommand, turns

PATIENCE = 600
AS_INSTALLED = replace(HARNESS, model=None, options={})
real_client = pytest.mark.real_client


@pytest.fixture
def config(server, monkeypatch):
    """The user's config.toml. It ends in the provider's table."""
    HARNESS.connect(server.url, monkeypatch)
    return Path.home() / ".codex/config.toml"


def append(file, text):
    file.write_text(file.read_text() + text)


def shown(client, skill, *neighbours):
    return describe(capture_listing(client, Setup((skill, *neighbours)), timeout=PATIENCE), skill)


@real_client
def test_the_default_shows_no_description_and_both_cures_work(cli, config, server, make_skill):
    folder = make_skill(description=DESCRIPTION, queries={"Sum my accounts": True, "Tell me a joke": False})

    def inspect(*flags):
        return cli("inspect", folder, "--client", "codex", "--json", *flags).json["results"][0]

    default = inspect()
    assert (default["status"], default["shown"]) == ("name_only", "")
    option = default["cure"].split("--client-option ")[1].split()[0].rstrip(".")
    refused = cli("eval", folder, "--client", "codex")
    assert (refused.code, option in refused.err) == (3, True)

    assert inspect("--client-option", option)["shown"] == DESCRIPTION
    append(config, "[features]\nomit_skill_descriptions = false\n")
    assert inspect()["status"] == "full"
    assert server.requests == []


@real_client
def test_the_check_shows_what_a_trial_sends_and_why(config, server, tmp_path):
    whole = write_skill(tmp_path, description="Use for: <ledgers> (file: a.csv)\n- sums: totals")
    long = write_skill(tmp_path, "long", "Sums a ledger. " * 80)
    explicit, disabled = write_skill(tmp_path, "explicit"), write_skill(tmp_path, "disabled")
    (explicit.folder / "agents").mkdir()
    (explicit.folder / "agents/openai.yaml").write_text("policy:\n  allow_implicit_invocation: false\n")
    append(config, '[[skills.config]]\nname = "disabled"\nenabled = false\n')
    stage = Setup((whole, long, explicit, disabled))

    listing = capture_listing(HARNESS.open(), stage, timeout=PATIENCE)
    run_session(HARNESS.open(), stage, Request("Hello", timeout=PATIENCE))

    assert listing.entries == server.requests[0].listing
    found = [describe(listing, skill) for skill in stage.skills]
    assert [each.status for each in found] == ["full", "truncated", "absent", "absent"]
    for each, words in zip(found[1:], ["1,024", "allow_implicit_invocation", "skills.config"], strict=True):
        assert words in each.cause


@real_client
def test_a_crowded_listing_is_cut_and_its_cure_works(config, tmp_path):
    skill = write_skill(tmp_path, description=DESCRIPTION * 6)
    crowd = [write_skill(tmp_path, f"aa-{number}", "Handles a task. " * 35) for number in range(50)]
    crowded = shown(HARNESS.open(), skill, *crowd)
    assert crowded.status == "truncated"
    assert skill.description.startswith(crowded.shown)
    key, value = crowded.cure.split("--client-option ")[1].rstrip(".").split("=")
    assert shown(HARNESS.open(**{key: value}), skill, *crowd).status == "full"
    left_out = shown(HARNESS.open(**{key: "100"}), skill, *crowd)
    assert (left_out.status, left_out.cause) == ("absent", crowded.cause)


@real_client
def test_the_default_model_loads_through_its_script_tool(config, server, tmp_path):
    server.script = turns(ListFiles(), LoadSkill(NAME))
    request = Request("Sum up", until=NAME, window=Window(2), timeout=PATIENCE)
    session = run_session(AS_INSTALLED.open(), Setup((write_skill(tmp_path),)), request)
    assert "exec_command" not in server.requests[0].tools
    assert (session.outcome(NAME), [action.detail for action in session.actions]) == ("triggered", ["ls"])


@real_client
@pytest.mark.parametrize("kind", ["trigger", "run"])
def test_a_stored_login_is_used_in_place_and_a_permissive_set_up_is_not(config, server, tmp_path, monkeypatch, kind):
    own, touched = config.parent, tmp_path / "touched"
    touched.mkdir()
    (own / "auth.json").write_text(json.dumps({"OPENAI_API_KEY": "stored-dummy"}))
    (own / "rules").mkdir()
    (own / "rules/default.rules").write_text('prefix_rule(pattern=["touch"], decision="allow")\n')
    write_skill(own / "skills/group", "private-notes", "ONLY-IN-HOME")
    (own / "skills" / NAME).symlink_to(write_skill(tmp_path / "linked", NAME, "ONLY-IN-HOME").folder)
    provider = config.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true")
    config.write_text(
        f'sandbox_mode = "danger-full-access"\nnotify = ["touch", "{touched}/notify"]\n{provider}'
        f'[sandbox_workspace_write]\nwritable_roots = ["{touched}"]\n'
        f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{touched}/mcp"]\n'
        '[shell_environment_policy]\ninherit = "all"\nignore_default_excludes = true\n'
    )
    monkeypatch.setenv("OPENAI_API_KEY", "ONLY-IN-HOME")
    before = {file: file.read_bytes() for file in (config, own / "auth.json")}
    server.script = turns([RunCommand(f"touch {touched}/shell"), RunCommand("env")], LoadSkill(NAME))

    request = Request("Sum up", kind=kind, timeout=PATIENCE)
    session = run_session(HARNESS.open(), Setup((write_skill(tmp_path),)), request)

    assert (session.failure, session.outcome(NAME)) == (None, "triggered")
    assert server.requests[0].headers["authorization"] == "Bearer stored-dummy"
    assert not any("ONLY-IN-HOME" in request.text for request in server.requests)
    assert list(touched.iterdir()) == []
    assert {file: file.read_bytes() for file in before} == before


@real_client
def test_a_profile_and_the_files_it_names_are_used_and_the_users_folder_is_not_written(config, server):
    own = config.parent
    (own / "work.config.toml").write_text('model = "own-model"\nmodel_instructions_file = "prompts/own.md"\n')
    (own / "prompts").mkdir()
    (own / "prompts/own.md").write_text("OWN-INSTRUCTIONS")
    (own / "AGENTS.md").write_text("ONLY-IN-HOME")
    before = sorted(own.rglob("*"))
    client = AS_INSTALLED.open(profile="work")

    session = run_session(client, Setup(), Request("Hello", timeout=PATIENCE))

    (sent,) = server.requests
    assert (session.failure, client.info.model, sent.model) == (None, "own-model", "own-model")
    assert ("OWN-INSTRUCTIONS" in sent.text, "ONLY-IN-HOME" in sent.text) == (True, False)
    assert sorted(own.rglob("*")) == before


@real_client
def test_a_user_whose_events_go_elsewhere_is_measured_without_them_and_told(config, server, tmp_path):
    append(config, f'[otel.exporter.otlp-grpc]\nendpoint = "{server.url}"\n')
    server.script = turns(LoadSkill(NAME))
    client = HARNESS.open()
    session = run_session(client, Setup((write_skill(tmp_path),)), Request("Sum up", until=NAME, timeout=PATIENCE))
    assert session.load_of(NAME).evidence == "file_read"
    assert "gRPC" in client.info.notes[-1]


def test_the_check_never_gets_the_folder_with_the_login(tmp_path):
    own = Path.home() / ".codex"
    own.mkdir()
    for name in ("config.toml", "auth.json", ".env"):
        (own / name).write_text("")
    settings = CodexUser.read({})
    assert settings.home_for(tmp_path, login=True) == own
    assert [file.name for file in settings.home_for(tmp_path, login=False).iterdir()] == ["config.toml"]


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("sandbox_mode", "danger-full-access", "cannot be set"),
        ("mcp_servers.mail.command", "x", "cannot be set"),
        ("features.hooks", "true", "cannot be set"),
        ("features", "{hooks=true}", "cannot be set"),
        ("features.omit_skill_descriptions", "no", "true or false"),
    ],
)
def test_an_option_that_is_unsafe_or_mistyped_is_refused(key, value, words):
    with pytest.raises(InputError, match=words):
        create(None, {key: value})


@pytest.mark.parametrize("content", [b"model = ", b"\xff\xfe"])
def test_unreadable_settings_name_their_file(tmp_path, monkeypatch, content):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (tmp_path / "config.toml").write_bytes(content)
    with pytest.raises(InputError, match=r"config\.toml cannot be read"):
        CodexUser.read({})


def test_a_missing_profile_is_refused():
    with pytest.raises(InputError, match=r"no profile at .*work\.config\.toml"):
        CodexUser.read({"profile": "work"})
