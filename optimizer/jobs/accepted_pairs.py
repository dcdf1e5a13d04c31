"""Adds a pair of skills to `accept` in the settings file, or takes it out. The rest of the file stays as it is."""

import os
import re
import tomllib
from contextlib import suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import tomlkit

from optimizer.base.errors import InputError
from optimizer.base.storage import write_atomic
from optimizer.jobs.catalog.collisions import SkillPair
from optimizer.jobs.settings import as_pairs
from optimizer.jobs.settings_file import SETTINGS_FILE, TOOL_NAMES, nearest_file
from optimizer.queries.formats.splices import FileText, Splice, Unwritable
from optimizer.queries.formats.structured import parse_toml

_NEW_FILE = "# Settings of optimize-description. `accept` lists the pairs of skills that are meant to overlap.\n"
_COMMANDS = ("catalog", "status", "check")
"""Each may have a list of its own, which takes the place of the one at the top."""


def set_accepted(pair: SkillPair, folder: Path, within: Path, *, accepted: bool) -> None:
    """Edit the file that a command on `folder` reads. Raises `InputError` if that one is not inside `within`."""
    file = _file_for(pair, folder, within)
    source = FileText(file.read_bytes() if file.exists() else _NEW_FILE.encode())
    keys = _table_keys(source.text, file)
    document = tomlkit.parse(source.text)
    table: Any = reduce(getitem, keys, document)
    for holder in (table, *(table.get(name) for name in _COMMANDS)):
        if isinstance(holder, dict) and "accept" in holder:
            _edit_list(holder, pair, accepted=accepted)
    if table.get("accept") == [] and "#" not in table["accept"].as_string() + table["accept"].trivia.comment:
        del table["accept"]
    text, own = document.as_string(), table.get("catalog")
    if accepted and "accept" not in table and not (isinstance(own, dict) and "accept" in own):
        table["accept"] = [list(pair)]
        text = _with_line(text, _line(pair), document.unwrap()) or document.as_string()
    if text == _NEW_FILE:
        file.unlink(missing_ok=True)
        return
    try:
        write_atomic(file, source.with_splices([Splice(0, len(source.text), text)]))
    except Unwritable as error:
        raise InputError(f"The encoding of {file.name} cannot hold these names.", "Save the file as UTF-8.") from error


def _file_for(pair: SkillPair, folder: Path, within: Path) -> Path:
    """A new file would hide any that is further up, so one is made only where a command finds none."""
    top = next(each for each in (folder, *folder.parents) if each == within or (each / ".git").exists())
    project = top / "pyproject.toml"
    file = nearest_file(folder) or nearest_file(folder, within)
    if not file:  # A table that is still empty would be hidden too.
        has_table = project.is_file() and re.search(rb"\[tool\.optimize[-_]description\]", project.read_bytes())
        file = project if has_table else top / SETTINGS_FILE
    if not file.resolve().is_relative_to(within):
        outside = os.path.relpath(file.resolve(), within)
        raise InputError(
            f"The settings for these skills are in {outside}, outside the served folder.",
            f"Edit `accept` there by hand, as in `{_line(pair)}`, or serve the folder that holds that file.",
        )
    return file


def _table_keys(text: str, file: Path) -> tuple[str, ...]:
    """The keys that lead to this tool's table. In a file of its own, there need be none."""
    tools = parse_toml(text, file).get("tool", {})
    return next((("tool", name) for name in TOOL_NAMES if name in tools), ())


def _edit_list(holder: Any, pair: SkillPair, *, accepted: bool) -> None:
    if isinstance(holder["accept"], str):
        holder["accept"] = [str(holder["accept"])]
    places = [place for place, each in enumerate(as_pairs(holder["accept"].unwrap())) if each == pair]
    if accepted and not places:
        holder["accept"].append(list(pair))
    for place in reversed(places if not accepted else []):
        del holder["accept"][place]


def _line(pair: SkillPair) -> str:
    return tomlkit.dumps({"accept": [list(pair)]}).strip()


def _with_line(text: str, line: str, wanted: dict[str, Any]) -> str | None:
    """The text with this line after the last setting of its table. None where the table has no lines of its own.

    tomlkit would put it further down, between the next table and the comment above that table.
    """
    ends = [found.end() for found in re.finditer(r"(?m)^[ \t]*[^#\s].*\n", text)]
    for end in reversed([len(text) if text == _NEW_FILE else 0, *ends]):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(edited := f"{text[:end]}{line}\n{text[end:]}") == wanted:
                return edited
    return None
