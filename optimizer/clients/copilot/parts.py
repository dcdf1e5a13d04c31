"""What Copilot CLI takes from the user's home, a project and a plugin."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from optimizer.clients.copilot import FACTS
from optimizer.clients.copilot.user import PROJECT_HOOKS, users_folder, users_settings
from optimizer.clients.environment import expand_home
from optimizer.clients.hooks import OPENING_EVENTS, hook_tables, opening_hooks, plugin_hook_tables
from optimizer.clients.instructions import with_imports
from optimizer.clients.parts import (
    Parts,
    defused_prompts,
    files_in,
    files_named,
    helper_files,
    is_portable,
    links_out,
    own_files,
    parts_left_out,
    skills_in,
    switched_plugins,
)
from optimizer.clients.settings import SettingsTable, merged, objects_at, picked, read_each, strings_in, table_at
from optimizer.skills.plugins import Manifest, Plugin, PluginFinder

_EVENTS = (*OPENING_EVENTS, "sessionStart", "userPromptSubmitted")

_PROJECT_SKILLS = (".github/skills", ".agents/skills", ".claude/skills")
INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md", ".github/copilot-instructions.md")
_INSTRUCTION_FOLDERS = (".github/instructions", ".claude/rules")
_PROMPT_FOLDERS = (".github/agents", ".claude/agents", ".claude/commands")
_SCRIPT_FOLDERS = (".github/hooks", ".claude/hooks", ".claude/scripts")
_SETTINGS_FILES = tuple(
    f"{folder}/{name}" for folder in (".claude", ".github/copilot") for name in ("settings.json", "settings.local.json")
)
_PLUGIN_SETTINGS = ("enabledPlugins", "extraKnownMarketplaces")
_PROJECT_PROGRAMS = {
    "MCP servers": (".mcp.json", ".github/mcp.json"),
    "language servers": (".github/lsp.json",),
    "extensions": (".github/extensions",),
}

_MANIFEST, _PLUGIN_HOOKS = ".plugin/plugin.json", "hooks.json"
_PORTABLE_FOLDER = "com.github.copilot"
"""Where a plugin in the format that clients share keeps what is for Copilot CLI alone."""
_HOOK_FILES = (_PLUGIN_HOOKS, "hooks/hooks.json")
_PLUGIN_PROGRAMS = {
    "MCP servers": ("mcpServers", ".mcp.json", "mcp.json", ".github/mcp.json"),
    "language servers": ("lspServers", ".lsp.json", "lsp.json", ".github/lsp.json"),
    "extensions": ("extensions", "extensions"),
}


def of_user(home: Path, finder: PluginFinder) -> Parts:
    folder = users_folder(home)
    settings = users_settings(folder)
    shared = [] if os.environ.get("COPILOT_HOME") else [home / ".agents/skills"]
    added = [*strings_in(settings.get("skillDirectories")), *os.environ.get("COPILOT_SKILLS_DIRS", "").split(",")]
    folders = [folder / "skills", *shared, *map(expand_home, filter(None, added))]
    subagents, unread = defused_prompts(own_files(folder, "agents/**/*.md", ".github"))
    switches = {_key(each): each.get("enabled", True) for each in objects_at(settings, "installedPlugins")}
    switched = _plugins_of(switches | dict(table_at(settings, "enabledPlugins")), settings, home, finder)
    return Parts(
        _skills(folders, settings), switched.plugins, commands=subagents, left_out=[*unread, *switched.left_out]
    )


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    """No settings file is staged. Outside its terminal interface, none changes the listing but by its plugins."""
    settings, broken = read_each(files_named(root, _SETTINGS_FILES))
    whole = merged(*settings.values())
    tables = hook_tables(root, sorted(root.glob(".github/hooks/*.json")))
    tables += [each.get("hooks") for each in settings.values()]
    hooks = opening_hooks([] if whole.get("disableAllHooks") else tables, _EVENTS, run_hooks=run_hooks)
    # Copilot CLI follows no import out of the project, so none is missed.
    instructions, _ = with_imports(root, files_in(root, _under(root, INSTRUCTIONS + _INSTRUCTION_FOLDERS), ".md"))
    commands, unread = defused_prompts(files_in(root, _under(root, _PROMPT_FOLDERS), ".md"))
    known = merged(users_settings(users_folder(Path.home())), picked(whole, ["extraKnownMarketplaces"]))
    switched = _plugins_of(table_at(whole, "enabledPlugins"), known, root, finder)
    scripts = files_in(root, _under(root, _SCRIPT_FOLDERS)) | hooks.scripts(root)
    return Parts(
        skills=_skills(_under(root, _PROJECT_SKILLS), known),
        plugins=switched.plugins,
        plugins_off=switched.plugins_off,
        files={**instructions, **hooks.as_file(PROJECT_HOOKS, version=1)},
        commands=commands,
        work_files={name: file for name, file in scripts.items() if not file.match(".github/hooks/*.json")},
        left_out=[*broken, *hooks.left_out, *unread, *switched.left_out, *_not_applied(root, settings)],
    )


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    manifest = next((plugin.manifests[path] for path in FACTS.plugin_manifests if path in plugin.manifests), None)
    if manifest is None:
        return None
    root, own = plugin.root, f"{_PORTABLE_FOLDER}/" if is_portable(plugin) else ""
    places = {
        key: plugin.declared(key, manifest) or list(root.glob(usual))
        for key, usual in {"skills": "skills", "commands": f"{own}commands", "agents": f"{own}agents"}.items()
    }
    named = {key: paths for key, paths in places.items() if paths}
    staged = {key: [f"./{path.relative_to(root).as_posix()}" for path in paths] for key, paths in named.items()}
    prompts = files_in(root, places["commands"] + places["agents"], ".md")
    commands, unread = defused_prompts(prompts)
    tables = plugin_hook_tables(plugin, manifest, [own + name for name in _HOOK_FILES])
    hooks = opening_hooks(tables, _EVENTS, run_hooks=run_hooks)
    programs = parts_left_out([root, root / own], manifest, _PLUGIN_PROGRAMS)
    acting = ["plugin.json", "commands", "agents", *_HOOK_FILES]
    acting += [name for _, *names in _PLUGIN_PROGRAMS.values() for name in names]
    files = {_MANIFEST: json.dumps({"name": plugin.name, **staged}).encode()}
    return Parts(
        files=files | hooks.as_file(_PLUGIN_HOOKS, version=1),
        commands=commands,
        work_files=helper_files(plugin, [*_under(root, acting), *prompts.values()]) | hooks.scripts(root),
        left_out=[*hooks.left_out, *unread, *programs],
    )


def _under(root: Path, names: Iterable[str]) -> list[Path]:
    return [root / name for name in names]


def _not_applied(root: Path, settings: Mapping[str, SettingsTable]) -> Iterator[str]:
    for name, values in settings.items():
        if others := [key for key in values if key not in ("$schema", "hooks", "disableAllHooks", *_PLUGIN_SETTINGS)]:
            yield f"the settings for {', '.join(others)} in {name}"
    for words, names in _PROJECT_PROGRAMS.items():
        yield from (f"the {words} in {name}" for name in names if (root / name).exists())
    yield from links_out(root, _under(root, INSTRUCTIONS + _INSTRUCTION_FOLDERS + _PROMPT_FOLDERS + _SETTINGS_FILES))


def _skills(folders: Iterable[Path], settings: SettingsTable) -> list[Path]:
    return skills_in((folder for folder in folders if not _is_ignored(folder, settings)), nested=True)


def _is_ignored(folder: Path, settings: SettingsTable) -> bool:
    """Whether the user's settings keep Copilot CLI from looking for skills in this folder."""
    return any(folder.is_relative_to(expand_home(path)) for path in strings_in(settings.get("ignoredSkillsLocations")))


def _plugins_of(switches: Mapping[str, object], settings: SettingsTable, base: Path, finder: PluginFinder) -> Parts:
    """The plugins that are switched on and off. Paths start from `base`."""
    switched = switched_plugins(switches, lambda key: _find_plugin(key, settings, base, finder))
    return replace(switched, plugins=[each for each in switched.plugins if not _is_ignored(each.root, settings)])


def _find_plugin(key: str, settings: SettingsTable, base: Path, finder: PluginFinder) -> Plugin | None:
    """A plugin is used where it lies if its marketplace is a folder. Any other has been copied as it was installed."""
    name, _, marketplace = key.partition("@")
    if folder := table_at(settings, "extraKnownMarketplaces", marketplace, "source").get("path"):
        return next((plugin for plugin in finder.listed_in(base / str(folder)) if plugin.name == name), None)
    copies = (each.get("cache_path") for each in objects_at(settings, "installedPlugins") if _key(each) == key)
    return next((finder.plugin_at(Path(str(path))) for path in copies if path), None)


def _key(installed: Manifest) -> str:
    return "@".join(str(installed[key]) for key in ("name", "marketplace") if installed.get(key))
