"""Parse a file that may hold a trigger set, in whichever format it is."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optimizer.base.decoding import UTF_8, decode_input
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TRIGGER_FILE_BYTES, read_limited
from optimizer.queries.formats.markdown import parse_lines, parse_markdown
from optimizer.queries.formats.structured import PARSERS, parse_json, parse_yaml, unfenced
from optimizer.queries.formats.tables import is_delimited, parse_delimited, parse_workbook

_BY_SUFFIX = {
    **PARSERS,
    ".csv": ("CSV", parse_delimited),
    **dict.fromkeys((".tsv", ".tab"), ("TSV", parse_delimited)),
    **dict.fromkeys((".md", ".markdown"), ("Markdown", parse_markdown)),
}
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".ods", ".numbers")

TABLE_SUFFIXES = frozenset((".csv", ".tsv", ".tab", *_WORKBOOKS))
SUFFIXES = frozenset((*_BY_SUFFIX, *_WORKBOOKS, *_OTHER_WORKBOOKS, ".txt"))
"""The suffixes of files that may hold a trigger set."""


@dataclass(frozen=True)
class Parsed:
    """A file's values, before any of them is taken for a query."""

    path: Path
    data: bytes
    document: Any
    format: str
    """Such as `JSON`, or `CSV in UTF-16`."""

    @classmethod
    def of(cls, path: Path, data: bytes | None = None) -> "Parsed":
        """Parse the file, or `data` as if the file held it."""
        data = read_limited(path, MAX_TRIGGER_FILE_BYTES) if data is None else data
        return cls(path, data, *_parse(data, path))


def content_hash(data: bytes) -> str:
    """A hash that stays the same where git checks the file out with other line ends."""
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:32]


def _parse(data: bytes, path: Path) -> tuple[Any, str]:
    """A file's values and the name of its format. Where the suffix does not say, the content does."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path} is a kind of workbook that cannot be read.", "Save it as xlsx or CSV.")
    if suffix in _WORKBOOKS or data.startswith(b"PK\x03\x04"):
        return parse_workbook(data, path), "xlsx"
    text, encoding = decode_input(data, path)
    name, parse = _BY_SUFFIX.get(suffix) or _by_content(text)
    if parse is not parse_markdown:
        text = unfenced(text)
    return parse(text, path), name if encoding == UTF_8 else f"{name} in {encoding}"


def _by_content(text: str) -> tuple[str, Any]:
    if re.match(r'\s*+(\{|\[\s*+[\[{"])', text):
        return "JSON", parse_json
    if is_delimited(text):
        return "CSV", parse_delimited
    if re.search(r"(?m)^ *+- (query|prompt|input): ", text):
        return "YAML", parse_yaml
    return "text", parse_lines
