"""Choose the parser for a file."""

import re
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.text import UTF_8, decode_input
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

SUFFIXES = frozenset((*_BY_SUFFIX, *_WORKBOOKS, *_OTHER_WORKBOOKS, ".txt"))
"""The files that may hold a trigger set."""


def parse_file(data: bytes, path: Path) -> tuple[Any, str]:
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
