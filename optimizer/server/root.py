"""Keeps the service inside the folder that it serves."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.base.workspace import Workspace
from optimizer.jobs.catalog.workspace import service_workspace, usual_workspaces, workspaces_of
from optimizer.server.errors import Forbidden
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE
from optimizer.skills.trees import GENERATED, SERVICE_FOLDER

_SEARCHED_WHOLE = (EVALS_FOLDER, "runs")
"""Jobs look for files in every folder under these, whatever its name."""


class Root:
    """The served folder. Each method raises `Forbidden` for a path that leads out of it, even to no file.

    Where the folder is itself a skill, that skill's workspace counts as a part of it, though it lies beside it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        if not self.folder.is_dir():
            raise InputError(f"{folder} is not a folder.", "Give the folder that holds your skills.")
        self._beside = Workspace.beside(self.folder).folder if (self.folder / SKILL_FILE).is_file() else None

    @property
    def tops(self) -> list[Path]:
        """The folders that the service may use. A workspace beside ROOT is one only once a command has made it."""
        beside = self._beside
        return [self.folder, beside] if beside and beside.is_dir() and not beside.is_symlink() else [self.folder]

    @property
    def state(self) -> Path:
        """The service's own folder, which no search for skills enters."""
        return self.path(SERVICE_FOLDER)

    def holds(self, path: Path | str) -> bool:
        return any(map(Path(os.path.realpath(path)).is_relative_to, self.tops))

    def path(self, given: Path | str) -> Path:
        """Check a path that is absolute or relative to ROOT, and make it absolute.

        Links keep their names, since clients know a linked skill by the link's name.
        """
        try:
            path = Path(os.path.normpath(self.folder / given))
            if not path.is_relative_to(self.folder):
                path = Path(os.path.realpath(path))  # ROOT itself may have been reached through a link.
            inside = self.holds(path)
        except ValueError as error:
            raise InputError(f"{str(given)!r} is not a path.", "Give a path under the served folder.") from error
        if not inside:
            raise Forbidden(f"{given} leads out of the served folder.", "Give a path under it.")
        return path

    def tree(self, given: Path | str) -> Path:
        """Like `path`, for a folder that will be read or written whole. No link at any depth may lead out."""
        path = self.path(given)
        pending, seen = [(os.path.realpath(path), path.name in _SEARCHED_WHOLE)], set()
        while pending:
            folder = pending.pop()
            if folder not in seen:
                seen.add(folder)
                pending += self._folders_in(*folder)
        return path

    def skill(self, given: Path | str) -> Path:
        """Like `tree`, for a skill that is named by its folder or its SKILL.md."""
        return self.tree(self.skill_folder(given))

    def skill_folder(self, given: Path | str) -> Path:
        """Like `path`, but a SKILL.md stands for its folder."""
        path = self.path(given)
        return self.path(path.parent) if path.name.lower() == SKILL_FILE.lower() and path.is_file() else path

    def workspace(self, subject: Path) -> Workspace:
        """The checked workspace of a skill's folder: where the command line has it, unless that is outside ROOT."""
        if subject == self.folder:  # Nothing is created beside ROOT, and a journal that the service began goes on.
            own, beside = self.own_workspace("root"), self.tops[-1]
            if own.folder.is_dir() or beside == self.folder or not os.access(beside, os.W_OK):
                return own
        return Workspace(self.tree(Workspace.beside(subject).folder))

    def workspaces(self, skill_folders: Sequence[Path], chosen: Path | None) -> list[Workspace]:
        """The checked workspaces that may hold these skills' runs. One with a link that leads out is left out."""
        trees = {
            tree for folder in skill_folders for tree in (folder, *folder.parents) if tree.is_relative_to(self.folder)
        }
        found = usual_workspaces(skill_folders)
        found += [each for folder in skill_folders if chosen for each in workspaces_of(folder, chosen)]
        found += [service_workspace(self.folder, "catalog", self.relative(tree)) for tree in sorted(trees)]
        checked = []
        for workspace in dict.fromkeys(found):
            with suppress(Forbidden, OSError):
                checked += [Workspace(self.tree(workspace.folder))] if workspace.folder.is_dir() else []
        return checked

    def own_workspace(self, *names: str) -> Workspace:
        """A workspace in the service's folder, the same for the same names."""
        return Workspace(self.tree(service_workspace(self.folder, *names).folder))

    def relative(self, path: Path) -> str:
        """A checked path as requests and replies give it: relative to ROOT, with forward slashes."""
        if any(map(path.is_relative_to, self.tops[1:])):
            return f"../{path.relative_to(self.folder.parent).as_posix()}"
        return path.relative_to(self.folder).as_posix()

    def _folders_in(self, folder: str, searched: bool) -> list[tuple[str, bool]]:
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
        except (FileNotFoundError, NotADirectoryError):
            return []
        folders = []
        for entry in entries:
            # Installed packages are full of links to the system, and no job reads them.
            if not searched and (entry.name in GENERATED or (entry.is_symlink() and _is_interpreter(entry))):
                continue
            target = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
            if entry.is_symlink() and not self.holds(target):
                raise Forbidden(
                    f"{self.relative(Path(entry.path))} is a link that leads out of the served folder.",
                    "Replace it with a copy, or serve a folder that holds its target too.",
                )
            if os.path.isdir(target):  # noqa: PTH112
                folders.append((target, searched or entry.name in _SEARCHED_WHOLE))
        return folders


def _is_interpreter(link: os.DirEntry[str]) -> bool:
    """The link to Python that a virtual environment of any name holds."""
    path = Path(link.path)
    in_environment = path.parent.name == "bin" and path.parent.with_name("pyvenv.cfg").exists()
    return in_environment and bool(re.fullmatch(r"python[0-9.]*", path.name)) and not path.is_dir()
