"""Write queries in the clean form: a JSON list that skill-creator also reads."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TREE_BYTES, read_limited
from optimizer.base.storage import write_atomic
from optimizer.queries.fixtures import write_files
from optimizer.queries.model import NO_SKILL, Query, TriggerSet
from optimizer.queries.read_rows import group_key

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
        group_key(query.group): query.group,
        "split": query.side,
        "files": list(query.files_by_path),
        "files_root": within[0] if within and root not in homes else "",
        "real": query.real,
    }
    row.update({name: value for name, value in optional.items() if value})
    if query.expected_skill:
        row["expected_skill"] = None if query.expected_skill == NO_SKILL else query.expected_skill
    return row | DRAFT_MARKS if query.unreviewed else row


def dump_json(rows: Sequence[Any], **header: Any) -> bytes:
    """One row a line. With a `header`, they go under its key `queries`. Half a surrogate pair becomes its escape."""
    lines = ",\n".join("  " + json.dumps(row, ensure_ascii=False, default=str) for row in rows)
    text = f"[\n{lines}\n]" if rows else "[]"
    if header:
        fields = [f'"{name}": {json.dumps(value, ensure_ascii=False)}' for name, value in header.items()]
        text = ("{\n" + ",\n".join([*fields, f'"queries": {text}'])).replace("\n", "\n  ") + "\n}"
    return f"{text}\n".encode(errors="backslashreplace")
