"""Lists, hashes and copies a folder for a trial, within the limits and never through a link that leads out of it.

It also knows the folders that tools make, which are not part of a skill, a catalog or a set of fixtures.
"""

import os
import shutil
import stat
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from optimizer.base.digest import digest, hash_file
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TREE_BYTES, MAX_TREE_DEPTH, MAX_TREE_FILES, MIB, OverLimit
from optimizer.base.workspace import RESULT_FILE, WORKSPACE_SUFFIX
from optimizer.skills.model import SKILL_FILE

SERVICE_FOLDER = ".optimize-description"

APPLY_MARKER = ".optimize-description-apply"

GENERATED = frozenset(
    {
        *(SERVICE_FOLDER, APPLY_MARKER),
        *(".git", ".hg", ".svn", ".DS_Store"),
        *("node_modules", "site-packages", ".venv", ".tox", ".nox"),
        *("__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
    }
)

_RUN_RESULTS = f"runs/{'[0-9]' * 8}-{'[0-9]' * 6}-*/{RESULT_FILE}"
_JOURNAL_START = b'{"format_version":'


@dataclass
class FileTree:
    """A folder's contents, as paths from its root with forward slashes, in the same order on every system."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    links_out: list[str] = field(default_factory=list)
    size: int = 0


def scan_tree(root: Path, without: Collection[str] = ()) -> FileTree:
    """What staging takes from `root`. `without` names top-level entries to leave out, even where a link leads there."""
    tree = FileTree()
    try:
        _scan(root, without, "", (), tree)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{error.filename} is not a folder.", "Check the path.") from error
    return tree


def list_tree(folder: Path) -> list[Path]:
    """The files that a copy would hold, relative to `folder`."""
    return [Path(name) for name in scan_tree(folder).files]


def hash_tree(folder: Path, without: Collection[str] = ()) -> str:
    """A hash of the files' names and contents, wherever the folder is."""
    return digest([(name, hash_file(folder / name)) for name in scan_tree(folder, without).files])


def copy_files(source: Path, destination: Path, names: Iterable[str]) -> None:
    """Copy the named files. The copies are writable, so that they can be cleaned up, and scripts stay executable."""
    for name in names:
        target = destination / name
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source / name, target)
        if (source / name).stat().st_mode & stat.S_IXUSR:
            target.chmod(0o755)


def is_workspace(folder: Path) -> bool:
    """Whether the folder holds the results of runs.

    Its name is not enough to tell: `google-workspace` may be a skill or a plugin, and --workspace takes any name.
    """
    if (folder / SKILL_FILE).exists():
        return False
    if folder.name.endswith(WORKSPACE_SUFFIX):
        owner = folder.parent / folder.name.removesuffix(WORKSPACE_SUFFIX)
        marks = ("runs", "iteration-*", "skill-snapshot")
        if (owner / SKILL_FILE).exists() or any(any(folder.glob(mark)) for mark in marks):
            return True
    return _is_journal(folder / "journal.jsonl") or ((folder / "runs").is_dir() and any(folder.glob(_RUN_RESULTS)))


def _scan(root: Path, without: Collection[str], prefix: str, followed: tuple[Path, ...], tree: FileTree) -> None:
    _limit(root, prefix.count("/"), MAX_TREE_DEPTH, f"{MAX_TREE_DEPTH} levels of folders")
    with os.scandir(root / prefix if prefix else root) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        name = prefix + entry.name
        if entry.name in GENERATED or name in without:
            continue
        links = followed
        if entry.is_symlink():
            target = _target_inside(root, without, name)
            if target is None:
                tree.links_out.append(name)
            if target is None or target in followed or (root / prefix).resolve().is_relative_to(target):
                continue
            links = (*followed, target)
        if entry.is_file():
            tree.files.append(name)
            tree.size += entry.stat().st_size
        elif entry.is_dir() and not is_workspace(Path(entry.path)):
            tree.folders.append(name)
            _scan(root, without, name + "/", links, tree)
        _limit(root, len(tree.files) + len(tree.folders), MAX_TREE_FILES, f"{MAX_TREE_FILES:,} files and folders")
        _limit(root, tree.size, MAX_TREE_BYTES, f"{MAX_TREE_BYTES // MIB} MiB")


def _target_inside(root: Path, without: Collection[str], link: str) -> Path | None:
    target, real_root = Path(os.path.realpath(root / link)), root.resolve()
    if not target.is_relative_to(real_root) or not os.path.exists(target):  # noqa: PTH110
        return None
    left_out = (Path(os.path.realpath(root / name)) for name in without)
    hidden = GENERATED.intersection(target.relative_to(real_root).parts)
    return None if hidden or any(target.is_relative_to(path) for path in left_out) else target


def _limit(root: Path, found: int, most: int, wording: str) -> None:
    if found > most:
        raise OverLimit(f"{root} is over the staging limit of {wording}.", "Move what trials do not need out of it.")


def _is_journal(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(_JOURNAL_START)) == _JOURNAL_START
