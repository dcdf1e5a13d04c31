"""Reads YAML into plain JSON values, within the limits on nesting and aliases.

libyaml parses the text, and the values are built here from its events. That way no tag can construct an object, and a
limit stops the work early. Scalars follow YAML 1.2, as in the clients' parsers, so `no` and `2024-01-01` stay text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from optimizer.base.decoding import no_break_space_advice
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_NESTING, MAX_VALUES, MAX_YAML_ALIASES, MAX_YAML_CHARS, OverLimit

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBERS: tuple[tuple[re.Pattern[str], Callable[[str], float]], ...] = (
    (re.compile(r"[-+]?[0-9]{1,18}"), int),
    (re.compile(r"[-+]?(?:[0-9]{1,18}\.[0-9]{0,18}|\.[0-9]{1,18})(?:[eE][-+]?[0-9]{1,2})?"), float),
)
_MERGE_KEY = "<<"


class YamlError(InputError):
    """The text is not YAML."""

    def __init__(self, source: Path | str, line: int, problem: str, next_step: str = "") -> None:
        message = f"{source}, line {line}: the YAML is broken: {problem}."
        super().__init__(message, next_step or "Check its quotes and indentation.")
        self.line = line
        self.problem = problem


@dataclass(frozen=True)
class YamlEntry:
    """One key of a top-level mapping. Offsets count characters of the text."""

    key: str
    value: Any
    key_start: int
    start: int
    end: int
    style: str
    """A scalar's opening character: a quote, `>` or `|`. Empty for anything else."""


def load_yaml(text: str, source: Path | str) -> Any:
    """The value of the one document in `text`, or None. Raises `YamlError` or `OverLimit`."""
    return _YamlReader(text, source, 1).read()


def load_documents(text: str, source: Path | str) -> Iterator[Any]:
    """The value of each document in `text`. The limits hold for each one by itself."""
    return (value for _, value in _YamlReader(text, source, 1).documents())


def load_entries(text: str, source: Path | str, first_line: int) -> tuple[Any, list[YamlEntry]]:
    """Like `load_yaml`, with the place of each top-level key. Those keys may repeat, and the last one counts."""
    reader = _YamlReader(text, source, first_line, entries=[])
    return reader.read(), reader.entries or []


def yaml_events(text: str) -> Iterator[Any]:
    events: Iterator[Any] = yaml.parse(text, Loader=_PARSER)
    return events


@dataclass(slots=True)
class _YamlNode:
    """A value, where it ends, and how large and deep it is once its aliases are expanded."""

    value: Any
    end: int
    values: int = 1
    chars: int = 0
    height: int = 0

    def add(self, child: "_YamlNode") -> None:
        self.end = child.end
        self.values += child.values
        self.chars += child.chars
        self.height = max(self.height, child.height + 1)


class _YamlReader:
    def __init__(self, text: str, source: Path | str, first_line: int, entries: list[YamlEntry] | None = None) -> None:
        self.text, self.source, self.first_line, self.entries = text, source, first_line, entries
        self.anchors: dict[str, _YamlNode] = {}
        self.aliases = 0
        self.events = yaml_events(text)

    def read(self) -> Any:
        found = None
        for start, value in self.documents():
            if found is not None and value is not None:
                raise self._broken(start, "a second document starts here")
            found = found if value is None else value
        return found

    def documents(self) -> Iterator[tuple[Any, Any]]:
        """Each document's first event, and its value."""
        try:
            for event in self.events:
                if isinstance(event, yaml.DocumentStartEvent):
                    self.anchors, self.aliases = {}, 0
                    yield event, self._node(next(self.events), 0).value
        except yaml.MarkedYAMLError as error:
            if "maximum nesting" in (error.problem or ""):  # libyaml reads ahead, and met its own limit first.
                self._limit(MAX_NESTING + 1, MAX_NESTING, "levels of nesting")
            # An unclosed quote or bracket is noticed far from where it was opened.
            opened = error.context_mark if re.search("quoted|flow|simple key", error.context or "") else None
            mark = opened or error.problem_mark
            line = self.first_line + (mark.line if mark else 0)
            problem = f"{error.problem} {error.context or ''}".strip()
            if error.problem_mark and self.text.startswith("\t", error.problem_mark.index):
                problem = "a tab stands where YAML needs spaces"
            raise YamlError(self.source, line, problem, no_break_space_advice(self.text, self.first_line)) from error
        except (yaml.YAMLError, UnicodeError) as error:
            bad = yaml.reader.Reader.NON_PRINTABLE.search(self.text)
            line = self.first_line + self.text.count("\n", 0, bad.start() if bad else 0)
            raise YamlError(self.source, line, "it holds a control character") from error

    def _node(self, event: Any, depth: int) -> _YamlNode:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if isinstance(event, yaml.ScalarEvent):
            node = _YamlNode(_scalar(event), _end(event), chars=len(event.value))
        else:
            self._limit(depth + 1, MAX_NESTING, "levels of nesting")
            node = self._sequence(depth) if isinstance(event, yaml.SequenceStartEvent) else self._mapping(depth)
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _alias(self, event: Any, depth: int) -> _YamlNode:
        target = self.anchors.get(event.anchor)
        if target is None:
            raise self._broken(event, f"*{event.anchor} refers to no finished anchor")
        self.aliases += 1
        self._limit(self.aliases, MAX_YAML_ALIASES, "YAML aliases")
        self._limit(depth + target.height, MAX_NESTING, "levels of nesting")
        return _YamlNode(target.value, _end(event), target.values, target.chars, target.height)

    def _children(self, parent: _YamlNode, depth: int) -> Iterator[tuple[Any, _YamlNode]]:
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                if _end(event) > _start(event):  # A closing bracket. A block has none, and ends with its last value.
                    parent.end = _end(event)
                return
            child = self._node(event, depth + 1)
            parent.add(child)
            self._limit(parent.values, MAX_VALUES, "values, aliases expanded")
            self._limit(parent.chars, MAX_YAML_CHARS, "characters, aliases expanded")
            yield event, child

    def _sequence(self, depth: int) -> _YamlNode:
        node = _YamlNode([], 0, height=1)
        node.value.extend(child.value for _, child in self._children(node, depth))
        return node

    def _mapping(self, depth: int) -> _YamlNode:
        node = _YamlNode({}, 0, height=1)
        merged: dict[str, Any] = {}
        children = self._children(node, depth)
        for key_event, key_node in children:
            event, child = next(children)
            key = key_event.value if isinstance(key_event, yaml.ScalarEvent) else str(key_node.value)
            if depth == 0 and self.entries is not None:
                marks = (_start(key_event), _start(event), child.end)
                self.entries.append(YamlEntry(key, child.value, *marks, getattr(event, "style", None) or ""))
            elif key in node.value:
                raise self._broken(key_event, f"the key {key[:60]!r} is given twice")
            bases = child.value if isinstance(child.value, list) else [child.value]
            if key == _MERGE_KEY and all(isinstance(base, dict) for base in bases):
                merged.update(item for base in reversed(bases) for item in base.items())
            else:
                node.value[key] = child.value
        if merged:
            node.value = merged | node.value
        return node

    def _limit(self, found: int, most: int, what: str) -> None:
        if found > most:
            raise OverLimit(f"{self.source} is over the limit of {most:,} {what}.", "Write it out more simply.")

    def _broken(self, event: Any, problem: str) -> YamlError:
        return YamlError(self.source, self.first_line + event.start_mark.line, problem)


def _start(event: Any) -> int:
    return int(event.start_mark.index)


def _end(event: Any) -> int:
    return int(event.end_mark.index)


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.style or event.tag in ("!", "tag:yaml.org,2002:str"):
        return text
    if text in _WORDS:
        return _WORDS[text]
    return next((convert(text) for pattern, convert in _NUMBERS if pattern.fullmatch(text)), text)
