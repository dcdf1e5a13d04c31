"""Gives a project's copy the user's index, so that git reports their uncommitted changes and nothing else."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

from optimizer.trials.project.git import Entries, Git
from optimizer.trials.project.omissions import Omissions
from optimizer.trials.project.repository import Repository
from optimizer.trials.project.work_tree import WorkTree

_LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize {}\n"


class Index(NamedTuple):
    """The index of a copy, and how the copy's files differ from it."""

    entries: Entries
    unstaged: Mapping[str, str]
    """The mode of each file that the user has changed since. A deleted file has zeros."""
    overlooked: frozenset[str]
    """The files that differ or are absent for another reason. Git does not report them."""


def copy_index(repository: Repository, omissions: Omissions, tree: WorkTree, git: Git) -> Index:
    """Write the index of `git`. What the copy leaves out is there as it was committed."""
    absent = {name for name in {*repository.committed, *repository.index} if omissions.reason(name)} | tree.refused
    edited = repository.unstaged.keys() - absent
    announced = {name for name in edited if repository.unstaged[name] == "A"}
    entries = {name: each for name, each in repository.index.items() if name not in absent and name not in announced}
    entries |= {name: each for name, each in repository.committed.items() if name in absent}
    git.set_entries(entries)
    if announced:
        patterns = "".join(f":(literal){name}\0" for name in announced)
        git.run("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul", given=patterns)
    git.run("update-index", "-q", "--unmerged", "--refresh", may_say_no=True)
    rows = git.records("diff-files", "--raw")
    differing = {name: fields.split()[1] for fields, name in zip(rows[::2], rows[1::2], strict=True)}
    # Besides what is left out, this hides what a filter or a sparse checkout hides from the user's own git.
    overlooked = frozenset(name for name in differing if name not in edited or _is_in_lfs(name, entries, tree, git))
    git.overlook(overlooked)
    return Index(entries, {name: mode for name, mode in differing.items() if name not in overlooked}, overlooked)


def _is_in_lfs(name: str, entries: Entries, tree: WorkTree, git: Git) -> bool:
    """Whether the index has Git LFS's pointer to this very file, and so only the file's time has changed."""
    if name not in tree.files or len(entries.get(name, ())) != 1:
        return False
    pointer, blob = _LFS_POINTER.format(tree.files[name], (git.work_tree / name).stat().st_size), entries[name][0].id
    algorithm = "sha1" if len(blob) == 40 else "sha256"
    return hashlib.new(algorithm, f"blob {len(pointer)}\0{pointer}".encode()).hexdigest() == blob
