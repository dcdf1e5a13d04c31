"""Change pieces of a file's text, and keep every other byte: its encoding, byte-order mark and line ends too."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from optimizer.base.decoding import LINE_END, decode

Address = tuple[str | int, ...]
"""Where a row is: the keys and indexes that lead to it, or the number of its line."""

FORMER = "former_"
"""Starts the key under which a row keeps a value that an edit had to overwrite."""

_BY_MARK = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")


class Unwritable(Exception):
    """The file's form has no way to hold an edit."""


@dataclass(frozen=True)
class RowChange:
    """What becomes of one row. A new row has no `address`, and a removed one has no `new` value."""

    address: Address | None
    old: Any
    new: Any
    after: Address | None = None
    """For a row that is new or moves, the last row of the list that it joins."""


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice], start: int = 0, end: int | None = None) -> str:
    """The text from `start` to `end`, with the splices made. Insertions at one place keep their order."""
    pieces = []
    for splice in sorted(splices, key=lambda each: each[:2]):
        if splice.start < start:
            raise Unwritable
        pieces += [text[start : splice.start], splice.text]
        start = splice.end
    return "".join([*pieces, text[start:end]])


class FileText:
    """A file's `text` as the readers see it, which ends with a line end, and the way back to its bytes."""

    def __init__(self, data: bytes) -> None:
        marked = (codec for codec in _BY_MARK if data.startswith("\ufeff".encode(codec)))
        self._codec = next(marked, "") or decode(data).encoding
        raw = data.decode(self._codec)
        self._line_end = found[0] if (found := re.search(LINE_END, raw)) else "\n"
        self._missing = "" if raw.endswith(("\n", "\r")) else self._line_end
        self._raw = raw + self._missing
        lines = list(re.finditer(f"(\ufeff*)([^\r\n]*)({LINE_END})", self._raw))
        self.text = "".join(f"{line[2]}\n" for line in lines)
        self.line_starts = [0, *(found.end() for found in re.finditer("\n", self.text))]
        self._raw_starts = [*(line.start(2) for line in lines), len(self._raw)]

    def with_splices(self, splices: Iterable[Splice]) -> bytes:
        raw = (
            Splice(self._in_raw(start), self._in_raw(end), text.replace("\n", self._line_end))
            for start, end, text in splices
        )
        try:
            return spliced(self._raw, raw).removesuffix(self._missing).encode(self._codec)
        except UnicodeEncodeError as error:
            raise Unwritable from error

    def _in_raw(self, offset: int) -> int:
        line = bisect_right(self.line_starts, offset) - 1
        return self._raw_starts[line] + offset - self.line_starts[line]
