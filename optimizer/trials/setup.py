"""The set-up of a trial: all that a session finds in its folder."""

import contextlib
import hashlib
import itertools
import shutil
import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.workspace import WORKSPACE_SUFFIX
from optimizer.clients.protocol import StagedSkill
from optimizer.clients.registry import is_client_setting
from optimizer.queries.model import Query
from optimizer.skills.copy import copy_skill, staged_text
from optimizer.skills.discover import find_skills
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill
from optimizer.skills.trees import hash_tree, list_tree
from optimizer.trials.process import guarded_folder


class Copy(NamedTuple):
    """A file or folder in a snapshot."""

    path: Path
    hash: str


class Snapshot:
    """Private copies of the user's files, each made the first time that it is needed.

    A trial is hashed and staged from the same copies. So an edit during a run can neither reach a session nor be
    stored under the hash of the file as it was. The copies are removed when the snapshot is no longer in use.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._copies: dict[object, Copy] = {}
        self._listings: dict[Path, list[Path]] = {}
        self._numbers = itertools.count()

    def files_in(self, folder: Path) -> Sequence[Path]:
        """The files that were in a folder when it was first listed, relative to it."""
        with self._lock:
            if folder not in self._listings:
                self._listings[folder] = list_tree(folder)
            return self._listings[folder]

    def file(self, source: Path) -> Copy:
        with self._lock:
            if source not in self._copies:
                copy = self.new_path()
                shutil.copyfile(source, copy)
                copy.chmod(source.stat().st_mode & 0o777 | 0o600)
                with copy.open("rb") as stream:
                    self._copies[source] = Copy(copy, hashlib.file_digest(stream, "sha256").hexdigest())
                self._copies[copy] = self._copies[source]  # A copy is never copied again.
            return self._copies[source]

    def file_with(self, content: bytes) -> Path:
        """A file in the snapshot that has this content."""
        key = hashlib.sha256(content).hexdigest()
        with self._lock:
            if key not in self._copies:
                path = self.new_path()
                path.write_bytes(content)
                self._copies[key] = self._copies[path] = Copy(path, key)
            return self._copies[key].path

    def helper_files(self, skill: Skill, withheld: tuple[Path, ...], *, defuse: bool) -> Copy:
        """The skill's folder as it is staged. The hash leaves out SKILL.md, which differs among candidates."""
        key = skill.folder, skill.files_hash, withheld, defuse
        with self._lock:
            if key not in self._copies:
                copy = self.new_path()
                copy_skill(skill, copy, defuse=defuse, withheld=withheld)
                self._copies[key] = Copy(copy, hash_tree(copy, without=[SKILL_FILE]))
            return self._copies[key]

    def hash(self, files: Mapping[str, Path]) -> str:
        """A hash of these files' contents, and of the paths that they get in a trial's folder."""
        return digest({name: self.file(source).hash for name, source in files.items()})

    def install(self, files: Mapping[str, Path], folder: Path) -> None:
        """Put these files in a trial's folder. A client's own settings are left out."""
        for name, source in files.items():
            if not is_client_setting(Path(name)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.file(source).path, folder / name)

    def new_path(self) -> Path:
        """An unused path. What is written there lasts as long as the snapshot."""
        return self._folder / str(next(self._numbers))

    @cached_property
    def _folder(self) -> Path:
        cleanup = contextlib.ExitStack()
        weakref.finalize(self, cleanup.close)
        return cleanup.enter_context(guarded_folder())


@dataclass(frozen=True, eq=False)
class Setup:
    """The skills and files of a session. Two set-ups with the same skills and the same fixtures folder are equal.

    A set-up made from another, by `replace` or `with_descriptions`, shares its snapshot.
    """

    skills: tuple[Skill, ...] = ()
    fixtures: Path | None = None
    withheld: tuple[Path, ...] = ()
    """What a session must not see, such as files with labels and the run's own output. A SKILL.md withholds every
    folder of its skill's name from the fixtures."""
    snapshot: Snapshot = field(default_factory=Snapshot, repr=False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Setup) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    @cached_property
    def hash(self) -> str:
        """A hash of what every session sees: how the skills are listed, and the fixtures.

        What is inside a skill reaches only the sessions that open it. `contents_hash` covers that.
        """
        return digest(sorted(skill.listing_hash for skill in self.skills), self.fixtures_hash)

    def contents_hash(self, name: str, *, defuse: bool) -> str:
        """A hash of one skill's SKILL.md and helper files, as they are staged."""
        helpers = self.snapshot.helper_files(self.by_name[name], self.withheld, defuse=defuse)
        return digest(self._skill_text(name, defuse), helpers.hash)[:12]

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
        withheld = {path.resolve() for path in (*self.withheld, *(skill.file for skill in self.skills))}
        skill_folders = {path.parent.name for path in withheld if path.name == SKILL_FILE}
        files = self.snapshot.files_in(root)
        left_out = {path.relative_to(root) for path in withheld if root in path.parents}
        left_out |= {
            file.parent for file in files if file.name == SKILL_FILE and (root / file).parent.name in skill_folders
        }
        return {
            file.as_posix(): root / file
            for file in files
            if _is_plain_fixture(file) and left_out.isdisjoint((file, *file.parents))
        }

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
        """The same set-up with only this skill installed."""
        return replace(self, skills=(self.by_name[name],))

    def with_descriptions(self, descriptions: Mapping[str, str]) -> "Setup":
        """The same set-up with other descriptions for the skills that are named."""
        skills = (s.with_description(descriptions[s.name]) if s.name in descriptions else s for s in self.skills)
        return replace(self, skills=tuple(skills))

    def changes_from(self, original: "Setup") -> dict[str, str]:
        """The descriptions that differ from those of `original`, by skill name."""
        return {s.name: s.description for s in self.skills if s.description != original.by_name[s.name].description}

    def install(self, folder: Path, skills_folder: Path, *, defuse: bool) -> tuple[StagedSkill, ...]:
        """Fill a trial's folder. `defuse` leaves out whatever in a skill could act, such as its scripts and hooks."""
        _mark_as_repository(folder)
        self.snapshot.install(self.fixture_files, folder)
        staged = []
        for skill in self.skills:
            destination = skills_folder / folder_name(skill)
            helpers = self.snapshot.helper_files(skill, self.withheld, defuse=defuse)
            shutil.copytree(helpers.path, destination, copy_function=shutil.copy, dirs_exist_ok=True)
            (destination / SKILL_FILE).write_bytes(self._skill_text(skill.name, defuse).encode())
            staged.append(StagedSkill(skill.name, skill.description, destination / SKILL_FILE))
        return tuple(staged)

    def _skill_text(self, name: str, defuse: bool) -> str:
        if (name, defuse) not in self._skill_texts:
            self._skill_texts[name, defuse] = staged_text(self.by_name[name], defuse=defuse)
        return self._skill_texts[name, defuse]

    @cached_property
    def _skill_texts(self) -> dict[tuple[str, bool], str]:
        return {}

    @cached_property
    def _identity(self) -> str:
        return digest([skill.hash for skill in self.skills], str(self.fixtures), list(map(str, self.withheld)))


def set_up_skill(
    skill: Skill, catalog: Sequence[Path], fixtures: Path | None, withheld: Sequence[Path] = ()
) -> tuple[Setup, list[Notice]]:
    """The skill among its neighbours, and what was left out. Another skill of the same name is not a neighbour."""
    found = find_skills(catalog) if catalog else None
    notices = [
        Notice(code="neighbour_skipped", message=f"Left out the neighbour {broken.path}: {broken.message}")
        for broken in (found.broken if found else ())
    ]
    skills = {skill.name: skill}
    for neighbour in found.skills if found else ():
        kept = skills.setdefault(neighbour.name, neighbour)
        if kept.folder.resolve() != neighbour.folder.resolve():
            message = f"Left out {neighbour.folder}: {kept.folder} has the same name."
            notices.append(Notice(code="neighbour_skipped", message=message))
    return Setup(tuple(skills[name] for name in sorted(skills)), fixtures, tuple(withheld)), notices


def files_of(query: Query) -> dict[str, Path]:
    """A query's own fixtures, by their path in the trial folder."""
    root = query.files_root
    return {(file.relative_to(root).as_posix() if root else file.name): file for file in query.files}


def folder_name(skill: Skill) -> str:
    """The name of the skill's staged folder: its own name, unless a folder cannot have that."""
    usable = skill.name[:1].isalnum() and all(letter.isalnum() or letter in "-_. " for letter in skill.name)
    return skill.name if usable and len(skill.name.encode()) < 200 else f"skill-{digest(skill.name)[:8]}"


def _is_plain_fixture(file: Path) -> bool:
    folders = file.parts[:-1]
    results = EVALS_FOLDER in folders or any(folder.endswith(WORKSPACE_SUFFIX) for folder in folders)
    return not results and not is_client_setting(file)


def _mark_as_repository(folder: Path) -> None:
    """An empty git repository stops clients from looking in parent folders. It is written directly, to need no git."""
    for name in ("objects", "refs/heads"):
        (folder / ".git" / name).mkdir(parents=True)
    (folder / ".git/HEAD").write_bytes(b"ref: refs/heads/main\n")
    (folder / ".git/config").write_bytes(b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n")
