"""Recognises a read of a staged SKILL.md, which loads the skill as a skill tool does."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from optimizer.clients.protocol import StagedSkill, Task

_LINE_NUMBER = re.compile(r"^\s*\d+(?:\t|→|: ?|\. ?|\| ?)")
_SEARCHES = re.compile(r"\b(?:[ef]?grep|rg|ag|ack|findstr|select-string)\b", re.IGNORECASE)
_READERS = re.compile(r"\b(?:cat|bat|sed|head|tail|nl|awk|less|more|type|get-content|gc)\b", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<=\s)(?:'[^']*'|"[^"]*")""")


def skill_at(path: str, task: Task) -> str | None:
    """The name of the staged skill whose SKILL.md is `path`, which may be relative to the trial folder."""
    try:
        wanted = _canonical(task.folder / path)
    except (OSError, ValueError):
        return None
    return next((skill.name for skill in task.skills if _canonical(skill.path) == wanted), None)


def skills_printed(command: str, output: str, skills: Sequence[StagedSkill]) -> list[str]:
    """The staged skills whose instructions a shell command showed to the model.

    The output decides, since a command can reach the file by any path or program. It must hold the `name` line and
    the first line of the body: a look at the frontmatter alone shows no more than the listing did. A search hit is
    not a load.
    """
    if _is_search(command):
        return []
    lines = output.splitlines()
    shown = {line.strip() for line in lines} | {_LINE_NUMBER.sub("", line).strip() for line in lines}
    return [skill.name for skill in skills if skill.name in output and _is_shown(skill, shown)]


def _canonical(path: Path) -> str:
    return os.path.normcase(path.resolve())


def _is_search(command: str) -> bool:
    search = _SEARCHES.search(command)
    if search is None:
        return False
    before, after = command[: search.start()], _QUOTED.sub("", command[search.end() :])
    # `cat FILE | grep x` and `grep x FILE | head` are searches; `rg --files && cat FILE` is not.
    others = [*re.split(r"&&|\|\||[;\n]", before)[:-1], *re.split(r"&&|\|\||[;\n]", after)[1:]]
    return not any(_READERS.search(other) and not _SEARCHES.search(other) for other in others)


def _is_shown(skill: StagedSkill, shown: set[str]) -> bool:
    try:
        lines = skill.path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return False
    end = next((at for at, line in enumerate(lines) if at and line.rstrip() == "---"), 0)
    marks = [line for line in lines[:end] if line.startswith("name:")][:1]
    marks += [line for line in lines[end + 1 :] if line.strip()][:1]
    return bool(marks) and all(mark.strip() in shown for mark in marks)
