"""Find a skill's trigger sets under its `evals/` folder, by their content.

Edits to a file that cannot be written back are saved in a replacement, `NAME.edited.json`, which is found in its place.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.limits import MAX_TREE_FILES, MAX_TRIGGER_FILE_BYTES, MIB, OverLimit, read_limited
from optimizer.base.workspace import WORKSPACE_SUFFIX
from optimizer.queries import vocabulary as v
from optimizer.queries.fixtures import find_fixtures
from optimizer.queries.formats.files import SUFFIXES, Parsed, content_hash
from optimizer.queries.rows import Strength
from optimizer.queries.trigger_file import Reading, is_golden_mark, read_queries
from optimizer.skills.model import EVALS_FOLDER, SKILL_FILE, Skill

REPLACEMENT_SUFFIX = ".edited.json"

_NOT_SETS = v.table("files fixtures fixture inputs assets outputs results runs mocks workspace nodemodules pycache")
_TRIGGER_NAME = re.compile(
    r"trigger|quer(y|ies)|activation|routing|^(train|val|validation|positives?|negatives?)\b", re.I
)
_TRIGGER_CONTENT = re.compile(
    rb"(should|no)[ _-]?(not[ _-]?)?(trigger|fire|activate)|expected[ _-]?skill|skill_should_not_match", re.I
)
_CONFIRMATION = re.compile(r"confirm(ation)?(?![a-z])", re.I)
_OWN_DOCUMENT = re.compile(rb'\A\s*\{\s*"format_version"\s*:\s*\d+\s*,\s*"kind"')

_FIXTURE_FOLDER = "a folder of fixtures or results"
_STORED_RESULT = "a stored result"
FOR_CONFIRMING = "kept for --confirm"
_OUTPUT_CASES = "output-eval cases with no trigger labels"
_PART_OF_ANOTHER = "read as a part of another file"
_NOTES = "notes, not a trigger set"
USUAL_REASONS = frozenset({_PART_OF_ANOTHER, _FIXTURE_FOLDER, _STORED_RESULT, FOR_CONFIRMING, _OUTPUT_CASES, _NOTES})
"""Why a tidy `evals/` has files that are passed over. These need no notice."""
_MOST_EXAMPLES = 4
"""A README may show a few labelled rows to explain the format. With more, it may be meant as a set."""


@dataclass
class Discovered:
    readings: list[Reading] = field(default_factory=list)
    passed_over: dict[Path, str] = field(default_factory=dict)
    notices: list[Notice] = field(default_factory=list)


def discover(skill: Skill, exclude: Collection[Path] = ()) -> Discovered:
    """Read each trigger set under `evals/`, and give a reason for each file that is passed over.

    Raises `InputError` for a broken file that looks like a trigger set.
    """
    excluded, folders = {os.path.realpath(path) for path in exclude}, dict[Path, str]()
    paths = candidates(skill.folder / EVALS_FOLDER, folders)
    found = choose_sets([path for path in paths if os.path.realpath(path) not in excluded], skill)
    found.passed_over |= folders
    return found


def broken_sets(skill: Skill) -> dict[Path, InputError]:
    """The files under `evals/` that look like trigger sets and cannot be read."""
    paths = candidates(skill.folder / EVALS_FOLDER, {})
    found = {path: read_candidate(path, skill, Parsed.of, is_set=False) for path in paths}
    return {path: error for path, error in found.items() if isinstance(error, InputError)}


def choose_sets(
    paths: Iterable[Path], skill: Skill, parse: Callable[[Path], Parsed] = Parsed.of, *, are_sets: bool = False
) -> Discovered:
    """As `discover`, among these files. With `are_sets`, any that is broken raises, whatever it looks like."""
    found = Discovered()
    readings: dict[Path, Reading] = {}
    broken: dict[Path, InputError] = {}
    for path in paths:
        result = read_candidate(path, skill, parse, is_set=are_sets)
        if isinstance(result, str):
            found.passed_over[path] = result
        elif isinstance(result, InputError):
            broken[path] = result
        else:
            readings[path] = result
    for path, reason in _not_sets(readings, [*readings, *broken], skill, found.notices).items():
        readings.pop(path, None)
        broken.pop(path, None)
        found.passed_over[path] = reason
    if broken:
        raise next(iter(broken.values()))
    _choose(_with_golden_examples(list(readings.values()), skill), found)
    return found


def candidates(evals: Path, passed_over: dict[Path, str]) -> Iterator[Path]:
    """The files under a folder that may be trigger sets. `passed_over` gets the folders that are not searched."""

    def refuse(error: OSError) -> None:
        raise error

    seen = 0
    for folder, folders, files in os.walk(evals, onerror=refuse) if evals.is_dir() else ():
        seen += len(folders) + len(files)
        if seen > MAX_TREE_FILES:
            raise OverLimit(f"{evals} holds over {MAX_TREE_FILES:,} files.", "Name the trigger set with --queries.")
        reasons = {name: _why_not_searched(Path(folder, name)) for name in sorted(folders) if not name.startswith(".")}
        passed_over.update({Path(folder, name): reason for name, reason in reasons.items() if reason})
        folders[:] = [name for name, reason in reasons.items() if not reason]
        yield from filter(may_hold_queries, (Path(folder, name) for name in sorted(files)))


def may_hold_queries(file: Path) -> bool:
    # Editors and Excel keep lock and backup files under these prefixes.
    return file.suffix.lower() in SUFFIXES and not file.name.startswith((".", "~$"))


def _why_not_searched(folder: Path) -> str:
    """Why a folder is not searched, or "" if it is."""
    if folder.is_symlink():
        return "a link to a folder"
    is_run = folder.name.endswith(WORKSPACE_SUFFIX) or folder.name.startswith("iteration-")
    if v.key(folder.name) in _NOT_SETS or is_run or os.path.lexists(folder / SKILL_FILE):
        return _FIXTURE_FOLDER
    return ""


def read_candidate(
    path: Path, skill: Skill, parse: Callable[[Path], Parsed], *, is_set: bool
) -> Reading | InputError | str:
    """The file's queries, or the error in a broken trigger set, or the reason to pass the file over."""
    if _CONFIRMATION.match(path.name.removeprefix(skill.name)):
        return FOR_CONFIRMING
    try:
        parsed = parse(path)
    except (InputError, OSError) as cause:
        error = cause if isinstance(cause, InputError) else from_os_error(cause)
        return error if (is_set and not _is_readme(path)) or _looks_like_set(path) else _unreadable(path, error)
    document = parsed.document
    is_stored = isinstance(document, dict) and {"format_version", "kind"} <= document.keys()
    if is_stored and "trigger" not in str(document["kind"]):
        return _STORED_RESULT
    try:
        reading = read_queries(parsed, skill)
    except InputError as error:
        is_data = _is_readme(path) or (isinstance(error, OverLimit) and not _looks_like_set(path))
        return _unreadable(path, error) if is_data else error
    return _NOTES if _is_readme(path) and not reading.labelled else reading


def _unreadable(path: Path, error: InputError) -> str:
    return f"unreadable: {error.message.removeprefix(str(path)).strip(', ')}"


def _is_readme(path: Path) -> bool:
    return path.stem.lower() in ("readme", "changelog", "results", "report")


def _looks_like_set(path: Path) -> bool:
    head = b""
    if path.is_file() and os.access(path, os.R_OK):
        with path.open("rb") as stream:
            head = stream.read(MIB).replace(b"\0", b"")
    if _is_readme(path) or _OWN_DOCUMENT.match(head):
        return False
    return bool(_TRIGGER_NAME.search(path.name) or _TRIGGER_CONTENT.search(head))


def _not_sets(readings: dict[Path, Reading], paths: list[Path], skill: Skill, notices: list[Notice]) -> dict[Path, str]:
    """The files that another file names as its fixtures, or replaces."""
    reasons = {}
    real = {path: Path(os.path.realpath(path)) for path in paths}
    for source, reading in readings.items():
        fixtures_of = (find_fixtures(each.files, source, skill.folder, each.files_root) for each in reading.entries)
        cited = {file for found in fixtures_of for file in found.files}
        if cited:
            fixtures = [path for path in paths if not cited.isdisjoint((real[path], *real[path].parents))]
            reasons.update(dict.fromkeys(fixtures, f"a fixture of {source.name}"))
        reasons.update(dict.fromkeys({*reading.parts} - {source}, _PART_OF_ANOTHER))
        if (original := replaced_file(reading.parsed)) in paths and original not in (None, source):
            reasons[original] = f"replaced by {source.name}"
            notices += stale_notice(reading.parsed)
    return reasons


def _with_golden_examples(readings: list[Reading], skill: Skill) -> list[Reading]:
    """Read again, as golden examples, all the files in a folder where one of them marks a negative.

    Golden examples may be one to a file, and the unmarked ones beside a marked negative are positives.
    """
    folders = {reading.parsed.path.parent for reading in readings if any(map(is_golden_mark, reading.entries))}
    return [
        read_queries(reading.parsed, skill, golden=True) if reading.parsed.path.parent in folders else reading
        for reading in readings
    ]


def _choose(readings: list[Reading], found: Discovered) -> None:
    """Choose the files to use. A doubtful one is used only if the author has no other, apart from a model's drafts."""
    doubts = [doubt_about(reading) for reading in readings]
    has_sure = any(
        not doubt and any(not entry.row.fields.each("labelled_by") for entry, _ in reading.found)
        for reading, doubt in zip(readings, doubts, strict=True)
    )
    for reading, doubt in zip(readings, doubts, strict=True):
        if not reading.found:
            found.passed_over[reading.parsed.path] = why_empty(reading)
        elif doubt and has_sure:
            found.passed_over[reading.parsed.path] = doubt
        else:
            found.readings.append(reading)


def doubt_about(reading: Reading) -> str:
    """Why a file with labelled queries may not be this skill's trigger set, or "" if it surely is."""
    entries = [entry for entry, _ in reading.found] or reading.entries  # Its rows may all be for other skills.
    if _is_readme(reading.parsed.path):
        return _NOTES if len(reading.labelled) <= _MOST_EXAMPLES else "notes, though it has labelled queries"
    if reading.stands_for:
        return f"for the skill {reading.stands_for}"
    if all(entry.keys & v.RESULT_KEYS for entry in entries):
        return "the results of a run"
    is_sure = _TRIGGER_NAME.search(reading.parsed.path.name) or any(
        entry.expects.routes
        or entry.keys & v.PLAIN_TEXT_KEYS
        or (entry.expects.label and entry.expects.label.strength == Strength.EXPLICIT)
        for entry in entries
    )
    return "" if is_sure else "its labels may not be about triggering"


def why_empty(reading: Reading) -> str:
    """What a file holds in place of labelled queries."""
    if reading.suite and (test := next((each for each in reading.suite.tests if each.unreadable), None)):
        return f"no labelled query that can be read ({test.place}: {test.unreadable})"
    if any(entry.keys & v.OUTPUT_KEYS and not entry.expects.says_anything for entry in reading.entries):
        return _OUTPUT_CASES
    if reading.skipped:
        return f"no labelled query ({reading.skipped[0].row}: {reading.skipped[0].reason})"
    if reading.unknown_keys:
        return f"no queries under a known key (it has {reading.unknown_keys}; name the query's with --column)"
    return "no queries"


def replacement_path(skill: Skill, original: Path) -> Path:
    """Where a file's replacement goes. It is under this skill's `evals/`, as other skills may share the original."""
    evals, folder = (skill.folder / EVALS_FOLDER).resolve(), original.parent.resolve()
    inner = folder.relative_to(evals) if folder.is_relative_to(evals) else ""
    return skill.folder / EVALS_FOLDER / inner / (original.name + REPLACEMENT_SUFFIX)


def replacement_header(original: Parsed, replacement: Path) -> dict[str, str]:
    """What a replacement holds under `replaces`."""
    name = os.path.relpath(original.path.parent.resolve() / original.path.name, replacement.parent.resolve())
    return {"path": Path(name).as_posix(), "hash": content_hash(original.data)}


def replaced_file(parsed: Parsed) -> Path | None:
    """The file that this one replaces, if any."""
    header = parsed.document.get("replaces") if isinstance(parsed.document, dict) else None
    if not isinstance(header, dict) or not isinstance(header.get("path"), str) or "\0" in header["path"]:
        return None
    return Path(os.path.normpath(parsed.path.parent / header["path"]))


def find_replacement(skill: Skill, original: Path) -> Parsed | None:
    path = replacement_path(skill, original)
    if not path.exists():
        return None
    parsed = Parsed.of(path)
    replaced = replaced_file(parsed)
    return parsed if replaced and replaced.resolve() == original.resolve() else None


def stale_notice(replacement: Parsed) -> list[Notice]:
    """A warning where the original has been edited since, as those edits are not read."""
    original = replaced_file(replacement)
    try:
        now = content_hash(read_limited(original, MAX_TRIGGER_FILE_BYTES)) if original else None
    except (InputError, OSError):
        return []
    if original is None or now == replacement.document["replaces"].get("hash"):
        return []
    message = f"{original.name} has changed since {replacement.path.name} replaced it, and the changes are not read."
    next_step = f"Make the same changes there. To end this warning, set its `hash` to `{now}`."
    return [notice("replaced_file_changed", message, next_step)]
