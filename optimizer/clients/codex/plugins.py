"""Gives Codex the staged plugins, with nothing put in CODEX_HOME, which may be the user's own.

Codex's plugin feature stays off: it loads only from that folder, and clones a marketplace as it starts. Instead each
skill is linked into the private HOME. Codex finds the manifest above the link's target, and lists the skill as it does
an installed plugin's: with the same prefix, in the same order and with as long a path.
"""

import os
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from optimizer.clients.environment import link_to
from optimizer.clients.protocol import StagedPlugin, StagedSkill, Task
from optimizer.clients.settings import objects_at, read_settings
from optimizer.skills.model import SKILL_FILE

MANIFEST = ".codex-plugin/plugin.json"
COMMAND_SKILLS = ".codex-plugin/migrated-command-skills"
HOOKS = "hooks/hooks.json"


def link_skills(task: Task, skills_folder: Path) -> None:
    """Link each skill that Codex would load from a staged plugin into a folder where it looks for skills.

    Where that folder is not there yet, it becomes a link to a plugin's own. Thousands of skills then need one link.
    """
    folders: list[tuple[StagedPlugin, Path]] = []
    for plugin in task.plugins:
        manifest = read_settings(plugin.root / MANIFEST)
        roots, dropped = ([plugin.root / path for path in manifest[key]] for key in ("skills", "dropped"))
        if roots and not (dropped or skills_folder.exists() or (roots[0] / SKILL_FILE).exists()):
            link_to(roots.pop(0), skills_folder)
        files = [*_files_under(roots, task.skills), *sorted((plugin.root / COMMAND_SKILLS).glob(f"*/{SKILL_FILE}"))]
        folders += ((plugin, file.parent) for file in files if file not in dropped)
    for plugin, folder in folders:
        link = skills_folder / folder.name
        while link.exists():
            link = link.with_name(f"{plugin.name}-{link.name}")
        link_to(folder, link)


def plugin_hooks(task: Task) -> dict[str, list[Any]]:
    """The staged plugins' hooks, by event, with the variables that Codex gives the hooks of an installed plugin."""
    events: dict[str, list[Any]] = {}
    for plugin in task.plugins:
        data = task.scratch / "plugin-data" / plugin.name
        data.mkdir(parents=True)
        values = {"PLUGIN_ROOT": str(plugin.root), "PLUGIN_DATA": str(data)}
        values |= {f"CLAUDE_{name}": value for name, value in values.items()}
        for event, groups in read_settings(plugin.root / HOOKS).get("hooks", {}).items():
            for group in groups:
                runs = (hook for hook in objects_at(group, "hooks") if isinstance(hook.get("command"), str))
                hooks = [hook | {"command": _with_variables(hook["command"], values)} for hook in runs]
                events.setdefault(event, []).append(group | {"hooks": hooks})
    return events


def listed_name(skill: StagedSkill) -> str:
    return f"{skill.plugin}:{skill.stated_name}" if skill.plugin else skill.stated_name


def staged_names(listed: Iterable[str], skills: Sequence[StagedSkill]) -> dict[str, str]:
    """The `name` of the staged skill behind each of the names that Codex has `listed`, where there is one.

    A bare name is never a plugin's skill. But a loose skill has a prefix if the project around it is itself a plugin.
    """
    names = {listed_name(skill): skill.name for skill in skills}
    found = ((name, names.get(name) or names.get(name.partition(":")[2])) for name in listed)
    return {name: staged for name, staged in found if staged}


def _files_under(roots: Sequence[Path], skills: Sequence[StagedSkill]) -> list[Path]:
    starts = tuple(f"{root}{os.sep}" for root in roots)
    return [skill.path for skill in skills if str(skill.path).startswith(starts)] if roots else []


def _with_variables(command: str, values: dict[str, str]) -> str:
    for name, value in values.items():
        command = command.replace(f"${{{name}}}", value)
    return f"export {shlex.join(f'{name}={value}' for name, value in values.items())}; {command}"
