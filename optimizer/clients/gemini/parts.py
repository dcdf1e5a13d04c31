"""What Gemini CLI takes from the user's home, a project and an extension, which is its kind of plugin.

Gemini CLI acts on whatever settings it finds, so each file is cut down to the keys that are known to be harmless.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.gemini.settings import MANIFEST
from optimizer.clients.gemini.user import SETTINGS_FILE, users_home, users_settings
from optimizer.clients.hooks import hook_tables, opening_hooks
from optimizer.clients.instructions import is_plain_text, name_in, with_imports
from optimizer.clients.parts import (
    Content,
    Parts,
    defused_prompts,
    files_in,
    files_named,
    helper_files,
    own_files,
    settings_left_out,
    skills_in,
)
from optimizer.clients.settings import (
    SettingsTable,
    merged,
    nested,
    picked,
    read_each,
    read_settings,
    strings_in,
    value_at,
)
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import SKILL_FILE
from optimizer.skills.plugins import Plugin, PluginFinder

_SKILL_FOLDERS = (".agents/skills", ".gemini/skills")
_CONTEXT_FILE = "GEMINI.md"
_SUBAGENTS = "agents/[!_]*.md"
_HOOKS_FILE = "hooks/hooks.json"
_HOOK_EVENTS = ("SessionStart", "BeforeAgent")
_HOOK_SCRIPTS = (".gemini/hooks", ".gemini/scripts")

_PROJECT_KEYS = (
    *("skills.enabled", "skills.disabled", "experimental.enableAgents", "hooksConfig.disabled"),
    *("context.importFormat", "context.includeDirectoryTree"),
    *("context.fileFiltering.respectGitIgnore", "context.fileFiltering.respectGeminiIgnore"),
)
# Each of these keys would change a session in daily use, and is named where it is set.
_PROJECT_KEYS_LEFT_OUT = {
    "the MCP servers": ("mcpServers", "mcp"),
    "the tool settings and permissions": ("tools", "policyPaths", "general.defaultApprovalMode"),
    "the model settings": ("model", "modelConfigs"),
    "the other folders": ("context.includeDirectories",),
    "the subagent settings": ("agents",),
}
_EXTENSION_KEYS_LEFT_OUT = {
    "the MCP servers": ("mcpServers",),
    "the excluded tools": ("excludeTools",),
    "the variables": ("settings",),
}
_LOCAL_SUBAGENT_KEYS = {
    *("kind", "name", "description", "display_name", "tools", "mcp_servers"),
    *("model", "temperature", "max_turns", "timeout_mins"),
}

_EXTENSION_NAME = re.compile(r"[a-zA-Z0-9-]+")
# The client also looks for these names beside the user's login, and fills in any `$VARIABLE` in them.
_CONTEXT_NAME = re.compile(r"(?!/|.*\.\.)[\w./ -]+")


def of_user(home: Path, finder: PluginFinder) -> Parts:
    home = users_home(home)
    subagents, unread = _subagents(own_files(home / ".gemini", _SUBAGENTS, ".gemini"))
    return Parts(
        skills=skills_in(home / folder for folder in _SKILL_FOLDERS),
        plugins=[plugin for plugin, rules in _extensions(home, finder) if _switch(rules, home) is not False],
        commands=subagents,
        left_out=[f"~/{phrase}" for phrase in unread],
    )


def of_project(root: Path, finder: PluginFinder, *, run_hooks: bool) -> Parts:
    readable, broken = read_each(files_named(root, [SETTINGS_FILE]))
    own = readable.get(SETTINGS_FILE, {})
    named = value_at(own, "context.fileName")
    names, refused = _context_names(named or value_at(users_settings({}), "context.fileName"))
    hooks = opening_hooks([own.get("hooks")], _HOOK_EVENTS, run_hooks=run_hooks)
    checked = {"hooks": hooks.kept, "context.fileName": named and names}
    # Any other import is in the project's copy, or else Gemini CLI itself refuses it.
    instructions, _ = with_imports(root, files_named(root, [*names, _CONTEXT_FILE]))
    files: dict[str, Content] = dict(instructions)
    if kept := merged(picked(own, _PROJECT_KEYS), nested({key: value for key, value in checked.items() if value})):
        files[SETTINGS_FILE] = json.dumps(kept).encode()
    subagents, unread = _subagents(files_in(root, sorted(root.glob(f".gemini/{_SUBAGENTS}"))))
    switches = _project_switches(root, finder)
    return Parts(
        plugins=[plugin for plugin, is_on in switches.items() if is_on],
        plugins_off=[plugin for plugin, is_on in switches.items() if is_on is False],
        skills=skills_in(root / folder for folder in _SKILL_FOLDERS),
        files=files,
        commands=subagents,
        work_files=files_in(root, (root / folder for folder in _HOOK_SCRIPTS)) | hooks.scripts(root),
        left_out=[
            *broken,
            *settings_left_out(own, _PROJECT_KEYS_LEFT_OUT, SETTINGS_FILE),
            *hooks.left_out,
            *refused,
            *unread,
            *_other_parts(root, ".gemini/"),
            *(f"the variables in {name}" for name in (".gemini/.env", ".env") if (root / name).is_file()),
        ],
    )


def of_plugin(plugin: Plugin, *, run_hooks: bool) -> Parts | None:
    root, manifest = plugin.root, dict(plugin.manifests.get(MANIFEST, {}))
    if not manifest.get("version") or not _EXTENSION_NAME.fullmatch(str(manifest.get("name", ""))):
        return None
    names, refused = _context_names(manifest.get("contextFileName") or _CONTEXT_FILE)
    kept = picked(manifest, ("name", "version", "description")) | {"contextFileName": names}
    loaded = (root / name for name in (MANIFEST, _HOOKS_FILE, "agents", "commands", "policies"))
    helpers = helper_files(plugin, loaded)
    files, not_imported = _extension_instructions(plugin, names, helpers)
    hooks = opening_hooks(hook_tables(root, [root / _HOOKS_FILE]), _HOOK_EVENTS, run_hooks=run_hooks)
    files |= {MANIFEST: json.dumps(kept).encode(), **hooks.as_file(_HOOKS_FILE)}
    subagents, unread = _subagents(files_in(root, sorted(root.glob(_SUBAGENTS))))
    return Parts(
        files=files,
        commands=subagents,
        work_files=helpers | hooks.scripts(root),
        left_out=[
            *settings_left_out(manifest, _EXTENSION_KEYS_LEFT_OUT, MANIFEST),
            *hooks.left_out,
            *refused,
            *not_imported,
            *unread,
            *_other_parts(root, ""),
        ],
    )


def instruction_names(root: Path, users: SettingsTable) -> list[str]:
    """The names of a project's instruction files, by its settings or else by the user's. Gemini CLI reads them all."""
    readable, _ = read_each(files_named(root, [SETTINGS_FILE]))
    names, _ = _context_names(value_at(merged(users, *readable.values()), "context.fileName"))
    return names or [_CONTEXT_FILE]


def _extensions(home: Path, finder: PluginFinder) -> Iterator[tuple[Plugin, list[str]]]:
    """Each installed extension, with its rules: patterns of the folders where it is on or, after a `!`, off."""
    installed = home / ".gemini" / "extensions"
    rules = read_settings(installed / "extension-enablement.json")
    for folder in sorted(installed.glob("*/")):
        origin = read_settings(folder / ".gemini-extension-install.json")
        plugin = finder.plugin_at(Path(str(origin.get("source"))) if origin.get("type") == "link" else folder)
        if plugin and MANIFEST in plugin.manifests:
            yield plugin, list(strings_in(rules.get(str(plugin.manifests[MANIFEST].get("name")))))


def _switch(rules: Sequence[str], folder: Path) -> bool | None:
    """Whether the last rule for this folder switches an extension on. None where there is no such rule."""
    matching = [rule for rule in rules if fnmatchcase(f"{folder.as_posix()}/", rule.removeprefix("!"))]
    return not matching[-1].startswith("!") if matching else None


def _project_switches(root: Path, finder: PluginFinder) -> dict[Plugin, bool | None]:
    """What the user has chosen for each extension in this project, where that is not their choice for all folders."""
    home = users_home(Path.home())
    found = ((plugin, _switch(rules, root), _switch(rules, home)) for plugin, rules in _extensions(home, finder))
    return {plugin: here for plugin, here, usual in found if here != usual}


def _extension_instructions(
    plugin: Plugin, names: Iterable[str], helpers: Mapping[str, Path]
) -> tuple[dict[str, Content], list[str]]:
    """The instruction files with the texts and `helpers` that they import, and a phrase for each other import."""
    texts, others = with_imports(plugin.root, files_named(plugin.root, names))
    skills = {folder / SKILL_FILE for folder in plugin.skill_folders}
    imported = {name for _, file in others if file not in skills and (name := name_in(plugin.root, file))}
    files: dict[str, Content] = {name: file for name, file in texts.items() if not name.lower().startswith("agents/")}
    files |= {name: helpers[name] for name in sorted(imported & helpers.keys())}
    return files, [f"{name}, which an instruction file imports" for name in sorted(imported - helpers.keys())]


def _context_names(named: Any) -> tuple[list[str], list[str]]:
    """The names of instruction files that a trial may use, and a phrase for each of the others."""
    names = list(strings_in(named))
    usable = [name for name in names if _CONTEXT_NAME.fullmatch(name) and is_plain_text(os.path.normpath(name))]
    why = "which is not a Markdown or text file inside the folder"
    return usable, [f"the instruction file {name}, {why}" for name in names if name not in usable]


def _subagents(files: Mapping[str, Path]) -> tuple[dict[str, bytes], list[str]]:
    """The local subagents, defused. A remote one would have the client fetch its address and run its login command."""
    local = {name: file for name, file in files.items() if _is_local_subagent(file)}
    subagents, unread = defused_prompts(local)
    return subagents, [
        *unread,
        *(f"{name}, which is not a valid local subagent" for name in files if name not in local),
    ]


def _is_local_subagent(file: Path) -> bool:
    try:
        return _LOCAL_SUBAGENT_KEYS.issuperset(read_skill_text(file).values)
    except InputError:
        return False


def _other_parts(root: Path, start: str) -> list[str]:
    kinds = {"policies": "the policies in {}", "commands": "the commands in {}, which the model is never shown"}
    return [words.format(start + name) for name, words in kinds.items() if any((root / start / name).glob("**/*.toml"))]
