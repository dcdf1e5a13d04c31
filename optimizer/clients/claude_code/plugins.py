"""Finds the plugins that settings switch on or off, and stages one so that Claude Code lists it and starts nothing."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optimizer.clients.claude_code.settings import read_object, users_folder
from optimizer.clients.hooks import Hooks, opening_hooks, plugin_hook_tables
from optimizer.clients.parts import (
    Content,
    Parts,
    defused_prompts,
    files_in,
    helper_files,
    links_out,
    parts_left_out,
    switched_plugins,
)
from optimizer.clients.settings import objects_at, table_at
from optimizer.skills.copy import defused_text
from optimizer.skills.plugins import MARKETPLACE_FILE, Manifest, Plugin, PluginFinder

MANIFEST = ".claude-plugin/plugin.json"

_HOOKS_FILE = "hooks/hooks.json"
LISTED = {"commands": ".md", "agents": ".md", "workflows": ".js"}
"""The ending of the files that are listed beside skills, by their usual folder, which is also their manifest key."""
_ACTING = {
    "MCP servers": ("mcpServers", ".mcp.json"),
    "language servers": ("lspServers", ".lsp.json"),
    "monitors": ("monitors", "monitors"),
    "output styles": ("outputStyles", "output-styles"),
    "settings": ("settings", "settings.json"),
    "programs in bin/": ("", "bin"),
    "options": ("userConfig",),
    "dependencies": ("dependencies",),
}
"""The manifest key and any usual path of each part that is never staged."""
_DETAILS = {"version": str, "description": str, "author": dict, "repository": str, "license": str, "keywords": list}
"""These do not reach the model. But one of another type can stop the plugin from loading, in a trial too."""


def plugins_of(settings: Mapping[str, Any], home: Path, project: Path | None, finder: PluginFinder) -> Parts:
    """The plugins that these settings switch on and off, from Claude Code's records of what is installed."""
    records = users_folder(home) / "plugins"
    installed = table_at(read_object(records / "installed_plugins.json"), "plugins")
    marketplaces = {**table_at(settings, "extraKnownMarketplaces"), **read_object(records / "known_marketplaces.json")}
    switches = table_at(settings, "enabledPlugins")
    return switched_plugins(
        {key: is_on for key, is_on in switches.items() if not key.endswith(("@builtin", "@inline", "@skills-dir"))},
        lambda key: _find(
            key, _install_for(objects_at(installed, key), project), marketplaces, project or home, finder
        ),
    )


def _install_for(installs: list[dict[str, Any]], project: Path | None) -> dict[str, Any]:
    """A plugin may be installed in several versions. The project's own comes first, and then the user's."""
    return min(installs, key=lambda each: (each.get("projectPath") != str(project), "projectPath" in each), default={})


def _find(
    key: str, install: Mapping[str, Any], marketplaces: Mapping[str, Any], base: Path, finder: PluginFinder
) -> Plugin | None:
    """A plugin is loaded from its installed copy, unless its marketplace is a folder that the user keeps."""
    name, _, marketplace_name = key.rpartition("@")
    marketplace = table_at(marketplaces, marketplace_name)
    source = table_at(marketplace, "source")
    location = base / str(marketplace.get("installLocation") or source.get("path") or "")
    entries = objects_at(read_object(location / MARKETPLACE_FILE), "plugins") if marketplace else []
    declared = table_at(install, "entryDeclarations")
    declared = {"name": name, "source": declared.get("relativeSource"), **declared}
    entry = next((entry for entry in entries if entry.get("name") == name), declared)
    roots = [Path(path)] if isinstance(path := install.get("installPath"), str) else []
    if source.get("source") == "directory" and isinstance(entry.get("source"), str):
        roots.insert(0, location / entry["source"])
    divided = "skills" in entry and entry.get("source") in (".", "./")  # Several entries may share that root.
    return next((finder.plugin_at(root, entry, only_declared=divided) for root in roots if root.is_dir()), None)


def plugin_parts(plugin: Plugin, manifest: Manifest, *, run_hooks: bool) -> Parts:
    root = plugin.root
    hooks = opening_hooks(_hook_tables(plugin, manifest), run_hooks=run_hooks)
    commands, unread = _listed_files(plugin, manifest)
    kept = {key: manifest[key] for key in ("name", "skills", *LISTED) if key in manifest}
    kept |= {key: manifest[key] for key, kind in _DETAILS.items() if not isinstance(manifest.get(key, kind()), kind)}
    if isinstance(manifest.get("commands"), dict):
        kept["commands"], inline, unread_inline = _named_commands(manifest["commands"])
        commands, unread = commands | inline, unread + unread_inline
    files = {MANIFEST: kept} | ({_HOOKS_FILE: hook_settings(hooks)} if hooks.kept else {})
    acting = parts_left_out([root], {**table_at(manifest, "experimental"), **manifest}, _ACTING)
    links = links_out(root, [path for key in LISTED for path in (root / key, *plugin.declared(key, manifest))])
    return Parts(
        files={name: json.dumps(content).encode() for name, content in files.items()},
        commands=commands,
        work_files=_work_files(plugin, hooks, commands),
        left_out=[*hooks.left_out, *acting, *unread, *links],
    )


def hook_settings(hooks: Hooks) -> dict[str, Any]:
    """The kept hooks as a file states them. None may run after compaction, when the agent may have edited a script."""
    kept = dict(hooks.kept)
    if "SessionStart" in kept:
        kept["SessionStart"] = [group | {"matcher": "startup|resume|fork"} for group in kept["SessionStart"]]
    return {"hooks": kept} if kept else {}


def _listed_files(plugin: Plugin, manifest: Manifest) -> tuple[dict[str, Content], list[str]]:
    """A key in the manifest takes the place of the usual folder. A workflow needs a tool that is always refused."""
    sources = [table_at(manifest, "commands", name).get("source") for name in table_at(manifest, "commands")]
    paths = {key: plugin.declared(key, manifest) if key in manifest else [plugin.root / key] for key in LISTED}
    paths["commands"] += plugin.declared("sources", {"sources": sources})
    found = {key: files_in(plugin.root, paths[key], ending) for key, ending in LISTED.items()}
    prompts, unread = defused_prompts(found["commands"] | found["agents"])
    return {**prompts, **found["workflows"]}, unread


def _named_commands(commands: Manifest) -> tuple[dict[str, Any], dict[str, bytes], list[str]]:
    """A manifest's table of commands without their grants, and a defused file for each whose text stands in it."""
    table, files, unread = {}, {}, []
    for number, name in enumerate(commands):
        command, file = table_at(commands, name), f"inline-commands/{number}.md"
        table[name] = {key: command[key] for key in ("source", "description", "argumentHint") if key in command}
        if "source" in command or not isinstance(command.get("content"), str):
            continue
        table[name]["source"] = f"./{file}"
        if (text := defused_text(command["content"], Path(file))) is None:
            unread.append(f"the command {name}, whose frontmatter cannot be read")
        else:
            files[file] = text.encode(errors="replace")
    return table, files, unread


def _hook_tables(plugin: Plugin, manifest: Manifest) -> list[object]:
    """What the manifest names is added to the usual file, which it may name as well."""
    usual = plugin_hook_tables(plugin, {}, [_HOOKS_FILE])
    return [*usual, *(table for table in plugin_hook_tables(plugin, manifest, ()) if table not in usual)]


def _work_files(plugin: Plugin, hooks: Hooks, commands: dict[str, Content]) -> dict[str, Path]:
    """Other files in a folder of commands may be scripts, but a prompt there would be loaded without being defused."""
    root = plugin.root
    loaded = [
        root / path for path in (_HOOKS_FILE, *commands, *(path for _, *paths in _ACTING.values() for path in paths))
    ]
    for key, ending in LISTED.items():
        loaded += files_in(root, [root / key, *plugin.declared(key)], ending).values()
    scripts = {name: file for name, file in hooks.scripts(root).items() if not name.startswith("bin/")}
    return helper_files(plugin, loaded) | scripts
