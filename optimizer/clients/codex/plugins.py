"""Gives Codex the staged plugins, with nothing put in CODEX_HOME, which may be the user's own.

Codex's plugin feature stays off: it loads only from that folder, and clones a marketplace as it starts. Instead each
skill is linked into the private HOME. Codex finds the manifest above the link's target, and lists the skill as it does
an installed plugin's: with the same prefix, in the same order and with as long a path.
"""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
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
    """Link each skill that Codex would load from a staged plugin into a folder where it looks for skills."""
    for plugin in task.plugins:
        for folder in _skill_folders(plugin, task.skills):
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


def _skill_folders(plugin: StagedPlugin, skills: Sequence[StagedSkill]) -> Iterator[Path]:
    manifest = read_settings(plugin.root / MANIFEST)
    roots = tuple(f"{plugin.root / path}{os.sep}" for path in manifest["skills"])
    dropped = {plugin.root / path for path in manifest["dropped"]}
    files = (skill.path for skill in skills if str(skill.path).startswith(roots))
    yield from (file.parent for file in files if file not in dropped)
    yield from (file.parent for file in sorted((plugin.root / COMMAND_SKILLS).glob(f"*/{SKILL_FILE}")))


def _with_variables(command: str, values: dict[str, str]) -> str:
    for name, value in values.items():
        command = command.replace(f"${{{name}}}", value)
    return f"export {shlex.join(f'{name}={value}' for name, value in values.items())}; {command}"
