"""Read JSON, JSON Lines, YAML and TOML as people write them."""

import json
import re
import tomllib
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

from optimizer.base.decoding import no_break_space_advice, read_text
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_NESTING, MAX_VALUES, OverLimit
from optimizer.base.safe_yaml import load_documents

# An unclosed string runs to the end. Otherwise the search would start again at each later quotation mark.
_STRING = r'"(?:[^"\\]++|\\.?)*+"?'
_BETWEEN_VALUES = re.compile(r"(?:[\s,;]++|(?://|#).*+|(?s:/\*.*?(?:\*/|\Z)))*+")
_MAX_YAML_DOCUMENTS = 2_000


class _RepeatedKey(Exception):
    pass


def read_structured(path: Path) -> Any:
    """A file's plain values, by its suffix. Several JSON values or YAML documents in one file make a list."""
    return PARSERS.get(path.suffix.lower(), ("JSON", parse_json))[1](unfenced(read_text(path)), path)


def unfenced(text: str) -> str:
    """The text without the code fence that a copy from a chat leaves round it. Lines keep their numbers."""
    first, _, rest = text.partition("\n")
    return "\n" + rest.rstrip().removesuffix("```") if re.fullmatch(r"```\w*\s*", first) else text


def parse_json(text: str, path: Path) -> Any:
    """Read JSON or JSON5, which allows comments and trailing commas. A repeated key is refused."""
    _check_size(text, path)
    try:
        values = _json_values(text)
    except _RepeatedKey as error:
        raise InputError(f"{path} has the key {error} twice in one object.", "Keep one, or merge them.") from error
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        cause = getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")
        raise InputError(f"{path}{where}: this is not valid JSON ({cause}).", "Fix the file there.") from error
    return _checked(values[0] if len(values) == 1 else values, path)


def parse_yaml(text: str, path: Path) -> Any:
    documents = list(islice(load_documents(text, path), _MAX_YAML_DOCUMENTS + 1))
    if len(documents) > _MAX_YAML_DOCUMENTS:
        raise OverLimit(f"{path} has over {_MAX_YAML_DOCUMENTS:,} YAML documents.", "Make them one list.")
    documents = [document for document in documents if document is not None]
    return _checked(documents[0] if len(documents) == 1 else documents, path)


def parse_toml(text: str, path: Path) -> Any:
    _check_size(text, path)
    # tomllib's time and memory grow with the square of a dotted key's length.
    if re.search(rf"""(?m)^[ \t\[]*+(?:(?:[\w \t-]|"[^"\n]*+"|'[^'\n]*+')++\.){{{MAX_NESTING}}}""", text):
        raise _too_deep(path)
    try:
        return _checked(tomllib.loads(text), path)
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        next_step = no_break_space_advice(text) or "Fix the file there."
        raise InputError(f"{path} is not valid TOML: {error}.", next_step) from error


PARSERS = {
    **dict.fromkeys((".json", ".jsonc", ".json5"), ("JSON", parse_json)),
    **dict.fromkeys((".jsonl", ".ndjson"), ("JSON Lines", parse_json)),
    **dict.fromkeys((".yaml", ".yml"), ("YAML", parse_yaml)),
    ".toml": ("TOML", parse_toml),
}
"""The name and the parser of each suffix's format."""


def _json_values(text: str) -> list[Any]:
    """Each value at the top level: one, or one a line."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, strict=False)
    values, position = [], 0
    while (gap := _BETWEEN_VALUES.match(text, position)) and gap.end() < len(text):
        try:
            value, position = decoder.raw_decode(text, gap.end())
        except json.JSONDecodeError as error:
            value, position = _json5_value(text, gap.end(), error)
        values.append(value)
        if len(values) > MAX_VALUES:
            raise ValueError(f"over {MAX_VALUES:,} values")
    return values


def _json5_value(text: str, start: int, json_error: json.JSONDecodeError) -> tuple[Any, int]:
    from optimizer.queries.formats.json5_grammar import raw_decode

    try:
        return raw_decode(text, start, _object)
    except json.JSONDecodeError as error:
        # Where both stop at the same fault, json gives the clearer cause, and the start of an unclosed string.
        is_same = json_error.pos == error.pos or json_error.msg.startswith("Unterminated")
        raise (json_error if is_same else error) from None


def _object(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        is_comment = name.lstrip("_$/#").lower() in ("", "comment")
        if found.setdefault(name, value) is not value and found[name] != value and not is_comment:
            raise _RepeatedKey(repr(name))
    return found


def _check_size(text: str, path: Path) -> None:
    """Count the values before they are built, as each takes some thirty times its bytes in memory."""
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        outside_strings = re.sub(_STRING, "", text, count=2 * MAX_VALUES, flags=re.S)
        if sum(map(outside_strings.count, ",[{")) > MAX_VALUES:
            raise _too_many(path)


def _checked(document: Any, path: Path) -> Any:
    """The document, if it is within the limits on nesting and on values."""
    level, count = [document], 0
    for _ in range(MAX_NESTING + 1):
        containers = [x.values() if isinstance(x, dict) else x for x in level if isinstance(x, dict | list)]
        if not containers:
            return document
        count += sum(map(len, containers))
        if count > MAX_VALUES:
            raise _too_many(path)
        level = [value for container in containers for value in container]
    raise _too_deep(path)


def _too_many(path: Path) -> OverLimit:
    return OverLimit(f"{path} holds over {MAX_VALUES:,} values.", "Check that it is the right file, or divide it.")


def _too_deep(path: Path) -> OverLimit:
    return OverLimit(f"{path} is nested over {MAX_NESTING} levels deep.", "Check that it is the right file.")
