"""Edit a trigger file's rows, and add drafts, without losing anything of the user's.

Plain JSON with one list of labelled rows is changed in place. Any other file is left as it is, and the edited rows go
to a replacement in the clean form. Either way, fields that the reader does not know are kept, and the new content is
read back and compared before it is saved.
"""

import json
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice, Record, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TRIGGER_FILE_BYTES, MIB, OverLimit
from optimizer.base.storage import write_atomic
from optimizer.queries import vocabulary as v
from optimizer.queries.conversation import as_messages
from optimizer.queries.discovery import find_replacement, replacement_header, replacement_path
from optimizer.queries.export import DRAFT_MARKS, clean_row, dump_json, dump_line, encode_like, rows_with_files
from optimizer.queries.formats.files import Parsed, content_hash
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import EditRow, Query, query_key
from optimizer.queries.read_rows import QueryRow
from optimizer.queries.rows import Field, Fields, Label, Strength, check_text, key_label, value_label
from optimizer.queries.trigger_file import Reading, read_queries
from optimizer.queries.vocabulary import key
from optimizer.skills.model import EVALS_FOLDER, Skill

DRAFTS_FILE = "drafted-queries.json"
REAL_FILE = "real-queries.json"

_ROUTING_KEYS = v.ROUTE_KEYS | v.NEIGHBOUR_KEYS | v.NOT_ROUTE_KEYS
_REWRITTEN_KEYS = _ROUTING_KEYS | v.GROUP_KEYS | v.FILE_KEYS | v.PARAPHRASE_KEYS | {"split", "reviewed"}
_BEYOND_EDIT_ROWS = ("split", "expected_skill", "files", "files_root", "real")
_ACCEPTED_MARKS = {"labelled_by": "user", "reviewed": True}
"""Without them, a file of added rows would pass for the author's own, and `discover` could prefer it to theirs."""
_saving = threading.Lock()

_MoreFields = Mapping[str, Mapping[str, Any]]
"""What each new row has that an `EditRow` cannot hold, such as its files, by the query's key."""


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
    """Tells the user when `path` is a new file, which takes the place of the one that they edited."""


@dataclass(frozen=True)
class _JsonLayout:
    """Where the rows are in a file that can be written back: plain JSON, with one list of labelled rows."""

    rows: list[Any]
    text_key: str
    label_key: str
    one_value_a_line: bool


def read_for_editing(skill: Skill, file: Path) -> EditableFile:
    """The file's queries, repeats and conflicts included, or those of the file that has replaced it.

    A file that does not exist yet has none.
    """
    reading = _open(skill, file)
    return EditableFile(
        path=reading.parsed.path,
        hash=content_hash(reading.parsed.data),
        in_place=_find_layout(reading) is not None,
        rows=tuple(_rows(reading)),
    )


def save_edits(skill: Skill, file: Path, expected_hash: str, rows: Sequence[EditRow]) -> Saved:
    """Save `rows` as the file's queries. Raises `ChangedOnDisk` if the file no longer has `expected_hash`.

    A query that is left out is removed, and one with no `id` is added. Rows that the reader skips stay as they are.
    """
    return _save(skill, file, expected_hash, rows, {})


def _save(skill: Skill, file: Path, expected_hash: str, rows: Sequence[EditRow], more: _MoreFields) -> Saved:
    with _saving:
        reading = _open(skill, file)
        parsed = reading.parsed
        if content_hash(parsed.data) != expected_hash:
            raise ChangedOnDisk(f"{file} has changed since it was opened. Nothing was saved.", "Open it again.")
        edits = _checked(rows, [query for _, query in reading.found])
        added = sum(row.id is None for row in edits)
        if edits == _rows(reading):
            return Saved(path=parsed.path, hash=expected_hash, added=0)
        # Taken first, since rewriting changes the parsed rows.
        clean = _clean_rows(reading, edits, more)
        layout = _find_layout(reading)
        if layout and _reads_back(data := _rewritten(reading, layout, edits, more), parsed.path, skill, edits):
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
    """Append the queries, except those that the skill's set or the file has already. Their files are copied too."""
    usual = REAL_FILE if queries and all(query.real for query in queries) else DRAFTS_FILE
    target = read_for_editing(skill, file or skill.folder / EVALS_FOLDER / usual)
    known = {query.wording for query in (*queries_in(skill, target.path), *(() if file else _discovered(skill)))}
    new = list({query.wording: query for query in queries if query.wording not in known}.values())
    # A file that cannot be written back gets a replacement under `evals/`, where the reader also looks.
    home = target.path.parent if target.in_place else skill.folder / EVALS_FOLDER
    more = {
        query.key: {name: value for name, value in row.items() if name in _BEYOND_EDIT_ROWS} | _ACCEPTED_MARKS
        for query, row in zip(new, rows_with_files(new, home), strict=True)
    }
    return _save(skill, target.path, target.hash, [*target.rows, *(_row(None, query) for query in new)], more)


def queries_in(skill: Skill, file: Path) -> list[Query]:
    """The queries of `read_for_editing`, each with all that the file says of it."""
    return [query for _, query in _open(skill, file).found]


def drafts_in(skill: Skill, file: Path) -> set[str]:
    """The keys of the file's queries that began as drafts, whether or not the user has reviewed them since."""
    return {query.key for entry, query in _open(skill, file).found if "reviewed" in entry.keys and not query.real}


def _discovered(skill: Skill) -> Sequence[Query]:
    try:
        return load_trigger_set(skill, keep_conflicts=True, grouped=False).queries
    except NoTriggerSet:
        return ()


def _open(skill: Skill, file: Path) -> Reading:
    path = file.absolute()
    if path.exists():
        return read_queries(find_replacement(skill, path) or Parsed.of(path), skill)
    if path.suffix != ".json":
        raise InputError(f"{file} does not exist.", "Check the path. A new file's name must end in .json.")
    return read_queries(Parsed.of(path, b"[]"), skill)


def _rows(reading: Reading) -> list[EditRow]:
    return [_row(number, query) for number, (_, query) in enumerate(reading.found)]


def _row(number: int | None, query: Query) -> EditRow:
    return EditRow(id=number, **query.model_dump(include=set(EditRow.model_fields)))


def _checked(rows: Sequence[EditRow], queries: Sequence[Query]) -> list[EditRow]:
    ids = [row.id for row in rows if row.id is not None]
    if len(set(ids)) < len(ids) or not all(0 <= number < len(queries) for number in ids):
        raise InputError("The edits name a row twice, or one that the file lacks.", "Open the file again.")
    edits = []
    for number, row in enumerate(rows, 1):
        try:
            history = row.history if row.id is None else queries[row.id].history
            checked = {"text": check_text(row.text), "group": row.group.strip(), "history": history}
            edits.append(row.model_copy(update=checked))
        except InputError as error:
            raise InputError(f"Row {number}: {error.message}.", error.next_step) from error
        if not edits[-1].text:
            raise InputError(f"Row {number} has no text.", "Write a query there, or remove the row.")
    return edits


def _reads_back(data: bytes, path: Path, skill: Skill, edits: Sequence[EditRow]) -> bool:
    """Whether reading `data` would give exactly the edited rows."""
    if len(data) > MAX_TRIGGER_FILE_BYTES:
        raise OverLimit(f"{path} would be over the limit of {MAX_TRIGGER_FILE_BYTES // MIB} MiB.", "Remove some rows.")
    try:
        found = _rows(read_queries(Parsed.of(path, data), skill))
    except OverLimit:
        raise
    except InputError:
        return False
    return _contents(found) == _contents(edits)


def _contents(rows: Sequence[EditRow]) -> Counter[EditRow]:
    return Counter(row.model_copy(update={"id": None}) for row in rows)


def _find_layout(reading: Reading) -> _JsonLayout | None:
    """Where the file's rows are, or None if it cannot be written back without losing something."""
    parsed = reading.parsed
    if parsed.format not in ("JSON", "JSON Lines"):
        return None
    text = parsed.data.decode("utf-8-sig")
    is_whole = parsed.format == "JSON" and _is_plain_json(text)
    if not is_whole and not all(_is_plain_json(line) for line in text.split("\n") if line.strip()):
        return None
    rows = [entry.row.value for entry, _ in reading.found]
    home = _home(parsed.document, rows)
    if home is None or (not is_whole and (home is not parsed.document or text.lstrip().startswith("["))):
        return None
    keys = {_own_keys(entry, query) for entry, query in reading.found} or {("query", "should_trigger")}
    only = keys.pop()
    return (
        _JsonLayout(home, *only, not is_whole) if only and not keys and len(set(map(id, rows))) == len(rows) else None
    )


def _rewritten(reading: Reading, layout: _JsonLayout, edits: Sequence[EditRow], more: _MoreFields) -> bytes:
    """The file with the edits made. Rows keep their order, and new ones go last. It changes the parsed document."""
    kept = {edit.id: edit for edit in edits if edit.id is not None}
    removed = set()
    for number, (entry, query) in enumerate(reading.found):
        if number in kept:
            _edit(entry.row.value, query, kept[number], layout.text_key, layout.label_key)
        else:
            removed.add(id(entry.row.value))
    layout.rows[:] = [row for row in layout.rows if id(row) not in removed]
    layout.rows.extend(_new_row(edit, layout.text_key, layout.label_key, more) for edit in edits if edit.id is None)
    like = reading.parsed.data.decode()
    if layout.one_value_a_line:
        return encode_like("".join(dump_line(row) + "\n" for row in layout.rows), like)
    return dump_json(reading.parsed.document, like if reading.found else "")


def _clean_rows(reading: Reading, edits: Sequence[EditRow], more: _MoreFields) -> list[dict[str, Any]]:
    """The edited rows in the clean form, each with the other fields that it had."""
    rows = []
    for edit in edits:
        if edit.id is None:
            rows.append(_new_row(edit, "query", "should_trigger", more))
            continue
        entry, query = reading.found[edit.id]
        row = clean_row(query) | ({"files": list(entry.files)} if entry.files else {})
        row |= {name: value for name, value in _unknown_fields(entry) if name not in row}
        _edit(row, query, edit, "query", "should_trigger")
        rows.append(row)
    return rows


def _new_row(edit: EditRow, text_key: str, label_key: str, more: _MoreFields) -> dict[str, Any]:
    optional = {"history": [message.model_dump() for message in edit.history], "group": edit.group}
    row = {text_key: edit.text, label_key: edit.should_trigger} | {name: x for name, x in optional.items() if x}
    row |= more.get(query_key(edit.text, edit.history), {})
    return row | DRAFT_MARKS if edit.unreviewed else row


def _edit(row: dict[str, Any], before: Query, edit: EditRow, text_key: str, label_key: str) -> None:
    if edit.text != before.text:
        row[text_key] = edit.text
    if edit.should_trigger != before.should_trigger:
        row[label_key] = edit.should_trigger
        for name in [name for name in row if key(name) in _ROUTING_KEYS]:  # They went with the old label.
            del row[name]
        if row.get("labelled_by") == DRAFT_MARKS["labelled_by"] and not edit.unreviewed:
            row["labelled_by"] = "user"
    if edit.group != before.group:
        name = next((name for name in row if key(name) in v.GROUP_KEYS), "group")
        row[name] = edit.group
        if not edit.group:
            del row[name]
    if edit.unreviewed != before.unreviewed:
        row[next((name for name in row if key(name) == "reviewed"), "reviewed")] = not edit.unreviewed


def _unknown_fields(entry: QueryRow) -> list[Field]:
    """The fields that the clean form has no place for, such as an author's notes."""

    def is_read(name: str, value: Any) -> bool:
        if key(name) in v.HISTORY_KEYS or (key(name) in v.CONVERSATION_KEYS | v.ALL_TEXT_KEYS and as_messages(value)):
            return True
        if key(name) in v.ALL_TEXT_KEYS:
            return key(name) in v.PLAIN_TEXT_KEYS or str(value).strip() == entry.text
        if key(name) in v.LABEL_KEYS | v.CATEGORY_KEYS | v.OWNER_KEYS:
            return bool(value_label(value)) or value in (*entry.expects.routes, entry.expects.owner)
        return key(name) in _REWRITTEN_KEYS or key_label(name) is not None

    fields = Fields.unwrapped(entry.row.value).all if isinstance(entry.row.value, dict) else []
    return [(name, value) for name, value in fields if value != "" and not is_read(name, value)]


def _own_keys(entry: QueryRow, query: Query) -> tuple[str, str] | None:
    """The keys of a row's query and label, where it has exactly one of each and the label is a plain boolean."""
    row = entry.row.value
    if not isinstance(row, dict) or entry.row.context.label:
        return None
    texts = [name for name, value in row.items() if isinstance(value, str) and value.strip() == entry.text]
    texts = [name for name in texts if key(name) in v.ALL_TEXT_KEYS]
    says = Label(True, Strength.EXPLICIT)
    labels = [name for name, value in row.items() if value is query.should_trigger and key_label(name) == says]
    return (texts[0], labels[0]) if len(texts) == len(labels) == 1 else None


def _home(node: Any, rows: Sequence[Any]) -> list[Any] | None:
    """The list that holds all the rows."""
    if isinstance(node, list):
        return node if set(map(id, rows)) <= set(map(id, node)) else None
    if not isinstance(node, dict):
        return None
    children = node.values() if rows else [node.get("queries")]
    return next((home for child in children if (home := _home(child, rows)) is not None), None)


def _is_plain_json(text: str) -> bool:
    """Whether writing its values again would lose nothing, such as a comment or a repeated key."""

    def unique(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError

    try:
        json.loads(text, object_pairs_hook=unique)
    except ValueError:
        return False
    return True
