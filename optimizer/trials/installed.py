"""Finds the skills that are installed for this user and this folder, for a command that was given no path."""

import os
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.clients.registry import AGENT_CLIS, parts_reader, plugin_manifests
from optimizer.skills.plugins import PluginFinder


def installed_skills(project: Path | None = None) -> dict[Path, set[str]]:
    """The folder of each skill that an agent CLI would find if started here or in `project`, with the CLIs that would.

    The project's come first. A skill that cannot be read is among them.
    """
    finder, found = PluginFinder(plugin_manifests(), None), dict[str, tuple[Path, set[str]]]()
    above = _project_folders(project or Path.cwd())
    for client in AGENT_CLIS:
        reader = parts_reader(client)
        projects = [reader.of_project(folder, finder, run_hooks=False) for folder in above]
        off = [plugin for parts in projects for plugin in parts.plugins_off]
        for parts in (*projects, reader.of_user(Path.home(), finder)):
            of_plugins = (folder for plugin in parts.plugins if plugin not in off for folder in plugin.skill_folders)
            for folder in (*parts.skills, *of_plugins):
                found.setdefault(os.path.realpath(folder), (folder, set()))[1].add(client)
    return dict(sorted(found.values(), key=lambda each: (not each[0].is_relative_to(above[-1]), each[0])))


def none_installed(project: Path | None = None) -> InputError:
    where = project or Path.cwd()
    return InputError(f"No skill is installed for you or for {where}.", "Give a folder that holds skills, such as `.`.")


def _project_folders(start: Path) -> list[Path]:
    """The folder, and those above it up to the top of its repository."""
    above = [start.resolve(), *start.resolve().parents]
    return above[: next((at for at, folder in enumerate(above) if (folder / ".git").exists()), 0) + 1]
