"""Stages a plugin so that Claude Code lists all of it, and starts none of it."""

import json
from pathlib import Path
from typing import Any

from optimizer.clients.hooks import Hooks, opening_hooks, plugin_hook_tables
from optimizer.clients.parts import Content, Parts, defused_prompts, files_in, helper_files, links_out, parts_left_out
from optimizer.clients.settings import table_at
from optimizer.skills.copy import defused_text
from optimizer.skills.plugins import Manifest, Plugin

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
