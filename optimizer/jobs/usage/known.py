"""The skills that `usage` knows of, and which of them a stored load or listing means."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from optimizer.base.commands import command
from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.clients.registry import is_skills_folder, plugin_manifests
from optimizer.skills.discover import Broken, find_skills, load_skills
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.installed import installed_skills, none_installed
from optimizer.trials.neighbours import is_personal, with_distinct_names


@dataclass(eq=False)
class KnownSkill:
    """A skill with all its copies, such as one for each client and the author's own. They are known by their name."""

    copies: list[Skill] = field(default_factory=list)
    clients: set[str] = field(default_factory=set)
    spellings: dict[str, None] = field(default_factory=dict)
    """The names under which a client may list or load it, the most exact first."""
    projects: list[Path | None] = field(default_factory=list)
    """For each installed copy, the project that has it. None for one that every project has."""

    @property
    def skill(self) -> Skill:
        return self.copies[0]

    def is_installed_in(self, folder: str) -> bool:
        """Whether a conversation in this folder could have had the skill."""
        return not self.projects or any(top is None or Path(folder).is_relative_to(top) for top in self.projects)

    def is_installed_for(self, client: str) -> bool:
        """A skill that no client has now may have been any client's."""
        return not self.clients or client in self.clients

    def entry_in(self, entries: Mapping[str, str]) -> str | None:
        return next((entries[name] for name in self.spellings if name in entries), None)


class KnownSkills:
    """Those that are installed for the user and the project, and those that the user names by their paths."""

    def __init__(self, named: Sequence[Path], project: Path | None) -> None:
        given = {each: find_skills([each]) for each in named if os.path.lexists(each)}
        installed = installed_skills(project)
        found = load_skills([folder / SKILL_FILE for folder in installed])
        broken = [each for one in given.values() for each in one.broken]
        broken += [each for each in found.broken if not named or Path(each.path.parent.name) in named]
        self._by_folder: dict[str, KnownSkill] = {}
        self._by_spelling: dict[str, KnownSkill] = {}
        skills = [*(skill for one in given.values() for skill in one.skills), *found.skills]
        self.every = self._gather(skills, installed)

        def meant_by(word: Path) -> list[KnownSkill]:
            inside = [self._by_folder[os.path.realpath(s.folder)] for s in given[word].skills] if word in given else []
            return inside or [self._by_spelling.get(str(word)) or self._refuse(word, broken)]

        self.subjects = list(dict.fromkeys(each for word in named for each in meant_by(word))) or self.every
        """The skills to report on."""
        if not self.subjects:
            raise _unreadable(broken[0]) if broken else none_installed(project)
        self.notices = [
            *(notice("skill_unreadable", f"A skill is left out. {each.message}") for each in broken),
            *(_copies_differ(each) for each in self.subjects if len({copy.description for copy in each.copies}) > 1),
        ]

    def name_of(self, spelling: str, folder: str = "") -> str:
        """The name of the known skill that a load means. For any other skill it is the spelling itself."""
        known = self._by_folder.get(folder) or self._by_spelling.get(spelling)
        if not known and Path(folder).is_absolute() and os.path.lexists(folder):  # It may be a link with another name.
            known = self._by_folder.get(os.path.realpath(folder))
        return known.skill.name if known else spelling

    def _gather(self, skills: Sequence[Skill], installed: Mapping[Path, set[str]]) -> list[KnownSkill]:
        finder, by_name = PluginFinder(plugin_manifests()), dict[str, KnownSkill]()
        for stated, skill in zip(skills, with_distinct_names(skills), strict=True):
            known = by_name.setdefault(skill.name, KnownSkill())
            known.copies.append(skill)
            known.spellings |= dict.fromkeys(_spellings(stated, finder))
            self._by_folder |= dict.fromkeys((str(skill.folder), os.path.realpath(skill.folder)), known)
            known.clients |= installed.get(skill.folder, set())
            if skill.folder in installed or _project_of(skill.folder):
                known.projects.append(_project_of(skill.folder))
        # A bare name means the skill that has just that name, if there is one, and not a plugin's.
        self._by_spelling = {name: each for each in reversed(by_name.values()) for name in each.spellings} | by_name
        for known in by_name.values():
            known.spellings = {name: None for name in known.spellings if self._by_spelling[name] is known}
        return list(by_name.values())

    def _refuse(self, word: Path, broken: Sequence[Broken]) -> KnownSkill:
        for each in broken:
            if each.path.parent.name == str(word) or each.path.is_relative_to(word.absolute()):
                raise _unreadable(each)
        close = difflib.get_close_matches(str(word), self._by_spelling, n=1)
        raise InputError(
            f"{word} is neither the name of an installed skill nor a folder that holds one that can be read.",
            f"Did you mean {close[0]}?" if close else "Give the skill's folder, or name its project with --project.",
        )


def _unreadable(skill: Broken) -> InputError:
    return InputError(skill.message, f"An agent may be skipping it for that. Run {command('lint', skill.path.parent)}.")


def _copies_differ(known: KnownSkill) -> Notice:
    return notice(
        "copies_differ",
        f"The copies of {known.skill.name} have different descriptions, and are counted as one skill.",
        "An agent reads only the installed copy, so install a new description before you judge it.",
        list(dict.fromkeys(str(copy.folder) for copy in known.copies)),
    )


def _spellings(skill: Skill, finder: PluginFinder) -> Iterator[str]:
    if plugin := finder.plugin_of(skill.folder):
        yield from (f"{plugin.name}:{skill.folder.name}", f"{plugin.name}:{skill.name}")
    yield from (skill.name, skill.folder.name)


def _project_of(folder: Path) -> Path | None:
    return folder.parents[2] if is_skills_folder(folder.parent) and not is_personal(folder.parent) else None
