"""Write queries in the clean form: a JSON list that skill-creator also reads."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.storage import write_atomic
from optimizer.queries.model import NO_SKILL, Query, TriggerSet

DRAFT_MARKS = {"labelled_by": "model", "reviewed": False}


def export(trigger_set: TriggerSet, file: Path) -> None:
    """Write the whole set to `file`, which must not be one that it was read from."""
    if file.exists() and any(file.samefile(source.path) for source in trigger_set.sources):
        raise InputError(
            f"{file} is a file that the queries were read from, and the clean form would drop its other fields.",
            "Export to a new file.",
        )
    if file.suffix.lower() in (".csv", ".tsv", ".xlsx", ".md", ".toml"):
        raise InputError(f"The clean form is JSON, so {file} could not be read back.", "Give a name ending in .json.")
    write_queries(trigger_set.queries, file)


def write_queries(queries: Sequence[Query], file: Path) -> None:
    write_atomic(file, dump_json([clean_row(query) for query in queries]))


def clean_row(query: Query) -> dict[str, Any]:
    """The query as a row of the clean form, with only the optional fields that it has."""
    row: dict[str, Any] = {"query": query.text, "should_trigger": query.should_trigger}
    optional = {
        "history": [message.model_dump() for message in query.history],
        "group": query.group,
        "split": query.side,
        "files": [file.relative_to(query.files_root or file.parent).as_posix() for file in query.files],
    }
    row.update({name: value for name, value in optional.items() if value})
    if query.expected_skill:
        row["expected_skill"] = None if query.expected_skill == NO_SKILL else query.expected_skill
    return row | DRAFT_MARKS if query.unreviewed else row


def dump_json(document: Any, like: str = "") -> bytes:
    """JSON laid out as the text `like` is, so that an edit makes a small diff. The default is one row a line."""
    indent = found[1] if (found := re.search(r"\n([ \t]+)\S", like)) else "  "
    compact_rows = not like or bool(re.search(r'(?m)^[ \t]*\{ ?".*\},?\r?$', like))
    text = _dump(document, indent, compact_rows, in_list=False) + "\n"
    return encode_like(text, like)


def dump_line(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def encode_like(text: str, like: str) -> bytes:
    """Encode JSON with the line ends and byte-order mark of `like`. Half a surrogate pair becomes its escape."""
    text = text.replace("\n", "\r\n") if "\r\n" in like else text
    return text.encode("utf-8-sig" if like.startswith("\ufeff") else "utf-8", errors="backslashreplace")


def _dump(value: Any, indent: str, compact_rows: bool, in_list: bool) -> str:
    if not isinstance(value, dict | list) or not value or (compact_rows and in_list):
        return dump_line(value)
    if isinstance(value, list):
        brackets, parts = "[]", [_dump(item, indent, compact_rows, True) for item in value]
    else:
        brackets, parts = "{}", [f"{dump_line(k)}: {_dump(x, indent, compact_rows, False)}" for k, x in value.items()]
    body = ("\n" + ",\n".join(parts)).replace("\n", "\n" + indent)
    return f"{brackets[0]}{body}\n{brackets[1]}"
