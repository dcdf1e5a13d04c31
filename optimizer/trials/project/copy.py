"""Copies a project's files, history and index, and says what the copy lacks."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from optimizer.base.digest import digest, hash_file
from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.clients.registry import is_instruction_file
from optimizer.trials.project.git import Entries, Git, mark_as_repository, write_settings
from optimizer.trials.project.history import copy_history
from optimizer.trials.project.index import Index, copy_index
from optimizer.trials.project.omissions import Omission, Omissions, is_git_folder
from optimizer.trials.project.repository import Repository, top_of
from optimizer.trials.project.work_tree import WorkTree, copy_work_tree, list_files
from optimizer.trials.snapshot import Snapshot

_COPY_SETTINGS = {
    # A trial's files are copies with the same size and time. By any other test, git would read them all again.
    "core.checkstat": "minimal",
    "core.trustctime": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}


@dataclass(frozen=True)
class ProjectCopy:
    root: Path
    """The user's own folder. Trials never use it."""
    copy: Path
    """The folder in the snapshot that each trial's folder starts as, with its `.git`. It has no client's settings."""
    files: Mapping[str, str]
    """The SHA-256 of each file in the copy, outside `.git`, by its path. A link to a file counts as that file."""
    hash: str
    """A hash of those files and their uncommitted changes. The branch's name and earlier commits are not in it."""
    notices: Sequence[Notice] = ()
    """What was left out."""
    tracked: frozenset[str] = field(default=frozenset(), repr=False)
    """The files in the copy's index, but for those with a merge conflict."""
    prose: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The SHA-256 of each Markdown file in a client's folder that has uncommitted changes. The copy lacks these."""
    prose_entries: Entries = field(default_factory=dict, repr=False)
    """Those of them that are in the user's index."""

    def hide_from_git(self, folder: Path, staged: Collection[str]) -> None:
        """Keep the files and folders that were `staged` into a trial's folder out of what git reports there.

        One that is byte for byte the user's own file is reported as the user's git reports it.
        """
        own = {name for name in staged if self._is_the_users(folder, name)}
        ours = set(staged) - own
        # A staged file takes the place of a link at its own path, or at that of a folder above it.
        replaced = ours | {parent.as_posix() for name in staged for parent in PurePosixPath(name).parents}
        git = Git(folder / ".git", folder)
        git.set_entries({name: self.prose_entries[name] for name in own if name in self.prose_entries})
        git.overlook(self.tracked & replaced)
        git.ignore(ours.difference(self.files))

    def _is_the_users(self, folder: Path, name: str) -> bool:
        key = self.files.get(name) or self.prose.get(name)
        return key is not None and not (self.copy / name).is_symlink() and key == hash_file(folder / name)


def copy_project(root: Path, withheld: Sequence[Path], snapshot: Snapshot) -> ProjectCopy:
    """Copy a project into the snapshot. `withheld` is as in `Setup`, with the SKILL.md of every staged skill."""
    root, copy = _checked(root), snapshot.new_path()
    repository = _repository_of(root, snapshot)
    names, nested = list_files(repository, snapshot.new_path())
    omissions = Omissions(root, {*names, *repository.committed}, repository.committed, withheld)
    mark_as_repository(copy)
    tree = copy_work_tree(root, names, omissions, copy)
    git = Git(copy / ".git", copy)
    write_settings(git.git_dir, repository.settings | _COPY_SETTINGS | {"core.abbrev": str(repository.short_id_length)})
    copy_history(repository, omissions, git)
    index = copy_index(repository, omissions, tree, git)
    prose = {name: hash_file(root / name) for name in _changed(repository) if _is_prose_file(root, name, omissions)}
    _note_ignored(repository, nested, omissions)
    return ProjectCopy(
        root,
        copy,
        tree.files,
        _hash(repository, tree, index, prose),
        [*_notices_of_place(repository), *omissions.notices()],
        frozenset(name for name, entries in index.entries.items() if entries[0].stage == "0"),
        prose,
        {name: repository.index[name] for name in prose if name in repository.index},
    )


def _checked(root: Path) -> Path:
    next_step = "Pass the project's folder to --project."
    if not root.is_dir():
        raise InputError(f"The project {root} is not a folder.", next_step)
    if _holds_home(root := root.resolve()):
        raise InputError(f"{root} holds all your files and logins, so it cannot be copied as a project.", next_step)
    if is_git_folder(root):
        raise InputError(f"{root} is git's own folder, or a bare repository, and has no files to work on.", next_step)
    return root


def _holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder)


def _repository_of(root: Path, snapshot: Snapshot) -> Repository:
    """A folder that the repository around it ignores is no part of that repository."""
    repository = Repository(root, top_of(root), snapshot.new_path())
    is_ignored = repository.prefix and not repository.index and not repository.untracked
    return Repository(root, root, snapshot.new_path()) if is_ignored else repository


def _hash(repository: Repository, tree: WorkTree, index: Index, prose: Collection[str]) -> str:
    """An unchanged file counts by git's id for it, which is the same whatever line ends a clone gives the file."""
    committed, contents = repository.committed, tree.files | tree.links
    unchanged = index.entries.keys() - index.unstaged.keys() - index.overlooked
    seen = contents.keys() | ({*committed, *index.entries} - index.overlooked)
    states = {
        name: (committed.get(name), index.entries.get(name), None if name in unchanged else contents.get(name))
        for name in seen
    }
    # The text of edited prose is hashed by the layouts that stage it.
    edited = {name: (committed.get(name), repository.index[name]) for name in prose if name in repository.index}
    return digest(states, index.unstaged, edited)


def _changed(repository: Repository) -> set[str]:
    staged = (name for name, entries in repository.index.items() if entries != repository.committed.get(name))
    return {*staged, *repository.unstaged, *repository.untracked}


def _is_prose_file(root: Path, name: str, omissions: Omissions) -> bool:
    file = root / name
    return omissions.is_prose(name) and os.access(file, os.R_OK) and file.is_file() and file.resolve() == file


def _note_ignored(repository: Repository, nested: Collection[str], omissions: Omissions) -> None:
    """Ignored instructions, such as CLAUDE.local.md, are not named: each client's `parts.py` stages its own."""
    for name in repository.ignored:
        if not omissions.leaves_out(name.removesuffix("/")) and not is_instruction_file(PurePosixPath(name)):
            omissions.add(Omission.IGNORED, name)
    for name in nested:
        if not omissions.reason(name):
            omissions.add(Omission.REPOSITORY, name)


def _notices_of_place(repository: Repository) -> list[Notice]:
    root, top = repository.root, repository.top
    if not repository.exists:
        message = f"{root} is not under git, so trials get its files in a repository with no commit."
        return [notice("project_without_git", message)]
    if root != top:
        message = f"The project is a subfolder of {top}, whose history, instructions and other files trials lack."
        next_step = "" if _holds_home(top) else f"Pass --project {top} to include them."
        return [notice("project_is_subfolder", message, next_step)]
    return []
