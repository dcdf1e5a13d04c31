"""Read what each row of one list or table says. A column's meaning is judged from all its values."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.base.limits import MAX_QUERY_CHARS, OverLimit
from optimizer.queries import vocabulary as v
from optimizer.queries.columns import Columns, Unclear, Verdict, is_blank
from optimizer.queries.fields import Row, fields_of, is_conversation
from optimizer.queries.labels import Label, Strength, answer, value_label
from optimizer.queries.model import SkippedRow
from optimizer.queries.sides import SIDE_WORDS
from optimizer.queries.vocabulary import key

_Fields = Sequence[tuple[str, Any]]


@dataclass(frozen=True, slots=True)
class Entry:
    """A row with a query, before it is read for one skill."""

    row: Row
    text: str
    verdict: Verdict
    group: str
    side: str
    files: tuple[Any, ...]
    unreviewed: bool
    keys: frozenset[str]


def read_rows(rows: Sequence[Row], path: Path, names: Sequence[str]) -> Iterator[Entry | SkippedRow]:
    """Raises `InputError`, naming the row and the cause, where a query or its label could be read in two ways."""
    table = [_fields(row) for row in rows]
    columns = Columns(table, names, about_triggers="trigger" in f"{path.name} {rows[0].place}".casefold())
    has_queries = any(_text_fields(fields) for fields in table)
    for row, fields in zip(rows, table, strict=True):
        with _placed(row, path):
            yield from _read(row, fields, columns, has_queries)


def with_label(entry: Entry, label: Label, path: Path) -> Entry:
    """An unlabelled entry, read in full now that its label is known."""
    with _placed(entry.row, path):
        return _entry(entry.row, _fields(entry.row), Verdict(label), entry.keys)


@contextmanager
def _placed(row: Row, path: Path) -> Iterator[None]:
    try:
        yield
    except (Unclear, OverLimit) as error:
        raise type(error)(f"{path}, {row.place}: {error.message}.", error.next_step) from None


def _entry(row: Row, fields: _Fields, verdict: Verdict, keys: frozenset[str]) -> Entry:
    unreviewed = any(key(name) == "reviewed" and answer(value) is False for name, value in fields)
    text = _text(_text_fields(fields))
    return Entry(row, text, verdict, _group(fields), _side(fields, row), _files(fields), unreviewed, keys)


def check_text(text: str) -> str:
    """A query as it is measured. Raises `InputError` for one that no client could be sent."""
    if len(text) > MAX_QUERY_CHARS:
        raise OverLimit(
            f"the query has {len(text):,} characters, over the limit of {MAX_QUERY_CHARS:,}",
            "Shorten it, or move its long part to a file under `files`.",
        )
    if re.search(r"[\0\ud800-\udfff]", text):
        raise Unclear("the query holds a NUL or half a surrogate pair", "Remove that character.")
    return text.replace("\r\n", "\n").strip()


def _fields(row: Row) -> _Fields:
    own = fields_of(row.value) if isinstance(row.value, dict) else [("query", row.value)]
    stated = {key(name) for name, value in own if value != ""} if row.context.inherited else set()
    return [*own, *((name, value) for name, value in row.context.inherited.items() if key(name) not in stated)]


def _read(row: Row, fields: _Fields, columns: Columns, has_queries: bool) -> Iterator[Entry | SkippedRow]:
    texts = _text_fields(fields)
    keys = frozenset(key(name) for name, _ in fields)
    if not texts:
        if (columns.states_label(fields) or _is_labelled(row)) and fields and not keys & v.RESULT_KEYS:
            raise Unclear(
                f"it has a label, but no query among {', '.join(repr(name[:40]) for name, _ in fields[:8])}",
                "Name the query's key or column `query`. In YAML, put quotation marks round a query with a colon.",
            )
        if has_queries and fields:
            yield SkippedRow(row=row.place, reason="it has no query")
        return
    if reason := _left_out(fields, texts):
        if not isinstance(dict(fields).get("skip"), str) or row.context.label or columns.states_label(fields):
            yield SkippedRow(row=row.place, reason=reason)
        return
    verdict = columns.verdict(fields, row)
    if not verdict.says_anything:
        text = next((value for _, value in texts if isinstance(value, str)), "")
        yield Entry(row, text, verdict, "", "", _files(fields), False, keys)
        return
    entry = _entry(row, fields, verdict, keys)
    others = [text for name, value in fields if key(name) in v.PARAPHRASE_KEYS for text in _paraphrases(value)]
    if others and not entry.group:
        entry = replace(entry, group=entry.text[:60])
    yield entry
    yield from (replace(entry, text=check_text(other)) for other in others)


def _is_labelled(row: Row) -> bool:
    return bool(row.context.label and row.context.label.strength > Strength.HINT)


def _text_fields(fields: _Fields) -> _Fields:
    """The surest fields that could hold the query."""
    for tier in v.TEXT_KEYS:
        found = [(name, value) for name, value in fields if key(name) in tier]
        if found := [pair for pair in found if not isinstance(pair[1], list | dict) or is_conversation(pair[1])]:
            return found
    return []


def _left_out(fields: _Fields, texts: _Fields) -> str:
    for name, value in fields:
        if key(name) in ("skip", "disabled", "enabled") and answer(value) is (key(name) != "enabled"):
            return f"`{name}` turns it off"
        if key(name) == "skip" and isinstance(value, str) and value and answer(value) is None:
            return _printable(value)
    if all(is_blank(value) for _, value in texts):
        return "its query is empty"
    if any(is_conversation(value) and len(_user_turns(value)) != 1 for _, value in texts):
        return "it is a conversation, and a trial sends one message"
    return ""


def _user_turns(conversation: list[dict[str, Any]]) -> list[Any]:
    return [turn.get("content") for turn in conversation if turn["role"] == "user"]


def _text(texts: _Fields) -> str:
    found = {}
    for name, value in texts:
        text = _user_turns(value)[0] if is_conversation(value) else value
        if is_blank(text):
            continue
        if not isinstance(text, str):
            raise Unclear(f"the query is {str(text)[:40]}, which is not text", "Put the query in quotation marks.")
        found[check_text(text)] = name
    if len(found) != 1:
        raise Unclear(
            f"the query could be in {' or '.join(repr(name) for name, _ in texts)}", "Keep one, and rename the other."
        )
    return next(iter(found))


def _paraphrases(value: Any) -> list[str]:
    return [text for text in value if isinstance(text, str) and text.strip()] if isinstance(value, list) else []


def _group(fields: _Fields) -> str:
    found = {key(name): value for name, value in fields if key(name) in v.GROUP_KEYS and not is_blank(value)}
    value = found.get("paraphrasegroup", found.get("group", next(iter(found.values()), "")))
    if isinstance(value, list | dict):
        raise Unclear("its group is not one name", "Give each query at most one group.")
    name = _printable(str(int(value) if isinstance(value, float) and value.is_integer() else value).strip())
    # A column of `positive` and `negative` holds labels, and one of `n/a` holds nothing.
    return "" if key(name) in ("", "na", "none", "null") or (value_label(name) and answer(name) is None) else name


def _side(fields: _Fields, row: Row) -> str:
    for name, value in fields:
        if key(name) in ("heldout", "holdout") and answer(value) is not None:
            return "heldout" if answer(value) else "train"
        if key(name) in v.SPLIT_KEYS and not is_blank(value):
            if key(str(value)) in SIDE_WORDS:
                return key(str(value))
            if key(name) == "split" and key(str(value)) not in v.NO_SKILL_WORDS | {""}:
                raise Unclear(f"the split {str(value)[:40]!r} is not known", "Write train or held_out, or remove it.")
    return row.context.side


def _files(fields: _Fields) -> tuple[Any, ...]:
    found: list[Any] = []
    for name, value in fields:
        if key(name) in v.FILE_KEYS and not is_blank(value):
            found += value if isinstance(value, list) else [value]
    return tuple(found)


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
