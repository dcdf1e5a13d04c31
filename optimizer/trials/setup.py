"""The set-up of a trial: all that a session finds in its folder."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from optimizer.base.digest import digest
from optimizer.base.documents import Record
from optimizer.base.errors import InputError
from optimizer.base.workspace import WORKSPACE_SUFFIX
from optimizer.clients.protocol import Client, StagedSkill
from optimizer.clients.registry import is_client_setting
from optimizer.skills.copy import staged_text
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill
from optimizer.trials.project.copy import ProjectCopy
from optimizer.trials.snapshot import Snapshot


class Place(NamedTuple):
    """A path from the root of a staged plugin or, where `plugin` is empty, from the trial folder."""

    plugin: str
    path: str


@dataclass(frozen=True)
class Layout:
    """The empty layout puts every skill in the client's skills folder, with nothing around it.

    `Parts` explains the three kinds of file.
    """

    places: Mapping[str, Place] = field(default_factory=dict)
    """The folder of each skill that is staged in its plugin or at its own path in the project, by name."""
    unseen: frozenset[str] = frozenset()
    """The skills of the set-up that are installed only for other clients."""
    files: Mapping[Place, Path] = field(default_factory=dict)
    commands: Mapping[Place, Path] = field(default_factory=dict)
    work_files: Mapping[Place, Path] = field(default_factory=dict)
    personal: frozenset[str] = frozenset()
    """The skills that go in the client's `personal_skills` folder."""
    opened: tuple[str, ...] = ()
    """Files in the trial folder that the session starts with, as if the user had just shown them to the agent."""

    def staged_files(self, *, works: bool) -> dict[Place, Path]:
        """The files around the skills. A session that `works` does a real task."""
        return {**(self.work_files if works else {}), **self.commands, **self.files}

    @property
    def plugins(self) -> list[str]:
        """The names of the staged plugins."""
        return list(dict.fromkeys(place.plugin for place in self.files if place.plugin))


_PLAIN = Layout()


class SetupSummary(Record):
    """How a result says what was around its skills. The empty one stands for loose skills in a plain folder."""

    plugins: tuple[str, ...] = ()
    """Those that some client got as plugins."""
    project: Path | None = None
    run_hooks: bool = False
    hash: str = ""
    """A hash of the plugins, the project and the clients' own files in it."""


@dataclass(frozen=True, eq=False)
class Setup:
    """The skills and files of a session. `assemble` builds one from the user's settings.

    A set-up made from another, by `replace` or `with_descriptions`, shares its snapshot.
    """

    skills: tuple[Skill, ...] = ()
    fixtures: Path | None = None
    withheld: tuple[Path, ...] = ()
    """What a session must not see, such as files with labels and the run's own output. A SKILL.md withholds every
    folder of its skill's name from the fixtures."""
    snapshot: Snapshot = field(default_factory=Snapshot, repr=False)
    project: ProjectCopy | None = None
    layouts: Mapping[str, Layout] = field(default_factory=dict, repr=False)
    """The layout of each agent CLI, by its name."""
    run_hooks: bool = False
    instruction: str = ""
    """A line that is added to the project's instructions. `instruction_line.py` knows each client's file."""

    # What has been worked out so far. A set-up that is made from this one starts with none of it.
    _hashes: dict[tuple[str, bool], str] = field(default_factory=dict, init=False, repr=False)
    _surroundings: dict[tuple[str, bool], dict[str, str]] = field(default_factory=dict, init=False, repr=False)
    _skill_texts: dict[tuple[str, bool], str] = field(default_factory=dict, init=False, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setup) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def layout(self, client: Client) -> Layout:
        return self.layouts.get(client.info.name, _PLAIN)

    def skills_for(self, client: Client) -> tuple[Skill, ...]:
        unseen = self.layout(client).unseen
        return tuple(skill for skill in self.skills if skill.name not in unseen)

    def hash_for(self, client: Client, *, works: bool = False) -> str:
        """A hash of what every session of a client sees: how the skills are listed, and the files around them.

        What is inside a skill reaches only the sessions that open it. `contents_hash` covers that.
        """
        key = client.info.name, works
        if key not in self._hashes:
            listings = sorted(skill.listing_hash for skill in self.skills_for(client))
            around = self.surroundings(client.info.name, works=works)
            self._hashes[key] = digest(listings, self.fixtures_hash, *([around] if around else []))
        return self._hashes[key]

    def summary(self) -> SetupSummary:
        around = {client: found for client in self.layouts or [""] if (found := self.surroundings(client))}
        return SetupSummary(
            plugins=tuple(sorted({name for layout in self.layouts.values() for name in layout.plugins})),
            project=self.project.root if self.project else None,
            run_hooks=self.run_hooks,
            hash=digest(around)[:12] if around else "",
        )

    def surroundings(self, client: str, *, works: bool = False) -> dict[str, str]:
        """A short hash of each thing that a client gets besides loose skills and fixtures, by the words for it."""
        if (client, works) not in self._surroundings:
            self._surroundings[client, works] = self._hash_surroundings(client, works)
        return self._surroundings[client, works]

    def contents_hash(self, name: str, *, defuse: bool) -> str:
        """A hash of one skill's SKILL.md and helper files, as they are staged."""
        helpers = self.snapshot.helper_files(self.by_name[name], self.withheld, defuse=defuse)
        return digest(self.skill_text(name, defuse=defuse), helpers.hash)[:12]

    @cached_property
    def fixtures_hash(self) -> str:
        return self.snapshot.hash(self.fixture_files)

    @cached_property
    def fixture_files(self) -> Mapping[str, Path]:
        """Each of the user's fixtures, by its path in the trial folder."""
        if self.fixtures is None:
            return {}
        if not self.fixtures.is_dir():
            raise InputError(f"The fixtures folder {self.fixtures} does not exist.", "Pass a folder to --fixtures.")
        root = self.fixtures.resolve()
        return _visible_files(root, self.snapshot.files_in(root), (*self.withheld, *(s.file for s in self.skills)))

    @cached_property
    def by_name(self) -> Mapping[str, Skill]:
        return {skill.name: skill for skill in self.skills}

    @cached_property
    def in_place(self) -> tuple[StagedSkill, ...]:
        """The skills where the user keeps them, for a client that needs no trial folder."""
        return tuple(StagedSkill(skill.name, skill.description, skill.file) for skill in self.skills)

    def neighbours_of(self, name: str) -> tuple[Skill, ...]:
        return tuple(skill for skill in self.skills if skill.name != name)

    def alone(self, name: str) -> "Setup":
        """The same set-up with only this skill installed, and no command or subagent to compete with it."""
        layouts = {client: replace(layout, commands={}) for client, layout in self.layouts.items()}
        return replace(self, skills=(self.by_name[name],), layouts=layouts)

    def with_descriptions(self, descriptions: Mapping[str, str]) -> "Setup":
        """The same set-up with other descriptions for the skills that are named."""
        skills = (s.with_description(descriptions[s.name]) if s.name in descriptions else s for s in self.skills)
        return replace(self, skills=tuple(skills))

    def with_instruction(self, line: str) -> "Setup":
        """The same set-up with this line at the end of the project's instructions, in place of any earlier one."""
        return replace(self, instruction=line.strip())

    def changes_from(self, original: "Setup") -> dict[str, str]:
        """The descriptions that differ from those of `original`, by skill name."""
        return {s.name: s.description for s in self.skills if s.description != original.by_name[s.name].description}

    def skill_text(self, name: str, *, defuse: bool) -> str:
        """One skill's SKILL.md, as it is staged."""
        if (name, defuse) not in self._skill_texts:
            self._skill_texts[name, defuse] = staged_text(self.by_name[name], defuse=defuse)
        return self._skill_texts[name, defuse]

    def _hash_surroundings(self, client: str, works: bool) -> dict[str, str]:
        layout = self.layouts.get(client, _PLAIN)
        contents: dict[str, dict[str, str]] = {}
        for place, source in layout.staged_files(works=works).items():
            contents.setdefault(place.plugin, {})[place.path] = self.snapshot.file(source).hash
        for name, place in layout.places.items():
            if name in self.by_name:
                contents.setdefault(place.plugin, {})[place.path] = ""
        found: dict[str, object] = {
            f"plugin {plugin}" if plugin else "instructions, commands and settings": files
            for plugin, files in contents.items()
        }
        found |= {"project": self.project and self.project.hash, "open files": layout.opened}
        found["skills in your home"] = sorted(layout.personal & self.by_name.keys())
        found["order of plugins"] = layout.plugins if layout.plugins[1:] else None
        found["hooks"] = self.run_hooks and client in self.layouts
        found["added instruction"] = self.instruction
        return {words: digest(value)[:12] for words, value in found.items() if value}

    @cached_property
    def _identity(self) -> str:
        files = self.fixtures, self.withheld, self.project and self.project.hash, self.layouts, self.run_hooks
        return digest([skill.hash for skill in self.skills], repr(files), *filter(None, [self.instruction]))


def folder_name(skill: Skill) -> str:
    """The name of the skill's staged folder: its own name, unless a folder cannot have that."""
    return skill.name if is_folder_name(skill.name) else f"skill-{digest(skill.name)[:8]}"


def is_folder_name(name: str) -> bool:
    usable = name[:1].isalnum() and all(letter.isalnum() or letter in "-_. " for letter in name)
    return usable and len(name.encode()) < 200


def _visible_files(root: Path, files: Sequence[Path], withheld: Iterable[Path]) -> dict[str, Path]:
    """Those of a folder's `files` that a session may see, by their path from `root`, which must be resolved.

    Labels, results and clients' settings are left out. A `withheld` SKILL.md withholds every folder of its name.
    """
    private = {path.resolve() for path in withheld}
    skill_folders = {path.parent.name for path in private if path.name == SKILL_FILE}
    left_out = {path.relative_to(root) for path in private if root in path.parents}
    left_out |= {
        file.parent for file in files if file.name == SKILL_FILE and (root / file).parent.name in skill_folders
    }
    return {
        file.as_posix(): root / file for file in files if _is_plain(file) and left_out.isdisjoint((file, *file.parents))
    }


def _is_plain(file: Path) -> bool:
    folders = file.parts[:-1]
    results = EVALS_FOLDER in folders or any(folder.endswith(WORKSPACE_SUFFIX) for folder in folders)
    return not results and not is_client_setting(file)
