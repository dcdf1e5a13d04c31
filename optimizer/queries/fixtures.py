"""Find the files that a query or an output case needs in its trial folder, and store those that a draft brings."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.base.digest import digest
from optimizer.base.storage import write_atomic
from optimizer.base.text import encodable
from optimizer.skills.model import EVALS_FOLDER

FILES_FOLDER = "files"


@dataclass(frozen=True)
class Fixtures:
    files: tuple[Path, ...] = ()
    root: Path | None = None
    """The folder that the files keep their paths relative to."""
    left_out: tuple[str, ...] = ()
    """Each file that will not be staged, with the reason."""


def find_fixtures(stated: Sequence[Any], source: Path, skill_folder: Path | None, within: str = "") -> Fixtures:
    """Look beside `source`, then in the skill's folder and its `evals/`. No path or link may lead out of them.

    `within` is a folder inside one of those, from which the stated paths start.
    """
    if not stated:
        return Fixtures()
    folders = [source.parent, *([skill_folder, skill_folder / EVALS_FOLDER] if skill_folder else [])]
    roots = [Path(os.path.realpath(folder)) for folder in folders]
    starts = [Path(os.path.normpath(root / _as_path(within))) for root in roots]
    names = [name for value in stated for name in _names(value, starts)]
    tried = [{name: _locate(name, start, roots, source) for name in names} for start in starts]
    root, best = max(
        zip(starts, tried, strict=True), key=lambda pair: sum(isinstance(x, Path) for x in pair[1].values())
    )
    files = tuple(file for file in best.values() if isinstance(file, Path))
    if not all(file.is_relative_to(root) for file in files):
        root = Path(os.path.commonpath([root, *files]))
    left_out = [f"{name[:200]!r} {reason}" for name, reason in best.items() if isinstance(reason, str)]
    left_out += ["a file given by its content, not its path" for value in stated if not _names(value, roots)]
    return Fixtures(files, root if files else None, tuple(left_out))


def folder_for(contents: Mapping[str, bytes], home: Path) -> Path:
    """The folder under `home` for one query's files. It is named by their content, so no two queries' files clash."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}
    return home / FILES_FOLDER / digest(hashes)[:12]


def write_files(contents: Mapping[str, bytes], home: Path) -> Path:
    """Write those of one query's files that are not there yet, and return their folder."""
    folder = folder_for(contents, home)
    for name, content in contents.items():
        if not (folder / name).exists():
            write_atomic(folder / name, content)
    return folder


def _as_path(text: str) -> str:
    return encodable(text.replace("\\", "/").replace("\0", ""))


def _names(value: Any, roots: Sequence[Path]) -> list[str]:
    if isinstance(value, dict) and "content" not in value:
        value = value.get("path")
    if not isinstance(value, str):
        return []
    value = _as_path(value)
    if any(os.path.lexists(root / value) for root in roots):
        return [value]
    return [name for part in re.split(r"[,;|\n]", value) if (name := part.strip(" '\"[]"))] or [value]


def _locate(name: str, root: Path, roots: Sequence[Path], source: Path) -> Path | str:
    file = Path(os.path.normpath(root / name))
    real = Path(os.path.realpath(file))
    if not all(any(path.is_relative_to(folder) for folder in roots) for path in (file, real)):
        return "leads out of the folder"
    if Path(os.path.realpath(source)).is_relative_to(real):
        return "would show the labels to the agent"
    return file if os.path.exists(real) else "is missing"  # noqa: PTH110 (Path.exists raises on a long name)
