"""Finds the skills that are installed for this user and this folder, for a command that was given no path."""

import os
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.clients.registry import AGENT_CLIS, parts_reader, plugin_manifests
from optimizer.skills.plugins import PluginFinder


def installed_skill_folders(clients: Sequence[str] = AGENT_CLIS) -> list[Path]:
    """The folder of each skill that one of these agent CLIs would find if started here, even if it cannot be read.

    The project's come first. Raises `InputError` if there is none.
    """
    finder, found = PluginFinder(plugin_manifests(), None), dict[str, Path]()
    for reader in map(parts_reader, clients):
        projects = [reader.of_project(folder, finder, run_hooks=False) for folder in _project_folders()]
        off = [plugin for project in projects for plugin in project.plugins_off]
        for parts in (*projects, reader.of_user(Path.home(), finder)):
            of_plugins = (folder for plugin in parts.plugins if plugin not in off for folder in plugin.skill_folders)
            for folder in (*parts.skills, *of_plugins):
                found.setdefault(os.path.realpath(folder), folder)
    if not found:
        raise InputError(
            f"No skill is installed for you or for {Path.cwd()}.", "Give a folder that holds skills, such as `.`."
        )
    top = _project_folders()[-1]
    return sorted(found.values(), key=lambda folder: (not folder.is_relative_to(top), folder))


def _project_folders() -> list[Path]:
    """The current folder, and those above it up to the top of its repository."""
    here = Path.cwd().resolve()
    above = [here, *here.parents]
    return above[: next((at for at, folder in enumerate(above) if (folder / ".git").exists()), 0) + 1]
