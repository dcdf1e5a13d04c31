"""Codex on the user's own set-up. The conformance suite covers what all clients share."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.codex import plugins
from optimizer.clients.codex.client import create
from optimizer.clients.codex.parts import of_project, of_user
from optimizer.clients.codex.settings import toml_text
from optimizer.clients.codex.user import CodexUser
from optimizer.clients.registry import plugin_manifests
from optimizer.queries.model import Message
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.assembly import assemble
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.session import Request, run_session
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window
from tests.support.harnesses.codex import HARNESS
from tests.support.ledger import BODY, DESCRIPTION, NAME, write_skill
from tests.support.places import PLUGIN, commit_all, contents, write_files, write_plugin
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
def test_a_history_and_a_plugin_leave_nothing_beside_a_stored_login(config, server, tmp_path):
    own, marks = config.parent, tmp_path / "marks"
    marks.mkdir()
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marks}/user"}]}]}}
    write_files(own, {"auth.json": {"OPENAI_API_KEY": "stored-dummy"}, "hooks.json": hooks})
    config.write_text(config.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true"))
    skill = write_skill(write_plugin(tmp_path / PLUGIN, {}) / "skills")
    setup, _ = assemble(skill, SetupSettings(run_hooks=True), ["codex"])
    history = (Message(role="user", content="Look at the books"), Message(role="assistant", content="Which quarter?"))
    before = contents(own)

    session = run_session(HARNESS.open(), setup, Request("The third", history=history, timeout=PATIENCE))

    (sent,) = server.requests
    assert (session.failure, sent.headers["authorization"]) == (None, "Bearer stored-dummy")
    assert (sent.query, sent.listing[f"{PLUGIN}:{NAME}"]) == ("Look at the books\nThe third", DESCRIPTION)
    # Any session installs the bundled skills, and writes these two.
    changed = {file.name for file, content in contents(own).items() - before.items() if ".system" not in file.parts}
    assert changed <= {"installation_id", ".sandbox_migration"}
    assert list(marks.iterdir()) == []


@real_client
def test_a_projects_own_instructions_and_subagents_reach_the_model_and_its_skill_can_be_invoked(
    config, server, tmp_path
):
    settings = {"model_instructions_file": "../docs/base.md", "project_doc_fallback_filenames": ["TEAM.md", "../up.md"]}
    subagent = {"name": "auditor", "description": "Audits the books.", "developer_instructions": "Audit."}
    files = {
        ".codex/config.toml": toml_text(settings | {"features": {"omit_skill_descriptions": False}}),
        ".codex/agents/auditor.toml": toml_text(subagent),
        ".codex-plugin/plugin.json": {"name": "shop"},
        ".gitignore": "TEAM.md\n",
        "TEAM.md": "Round to euros.",
        "docs/base.md": "You keep accounts.",
    }
    project = write_files(tmp_path / "shop", files)
    skill = write_skill(project / ".codex/skills")
    setup, _ = assemble(skill, SetupSettings(project=commit_all(project)), ["codex"])

    session = run_session(AS_INSTALLED.open(), setup, Request("Sum up", kind="run", invoke=NAME, timeout=PATIENCE))

    assert [load.skill for load in session.loads] == [NAME]
    texts = ("Round to euros.", "You keep accounts.", "Audits the books.", DESCRIPTION, BODY)
    assert [text for text in texts if text not in server.requests[0].text] == []


def test_the_users_skills_and_plugins_are_those_that_are_switched_on():
    home, cache = Path.home(), Path.home() / ".codex/plugins/cache/market"
    on, off = write_skill(home / ".codex/skills/group", "on"), write_skill(home / ".agents/skills", "off")
    write_skill(home / ".codex/skills/.system", "bundled")
    for folder in ("office/1.9.0", "office/1.10.0", "idle/1.0.0"):
        write_plugin(cache / folder, {}, name=folder.partition("/")[0])
    switches = {"office@market": {"enabled": True}, "idle@market": {"enabled": False}, "gone@market": {}}
    settings = {"plugins": switches, "skills": {"config": [{"path": str(off.file), "enabled": False}]}}
    write_files(home, {".codex/config.toml": toml_text(settings)})

    parts = of_user(home, PluginFinder(plugin_manifests()))

    assert (parts.skills, [plugin.root for plugin in parts.plugins]) == ([on.folder], [cache / "office/1.10.0"])
    assert parts.left_out == ["the plugin gone@market, which is not installed"]


def test_broken_settings_in_a_project_are_named_and_the_rest_is_kept(tmp_path):
    write_files(tmp_path, {".codex/config.toml": "model = ", ".codex/agents/a.toml": "[", "AGENTS.md": "Be brief."})
    parts = of_project(tmp_path, PluginFinder(plugin_manifests()), run_hooks=False)
    assert list(parts.files) == ["AGENTS.md"]
    assert parts.left_out == [f".codex/{name}, which cannot be read" for name in ("config.toml", "agents/a.toml")]


def test_a_project_names_no_file_outside_itself_and_no_secret(tmp_path):
    write_files(tmp_path, {"private.md": "Private."})
    settings = {
        "model_instructions_file": "../../private.md",
        "project_doc_fallback_filenames": ["../private.md", ".env"],
    }
    project = write_files(tmp_path / "shop", {".codex/config.toml": toml_text(settings), ".env": "KEY=1"})
    (project / "AGENTS.md").symlink_to(tmp_path / "private.md")

    parts = of_project(project, PluginFinder(plugin_manifests()), run_hooks=False)

    assert list(parts.files) == [".codex/config.toml"]
    assert b"private" not in parts.files[".codex/config.toml"]
    assert [phrase.split(",")[0] for phrase in parts.left_out] == [
        "AGENTS.md",
        "the settings for model_instructions_file",
    ]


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


@real_client
@pytest.mark.parametrize("stored_login", [False, True])
def test_a_workers_trials_ask_for_the_same_cache(config, server, tmp_path, stored_login):
    if stored_login:
        write_files(config.parent, {"auth.json": {"OPENAI_API_KEY": "stored-dummy"}})
        config.write_text(config.read_text().replace('env_key = "SCRIPTED_KEY"', "requires_openai_auth = true"))
    client, setup = HARNESS.open(), Setup((write_skill(tmp_path),))
    for query in ("Sum up", "Tell a joke"):
        run_session(client, setup, Request(query, timeout=PATIENCE))
    first, second = server.requests
    assert (first.query, second.query) == ("Sum up", "Tell a joke")
    assert first.body["prompt_cache_key"] == second.body["prompt_cache_key"]


@real_client
def test_a_plugins_skills_need_no_link_each_and_another_plugins_keep_their_prefix(
    config, server, tmp_path, monkeypatch
):
    crowd = write_plugin(tmp_path / "crowd", {f"job-{number}": "Does a job." for number in range(9)}, "crowd")
    write_files(crowd, {"commands/close.md": "---\ndescription: Closes the year.\n---\nClose it.\n"})
    other = write_plugin(tmp_path / "other", {"job-1": "Does another job."}, "other")
    setup, _ = assemble(write_skill(crowd / "skills"), SetupSettings(catalog=[other]), ["codex"])
    links, link_to = [], plugins.link_to
    monkeypatch.setattr(plugins, "link_to", lambda target, link: (links.append(link), link_to(target, link)))

    for _ in range(2):
        run_session(HARNESS.open(), setup, Request("Sum up", timeout=PATIENCE))

    listed = {
        *(f"crowd:job-{number}" for number in range(9)),
        f"crowd:{NAME}",
        "crowd:source-command-close",
        "other:job-1",
    }
    assert [{name for name in request.listing if ":" in name} for request in server.requests] == [listed, listed]
    assert len(links) == 2 * 3
