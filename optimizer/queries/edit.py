"""Edit a trigger file's rows, and add drafts, without losing anything of the user's.

`edit_rows` says what becomes of each row, and a writer in `formats` puts that where the row is in the file's text. The
new content is read back and compared before it is saved. A file that cannot hold the edits is left as it is: its
queries are copied to a replacement in the clean form, and that is edited in the same way.
"""

import json
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice, Record, notice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TRIGGER_FILE_BYTES, MIB, OverLimit
from optimizer.base.storage import write_atomic
from optimizer.base.text import clip
from optimizer.queries import vocabulary as v
from optimizer.queries.conversation import as_messages
from optimizer.queries.discovery import (
    find_replacement,
    replaced_file,
    replacement_header,
    replacement_path,
    stale_notice,
)
from optimizer.queries.edit_rows import RowEditor, as_edit_row, former_keys
from optimizer.queries.export import clean_row, dump_json, rows_with_files
from optimizer.queries.formats.files import Parsed, content_hash
from optimizer.queries.formats.splices import FORMER, Address, FileText, Unwritable
from optimizer.queries.formats.write_lines import LineWriter
from optimizer.queries.formats.write_nested import NestedWriter
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import NO_SKILL, EditRow, Message, Query
from optimizer.queries.read_rows import QueryRow, is_group_name, skill_names
from optimizer.queries.rows import Fields, check_text, key_label, value_label
from optimizer.queries.trigger_file import Reading, read_queries
from optimizer.queries.vocabulary import bare_name, key, skill_key
from optimizer.skills.model import EVALS_FOLDER, Skill

DRAFTS_FILE = "drafted-queries.json"
REAL_FILE = "real-queries.json"

_ROUTING_KEYS = v.ROUTE_KEYS | v.NEIGHBOUR_KEYS | v.NOT_ROUTE_KEYS
_REWRITTEN_KEYS = _ROUTING_KEYS | v.GROUP_KEYS | v.FILE_KEYS | v.PARAPHRASE_KEYS | {"split", "reviewed"}
_ACCEPTED_MARKS = {"labelled_by": "user", "reviewed": True}
"""Without them, a file of added rows would pass for the author's own, and `discover` could prefer it to theirs."""
_saving = threading.Lock()


class ChangedOnDisk(InputError):
    """The file is no longer the one that the edits were made to."""


class NeedsCopy(InputError):
    """The file cannot hold the edits, and no copy was allowed."""


class EditableFile(Record):
    path: Path
    hash: str
    in_place: bool
    """False where any save makes a copy. Where it is true, an edit that the file's form cannot hold still does."""
    rows: tuple[EditRow, ...]
    original: Path
    """The file that `path` has replaced, or else `path`."""
    notices: tuple[Notice, ...] = ()
    """What to know before editing: that saving makes a copy, or that this is one."""


class Saved(Record):
    path: Path
    hash: str
    added: int
    notice: Notice | None = None
    """Says that `path` is a new file in place of the one that was edited, or that a row has gained a `former_` key."""


def read_for_editing(skill: Skill, file: Path) -> EditableFile:
    """The file's queries, repeats and conflicts included, or those of the file that has replaced it.

    A file that does not exist yet has none.
    """
    reading = _open(skill, file)
    parsed, in_place = reading.parsed, False
    with suppress(Unwritable):
        in_place = bool(_FileWriter(reading))
    original = replaced_file(parsed)
    notices = [] if in_place else [_copy_notice(skill, reading, "cannot be written back as it is")]
    if original:
        message = f"This copy is read in place of {original.name}, and has only its queries for this skill."
        notices += stale_notice(parsed) or [notice("is_a_copy", message, f"Changes to {original.name} are not read.")]
    return EditableFile(
        path=parsed.path,
        hash=content_hash(parsed.data),
        in_place=in_place,
        rows=tuple(
            _with_fields(row, _other_fields(entry, query))
            for row, (entry, query) in zip(RowEditor(reading, skill).rows, reading.found, strict=True)
        ),
        original=original or parsed.path,
        notices=tuple(notices),
    )


def save_edits(
    skill: Skill, file: Path, expected_hash: str, rows: Sequence[EditRow], *, may_copy: bool = True
) -> Saved:
    """Save `rows` as the file's queries. Raises `ChangedOnDisk` if the file no longer has `expected_hash`.

    A query that is left out is removed, and one with no `id` is added. Rows that the reader skips stay as they are.
    Without `may_copy`, edits that the file cannot hold raise `NeedsCopy`.
    """
    with _saving:
        reading = _open(skill, file)
        parsed = reading.parsed
        if content_hash(parsed.data) != expected_hash:
            raise ChangedOnDisk(f"{file} has changed since it was opened. Nothing was saved.", "Open it again.")
        before = RowEditor(reading, skill).rows
        edits = _checked(rows, before, skill)
        added = sum(row.id is None for row in edits)
        if edits == before:
            return Saved(path=parsed.path, hash=expected_hash, added=0)
        with suppress(Unwritable):
            after = _edited(skill, reading, edits)
            write_atomic(parsed.path, data := after.parsed.data)
            return Saved(path=parsed.path, hash=content_hash(data), added=added, notice=_former_notice(reading, after))
        path = replacement_path(skill, parsed.path)
        data = _edited_copy(skill, reading, path, edits)
        if not may_copy:
            warning = _copy_notice(skill, reading, "cannot hold these edits, so nothing was saved yet")
            raise NeedsCopy(warning.message, warning.next_step)
        write_atomic(path, data)
        message = f"{parsed.path.name} cannot hold these edits, so it is unchanged. They are in {path}."
        said = notice("saved_as_new_file", f"{message} That file is now read in its place.", _what_copy_lacks(reading))
        return Saved(path=path, hash=content_hash(data), added=added, notice=said)


def add_drafts(skill: Skill, queries: Sequence[Query], file: Path | None = None) -> Saved:
    """Append the queries, except those that the skill's set or the file has already. Their files are copied too.

    Where no `file` is named, or it cannot hold them, they go to the usual file under `evals/`.
    """
    usual = REAL_FILE if queries and all(query.real for query in queries) else DRAFTS_FILE
    target = read_for_editing(skill, file or skill.folder / EVALS_FOLDER / usual)
    known = {query.wording for query in (*queries_in(skill, target.path), *(() if file else _discovered(skill)))}
    new = list({query.wording: query for query in queries if query.wording not in known}.values())
    cleaned = zip(new, rows_with_files(new, target.path.parent), strict=True)
    rows = [_new_row(query, clean, skill) for query, clean in cleaned]
    try:
        return save_edits(skill, target.path, target.hash, [*target.rows, *rows], may_copy=not file)
    except NeedsCopy:
        return add_drafts(skill, new)


def _new_row(query: Query, clean: Mapping[str, Any], skill: Skill) -> EditRow:
    """A model may write `none` for no group, or expect a skill that no file could name. Neither stops the saving."""
    row = as_edit_row(query, group=query.group if is_group_name(query.group) else "")
    row = row.model_copy(update={"expected_skill": _other_skill(row.expected_skill, skill)})
    others = {name: clean[name] for name in ("split", "files", "files_root") if name in clean}
    return _with_fields(row, others | ({} if row.unreviewed else _ACCEPTED_MARKS))


def _with_fields(row: EditRow, others: Mapping[str, Any]) -> EditRow:
    return row.model_copy(update={"other_fields": json.dumps(others, default=str)}) if others else row


def queries_in(skill: Skill, file: Path) -> list[Query]:
    """The queries of `read_for_editing`, each with all that the file says of it."""
    return [query for _, query in _open(skill, file).found]


def drafts_in(skill: Skill, file: Path) -> set[str]:
    """The keys of the file's queries that began as drafts, whether or not the user has reviewed them since."""
    found = _open(skill, file).found
    return {query.key for entry, query in found if entry.row.fields.each("reviewed") and not query.real}


def _discovered(skill: Skill) -> Sequence[Query]:
    try:
        return load_trigger_set(skill, keep_conflicts=True, grouped=False).queries
    except NoTriggerSet:
        return ()


def _open(skill: Skill, file: Path) -> Reading:
    path = file.absolute()
    if path.exists():
        return read_queries(find_replacement(skill, path) or Parsed.of(path), skill)
    if path.suffix.lower() != ".json":
        raise InputError(f"{file} does not exist.", "Check the path. A new file's name must end in .json.")
    return read_queries(Parsed.of(path, b"[]\n"), skill)


def _checked(rows: Sequence[EditRow], before: Sequence[EditRow], skill: Skill) -> list[EditRow]:
    ids = [row.id for row in rows if row.id is not None]
    if len(set(ids)) < len(ids) or not all(0 <= number < len(before) for number in ids):
        raise InputError("The edits name a row twice, or one that the file lacks.", "Open the file again.")
    edits = []
    for number, row in enumerate(rows, 1):
        old = EditRow(text="", should_trigger=True) if row.id is None else before[row.id]
        sent = row.model_fields_set - (set() if row.id is None else {"other_fields"})
        changed = {name: x for name in sent if (x := getattr(row, name)) != getattr(old, name)}
        try:
            edits.append(old.model_copy(update=changed | _tidied(changed, skill)))
        except InputError as error:
            raise InputError(f"Row {number}, {clip(row.text, 40)!r}: {error.message}.", error.next_step) from error
        if not edits[-1].text:
            raise InputError(f"Row {number} has no text.", "Write a query there, or remove the row.")
    return edits


def _tidied(changed: Mapping[str, Any], skill: Skill) -> dict[str, Any]:
    """The changed fields as they would be read from a file. Raises `InputError` for one that could not be."""
    text, group, other = (check_text(changed.get(name, "")) for name in ("text", "group", "expected_skill"))
    if group and not is_group_name(group):
        raise InputError(f"{group!r} is read as no group", "Give the group another name, or leave it empty.")
    if other and not _other_skill(other, skill):
        raise InputError(f"{other!r} is not the name of another skill", "Write one name, or `none`, or nothing.")
    turns = changed.get("history", ())
    history = tuple(Message(role=turn.role, content=check_text(turn.content, "a turn")) for turn in turns)
    if [turn.content and turn.role for turn in history] != ["user", "assistant"] * (len(history) // 2):
        raise InputError("each earlier turn of the user's needs a text and a reply", "Fill both in, or remove them.")
    tidied = {"text": text, "group": group, "expected_skill": _other_skill(other, skill), "history": history}
    return {name: value for name, value in tidied.items() if name in changed}


def _other_skill(typed: str, skill: Skill) -> str:
    """The name as a file's reader would give it. Empty unless it is `NO_SKILL` or one skill other than this."""
    names = (typed and skill_names(typed, spaced=True)) or ()
    return bare_name(names[0]) if len(names) == 1 and skill_key(names[0]) != skill_key(skill.name) else ""


class _FileWriter:
    """A file's text, and where each of its queries is. Raises `Unwritable` if one has no place of its own."""

    def __init__(self, reading: Reading) -> None:
        parsed = reading.parsed
        if reading.suite or parsed.format.startswith(("xlsx", "TOML")):
            raise Unwritable
        self.file = FileText(parsed.data)
        is_nested = parsed.format.startswith(("JSON", "YAML"))
        self.writer = NestedWriter(parsed, self.file.text) if is_nested else LineWriter(parsed, self.file)
        self._addresses = {id(e): self.writer.address(e.row.place, e.row.value) for e in reading.entries}
        if len({self.locate(entry) for entry, _ in reading.found}) < len(reading.found):
            raise Unwritable

    def locate(self, entry: QueryRow) -> Address:
        if not (address := self._addresses[id(entry)]):
            raise Unwritable
        return address


def _edited(skill: Skill, reading: Reading, edits: Sequence[EditRow]) -> Reading:
    """The file with the edits made. Raises `Unwritable` unless it reads back as the edits, and the rest as it was."""
    path, target = reading.parsed.path, _FileWriter(reading)
    changes = list(RowEditor(reading, skill).changes(edits, target.locate))
    data = target.file.with_splices(target.writer.splices(changes))
    if len(data) > MAX_TRIGGER_FILE_BYTES:
        raise OverLimit(f"{path} would be over the limit of {MAX_TRIGGER_FILE_BYTES // MIB} MiB.", "Remove some rows.")
    try:
        after = read_queries(Parsed.of(path, data), skill)
    except OverLimit:
        raise
    except InputError as error:
        raise Unwritable from error
    rows = RowEditor(after, skill).rows
    # A new row may be on either side of the split, as it takes that of its list.
    kept = Counter(_contents(edit, reading.found[edit.id][1]) for edit in edits if edit.id is not None)
    found = Counter(_contents(row, query) for row, (_, query) in zip(rows, after.found, strict=True))
    if Counter(map(_contents, rows)) != Counter(map(_contents, edits)) or kept - found:
        raise Unwritable
    if _other_rows(after) != _other_rows(reading):
        raise Unwritable
    return after


def _former_notice(before: Reading, after: Reading) -> Notice | None:
    if not (gained := former_keys(after) - former_keys(before)):
        return None
    message = f"{after.parsed.path.name} keeps what your edits replaced, in `{'` and `'.join(gained)}`."
    return notice("former_values", message, "Relabelling a query back restores it, and you may also delete the field.")


def _contents(row: EditRow, query: Query | None = None) -> tuple[object, ...]:
    """What must be read back. Many files cannot tell a negative for no skill from one that does not say."""
    compared = row.model_copy(update={"id": None, "other_fields": "", "expected_skill": row.expected_skill or NO_SKILL})
    return (compared, query.side, query.files) if query else (compared,)


def _other_rows(reading: Reading) -> list[tuple[object, ...]]:
    """The rows that are not this skill's queries, such as other skills' and output cases."""
    own = {id(entry) for entry, _ in reading.found}
    others = (entry.row.fields.all for entry in reading.entries if id(entry) not in own)
    return [tuple(field for field in fields if field[1] != "") for fields in others]


def _edited_copy(skill: Skill, reading: Reading, path: Path, edits: Sequence[EditRow]) -> bytes:
    """The replacement to save at `path`: the queries in the clean form, each with the other fields that it had."""
    rows = []
    for (entry, query), shown in zip(reading.found, RowEditor(reading, skill).rows, strict=True):
        row = clean_row(query.model_copy(update={"files": ()}))
        if shown.should_trigger and shown.expected_skill:
            row[f"{FORMER}expected_skill"] = shown.expected_skill
        rows.append(row | {name: value for name, value in _other_fields(entry, query).items() if name not in row})
    data = dump_json(rows, replaces=replacement_header(reading.parsed, path))
    if path.exists():
        raise InputError(f"{path} is not a copy of {reading.parsed.path}. Nothing was saved.", "Move it away.")
    try:
        copy = read_queries(Parsed.of(path, data), skill)
        if len(copy.found) != len(rows):
            raise Unwritable
        return _edited(skill, copy, edits).parsed.data
    except Unwritable as error:
        message = "The edited rows would not be read back as they are. Nothing was saved."
        raise InputError(message, f"Make this change in {reading.parsed.path} itself.") from error


def _copy_notice(skill: Skill, reading: Reading, cause: str) -> Notice:
    original = reading.parsed.path
    message = (
        f"{original.name} {cause}. Saving leaves it alone and makes a copy, {replacement_path(skill, original).name}. "
        f"From then on the copy is read, and changes to the queries in {original.name} are not."
    )
    return notice("needs_copy", message, _what_copy_lacks(reading))


def _what_copy_lacks(reading: Reading) -> str:
    others = max(len(reading.entries) - len(reading.found), len(reading.skipped))
    lacks = ["its comments and layout", "whatever stands outside those rows"]
    lacks += [f"its other rows ({others:,})"] if others else []
    lacks += [f"the checks and settings that {reading.suite.tool} needs"] if reading.suite else []
    return (
        f"Keep {reading.parsed.path.name}: the copy holds only this skill's labelled queries, "
        f"and lacks {', '.join(lacks[:-1])}, and {lacks[-1]}."
    )


def _other_fields(entry: QueryRow, query: Query) -> dict[str, Any]:
    """What a row has that an editor does not show: its side of the split, its files, and the author's own fields."""

    def is_read(name: str, value: Any) -> bool:
        if key(name) in v.HISTORY_KEYS or (key(name) in v.CONVERSATION_KEYS | v.ALL_TEXT_KEYS and as_messages(value)):
            return True
        if key(name) in v.ALL_TEXT_KEYS:
            return key(name) in v.PLAIN_TEXT_KEYS or str(value).strip() == entry.text
        if key(name) in v.LABEL_KEYS | v.CATEGORY_KEYS | v.OWNER_KEYS:
            is_route = entry.expects.roles.get(key(name)) == "route"
            return is_route or bool(value_label(value)) or value in (entry.expects.owner, query.group)
        return key(name) in _REWRITTEN_KEYS or key_label(name) is not None

    fields = Fields.unwrapped(entry.row.value).all if isinstance(entry.row.value, dict) else []
    known = {"split": query.side, "files": list(entry.files), "files_root": entry.files_root}
    unknown = {name: value for name, value in fields if value != "" and not is_read(name, value)}
    return unknown | {name: value for name, value in known.items() if value}
