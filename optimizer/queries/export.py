"""Write queries in the clean form: a JSON list that skill-creator also reads."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TREE_BYTES, read_limited
from optimizer.base.storage import write_atomic
from optimizer.queries.fixtures import write_files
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
    homes = [source.path.parent.resolve() for source in trigger_set.sources]
    write_atomic(file, dump_json([clean_row(query, homes) for query in trigger_set.queries]))


def save_drafts(queries: Sequence[Query], file: Path) -> None:
    """Write the queries as a trigger set of their own, with copies of their files beside it."""
    write_atomic(file, dump_json(rows_with_files(queries, file.parent)))


def rows_with_files(queries: Sequence[Query], home: Path) -> list[dict[str, Any]]:
    """The clean rows for a trigger file in the folder `home`. The queries' files are copied to there."""
    return [clean_row(_copied(query, home) if query.files else query, [home]) for query in queries]


def _copied(query: Query, home: Path) -> Query:
    contents = {name: read_limited(file, MAX_TREE_BYTES) for name, file in query.files_by_path.items()}
    root = write_files(contents, home)
    return query.model_copy(update={"files": tuple(root / name for name in contents), "files_root": root})


def clean_row(query: Query, homes: Sequence[Path] = ()) -> dict[str, Any]:
    """The query as a row of the clean form, with only the optional fields that it has.

    `homes` are the folders in which its files will be looked for.
    """
    root = query.files_root
    within = [root.relative_to(home).as_posix() for home in homes if root and home in root.parents]
    row: dict[str, Any] = {"query": query.text, "should_trigger": query.should_trigger}
    optional = {
        "history": [message.model_dump() for message in query.history],
        "group": query.group,
        "split": query.side,
        "files": list(query.files_by_path),
        "files_root": within[0] if within and root not in homes else "",
        "real": query.real,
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
