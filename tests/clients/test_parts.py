"""What the agent CLIs' readers of projects, plugins and home folders have in common."""

from pathlib import Path

import pytest

from optimizer.clients.codex.settings import toml_text
from optimizer.clients.registry import parts_reader, plugin_manifests
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.assembly import Assembly
from optimizer.trials.settings import SetupSettings
from tests.support.ledger import NAME, write_skill
from tests.support.places import write_files, write_plugin

SUBAGENT = "---\nname: clerk\ndescription: Keeps the books.\n---\nWork alone.\n"


@pytest.fixture
def finder():
    return PluginFinder(plugin_manifests())


def switch_on_claude_code(home, project, for_user, for_project):
    root = write_plugin(home / "cache/travel", {"plan": "Plans trips."}, "travel")
    installed = {"plugins": {"travel@market": [{"installPath": str(root)}]}}
    write_files(home, {".claude/plugins/installed_plugins.json": installed})
    for folder, is_on in ((home, for_user), (project, for_project)):
        write_files(folder, {".claude/settings.json": {"enabledPlugins": {"travel@market": is_on}}})


def switch_on_codex(home, project, for_user, for_project):
    write_plugin(home / ".codex/plugins/cache/market/travel/1.0.0", {"plan": "Plans trips."}, "travel")
    for folder, is_on in ((home, for_user), (project, for_project)):
        write_files(folder, {".codex/config.toml": toml_text({"plugins": {"travel@market": {"enabled": is_on}}})})


def switch_on_copilot(home, project, for_user, for_project):
    root = write_plugin(home / "cache/travel", {"plan": "Plans trips."}, "travel")
    installed = {"name": "travel", "marketplace": "market", "cache_path": str(root), "enabled": for_user}
    write_files(home, {".copilot/config.json": {"installedPlugins": [installed]}})
    write_files(project, {".github/copilot/settings.json": {"enabledPlugins": {"travel@market": for_project}}})


def switch_on_gemini(home, project, for_user, for_project):
    write_plugin(home / ".gemini/extensions/travel", {"plan": "Plans trips."}, "travel", "gemini-extension.json")
    rules = [f"{'' if is_on else '!'}{folder}/*" for folder, is_on in ((home, for_user), (project, for_project))]
    write_files(home, {".gemini/extensions/extension-enablement.json": {"travel": {"overrides": rules}}})


SWITCHES = {
    "claude-code": switch_on_claude_code,
    "codex": switch_on_codex,
    "copilot": switch_on_copilot,
    "gemini": switch_on_gemini,
}


@pytest.mark.parametrize("for_project", [False, True])
@pytest.mark.parametrize("client", SWITCHES)
def test_a_projects_switch_for_a_plugin_wins_over_the_users(client, for_project):
    project = Path.home() / "shop"
    skill = write_skill(project / "skills")
    SWITCHES[client](Path.home(), project, not for_project, for_project)

    def has_plugin(**settings):
        return "plan" in Assembly([skill], SetupSettings(installed=True, **settings), [client]).found.names

    assert (has_plugin(), has_plugin(project=project)) == (not for_project, for_project)


@pytest.mark.parametrize(
    ("client", "folder"),
    [
        *(("claude-code", ".claude/agents"), ("codex", ".codex/agents"), ("copilot", ".copilot/agents")),
        *(("gemini", ".gemini/agents"), ("opencode", ".config/opencode/agents")),
    ],
)
def test_the_users_subagents_may_be_links_to_another_folder(tmp_path, finder, client, folder):
    write_files(tmp_path, {"clerk.md": SUBAGENT, "clerk.toml": 'description = "Keeps the books."'})
    link = Path.home() / folder
    link.parent.mkdir(parents=True)
    link.symlink_to(tmp_path)
    [staged] = parts_reader(client).of_user(Path.home(), finder).commands.values()
    assert b"Keeps the books." in staged


@pytest.mark.parametrize("text", ["{", "[]"])
@pytest.mark.parametrize(
    ("client", "name"),
    [
        *(("claude-code", ".claude/settings.json"), ("codex", ".codex/config.toml"), ("codex", ".codex/hooks.json")),
        *(("copilot", ".github/copilot/settings.json"), ("copilot", ".github/hooks/start.json")),
        *(("gemini", ".gemini/settings.json"), ("opencode", "opencode.json")),
    ],
)
def test_a_projects_unreadable_settings_are_named(tmp_path, finder, client, name, text):
    parts = parts_reader(client).of_project(write_files(tmp_path, {name: text}), finder, run_hooks=True)
    assert [phrase.partition(",")[0] for phrase in parts.left_out] == [name]


@pytest.mark.parametrize("odd", [None, 3, "text", [3], [{"name": 3, "cache_path": 3}], {"path": 3}], ids=str)
def test_a_users_setting_of_the_wrong_type_hides_no_other_skill(finder, odd):
    home = Path.home()
    copilot = dict.fromkeys(("skillDirectories", "installedPlugins", "ignoredSkillsLocations"), odd)
    copilot |= {"enabledPlugins": {"a@b": True, "3": True}, "extraKnownMarketplaces": {"b": {"source": odd}}}
    link = {"type": "link", "source": odd}
    write_files(home, {".copilot/settings.json": copilot, ".gemini/extensions/a/.gemini-extension-install.json": link})
    skill = write_skill(home / ".agents/skills")
    for client in ("copilot", "gemini"):
        assert parts_reader(client).of_user(home, finder).skills == [skill.folder]


def test_copilot_passes_over_the_folders_that_the_user_ignores(tmp_path, finder):
    home, reader = Path.home(), parts_reader("copilot")
    plugin = write_plugin(home / ".agents/travel", {"plan": "Plans trips."}, "travel")
    settings = {
        "ignoredSkillsLocations": ["~/.agents", str(tmp_path / ".claude/skills")],
        "installedPlugins": [{"name": "travel", "cache_path": str(plugin)}],
    }
    write_files(home, {".copilot/settings.json": settings})
    own, _ = (write_skill(home / name / "skills").folder for name in (".copilot", ".agents"))
    shared, _ = (write_skill(tmp_path / name / "skills").folder for name in (".github", ".claude"))

    user, project = reader.of_user(home, finder), reader.of_project(tmp_path, finder, run_hooks=False)

    assert (user.skills, user.plugins, project.skills) == ([own], [], [shared])


def test_an_extensions_import_is_staged_or_named(tmp_path, finder):
    root = write_plugin(tmp_path, {NAME: "Sums up."}, manifest="gemini-extension.json")
    imports = {"rates.json": "{}", ".env": "KEY=1"}
    write_files(root, imports | {"GEMINI.md": f"@./rates.json @./.env @./skills/{NAME}/SKILL.md"})

    parts = parts_reader("gemini").of_plugin(finder.plugin_at(root), run_hooks=False)

    assert parts.files.keys() == {"gemini-extension.json", "GEMINI.md", "rates.json"}
    assert parts.left_out == [".env, which an instruction file imports"]


def test_a_gemini_hook_gets_the_script_that_it_names(tmp_path, finder):
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": "sh $GEMINI_PROJECT_DIR/.gemini/start.sh"}]}]}
    write_files(tmp_path, {".gemini/settings.json": {"hooks": hooks}, ".gemini/start.sh": "date"})
    assert list(parts_reader("gemini").of_project(tmp_path, finder, run_hooks=True).work_files) == [".gemini/start.sh"]
