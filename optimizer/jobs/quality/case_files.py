"""The files that a case names: its inputs, and the author's checkers and schemas."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from optimizer.jobs.quality.fields import BadCase, Row, as_text, listed
from optimizer.queries.fixtures import find_fixtures
from optimizer.skills.model import Skill
from optimizer.skills.trees import list_tree
from optimizer.trials.setup import is_client_setting

_WHERE = "Give a path from the case file or the skill's folder, to a file inside them."


@dataclass
class Inputs:
    files: dict[str, Path] = field(default_factory=dict)
    inline: dict[str, bytes] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)


def locate_private(stated: str, source: Path, skill: Skill) -> Path:
    found = find_fixtures([stated], source, skill.folder)
    if len(found.files) != 1 or not found.files[0].is_file():
        raise BadCase(f"the file {next(iter(found.left_out), f'{stated!r} is not one file')}", _WHERE)
    return found.files[0]


def read_inputs(stated: Any, source: Path, skill: Skill, private: Collection[Path]) -> Inputs:
    """Each is staged at its stated path, or at `as`. `private` files, and a client's settings, are withheld."""
    inputs, hidden = Inputs(), {path.resolve() for path in (*private, skill.file)}
    for entry in _entries(stated):
        path, target = entry.text("path source file name"), entry.text("as dest target")
        if entry.has("content"):
            name = _inside(target or path)
            if is_client_setting(Path(name)):
                inputs.withheld.append(name)
            else:
                inputs.inline[name] = as_text(entry.get("content")).encode()
            continue
        for name, file in _located(path, target, source, skill, inputs.missing):
            if file.resolve() in hidden or is_client_setting(Path(name)):
                inputs.withheld.append(name)
            else:
                inputs.files[name] = file
    names = {*inputs.files, *inputs.inline}
    if clash := next((str(up) for name in names for up in PurePosixPath(name).parents if str(up) in names), None):
        raise BadCase(f"the input {clash!r} is both a file and a folder", "Rename one of them.")
    return inputs


def _entries(stated: Any) -> list[Row]:
    if isinstance(stated, dict) and not Row(stated).has("path content"):
        return [Row({"path": name, "content": content}) for name, content in stated.items()]
    return [Row(entry if isinstance(entry, dict) else {"path": entry}) for entry in listed(stated) if entry]


def _located(path: str, target: str, source: Path, skill: Skill, missing: list[str]) -> Iterator[tuple[str, Path]]:
    if not path:
        raise BadCase("an input has no path", _WHERE)
    found = find_fixtures([path], source, skill.folder)
    for reason in found.left_out:
        if not reason.endswith("is missing"):
            raise BadCase(f"the input {reason}", _WHERE)
        missing.append(reason.removesuffix(" is missing"))
    for file in found.files:
        name = _inside(target) if target else file.relative_to(found.root or file.parent).as_posix()
        if file.is_dir():
            yield from ((PurePosixPath(name, inner).as_posix(), file / inner) for inner in list_tree(file))
        elif file.is_file():
            yield (file.name if name == "." else name), file
        else:
            raise BadCase(f"the input {path!r} is not an ordinary file", _WHERE)


def _inside(name: str) -> str:
    path = PureWindowsPath(name)  # It knows both kinds of slash, and drives.
    if not name or path.anchor or ".." in path.parts or "\0" in name:
        raise BadCase(f"the input's name {name!r} is not inside the trial folder", "Give a relative path.")
    return path.as_posix()
