"""A row as it was found in a document, and its fields."""

from dataclasses import dataclass, field
from typing import Any

from optimizer.queries import vocabulary as v
from optimizer.queries.labels import Label
from optimizer.queries.vocabulary import key

_DID_TRIGGER = v.table("triggered activated invoked fired")


@dataclass(frozen=True, slots=True)
class Context:
    label: Label | None = None
    side: str = ""
    owner: str = ""
    """The skill that the labels are about."""
    section: str = ""
    """The name of a part that may be a topic or may be a skill."""
    inherited: dict[str, Any] = field(default_factory=dict)
    """Fields that a mapping states once for the rows under it."""


@dataclass(frozen=True, slots=True)
class Row:
    place: str
    collection: int
    """Rows of one list or table share it."""
    value: Any
    """A mapping or a bare query, as it is in the document."""
    context: Context


def fields_of(row: dict[str, Any]) -> list[tuple[str, Any]]:
    """A row's fields, with those of a wrapper such as `expect` in its place."""
    found: list[tuple[str, Any]] = []
    for name, value in row.items():
        if not isinstance(value, dict) or key(name) not in v.WRAPPER_KEYS:
            found.append((name, value))
            continue
        # Under `expect`, "triggered" is a label and not the result of a run.
        expects = key(name).startswith("expect")
        found += [("should_trigger" if expects and key(n) in _DID_TRIGGER else n, x) for n, x in value.items()]
    return found


def has_text(row: dict[str, Any]) -> bool:
    return any(
        not isinstance(value, list | dict) or is_conversation(value)
        for name, value in fields_of(row)
        if any(key(name) in tier for tier in v.TEXT_KEYS)
    )


def is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(turn, dict) and "role" in turn for turn in value)
