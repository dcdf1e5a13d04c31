"""Which skills of a tree to check: one shard's, or those that a change in git can affect."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.errors import InputError
from optimizer.skills.model import SKILL_FILE

_FRONTMATTER = re.compile(rb".*?^---.*?^---", re.DOTALL | re.MULTILINE)
_SETTINGS_FILES = frozenset({"optimize-description.toml", "pyproject.toml"})


def in_shard(folders: Sequence[Path], number: int, of: int) -> list[Path]:
    return list(folders[number - 1 :: of])


def affected_since(ref: str, folders: Sequence[Path], roots: Sequence[Path], shared: Sequence[Path]) -> list[Path]:
    """The folders with a changed file, committed or not. All of them where a listing or a `shared` path changed.

    `roots` are where the skills and their neighbours are found.
    """
    start = roots[0] if roots[0].is_dir() else roots[0].parent
    top = Path(_git(start, ref, "rev-parse", "--show-toplevel").decode().strip()).resolve()
    base = _git(top, ref, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    listed = _git(top, ref, "diff", "--name-only", "--no-renames", "-z", base)
    listed += _git(top, ref, "ls-files", "--others", "--exclude-standard", "-z")
    changed = [top / name for name in listed.decode(errors="surrogateescape").split("\0") if name]

    def affects_all(file: Path) -> bool:
        if file.is_dir():  # A submodule or a linked folder, of which git says only that it changed.
            return any(file.is_relative_to(root) or root.is_relative_to(file) for root in map(Path.resolve, roots))
        if file.name.lower() == SKILL_FILE.lower() and _is_under(file, roots):
            return _listing(_at(base, top, file)) != _listing(file.read_bytes() if file.is_file() else b"")
        return _is_under(file, shared) or (file.name in _SETTINGS_FILES and _is_under(start.resolve(), [file.parent]))

    if any(map(affects_all, changed)):
        return list(folders)
    touched = {parent for file in changed for parent in file.parents}
    # Of a skill outside this repository nothing is known.
    return [folder for folder in folders if folder.resolve() in touched or not _is_under(folder.resolve(), [top])]


def _is_under(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder.resolve()) for folder in folders)


def _listing(content: bytes) -> list[bytes]:
    match = _FRONTMATTER.match(content.removeprefix(b"\xef\xbb\xbf"))
    return (match[0] if match else content).splitlines()


def _at(commit: str, top: Path, file: Path) -> bytes:
    argv = ["git", "show", f"{commit}:{file.relative_to(top).as_posix()}"]
    return subprocess.run(argv, cwd=top, capture_output=True, check=False).stdout


def _git(folder: Path, ref: str, *arguments: str) -> bytes:
    try:
        ran = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except FileNotFoundError as error:
        raise InputError("--changed-since needs git, which is not installed.", "Install it, or check all.") from error
    if ran.returncode:
        cause = ran.stderr.decode(errors="replace").strip().rstrip(".") or "it shares no history with HEAD"
        raise InputError(
            f"Could not compare with {ref}: {cause}.",
            "Name a commit or branch of the skills' repository. In CI, fetch its history (fetch-depth: 0).",
        )
    return ran.stdout
