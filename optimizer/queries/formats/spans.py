"""Find where each value of a JSON or YAML text starts and ends. The text has been parsed already, so it is sound."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import yaml

from optimizer.base.safe_yaml import yaml_events

_JSON_TOKEN = re.compile(
    r"""(?://|\#|```).*|/\*(?s:.*?)(?:\*/|\Z)|("(?:[^"\\]|\\(?s:.))*+"|'(?:[^'\\]|\\(?s:.))*+'|[][{}]|[^][{}\s,;:/#]+)"""
)
_BEFORE_DASH = re.compile(r"(?:\s|#.*|[&!]\S*)*+")


@dataclass(slots=True)
class SourceSpan:
    start: int
    end: int
    lead: int
    """Where its key or its dash starts, and otherwise `start`."""
    bracketed: bool = False
    children: dict[str | int, "SourceSpan"] = field(default_factory=dict)

    @property
    def last(self) -> "SourceSpan | None":
        return next(reversed(self.children.values()), None)


def json_spans(text: str) -> list[SourceSpan]:
    """The span of each value at the top level."""
    tokens = (token for token in _JSON_TOKEN.finditer(text) if token[1])
    return [_json_span(token, tokens) for token in tokens]


def _json_span(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> SourceSpan:
    span = SourceSpan(first.start(), first.end(), first.start(), bracketed=first[0] in ("[", "{"))
    for token in tokens if span.bracketed else ():
        span.end = token.end()
        if token[0] in ("]", "}"):
            break
        if first[0] == "[":
            span.children[len(span.children)] = _json_span(token, tokens)
            continue
        name = token[0].strip("'\"")
        with suppress(ValueError):
            name = json.loads(token[0]) if "\\" in name else name
        span.children.pop(name, None)  # A key such as `_comment` may repeat.
        span.children[name] = _json_span(next(tokens), tokens)
        span.children[name].lead = token.start()
    return span


def yaml_spans(text: str) -> list[SourceSpan]:
    """The span of each document that is not empty."""
    events = yaml_events(re.sub(r"\A```\w*|```(?=\s*\Z)", lambda fence: " " * len(fence[0]), text))
    spans = (_yaml_span(next(events), events, text) for each in events if isinstance(each, yaml.DocumentStartEvent))
    return [span for span in spans if span.end > span.start]


def _yaml_span(first: Any, events: Iterator[Any], text: str) -> SourceSpan:
    start, end = first.start_mark.index, first.end_mark.index
    if not isinstance(first, yaml.CollectionStartEvent):
        return SourceSpan(start, start + len(text[start:end].rstrip()), start)
    span = SourceSpan(start, start, start, bracketed=bool(first.flow_style))
    for event in events:
        end = event.end_mark.index
        if isinstance(event, yaml.CollectionEndEvent):
            span.end = end if span.bracketed else span.end
            break
        child = _yaml_span(event, events, text)
        if isinstance(first, yaml.MappingStartEvent):
            lead, child = child.start, _yaml_span(next(events), events, text)
            child.lead, span.children[getattr(event, "value", "")] = lead, child
        else:
            dash = None if span.bracketed else _BEFORE_DASH.match(text, span.end)
            child.lead, span.children[len(span.children)] = dash.end() if dash else child.start, child
        span.end = child.end
    return span
