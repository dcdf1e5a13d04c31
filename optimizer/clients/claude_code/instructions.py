"""Finds a project's instruction files, and the files that they import with `@path`."""

import os
import re
from pathlib import Path

from optimizer.base.limits import MAX_SKILL_FILE_BYTES
from optimizer.clients.parts import files_in

_AT_ROOT = ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
_IN_OWN_FOLDER = (".claude/CLAUDE.md", ".claude/AGENTS.md", ".claude/rules", ".claude/output-styles")
_IMPORT = re.compile(r"(?<!\S)@((?:\\ |[^\s#])+)")
_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_PROMPT_FOLDERS = frozenset({"skills", "commands", "agents"})


def instruction_paths(root: Path) -> list[Path]:
    return [root / name for name in (*_AT_ROOT, *_IN_OWN_FOLDER)]


def instructions_of(root: Path) -> tuple[dict[str, Path], list[str]]:
    """The files by their path from `root`, and a phrase for each that Claude Code would read from outside it.

    The project's copy lacks what git ignores and what lies in `.claude`, so imported text files are gathered here.
    """
    files = files_in(root, instruction_paths(root), ".md")
    above = [parent / name for parent in root.parents for name in _AT_ROOT[:2] if os.path.isfile(parent / name)]  # noqa: PTH113
    left_out = [f"{file}, which lies above the project" for file in above]
    unread = list(files.values())
    for file in unread:
        for target in _imports(file):
            if not target.resolve().is_relative_to(root.resolve()) or not target.is_relative_to(root):
                left_out.append(f"{target}, which {file.name} imports from outside the project")
            elif (name := target.relative_to(root).as_posix()) not in files and _is_plain_text(Path(name)):
                files[name] = target
                unread.append(target)
    return files, left_out


def _imports(file: Path) -> list[Path]:
    with file.open(encoding="utf-8", errors="replace") as stream:
        text = _CODE.sub("", stream.read(MAX_SKILL_FILE_BYTES))
    names = (os.path.expanduser(name.replace("\\ ", " ")) for name in _IMPORT.findall(text) if "\0" not in name)  # noqa: PTH111
    return [Path(path) for name in names if os.path.isfile(path := os.path.normpath(file.parent / name))]  # noqa: PTH113


def _is_plain_text(file: Path) -> bool:
    """Settings, secrets and labels are not, and a skill or a command is staged only once it is defused."""
    is_prompt = file.parts[0].startswith(".") and not _PROMPT_FOLDERS.isdisjoint(file.parts[1:2])
    return file.suffix in (".md", ".txt") and not is_prompt and file.name != "SKILL.md" and "evals" not in file.parts
