"""What Codex takes from the user's home, a project and a plugin."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.clients.codex import FACTS
from optimizer.clients.codex.commands import command_skills
from optimizer.clients.codex.plugins import HOOKS, MANIFEST
from optimizer.clients.codex.settings import read_toml, toml_text
from optimizer.clients.codex.user import CodexUser, skill_files, users_folder
from optimizer.clients.environment import version_numbers
from optimizer.clients.hooks import hook_tables, opening_hooks, plugin_hook_tables
from optimizer.clients.parts import (
    Content,
    Parts,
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
from optimizer.clients.settings import SettingsTable, picked, read_each, strings_in, table_at
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.plugins import Manifest, Plugin, PluginFinder

_CONFIG, _PROJECT_HOOKS = ".codex/config.toml", ".codex/hooks.json"
_KEPT_SETTINGS = (
    *("instructions", "developer_instructions", "personality", "project_doc_max_bytes"),
    *("features.omit_skill_descriptions", "skills.bundled", "skills.include_instructions", "skills.max_context_tokens"),
)
"""These change the listing or the instructions, and name no file."""
_KEPT_OF_SUBAGENT = ("name", "description", "developer_instructions", "nickname_candidates")
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_PLUGIN_PROGRAMS = {"MCP servers": ("mcpServers", ".mcp.json", "mcp.json"), "apps": ("apps", ".app.json")}


def of_user(home: Path, finder: PluginFinder) -> Parts:
    folder = users_folder(home)
    config = read_toml(folder / "config.toml")
    switched_off = CodexUser(folder, config).disabled_skills
    files = [*skill_files(folder / "skills"), *skill_files(home / ".agents/skills")]
    skills = [file.parent for file in files if file.resolve() not in switched_off]
    switched = _plugins_of(config, folder, finder)
    subagents, unread = _subagents(own_files(folder, "agents/**/*.toml", ".codex"))
    return Parts(skills, switched.plugins, commands=subagents, left_out=[*switched.left_out, *unread])


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    """A trial has these as Codex does in a project that the user has trusted."""
    own = root / ".codex"
    readable, broken = read_each(files_named(root, [_CONFIG]), read_toml)
    config = readable.get(_CONFIG, {})
    kept, instructions = _kept_settings(root, config)
    files: dict[str, Content] = dict(instructions)
    if kept:
        files[_CONFIG] = toml_text(kept).encode()
    hooks = opening_hooks([*hook_tables(root, [root / _PROJECT_HOOKS]), config.get("hooks")], run_hooks=run_hooks)
    files |= hooks.as_file(_PROJECT_HOOKS)
    subagents, unread = _subagents(files_in(root, [own / "agents"], ".toml"))
    switched = _plugins_of(config, users_folder(Path.home()), finder)
    read = (*FACTS.instruction_files, _CONFIG, _PROJECT_HOOKS, ".codex/agents")
    left_out = [*broken, *hooks.left_out, *unread, *switched.left_out]
    left_out += links_out(root, (root / name for name in read))
    if others := [key for key, value in config.items() if kept.get(key) != value and key not in ("hooks", "plugins")]:
        left_out.append(f"the settings for {', '.join(others)} in {_CONFIG}")
    if any(own.glob("rules/*.rules")):
        left_out.append("the command rules in .codex/rules")
    skills = [file.parent for folder in FACTS.skill_folders for file in skill_files(root / folder)]
    scripts = files_in(root, [own / "hooks", own / "scripts"]) | hooks.scripts(root)
    return replace(switched, skills=skills, files=files, commands=subagents, work_files=scripts, left_out=left_out)


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    if (manifest := _manifest_of(plugin)) is None:
        return None
    root = plugin.root
    if is_portable(plugin):
        skills, commands = skills_in([root / "skills"]), []
    else:
        skills = [folder for folder in plugin.declared("skills", manifest) if folder != root] or [root / "skills"]
        commands = plugin.declared("commands", manifest) or [root / "commands"]
    staged = {"name": plugin.name, "skills": [folder.relative_to(root).as_posix() for folder in skills]}
    # Codex drops every link as it installs a plugin, where a staged copy would have the file.
    real, names = root.resolve(), ((folder / SKILL_FILE).relative_to(root) for folder in plugin.skill_folders)
    staged["dropped"] = [name.as_posix() for name in names if (real / name).resolve() != real / name]
    hooks = opening_hooks(plugin_hook_tables(plugin, manifest, [HOOKS]), run_hooks=run_hooks)
    return Parts(
        files={MANIFEST: json.dumps(staged).encode(), **hooks.as_file(HOOKS)},
        commands=command_skills(root, commands),
        work_files=helper_files(plugin, [root / HOOKS]) | hooks.scripts(root),
        left_out=[*hooks.left_out, *parts_left_out([root], manifest, _PLUGIN_PROGRAMS)],
    )


def instruction_names(root: Path, users_config: Mapping[str, Any]) -> list[str]:
    """The names under which Codex looks for a project's instructions, in order."""
    readable, _ = read_each(files_named(root, [_CONFIG]), read_toml)
    config = {**users_config, **readable.get(_CONFIG, {})}
    return ["AGENTS.override.md", "AGENTS.md", *strings_in(config.get("project_doc_fallback_filenames"))]


def _manifest_of(plugin: Plugin) -> Manifest | None:
    """A `plugin.json` at the root counts only if it is in the format that clients share."""
    paths = [path for path in FACTS.plugin_manifests if path != "plugin.json" or is_portable(plugin)]
    return next((plugin.manifests[path] for path in paths if path in plugin.manifests), None)


def _kept_settings(root: Path, config: Mapping[str, Any]) -> tuple[SettingsTable, dict[str, Path]]:
    """What a trial keeps of a project's config.toml, and the instruction files, some of which that file names."""
    kept, names = picked(config, _KEPT_SETTINGS), list(FACTS.instruction_files)
    if isinstance(fallbacks := config.get("project_doc_fallback_filenames"), list):
        plain = [name for name in map(str, fallbacks) if _PLAIN_NAME.fullmatch(name.removeprefix("."))]
        kept["project_doc_fallback_filenames"] = plain
        names += plain
    files = files_named(root, names, ".md")
    named = (root / ".codex" / str(config.get("model_instructions_file"))).resolve()
    if named.is_relative_to(root.resolve()) and named.suffix in (".md", ".txt") and named.is_file():
        kept["model_instructions_file"] = "instructions.md"
        files[".codex/instructions.md"] = named
    return kept, files


def _subagents(files: Mapping[str, Path]) -> tuple[dict[str, bytes], list[str]]:
    """A subagent's file may hold any setting, so all but its texts is left out."""
    readable, unread = read_each(files, read_toml)
    return {name: toml_text(picked(each, _KEPT_OF_SUBAGENT)).encode() for name, each in readable.items()}, unread


def _plugins_of(config: Mapping[str, Any], folder: Path, finder: PluginFinder) -> Parts:
    """The plugins that a config.toml switches on and off, from the cache in CODEX_HOME."""

    def find(key: str) -> Plugin | None:
        name, _, marketplace = key.partition("@")
        plain = _PLAIN_NAME.fullmatch(name) and _PLAIN_NAME.fullmatch(marketplace)
        versions = list(filter(Path.is_dir, folder.glob(f"plugins/cache/{marketplace}/{name}/*"))) if plain else []
        return finder.plugin_at(max(versions, key=_version_order)) if versions else None

    keys = table_at(config, "plugins")
    return switched_plugins({key: table_at(keys, key).get("enabled", True) for key in keys}, find)


def _version_order(folder: Path) -> tuple[bool, tuple[int, ...]]:
    return folder.name == "local", version_numbers(folder.name)
