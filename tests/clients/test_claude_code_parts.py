"""What is taken from a user's, a project's and a plugin's files for Claude Code. No client is started."""

import json
from pathlib import Path

import pytest

from optimizer.clients.claude_code.parts import of_plugin, of_project, of_user
from optimizer.clients.claude_code.user import read_user_setup
from optimizer.skills.plugins import PluginFinder
from tests.support.places import write_files, write_plugin

MANIFEST = ".claude-plugin/plugin.json"
SETTINGS = ".claude/settings.json"


@pytest.fixture
def finder():
    return PluginFinder([MANIFEST])


def user_hash(**settings):
    write_files(Path.home(), {SETTINGS: settings})
    return read_user_setup().hash(model_named=False, effort_named=False)


@pytest.mark.parametrize(
    "bad",
    [
        {"skillListingBudgetFraction": "0.02"},
        {"skillListingBudgetFraction": 2},
        {"skillListingMaxDescChars": 0},
        {"skillListingMaxDescChars": True},
        {"skillOverrides": {"report": "hidden"}},
        {"modelOverrides": ["opus"]},
    ],
    ids=str,
)
def test_one_bad_value_voids_a_settings_file_and_is_named(tmp_path, finder, bad):
    for root in (tmp_path, Path.home()):
        write_files(root, {SETTINGS: {"model": "haiku", **bad}})
    user, parts, [key] = read_user_setup(), of_project(tmp_path, finder, run_hooks=False), bad
    assert (user.model, parts.files) == (None, {})
    assert key in user.notes("9.0.0")[0]
    assert key in parts.left_out[0]


def test_a_bad_effort_is_passed_over_alone():
    settings = {"model": "haiku", "effortLevel": 3, "modelSettings": {"opus": 1, "haiku": {"effortLevel": "low"}}}
    write_files(Path.home(), {SETTINGS: "\ufeff" + json.dumps(settings)})
    assert read_user_setup().file.preferences == {"model": "haiku", "modelSettings": {"haiku": {"effortLevel": "low"}}}


def test_each_preference_counts_in_the_hash_and_daily_use_does_not():
    changes = [
        {"skillListingBudgetFraction": 0.02},
        {"skillListingMaxDescChars": 300},
        {"skillOverrides": {"rotate-api-key": "off"}},
        {"modelOverrides": {"opus": "ours"}},
        {"effortLevel": "low"},
        {"env": {"CLAUDE_CODE_EFFORT_LEVEL": "low"}},
        {"env": {"MAX_THINKING_TOKENS": 0}},
        {"env": {"ENABLE_TOOL_SEARCH": "false"}},
    ]
    assert len({"", *(user_hash(**change) for change in changes)}) == len(changes) + 1
    write_files(Path.home(), {".claude.json": {"skillUsage": {"report": {"usageCount": 3}}}})
    assert user_hash(hooks={"Stop": []}, enabledPlugins={"a@b": True}) == ""


def test_an_edit_to_the_output_style_changes_the_hash():
    hashes = set()
    for text in ("Be brief.", "Be thorough."):
        write_files(Path.home(), {".claude/output-styles/mine.md": text})
        hashes.add(user_hash(outputStyle="mine"))
    assert len(hashes) == 2


def test_the_notes_name_only_what_the_user_has():
    assert read_user_setup().notes("9.0.0") == ()
    records = {"projects": {"/shop": {"mcpServers": {"one": {}}}}}
    write_files(Path.home(), {".claude/rules/a.md": "A", SETTINGS: {"hooks": {"Stop": []}}, ".claude.json": records})
    assert read_user_setup().notes("9.0.0") == ("Trials on Claude Code leave out your rules, hooks, MCP servers.",)


def test_an_old_version_keeps_a_stored_login_in_the_users_own_folder(monkeypatch):
    write_files(Path.home(), {".claude.json": {"oauthAccount": {}}})
    assert [read_user_setup().needs_users_folder(version) for version in ("2.1.99", "2.1.358")] == [True, False]
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-key")
    assert not read_user_setup().needs_users_folder("2.1.99")


def test_only_a_service_that_cannot_cache_past_the_attribution_line_goes_without_it(monkeypatch):
    def attribution(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return read_user_setup().login().get("CLAUDE_CODE_ATTRIBUTION_HEADER")

    gateway = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}
    assert attribution(ANTHROPIC_API_KEY="dummy-key") is attribution(**gateway) is None
    assert attribution(ANTHROPIC_API_KEY="dummy-key", **gateway) == "0"
    assert attribution(CLAUDE_CODE_USE_BEDROCK="1", CLAUDE_CODE_ATTRIBUTION_HEADER="1") == "1"


def test_a_project_keeps_only_harmless_settings(tmp_path, finder):
    variables = {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1", "NODE_OPTIONS": "x", "ENABLE_TOOL_SEARCH": "false"}
    agents_md = {"agents-md@builtin": {"options": {"instructionFiles": "claude-md-and-agents-md"}}}
    settings = {"env": variables, "apiKeyHelper": "x", "language": "Basque", "pluginConfigs": {**agents_md, "a@b": {}}}
    parts = of_project(write_files(tmp_path, {SETTINGS: settings}), finder, run_hooks=True)
    kept = {"env": {"ENABLE_TOOL_SEARCH": "false"}, "language": "Basque", "pluginConfigs": agents_md}
    assert json.loads(parts.files[SETTINGS]) == kept
    assert parts.left_out == [f"the variables in {SETTINGS}"]


def test_what_a_project_takes_from_elsewhere_is_named_and_not_copied(tmp_path, finder):
    write_files(tmp_path, {"CLAUDE.md": "Above.", "other/a.md": "Elsewhere."})
    files = {"web/.claude/skills/a/SKILL.md": "", SETTINGS: {"enabledPlugins": {"gone@market": True}}}
    root = write_files(tmp_path / "shop", files)
    (root / "CLAUDE.md").symlink_to(tmp_path / "other/a.md")
    for name in ("rules", "commands"):
        (root / ".claude" / name).symlink_to(tmp_path / "other")

    parts = of_project(root, finder, run_hooks=False)

    assert (parts.files, parts.commands) == ({}, {})
    assert [phrase.partition(",")[0] for phrase in parts.left_out] == [
        *(str(tmp_path / "CLAUDE.md"), "the plugin gone@market"),
        *(".claude/commands", ".claude/rules", "CLAUDE.md", "the folder web/.claude"),
    ]


def test_a_plugin_is_taken_from_the_installed_copy_that_is_the_users(tmp_path, finder, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path))
    old, own = (write_plugin(tmp_path / version, {"plan": "Plans."}, "travel") for version in ("1", "2"))
    installs = [{"installPath": str(old), "projectPath": "/elsewhere"}, {"installPath": str(own)}]
    records = {"plugins/installed_plugins.json": {"plugins": {"travel@market": installs}}}
    write_files(tmp_path, {**records, "settings.json": {"enabledPlugins": {"travel@market": True}}})
    assert [plugin.root for plugin in of_user(Path.home(), finder).plugins] == [own]


@pytest.mark.parametrize("value", [None, 3, "text", ["text"], {"a": None}, {"a": {"source": 3, "content": 4}}], ids=str)
def test_a_value_of_any_shape_is_read_without_an_error(tmp_path, finder, value):
    keys = ("commands", "agents", "hooks", "skills", "enabledPlugins", "extraKnownMarketplaces", "env", "experimental")
    odd = dict.fromkeys(keys, value)
    write_files(tmp_path, {MANIFEST: {"name": "odd", **odd}, SETTINGS: odd, "hooks/hooks.json": [value]})
    write_files(Path.home(), {".claude/plugins/installed_plugins.json": {"plugins": value}, ".claude.json": [value]})
    assert of_project(tmp_path, finder, run_hooks=True).plugins == []
    assert of_plugin(finder.plugin_at(tmp_path), run_hooks=True).files.keys() == {MANIFEST}


def test_a_new_version_number_changes_nothing_that_is_staged(tmp_path):
    staged = []
    for version in ("1.0.0", "1.1.0"):
        write_files(tmp_path, {MANIFEST: {"name": "travel", "version": version}})
        staged.append(of_plugin(PluginFinder([MANIFEST]).plugin_at(tmp_path), run_hooks=False).files)
    assert staged[0] == staged[1] != {}
