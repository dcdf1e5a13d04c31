"""Gathers instruction files, with the files that they import by `@path`.

A project's copy lacks what git ignores and what lies in a client's folder, and a plugin has only what is staged.
"""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from optimizer.base.limits import MAX_SKILL_FILE_BYTES
from optimizer.clients.environment import expand_home
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE

_TEXT_SUFFIXES = (".md", ".mdc", ".txt")
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_PROMPT_FOLDERS = frozenset({"skills", "commands", "agents", "skill", "command", "agent", "modes", "mode"})


def with_imports(root: Path, files: Mapping[str, Path]) -> tuple[dict[str, Path], list[tuple[Path, Path]]]:
    """The files and the plain text that they import, by path from `root`.

    Also each other import, as the importing file and the imported one. It lies outside `root`, or is no plain text.
    """
    found = plain_texts(root, files)
    others, unread = [], list(found.values())
    for file in unread:
        for target in _imports(file):
            name = name_in(root, target)
            if name is None or not plain_texts(root, {name: target}):
                others.append((file, target))
            elif name not in found:
                found[name] = target
                unread.append(target)
    return found, others


def present(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of the names that are files in a folder. A name from a user's settings may not lead out of it."""
    inside = (name for name in names if not Path(name).anchor and ".." not in Path(name).parts)
    return [name for name in inside if os.path.isfile(folder / name)]  # noqa: PTH113


def name_in(root: Path, file: Path) -> str | None:
    """A file's path from `root`. None where it lies outside, or links to a place that does."""
    is_inside = file.is_relative_to(root) and file.resolve().is_relative_to(root.resolve())
    return file.relative_to(root).as_posix() if is_inside else None


def plain_texts(root: Path, files: Mapping[str, Path]) -> dict[str, Path]:
    """Those of the files inside `root` that are plain text. A link counts also by the file that it leads to."""
    real_root = root.resolve()
    real_names = {name: file.resolve().relative_to(real_root).as_posix() for name, file in files.items()}
    return {name: files[name] for name, real in real_names.items() if is_plain_text(name) and is_plain_text(real)}


def is_plain_text(name: str) -> bool:
    """Whether the file at this path from a project's root may be staged as it is.

    Settings, secrets and labels may not, and a skill, a command or a subagent is staged only once it is defused.
    """
    file = PurePosixPath(name.lower())
    is_prompt = name.startswith(".") and not _PROMPT_FOLDERS.isdisjoint(file.parts[1:2])
    is_private = is_prompt or file.name == SKILL_FILE.lower() or EVALS_FOLDER in file.parts
    return file.suffix in _TEXT_SUFFIXES and not is_private


def _imports(file: Path) -> list[Path]:
    with file.open(encoding="utf-8", errors="replace") as stream:
        text = _CODE.sub("", stream.read(MAX_SKILL_FILE_BYTES))
    names = (expand_home(name.replace("\\ ", " ")) for name in _IMPORT.findall(text) if "\0" not in name)
    return [Path(path) for name in names if os.path.isfile(path := os.path.normpath(file.parent / name))]  # noqa: PTH113
