"""Edit a trigger file's rows, and add drafts, without losing anything of the user's."""

import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.documents import Notice, Record, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TRIGGER_FILE_BYTES, MIB, OverLimit
from optimizer.base.storage import write_atomic
from optimizer.queries.formats.structured import parse_json
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import EditRow, Query
from optimizer.queries.read_rows import check_text
from optimizer.queries.reading import Parsed, Reading, content_hash, read_queries
from optimizer.queries.replacement import find_replacement, replacement_header, replacement_path
from optimizer.queries.rewriting import clean_rows, find_layout, rewritten
from optimizer.queries.writing import dump_json
from optimizer.skills.model import EVALS_FOLDER, Skill

DRAFTS_FILE = "drafted-queries.json"

_saving = threading.Lock()


class ChangedOnDisk(InputError):
    """The file is no longer the one that the edits were made to."""


class EditableFile(Record):
    path: Path
    hash: str
    in_place: bool
    """False where saving makes a new file, as this one could not be written back faithfully."""
    rows: tuple[EditRow, ...]


class Saved(Record):
    path: Path
    hash: str
    added: int
    notice: Notice | None = None
    """Says so where `path` is a new file that takes the place of the one edited."""


def read_for_editing(skill: Skill, file: Path) -> EditableFile:
    """The file's queries, repeats and conflicts included, or those of the file that has replaced it.

    A file that does not exist yet has none.
    """
    reading = _open(skill, file)
    return EditableFile(
        path=reading.parsed.path,
        hash=content_hash(reading.parsed.data),
        in_place=find_layout(reading) is not None,
        rows=tuple(_rows(reading)),
    )


def save_edits(skill: Skill, file: Path, expected_hash: str, rows: Sequence[EditRow]) -> Saved:
    """Make the file's queries `rows`: one left out is removed, and one with no `id` is added. Skipped rows stay."""
    with _saving:
        reading = _open(skill, file)
        parsed = reading.parsed
        if content_hash(parsed.data) != expected_hash:
            raise ChangedOnDisk(f"{file} has changed since it was opened. Nothing was saved.", "Open it again.")
        edits = _checked(rows, len(reading.found))
        added = sum(row.id is None for row in edits)
        if edits == _rows(reading):
            return Saved(path=parsed.path, hash=expected_hash, added=0)
        # Taken first, since rewriting changes the parsed rows.
        clean = clean_rows(reading, edits)
        layout = find_layout(reading)
        if layout and _reads_back(data := rewritten(reading, layout, edits), parsed.path, skill, edits):
            write_atomic(parsed.path, data)
            return Saved(path=parsed.path, hash=content_hash(data), added=added)
        path = replacement_path(skill, parsed.path)
        data = dump_json({"replaces": replacement_header(parsed, path), "queries": clean})
        if not _reads_back(data, path, skill, edits):
            raise InputError(
                "The edited rows would not be read back as they are. Nothing was saved.",
                "Check that no group is named like a label, such as `positive` or `none`.",
            )
        if path.exists():
            raise InputError(f"{path} exists, and is not a copy of {file}. Nothing was saved.", "Move it away.")
        write_atomic(path, data)
        message = f"{parsed.path.name} could not be written back as it is, so it is unchanged. The edits are in {path}."
        said = notice("saved_as_new_file", message, "That file is now found in its place. Edit it from here on.")
        return Saved(path=path, hash=content_hash(data), added=added, notice=said)


def add_drafts(skill: Skill, queries: Sequence[Query], file: Path | None = None) -> Saved:
    """Append the queries, marked unreviewed, except those whose text the skill's set or the file has already."""
    target = read_for_editing(skill, file or skill.folder / EVALS_FOLDER / DRAFTS_FILE)
    known = {row.text for row in target.rows} | (set() if file else _discovered_texts(skill))
    drafts = {
        text: EditRow(text=text, should_trigger=query.should_trigger, group=query.group, unreviewed=True)
        for query in queries
        if (text := query.text.strip()) not in known
    }
    return save_edits(skill, target.path, target.hash, [*target.rows, *drafts.values()])


def _discovered_texts(skill: Skill) -> set[str]:
    try:
        return {query.text for query in load_trigger_set(skill, keep_conflicts=True).queries}
    except NoTriggerSet:
        return set()


def _open(skill: Skill, file: Path) -> Reading:
    path = file.absolute()
    if path.exists():
        return read_queries(find_replacement(skill, path) or Parsed.of(path), skill)
    if path.suffix != ".json":
        raise InputError(f"{file} does not exist.", "Check the path. A new file's name must end in .json.")
    return read_queries(Parsed(path, b"[]", [], "JSON"), skill)


def _rows(reading: Reading) -> list[EditRow]:
    return [
        EditRow(id=number, **query.model_dump(include=set(EditRow.model_fields)))
        for number, (_, query) in enumerate(reading.found)
    ]


def _checked(rows: Sequence[EditRow], count: int) -> list[EditRow]:
    ids = [row.id for row in rows if row.id is not None]
    if len(set(ids)) < len(ids) or not all(0 <= number < count for number in ids):
        raise InputError("The edits name a row twice, or one that the file lacks.", "Open the file again.")
    edits = []
    for number, row in enumerate(rows, 1):
        try:
            edits.append(row.model_copy(update={"text": check_text(row.text), "group": row.group.strip()}))
        except InputError as error:
            raise InputError(f"Row {number}: {error.message}.", error.next_step) from error
        if not edits[-1].text:
            raise InputError(f"Row {number} has no text.", "Write a query there, or remove the row.")
    return edits


def _reads_back(data: bytes, path: Path, skill: Skill, edits: Sequence[EditRow]) -> bool:
    if len(data) > MAX_TRIGGER_FILE_BYTES:
        raise OverLimit(f"{path} would be over the limit of {MAX_TRIGGER_FILE_BYTES // MIB} MiB.", "Remove some rows.")
    try:
        found = _rows(read_queries(Parsed(path, data, parse_json(data.decode("utf-8-sig"), path), "JSON"), skill))
    except OverLimit:
        raise
    except InputError:
        return False
    return _contents(found) == _contents(edits)


def _contents(rows: Sequence[EditRow]) -> Counter[tuple[str, bool, str, bool]]:
    return Counter((row.text, row.should_trigger, row.group, row.unreviewed) for row in rows)
