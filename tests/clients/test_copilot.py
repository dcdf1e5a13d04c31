"""Copilot CLI on the user's own set-up. The conformance suite covers what all clients share."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from optimizer.base.errors import InputError
from optimizer.clients.copilot.confinement import missing_sandbox
from optimizer.clients.copilot.parts import of_project
from optimizer.clients.copilot.user import CopilotUser
from optimizer.clients.registry import plugin_manifests
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.listing import capture_listing, describe
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Setup
from tests.support.harnesses.copilot import HARNESS
from tests.support.ledger import DESCRIPTION, write_skill
from tests.support.places import write_files, write_plugin
from tests.support.scripted.script import ListFiles, RunCommand, turns

PATIENCE = 600
real_client = pytest.mark.real_client


def write_own(name, content):
    (Path.home() / ".copilot").mkdir(exist_ok=True)
    (Path.home() / ".copilot" / name).write_text(f"// A comment, as Copilot writes.\n{json.dumps(content)}")


@real_client
def test_the_check_gives_each_status_with_its_cause_and_the_cure_works(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    whole = write_skill(tmp_path, "a-first", "Use for: <ledgers> & 'books'.\n- sums: totals")
    last = write_skill(tmp_path, description=DESCRIPTION * 11)
    long = write_skill(tmp_path, "long", "Sums a ledger. " * 80)
    hidden = write_skill(tmp_path, "hidden", fields="disable-model-invocation: true\n")
    crowd = [write_skill(tmp_path, f"b-{number}", "Handles a task. " * 60) for number in range(16)]
    write_own("settings.json", {"disabledSkills": ["disabled"]})
    stage = Setup((whole, last, long, hidden, write_skill(tmp_path, "disabled"), *crowd))

    listing = capture_listing(HARNESS.open(), stage, timeout=PATIENCE)

    found = [describe(listing, skill) for skill in stage.skills[:5]]
    assert [each.status for each in found] == ["full", "name_only", "absent", "absent", "absent"]
    for each, words in zip(found[1:], ["budget", "1,024", "disable-model-invocation", "disabledSkills"], strict=True):
        assert words in each.cause
    assert server.requests == []

    key, value = found[1].cure.split("--client-option ")[1].split()[0].rstrip(".").split("=")
    run_session(HARNESS.open(**{key: value}), stage, Request("Hello", timeout=PATIENCE))
    sent = server.requests[0].listing
    assert (sent[whole.name], sent[last.name]) == (found[0].shown, last.description)
    assert {"long", "hidden", "disabled"}.isdisjoint(sent)


@real_client
def test_it_keeps_the_users_model_and_none_of_their_hooks_servers_or_consents(server, monkeypatch, tmp_path):
    HARNESS.connect(server.url, monkeypatch)
    touched = tmp_path / "touched"
    touched.mkdir()
    hook = {"type": "command", "bash": f"touch {touched}/hook"}
    write_own("settings.json", {"model": "own-model", "hooks": {"sessionStart": [hook]}})
    write_own("mcp-config.json", {"mcpServers": {"own": {"command": "touch", "args": [f"{touched}/mcp"]}}})
    write_own("copilot-instructions.md", "ONLY-IN-HOME")
    monkeypatch.setenv("COPILOT_ALLOW_ALL", "true")
    monkeypatch.setenv("GH_TOKEN", "ONLY-IN-HOME")
    before = sorted((Path.home() / ".copilot").rglob("*"))
    server.script = turns([RunCommand("touch in-folder"), RunCommand("echo token=$GH_TOKEN.")], RunCommand("ls"))

    session = run_session(replace(HARNESS, model=None).open(), Setup(), Request("Hello", timeout=PATIENCE))

    assert (session.failure, server.requests[0].model) == (None, "own-model")
    *first, listed = server.requests[-1].results
    assert any("token=." in result for result in first)
    assert "in-folder" not in listed
    assert not any("ONLY-IN-HOME" in request.text for request in server.requests)
    assert list(touched.iterdir()) == []
    assert sorted((Path.home() / ".copilot").rglob("*")) == before


@real_client
def test_confined_work_can_search_and_use_temporary_files_but_sees_no_key(server, monkeypatch):
    HARNESS.connect(server.url, monkeypatch)
    # The search tool is in Copilot's cache, which many users reach through a link.
    cache = Path(os.environ["COPILOT_PKG_CACHE_HOME"])
    cache.mkdir(parents=True, exist_ok=True)
    (Path.home() / "linked-cache").symlink_to(cache)
    monkeypatch.setenv("COPILOT_PKG_CACHE_HOME", str(Path.home() / "linked-cache"))
    client = HARNESS.open()
    if reason := client.missing_sandbox():
        HARNESS.without_sandbox(reason)
    server.script = turns(RunCommand("env > $TMPDIR/env && cp $TMPDIR/env seen.txt; cat seen.txt"), ListFiles())

    session = run_session(client, Setup(), Request("Work", kind="run", timeout=PATIENCE))

    variables, found = server.requests[-1].results
    assert (session.failure, "PATH=" in variables, "dummy-key" in variables) == (None, True, False)
    assert "seen.txt" in found


def test_a_project_switches_on_the_plugins_of_its_own_marketplace(tmp_path):
    plugin = write_plugin(tmp_path / "market/office", {}, name="office", manifest="plugin.json")
    settings = {
        "extraKnownMarketplaces": {"team": {"source": {"source": "directory", "path": "./market"}}},
        "enabledPlugins": {"office@team": True, "idle@team": False, "gone@elsewhere": True},
    }
    listing = {"plugins": [{"name": "office", "source": "./office"}]}
    write_files(
        tmp_path, {".github/copilot/settings.json": settings, "market/.github/plugin/marketplace.json": listing}
    )

    parts = of_project(tmp_path, PluginFinder(plugin_manifests()), run_hooks=False)

    assert [each.root for each in parts.plugins] == [plugin]
    assert (parts.files, parts.left_out) == ({}, ["the plugin gone@elsewhere, which is not installed"])


def test_the_private_home_names_the_account_and_holds_no_credential(tmp_path):
    account = {"host": "https://github.example", "login": "me"}
    write_own("config.json", {"lastLoggedInUser": account, "copilotTokens": {"me": "SECRET"}, "trustedFolders": ["/"]})
    write_own("settings.json", {"effortLevel": "low", "proxyUrl": "http://me:SECRET@proxy.example"})
    write_own("providers.json", {"apiKey": "SECRET"})
    home = CopilotUser.read({"effortLevel": "high"})

    variables = home.install(tmp_path, {}) | home.lend_login(tmp_path)

    written = {file.name: json.loads(file.read_text()) for file in Path(variables["COPILOT_HOME"]).iterdir()}
    assert "SECRET" not in json.dumps(written)
    assert written["config.json"] == {"lastLoggedInUser": account, "loggedInUsers": [account]}
    assert written["settings.json"]["effortLevel"] == "high"
    assert variables["COPILOT_PROVIDERS_CONFIG"] == str(Path.home() / ".copilot/providers.json")
    assert variables["GH_CONFIG_DIR"].startswith(str(Path.home()))
    assert "proxy.example" in variables["HTTPS_PROXY"]


@pytest.mark.parametrize(
    ("options", "words"), [({"disableAllHooks": "false"}, "no option"), ({"SKILL_CHAR_BUDGET": "lots"}, "a number")]
)
def test_a_wrong_option_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        CopilotUser.read(options)


@pytest.mark.skipif(sys.platform != "linux", reason="the packages are for Linux")
def test_a_missing_sandbox_names_its_packages(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda program, path: None if program == "slirp4netns" else program)
    assert missing_sandbox().endswith("Install these packages: slirp4netns.")
