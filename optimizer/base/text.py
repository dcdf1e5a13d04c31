"""Make text safe to store or short enough to show, and word the counts and lists in a message."""

import re
from collections.abc import Sequence

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def encodable(text: str) -> str:
    """The text with `?` for half a surrogate pair, which JSON can hold but UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Drop the characters that would control a terminal, reorder a line or make a file invalid. Tabs and lines stay."""
    return _UNPRINTABLE.sub("", text)


def clip(text: str, most: int = 100) -> str:
    """The text on one line of at most `most` characters."""
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"


def clip_at_word(text: str, most: int) -> str:
    """As `clip`, but it ends with a whole word. Prompts hold its result, so a change makes journaled replies stale."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1].rsplit(" ", 1)[0] + "…"


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def all_of(names: Sequence[str]) -> str:
    """Such as "a, b and c". There must be at least one."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
