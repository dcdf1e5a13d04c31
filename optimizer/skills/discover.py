"""Finds the skills in a tree: a plain folder of them, a plugin, a marketplace or a project's client folders."""

import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice, Record
from optimizer.base.errors import InputError
from optimizer.skills.exclusion import Exclusion
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill
from optimizer.skills.read import absolute, load_skill_file, skill_file_among
from optimizer.skills.trees import GENERATED, is_workspace

_DEPENDENCIES = GENERATED | {".cache", ".npm", ".yarn", ".pnpm-store", ".cargo", "apm_modules", "bower_components"}
_SKILL_PARTS = frozenset(
    {EVALS_FOLDER, "assets", "examples", "fixtures", "references", "scripts", "templates", "tests"}
)
"""Inside a skill, a SKILL.md under one of these is a sample and not a skill."""


class Broken(Record):
    """A skill or folder that could not be read."""

    path: Path
    message: str


@dataclass(frozen=True)
class FoundSkills:
    skills: tuple[Skill, ...]
    broken: tuple[Broken, ...]
    excluded: tuple[Path, ...] = ()
    """The folders of the skills that `--exclude` skips."""
    notices: tuple[Notice, ...] = ()
    """What `--exclude` skipped, and each of its patterns that matches nothing."""


@dataclass(frozen=True)
class FoundPaths:
    files: dict[Path, list[Path]]
    """Each skill's file, with the other paths under the roots that lead to it through links."""
    closed: list[Broken]
    """The folders that could not be read."""
    excluded: tuple[Path, ...]
    notices: tuple[Notice, ...]


def find_skills(roots: Sequence[Path], exclusion: Exclusion | None = None) -> FoundSkills:
    """Load each skill under the roots once, in order of path. It raises only as `find_skill_paths` does."""
    paths = find_skill_paths(roots, exclusion)
    found = load_skills(list(paths.files))
    return FoundSkills(found.skills, (*paths.closed, *found.broken), paths.excluded, paths.notices)


def load_skills(files: Sequence[Path]) -> FoundSkills:
    """Load the skills whose files have these absolute paths."""
    skills, broken = [], []
    for file in files:
        try:
            skills.append(load_skill_file(file))
        except InputError as error:
            broken.append(Broken(path=file, message=str(error)))
        except OSError as error:
            broken.append(unreadable(file, error))
    return FoundSkills(tuple(skills), tuple(broken))


def find_skill_files(roots: Sequence[Path]) -> tuple[list[Path], list[Broken]]:
    """The absolute path of each skill's file, and the folders that could not be read."""
    walk = _walked(roots)
    return [Path(file) for file in walk.found], walk.broken


def find_skill_paths(roots: Sequence[Path], exclusion: Exclusion | None = None) -> FoundPaths:
    """Raises `InputError` for a root that does not exist, and where the exclusion leaves no skill."""
    walk = _walked(roots)
    files = {Path(file): walk.other_paths(file) for file in walk.found}
    inside_closed = [each.path / SKILL_FILE for each in walk.broken]
    skipped, notices = (exclusion or Exclusion()).among([*files, *inside_closed], roots)
    if skipped and skipped.issuperset([*files, *inside_closed]):
        raise InputError("--exclude skips every skill that was found.", "Make its patterns narrower.")
    return FoundPaths(
        {file: others for file, others in files.items() if file not in skipped},
        [each for each in walk.broken if each.path / SKILL_FILE not in skipped],
        tuple(sorted(file.parent for file in skipped)),
        tuple(notices),
    )


def _walked(roots: Sequence[Path]) -> "_FolderWalk":
    walk = _FolderWalk()
    for root in map(absolute, roots):
        if not root.exists():
            raise InputError(f"{root} does not exist.", "Give a skill, or a folder that holds skills.")
        if root.is_dir():
            walk.pending.append(str(root))
        elif root.name.lower() == SKILL_FILE.lower():
            walk.add(str(root.parent), skill_file_among(os.listdir(root.parent)) or root.name)  # noqa: PTH208
        else:
            raise InputError(f"{root} is not a skill.", f"Give a {SKILL_FILE}, or a folder that holds skills.")
    walk.run()
    return walk


def unreadable(path: Path, error: OSError) -> Broken:
    cause = f"{error.filename or path} cannot be read: {error.strerror}."
    return Broken(path=path, message=f"{cause} Check its permissions, and its target if it is a link.")


class _FolderWalk:
    """Visits each folder once. Links come after real folders, so that a skill is known by its own path if it can."""

    def __init__(self) -> None:
        self.pending: deque[str] = deque()
        self.links: deque[str] = deque()
        self.seen: dict[tuple[int, int], str] = {}
        self.links_to: dict[str, list[str]] = {}
        """The links that were passed over, by the real path of the folder or file that they lead to."""
        self.files: dict[tuple[int, int], str] = {}
        self.linked_files: dict[tuple[int, int], str] = {}
        self.broken: list[Broken] = []

    @property
    def found(self) -> list[str]:
        return sorted((self.linked_files | self.files).values())

    def other_paths(self, file: str) -> list[Path]:
        if not self.links_to:
            return []
        real = Path(os.path.realpath(file))
        links = ((link, target) for target in (real, *real.parents) for link in self.links_to.get(str(target), ()))
        return [Path(link, real.relative_to(target)) for link, target in links if link != file]

    def run(self) -> None:
        roots = set(self.pending)
        while self.pending or self.links:
            folder = (self.pending or self.links).popleft()
            try:
                self._visit(folder, is_root=folder in roots)
            except OSError as error:
                self.broken.append(unreadable(Path(folder), error))

    def add(self, folder: str, name: str) -> None:
        file = folder + os.sep + name
        target = Path(os.path.realpath(file)) if Path(file).is_symlink() else None
        if target and target.name == name and target.is_file():
            self.links_to.setdefault(str(target), []).append(file)
            self.linked_files.setdefault(_identity(str(target.parent)), file)
        else:
            self.files.setdefault(_identity(folder), file)

    def _visit(self, folder: str, *, is_root: bool) -> None:
        identity = _identity(folder)
        if identity in self.seen:
            if folder != self.seen[identity]:
                self.links_to.setdefault(os.path.realpath(folder), []).append(folder)
            return
        self.seen[identity] = folder
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        folders = [entry for entry in entries if _is_folder(entry)]
        names = [entry.name for entry in entries if not _is_folder(entry)]
        if file := skill_file_among(names):
            self.add(folder, file)
        elif not is_root and ("pyvenv.cfg" in names or is_workspace(Path(folder))):
            return
        for entry in folders:
            if entry.name in _DEPENDENCIES or (file and entry.name in _SKILL_PARTS):
                continue
            if not entry.is_symlink():
                self.pending.append(entry.path)
            elif not file and not Path(folder).resolve().is_relative_to(Path(entry.path).resolve()):
                self.links.append(entry.path)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _identity(folder: str) -> tuple[int, int]:
    status = os.stat(folder)  # noqa: PTH116
    return status.st_dev, status.st_ino
