"""Lists and copies the files of a project, never through a link."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePosixPath

from optimizer.base.limits import MAX_PROJECT_BYTES, MAX_PROJECT_FILES, MIB, OverLimit
from optimizer.clients.registry import is_client_setting
from optimizer.trials.project.git import SUBMODULE_MODE
from optimizer.trials.project.omissions import Omission, Omissions
from optimizer.trials.project.repository import Repository

_SMALLER_PROJECT = "Pass a smaller folder to --project, or add what trials do not need to its .gitignore."


@dataclass
class WorkTree:
    """The files of a project's copy, by path."""

    files: dict[str, str] = field(default_factory=dict)
    """The SHA-256 of each file, and of each link that leads to one."""
    links: dict[str, str] = field(default_factory=dict)
    refused: set[str] = field(default_factory=set)
    """What was left out for what it is on disk, and not for its path."""


def list_files(repository: Repository, scratch: Path) -> tuple[list[str], list[str]]:
    """What a project tracks or does not ignore, and the submodules and other repositories whose files are among it."""
    root, index = repository.root, repository.index
    names, nested = [*index, *(name.removesuffix("/") for name in repository.untracked)], []
    submodules = [name for name, entries in index.items() if entries[0].mode == SUBMODULE_MODE]
    folders = [*submodules, *(name[:-1] for name in repository.untracked if name.endswith("/"))]
    for number, folder in enumerate(folders):
        path = root / folder
        if not is_client_setting(Path(folder)) and path.is_dir() and path.resolve() == path and any(path.iterdir()):
            inner, _ = list_files(Repository(path, path, scratch / f"{number}/repository"), scratch / str(number))
            names += [f"{folder}/{name}" for name in inner]
            nested.append(folder)
    if len(names) > MAX_PROJECT_FILES:
        raise OverLimit(f"The project {root} has over {MAX_PROJECT_FILES:,} files.", _SMALLER_PROJECT)
    return list(dict.fromkeys(names)), nested


def copy_work_tree(root: Path, names: Sequence[str], omissions: Omissions, copy: Path) -> WorkTree:
    """Copy those of the named files that are there and that a trial may have. They keep their times."""
    found = dict(_present(root, [name for name in names if not omissions.leaves_out(name)]))
    if sum(status.st_size for status in found.values()) > MAX_PROJECT_BYTES:
        raise OverLimit(f"The project {root} holds over {MAX_PROJECT_BYTES // MIB:,} MiB.", _SMALLER_PROJECT)
    for folder in {name.rpartition("/")[0] for name in found}:
        (copy / folder).mkdir(parents=True, exist_ok=True)
    tree = WorkTree()
    for name, status in found.items():
        if stat.S_ISDIR(status.st_mode):
            (copy / name).mkdir(exist_ok=True)
        elif stat.S_ISREG(status.st_mode) and os.access(source := root / name, os.R_OK):
            tree.files[name] = _copy_file(source, copy / name)
        elif not stat.S_ISLNK(status.st_mode):
            tree.refused.add(name)
            omissions.add(Omission.SPECIAL, name)
    links = [name for name, status in found.items() if stat.S_ISLNK(status.st_mode)]
    for name in links:
        _copy_link(root, name, omissions, copy, tree)
    return tree


def _present(root: Path, names: Sequence[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Those that are there. A tracked file is not, where a link has taken the place of its folder."""
    is_real = cache(lambda folder: Path(os.path.realpath(root / folder)) == root / folder)
    for name in names:
        if is_real(name.rpartition("/")[0]) and os.path.lexists(path := root / name):
            yield name, path.lstat()


def _copy_file(source: Path, destination: Path) -> str:
    """Returns the SHA-256 of what was copied."""
    key = hashlib.sha256()
    with source.open("rb") as read, destination.open("wb") as written:
        status = os.fstat(read.fileno())
        while chunk := read.read(MIB):
            key.update(chunk)
            written.write(chunk)
    destination.chmod(status.st_mode & 0o777 | 0o600)
    os.utime(destination, ns=(status.st_atime_ns, status.st_mtime_ns))
    return key.hexdigest()


def _copy_link(root: Path, name: str, omissions: Omissions, copy: Path, tree: WorkTree) -> None:
    link, real = root / name, Path(os.path.realpath(root / name))
    target = real.relative_to(root).as_posix() if real.is_relative_to(root) else None
    if target and omissions.is_prose(target) and real.is_file():
        # Instructions may be kept in one client's folder and linked from where another client reads them.
        tree.files[name] = _copy_file(real, copy / name)
    elif target is None or omissions.reason(target) or (os.path.lexists(real) and not os.path.lexists(copy / target)):
        tree.refused.add(name)
        omissions.add(Omission.LINK, name)
    else:
        written = os.readlink(link)  # noqa: PTH115 (a Path would tidy the text, and git would show a change)
        tree.links[name] = written if _stays_inside(name, written) else os.path.relpath(real, link.parent)
        (copy / name).symlink_to(tree.links[name], target_is_directory=os.path.isdir(real))  # noqa: PTH112
        if target in tree.files:
            tree.files[name] = tree.files[target]


def _stays_inside(link: str, target: str) -> bool:
    """Whether a link stays inside wherever the project is put. A `..` after another link could lead anywhere."""
    parts = Path(target).parts
    ups = parts.count("..")
    return not Path(target).anchor and ups < len(PurePosixPath(link).parts) and ".." not in parts[ups:]
