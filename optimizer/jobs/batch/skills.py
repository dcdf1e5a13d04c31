"""The skills that a command's paths name, and where the results of each go."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.storage import read_json_object
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.jobs.settings import SkillsSettings
from optimizer.skills.discover import FoundSkills, find_skill_files, find_skill_paths, load_skills
from optimizer.skills.model import Skill
from optimizer.skills.read import absolute, is_folder_of_skills, load_skill


def named_skills(settings: SkillsSettings) -> FoundSkills:
    """Each skill once. A path that is a skill stands for that one alone, whatever is nested in it."""
    paths = list(map(absolute, settings.paths))
    found = find_skill_paths(paths, settings.exclusion)
    folders = list(filter(is_folder_of_skills, paths))
    for folder in folders:
        if not any(find_skill_files([folder])):
            load_skill(folder)  # It raises the usual error for a folder with no skill.
    files = [
        file
        for file, other_paths in found.files.items()
        if any(
            each in paths or each.parent in paths or any(map(each.is_relative_to, folders))
            for each in (file, *other_paths)
        )
    ]
    loaded = load_skills(files)
    return FoundSkills(loaded.skills, (*found.closed, *loaded.broken), found.excluded, found.notices)


def skill_workspaces(skills: Sequence[Skill], chosen: Path | None) -> dict[Path, Workspace]:
    """Each skill's workspace, by its folder. Under `--workspace` each gets a folder of its own there.

    In one folder, a negative that they share would count as worn for all but the first. A skill that already has runs
    in the `chosen` folder itself stays there, with its journal and its record of held-out queries.
    """
    settled = _skills_with_runs(Workspace(absolute(chosen))) if chosen else set()

    def workspace(skill: Skill) -> Workspace:
        if chosen and skill.name not in settled:
            return Workspace.inside(chosen, skill.folder)
        return Workspace.beside(skill.folder, chosen)

    return {skill.folder: workspace(skill) for skill in skills}


def _skills_with_runs(workspace: Workspace) -> set[str]:
    names = set()
    for run_dir in workspace.run_dirs():
        with contextlib.suppress(InputError, LookupError, TypeError):
            names.add(read_json_object(run_dir / RESULT_FILE)["skill"]["name"])
    return names
