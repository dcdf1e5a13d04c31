"""Put edited rows into a file's own JSON, or into a clean copy, keeping the fields that the reader does not know."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from optimizer.queries import vocabulary as v
from optimizer.queries.model import EditRow, Query
from optimizer.queries.read_rows import QueryRow
from optimizer.queries.reading import Reading
from optimizer.queries.rows import Fields, Label, Strength, key_label, value_label
from optimizer.queries.vocabulary import key
from optimizer.queries.writing import DRAFT_MARKS, clean_row, dump_json, dump_line, encode_like

_ROUTING_KEYS = v.ROUTE_KEYS | v.NEIGHBOUR_KEYS | v.NOT_ROUTE_KEYS
_REWRITTEN_KEYS = _ROUTING_KEYS | v.GROUP_KEYS | v.FILE_KEYS | v.PARAPHRASE_KEYS | {"split", "reviewed"}


@dataclass(frozen=True)
class Layout:
    """Where the rows are in a file that can be written back: plain JSON, with one list of labelled rows."""

    rows: list[Any]
    text_key: str
    label_key: str
    one_value_a_line: bool


def find_layout(reading: Reading) -> Layout | None:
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
    return Layout(home, *only, not is_whole) if only and not keys and len(set(map(id, rows))) == len(rows) else None


def rewritten(reading: Reading, layout: Layout, edits: Sequence[EditRow]) -> bytes:
    """The file with the edits made. Rows keep their order, and new ones go last. It changes the parsed document."""
    kept = {edit.id: edit for edit in edits if edit.id is not None}
    removed = set()
    for number, (entry, query) in enumerate(reading.found):
        if number in kept:
            _edit(entry.row.value, query, kept[number], layout.text_key, layout.label_key)
        else:
            removed.add(id(entry.row.value))
    layout.rows[:] = [row for row in layout.rows if id(row) not in removed]
    layout.rows.extend(_new_row(edit, layout.text_key, layout.label_key) for edit in edits if edit.id is None)
    like = reading.parsed.data.decode()
    if layout.one_value_a_line:
        return encode_like("".join(dump_line(row) + "\n" for row in layout.rows), like)
    return dump_json(reading.parsed.document, like if reading.found else "")


def clean_rows(reading: Reading, edits: Sequence[EditRow]) -> list[dict[str, Any]]:
    rows = []
    for edit in edits:
        if edit.id is None:
            rows.append(_new_row(edit, "query", "should_trigger"))
            continue
        entry, query = reading.found[edit.id]
        row = clean_row(query) | ({"files": list(entry.files)} if entry.files else {})
        row |= {name: value for name, value in _unknown_fields(entry) if name not in row}
        _edit(row, query, edit, "query", "should_trigger")
        rows.append(row)
    return rows


def _new_row(edit: EditRow, text_key: str, label_key: str) -> dict[str, Any]:
    row = {text_key: edit.text, label_key: edit.should_trigger, **({"group": edit.group} if edit.group else {})}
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


def _unknown_fields(entry: QueryRow) -> list[tuple[str, Any]]:
    def is_read(name: str, value: Any) -> bool:
        if key(name) in v.ALL_TEXT_KEYS:
            return key(name) in v.PLAIN_TEXT_KEYS or str(value).strip() == entry.text
        if key(name) in v.LABEL_KEYS | v.CATEGORY_KEYS | v.OWNER_KEYS:
            return bool(value_label(value)) or value in (*entry.expects.routes, entry.expects.owner)
        return key(name) in _REWRITTEN_KEYS or key_label(name) is not None

    fields = Fields.unwrapped(entry.row.value).all if isinstance(entry.row.value, dict) else []
    return [(name, value) for name, value in fields if value != "" and not is_read(name, value)]


def _own_keys(entry: QueryRow, query: Query) -> tuple[str, str] | None:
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
