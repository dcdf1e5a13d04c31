"""What tables and Markdown add to JSON's values, so that one set of rules reads every format."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Located:
    """A list item that knows its place in the file, such as `line 12`."""

    place: str
    value: Any


@dataclass
class Outline:
    """Headings or sheets, with what is under each. Unlike a mapping's keys, titles may repeat or be empty."""

    sections: list[tuple[str, Any]] = field(default_factory=list)
