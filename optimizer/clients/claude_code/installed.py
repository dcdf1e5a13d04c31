"""Finds the plugins that a settings file switches on or off, in Claude Code's records of what is installed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optimizer.clients.claude_code.settings import config_folder, read_object
from optimizer.clients.parts import Parts, switched_plugins
from optimizer.clients.settings import objects_at, table_at
from optimizer.skills.plugins import MARKETPLACE_FILE, Plugin, PluginFinder


def plugins_of(settings: Mapping[str, Any], home: Path, project: Path | None, finder: PluginFinder) -> Parts:
    records = config_folder(home) / "plugins"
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
