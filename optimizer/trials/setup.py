"""What is installed in a trial's folder."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from optimizer.base.digest import digest, hash_files
from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.workspace import WORKSPACE_SUFFIX
from optimizer.clients.protocol import StagedSkill
from optimizer.clients.registry import is_client_setting
from optimizer.queries.model import Query
from optimizer.skills.copy import copy_skill
from optimizer.skills.discover import find_skills
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.trees import list_tree


@dataclass(frozen=True)
class Setup:
    skills: tuple[Skill, ...] = ()
    fixtures: Path | None = None
    withheld: tuple[Path, ...] = ()
    """Files that are never copied as fixtures, such as those that hold labels. A SKILL.md withholds its folder."""

    @cached_property
    def fixture_files(self) -> Mapping[str, Path]:
        """Each fixture by its path in the trial folder."""
        if self.fixtures is None:
            return {}
        if not self.fixtures.is_dir():
            raise InputError(f"The fixtures folder {self.fixtures} does not exist.", "Pass a folder to --fixtures.")
        root = self.fixtures.resolve()
        withheld = {path.resolve() for path in (*self.withheld, *(skill.file for skill in self.skills))}
        names = {path.parent.name for path in withheld if path.name == SKILL_FILE}
        files = list_tree(root)
        copies = {file.parent for file in files if file.name == SKILL_FILE and (root / file).parent.name in names}
        return {
            file.as_posix(): root / file
            for file in files
            if _is_plain_fixture(file) and root / file not in withheld and copies.isdisjoint(file.parents)
        }

    @cached_property
    def fixtures_hash(self) -> str:
        return hash_files(self.fixture_files)

    @cached_property
    def hash(self) -> str:
        return digest(sorted(skill.hash for skill in self.skills), self.fixtures_hash)

    @cached_property
    def listed(self) -> tuple[StagedSkill, ...]:
        """The skills where they are, for a client that needs no folder."""
        return tuple(StagedSkill(skill.name, skill.description, skill.file) for skill in self.skills)

    def with_descriptions(self, descriptions: Mapping[str, str]) -> "Setup":
        """The same stage with candidates in place, by skill name."""
        skills = (skill.with_description(descriptions.get(skill.name, skill.description)) for skill in self.skills)
        return replace(self, skills=tuple(skills))

    def install(self, folder: Path, skills_folder: Path, *, defuse: bool) -> tuple[StagedSkill, ...]:
        _mark_as_repository(folder)
        copy_files(self.fixture_files, folder)
        staged = []
        for skill in self.skills:
            destination = skills_folder / folder_name(skill)
            copy_skill(skill, destination, defuse=defuse, withheld=self.withheld)
            staged.append(StagedSkill(skill.name, skill.description, destination / SKILL_FILE))
        return tuple(staged)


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


def copy_files(files: Mapping[str, Path], folder: Path) -> None:
    for name, source in files.items():
        if is_client_setting(Path(name)):
            continue
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)
        (folder / name).chmod(source.stat().st_mode & 0o777 | 0o600)


def _is_plain_fixture(file: Path) -> bool:
    folders = file.parts[:-1]
    results = "evals" in folders or any(folder.endswith(WORKSPACE_SUFFIX) for folder in folders)
    return not results and not is_client_setting(file)


def folder_name(skill: Skill) -> str:
    """The skill's own name, unless that cannot be a folder's."""
    usable = skill.name[:1].isalnum() and all(letter.isalnum() or letter in "-_. " for letter in skill.name)
    return skill.name if usable and len(skill.name.encode()) < 200 else f"skill-{digest(skill.name)[:8]}"


def _mark_as_repository(folder: Path) -> None:
    """An empty git repository stops clients from looking in parent folders. Made by hand, it needs no git."""
    for name in ("objects", "refs/heads"):
        (folder / ".git" / name).mkdir(parents=True)
    (folder / ".git/HEAD").write_bytes(b"ref: refs/heads/main\n")
    (folder / ".git/config").write_bytes(b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n")
