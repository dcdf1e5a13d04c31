"""Fill in the variables of a Nunjucks template, as promptfoo writes them. Logic in a template is never run."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from optimizer.base.limits import MAX_QUERY_CHARS
from optimizer.queries.other_tools.suite import Unsupported, mapping
from optimizer.queries.rows import as_text

_TAG = re.compile(r"\{%-? *raw *-?%\}(?P<raw>.*?)(?:\{%-? *endraw *-?%\}|\Z)|\{\{(?P<value>[^{}]*)\}\}|\{%", re.S)
_VALUE = re.compile(r"-?\s*(\w+)((?:\.\w+)*)((?:\s*\|\s*\w+)*)\s*-?")
_FILTERS: Mapping[str, Callable[[Any], Any]] = {
    "trim": lambda value: as_text(value).strip(),
    "lower": lambda value: as_text(value).lower(),
    "upper": lambda value: as_text(value).upper(),
    "dump": lambda value: json.dumps(value, ensure_ascii=False, default=str),
    "safe": lambda value: value,
}


def names_in(template: Any) -> set[str]:
    """The variables that a template uses. It may be a text, or lists and mappings of texts."""
    if isinstance(template, list | dict):
        return set().union(*map(names_in, template.values() if isinstance(template, dict) else template))
    tags = _TAG.finditer(template) if isinstance(template, str) else ()
    return {found[1] for tag in tags if (found := _VALUE.fullmatch(tag["value"] or ""))}


def fill(template: Any, variables: Mapping[str, Any]) -> Any:
    """The template with its variables in place, and nothing for one that has no value. Raises `Unsupported`."""
    if isinstance(template, list):
        return [fill(each, variables) for each in template]
    if isinstance(template, dict):
        return {name: fill(each, variables) for name, each in template.items()}
    added = 0

    def filled(tag: re.Match[str]) -> str:
        nonlocal added
        text = tag["raw"] if tag["raw"] is not None else _evaluate(tag[0], variables)
        added += len(text)
        if added > MAX_QUERY_CHARS:
            raise Unsupported(f"its template grows by over {MAX_QUERY_CHARS:,} characters")
        return text

    return _TAG.sub(filled, template) if isinstance(template, str) else template


def _evaluate(tag: str, variables: Mapping[str, Any]) -> str:
    found = _VALUE.fullmatch(tag[2:-2])
    filters = re.findall(r"\w+", found[3]) if found else []
    if not found or not _FILTERS.keys() >= set(filters) or len(filters) > len(_FILTERS):
        raise Unsupported(f"its template has logic, which is never run: {tag[:60]}")
    if found[1] in ("env", "_conversation") and found[1] not in variables:
        raise Unsupported(f"its template needs `{found[1]}`, which only promptfoo can give")
    value = variables.get(found[1])
    for step in found[2].split(".")[1:]:
        value = mapping(value).get(step)
    for name in filters:
        value = _FILTERS[name](value)
    return ",".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
