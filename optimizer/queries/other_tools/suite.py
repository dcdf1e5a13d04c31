"""What every tool's file is read into: tests, in the terms of this project's own queries and cases."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.base.limits import MAX_QUERIES, MAX_TREE_FILES, OverLimit
from optimizer.base.text import some
from optimizer.queries.rows import as_text, listed, truth
from optimizer.queries.vocabulary import keys_of, skill_key
from optimizer.skills.model import SKILL_FILE, Skill


class Unsupported(Exception):
    """A part of a file cannot be honoured. The message says why, as a clause."""


@dataclass
class Test:
    """One prompt of a tool's file, with what is expected of it."""

    place: str
    name: str = ""
    prompt: Any = ""
    """What the agent is sent: a text, or a list of messages."""
    request: Any = ""
    """The user's own words, where `prompt` wraps them in a question about skills."""
    required: list[str] = field(default_factory=list)
    """The skills that must load, or `NO_SKILL`."""
    forbidden: list[str] = field(default_factory=list)
    assertions: list[Any] = field(default_factory=list)
    """As a file of output cases would give them."""
    inputs: list[tuple[str, str]] = field(default_factory=list)
    """Each input's path from the tool's file, and its path in the trial folder."""
    fields: dict[str, Any] = field(default_factory=dict)
    """What else it has that a plain row may have, such as `history` or the author's own label."""
    left_out: list[str] = field(default_factory=list)
    """How a trial differs from the tool's own run, each as a clause."""
    ungraded: list[str] = field(default_factory=list)
    """How the grading of its output differs, likewise."""
    unreadable: str = ""
    """Why it cannot be run at all, if it cannot."""

    @property
    def grades_output(self) -> bool:
        return bool(self.assertions or self.ungraded)


@dataclass
class Suite:
    """The tests of one file, with those of the files that it refers to."""

    tool: str
    path: Path
    skill: Skill | None
    tests: list[Test] = field(default_factory=list)
    parts: list[Path] = field(default_factory=list)
    """The other files that belong to it, which are not to be read by themselves."""

    def add(self, test: Test) -> None:
        if len(self.tests) >= MAX_QUERIES:
            raise OverLimit(f"{self.path} gives over {MAX_QUERIES:,} tests.", "Use a sample of them.")
        self.tests.append(test)

    def is_own(self, name: str) -> bool:
        """Whether this is the name of the skill under test."""
        return bool(self.skill and skill_key(name) in keys_of(self.skill))

    def meant_by_any(self, *, loads: bool) -> list[str]:
        """The skill under test, if a check that fits every skill is about it.

        One that forbids a load is. One that asks for a load is only if this skill holds the file or has no sibling.
        """
        if self.skill is None:
            return []
        folder = self.skill.folder.resolve()
        is_only = self.path.resolve().is_relative_to(folder) or len(list(folder.parent.glob(f"*/{SKILL_FILE}"))) == 1
        return [self.skill.name] if is_only or not loads else []

    def find(self, stated: str, folder: Path | None = None) -> list[Path]:
        """The files that a path or a glob names, from `folder` or else from the suite's own.

        Raises `Unsupported` unless there are some, all inside the suite's folder or the skill's.
        """
        if re.match(r"\w\w+://", stated):
            raise Unsupported(f"{stated} is not a local file, and nothing is fetched")
        folder, pattern = folder or self.path.parent, as_text(stated).replace("\\", "/").replace("\0", "")
        pattern = os.path.normpath(pattern)
        if not self.is_inside(folder / pattern):
            raise Unsupported(f"{stated} leads out of the folder")
        is_file = os.path.isfile(folder / pattern)  # noqa: PTH113 (Path.is_file raises on a long name)
        names = glob.iglob(glob.escape(pattern) if is_file else pattern, root_dir=folder, recursive=True)  # noqa: PTH207
        files = sorted(file for name in islice(names, MAX_TREE_FILES) if (file := folder / name).is_file())
        files = [Path(os.path.normpath(file)) for file in files]
        if not files or not all(map(self.is_inside, files)):
            raise Unsupported(f"{stated} {'leads out of the folder' if files else 'is missing'}")
        self.parts += files
        if len(self.parts) > MAX_TREE_FILES:
            raise OverLimit(f"{self.path} refers to files over {MAX_TREE_FILES:,} times.", "Divide it.")
        return files

    def notices(self, tests: list[Test], *, grading: bool) -> Iterator[Notice]:
        """What could not be honoured in these tests. What concerns only the output counts with `grading`."""
        places: dict[str, dict[str, None]] = {}
        for test in tests:
            clauses = [test.unreadable] if test.unreadable else test.left_out + (test.ungraded if grading else [])
            if test.request and test.request != test.prompt and not (grading or test.unreadable):
                clauses = [*clauses, "the query is the request alone, without the prompt round it"]
            for clause in clauses:
                places.setdefault(clause, {})[test.place] = None
        evidence = [f"{some(list(found), 1)}: {clause}" for clause, found in places.items()]
        if evidence:
            message = f"Not all of {self.path.parent.name}/{self.path.name} can be done as {self.tool} would do it."
            next_step = "If a result depends on one of these, write it out in a plain file."
            yield notice("not_honoured", message, next_step, evidence)

    def is_inside(self, path: Path) -> bool:
        """Whether a path, links followed, is in the suite's folder or the skill's. No other is ever read."""
        folders = [self.path.parent, *([self.skill.folder] if self.skill else [])]
        return any(
            Path(os.path.realpath(str(path).replace("\0", ""))).is_relative_to(os.path.realpath(folder))
            for folder in folders
        )


def mapping(value: Any) -> dict[str, Any]:
    """The value if it is a mapping, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def texts(value: Any) -> list[str]:
    """The texts of a field that may hold a list, one item or nothing."""
    return [as_text(each).strip() for each in listed(value)]


def not_applied(settings: Mapping[str, Any], names: str) -> list[str]:
    """A clause for each of these settings that is given."""
    return [f"`{name}` is not applied" for name in names.split() if settings.get(name)]


def must_load(least: Any, most: Any) -> bool | None:
    """What bounds on the number of a skill's loads come to: it must load, it must not, or None for either."""
    if truth(most) is False:
        return False
    return None if truth(least) is False else True


def matches(pattern: Any, flags: str = "", **more: Any) -> dict[str, Any]:
    """An assertion from a JavaScript pattern, in which `^` and `$` match at each line only under the flag `m`."""
    stated = as_text(pattern)
    inline = re.match(r"\(\?([ims]+)\)", stated)
    on = "".join(flag for flag in "ims" if flag in flags + (inline[1] if inline else ""))
    body = stated[inline.end() if inline else 0 :]
    scoped = body and f"(?{on}{'' if 'm' in on else '-m'}:{body})"
    text = f"{'Does not match' if more.get('negate') else 'Matches'} {stated}"
    text += f" ({more['file']})" if more.get("file") else ""
    return {"type": "regex", "pattern": scoped, "text": text, **more}


def output_path(stated: Any) -> str:
    """A glob as an assertion's path, in which `*` also stands for folders."""
    return as_text(stated).replace("**/", "*")
