"""Write changed rows into JSON, JSON Lines or YAML. Only the values that differ are replaced, in the file's style."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import yaml

from optimizer.base.errors import InputError
from optimizer.base.safe_yaml import load_yaml
from optimizer.queries.formats.files import Parsed
from optimizer.queries.formats.spans import SourceSpan, json_spans, yaml_spans
from optimizer.queries.formats.splices import Address, RowChange, Splice, Unwritable, spliced

_REST_OF_LINE = re.compile(r"(?:[ \t]*,)?([ \t]*(?:#.*|//.*|/\*(?>.*?\*/)))?[ \t]*\n")
_COMMA = re.compile(r"(?:\s|#.*|//.*|/\*(?s:.*?)\*/)*+(,)")
_GAP = re.compile(r"[ \t]*,?\s*")

_Entry = tuple[str, str]
"""The text of a list's item or of a key with its value, and the comment at the end of its line."""


class _Written(str):
    """A list's item in YAML that has its text already, with its dash."""


class NestedWriter:
    def __init__(self, parsed: Parsed, text: str) -> None:
        self._text, self._is_yaml = text, parsed.format.startswith("YAML")
        self._is_lines = parsed.format.startswith("JSON Lines")
        values = yaml_spans(text) if self._is_yaml else json_spans(text)
        self._top = SourceSpan(0, len(text), 0, children=dict(enumerate(values)))
        self._is_series = len(values) != 1 or (self._is_lines and not isinstance(parsed.document, list))
        self._values: Any = [parsed.document] if len(values) == 1 else parsed.document
        self._addresses: dict[int, Address | None] = {}
        self._index(self._values, self._top, ())
        self._indent = found[1] if (found := re.search(r"\n([ \t]+)\S", text)) else "  "
        self._escapes = text.isascii() and "\\u" in text and not self._is_yaml
        self._space = "" if re.search(r'":\S', text) and '": ' not in text else " "

    def _index(self, value: Any, span: SourceSpan, address: Address) -> None:
        """Rows are known by identity, so one that stands in two places, through a YAML alias, has no address."""
        self._addresses[id(value)] = None if id(value) in self._addresses else address
        parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for name, part in parts:
            if name in span.children:
                self._index(part, span.children[name], (*address, name))

    def address(self, place: str, value: Any) -> Address | None:
        return self._addresses.get(id(value))

    def splices(self, changes: Sequence[RowChange]) -> Iterator[Splice]:
        leaving: dict[Address, set[str | int]] = defaultdict(set)
        joining: dict[Address, list[RowChange]] = defaultdict(list)
        for change in changes:
            if change.after:
                joining[change.after[:-1]].append(change)
            if change.address and (change.after or change.new is None):
                leaving[change.address[:-1]].add(change.address[-1])
            elif change.address:
                yield from self._patch(self._find(change.address[:-1])[0], change.address[-1], change.old, change.new)
        # An inner list comes first, as what is added to it may go at the same place as what is added after it.
        for address in sorted({*leaving, *joining}, key=len, reverse=True):
            yield from self._change_list(address, leaving[address], joining[address])

    def _find(self, address: Address) -> tuple[SourceSpan, Any, Address]:
        """The span and the value at the address, or as far along it as the file goes, and the rest of the address."""
        span, value = self._top, self._values
        while address and address[0] in span.children:
            span, value, address = span.children[address[0]], value[address[0]], address[1:]
        return span, value, address

    def _change_list(
        self, address: Address, leaving: Collection[str | int], joining: Sequence[RowChange]
    ) -> Iterator[Splice]:
        span, value, missing = self._find(address)
        if span is self._top and (missing or not self._is_series):
            raise Unwritable  # The file is one row.
        if missing or not (span.children or span is self._top):
            found = address[: len(address) - len(missing)]
            parent = self._find(found[:-1])[0]
            is_block = self._is_yaml and not (span if missing and span.children else parent).bracketed
            moved = (self._moved(change, bracketed=False if is_block else None) for change in joining)
            rows: Any = [_Written(text[0]) if text else each.new for text, each in zip(moved, joining, strict=True)]
            for name in reversed(missing):
                rows = {name: rows}
            yield from self._patch(parent, found[-1], value, value | rows if missing and span.children else rows)
            return
        is_list = isinstance(value, list)
        names = (name for number in count(1) if (name := f"query-{number}") not in value)
        entries = [
            self._moved(change, span.bracketed if is_list else None)
            or (self._entry(span, 0 if is_list else next(names), change.new, span.last), "")
            for change in joining
        ]
        yield from self._resize(span, leaving, entries)

    def _moved(self, change: RowChange, bracketed: bool | None) -> _Entry | None:
        """A row's own text, so that its comments and its style go with it. None unless its old list is as the new."""
        if not change.address:
            return None
        parent, name = self._find(change.address[:-1])[0], change.address[-1]
        row = parent.children[name]
        rest = _REST_OF_LINE.match(self._text, row.end)
        if parent.bracketed != bracketed or isinstance(name, str):
            source = self._text[row.lead : rest.end() if rest else row.end]
            if any(source.count(mark) > json.dumps(change.old).count(mark) for mark in ("#", "//", "/*")):
                raise Unwritable  # Writing it anew would lose a comment.
            return None
        end = rest.end() if rest and not bracketed else row.end
        text = spliced(self._text, self._patch(parent, name, change.old, change.new), row.lead, end).rstrip("\n")
        return text.replace("\n" + self._margin(row), "\n"), rest[1] if rest and rest[1] and bracketed else ""

    def _patch(self, parent: SourceSpan, name: str | int, old: Any, new: Any) -> Iterator[Splice]:
        span = parent.children[name]
        if old == new:
            return
        if span.children and type(old) is type(new) and new:
            old, new = (dict(enumerate(each)) if isinstance(each, list) else each for each in (old, new))
            for inner in (inner for inner in span.children if inner in old and inner in new):
                yield from self._patch(span, inner, old[inner], new[inner])
            added = [k for k in new if k not in span.children and (k not in old or old[k] != new[k])]
            entries = [(self._entry(span, k, new[k], span.last if isinstance(k, int) else None), "") for k in added]
            yield from self._resize(span, old.keys() - new.keys(), entries)
        elif isinstance(new, dict | list) or span.children or span.start == span.end:
            text = self._entry(parent, name, new, span)
            yield Splice(span.lead, span.end, text.replace("\n", "\n" + self._margin(span)))
        else:
            text = self._scalar(new, span, parent.bracketed)
            yield Splice(span.start, span.end, text.replace("\n", "\n" + self._margin(span)) if "\n" in text else text)

    def _resize(self, span: SourceSpan, leaving: Collection[str | int], entries: Sequence[_Entry]) -> Iterator[Splice]:
        """Take entries out of a list or a mapping, add others at its end, and put its commas right."""
        text, last = self._text, span.last
        if last is None:
            yield Splice(len(text), len(text), "".join(f"{entry}\n" for entry, _ in entries))
            return
        kept = [child for name, child in span.children.items() if name not in leaving]
        for child in (child for name, child in span.children.items() if name in leaving):
            gap = _GAP.match(text, child.end)
            end = gap.end() if gap and (child is not last or _COMMA.match(text, child.end)) else child.end
            yield self._own_lines(child) or Splice(child.lead, end)
        trailing = span.bracketed and bool(_COMMA.match(text, last.end))
        if span.bracketed and kept:
            comma = _COMMA.match(text, kept[-1].end)
            if entries and not comma:
                yield Splice(last.end, last.end, ",")
            elif comma and not (entries or trailing):
                spaces = not _REST_OF_LINE.match(text, comma.end()) and text[comma.end()] == " "
                yield Splice(comma.start(1), comma.end() + spaces)
        if not (kept or entries or span.bracketed or span is self._top):
            colon = text.find(":", span.lead, span.start) + 1
            yield Splice(colon, colon, " []") if colon else Splice(span.start, span.start, "[]\n")
        for number, (entry, remark) in enumerate(entries, 1):
            entry += "," if span.bracketed and (trailing or number < len(entries)) else ""
            if span.bracketed and not self._own_lines(last):
                end = comma.end() if (comma := _COMMA.match(text, last.end)) else last.end
                gap_before = self._space if number > 1 or (kept and kept[-1] is last) else ""
                yield Splice(end, end, gap_before + entry + (f"{remark}\n" if remark else ""))
            else:
                end, margin = text.index("\n", last.end) + 1, self._margin(last)
                start = "---\n" if self._is_yaml and span is self._top else margin
                yield Splice(end, end, start + entry.replace("\n", "\n" + margin) + remark + "\n")

    def _before(self, span: SourceSpan) -> str:
        return self._text[self._text.rfind("\n", 0, span.lead) + 1 : span.lead]

    def _margin(self, span: SourceSpan) -> str:
        before = self._before(span)
        return " " * len(before) if self._is_yaml else before.removesuffix(before.lstrip())

    def _own_lines(self, span: SourceSpan) -> Splice | None:
        """The removal of an entry's lines, where it shares them with nothing but a comment."""
        rest = _REST_OF_LINE.match(self._text, span.end)
        if not rest or (before := self._before(span)).strip():
            return None
        return Splice(span.lead - len(before), rest.end())

    def _entry(self, parent: SourceSpan, name: str | int, value: Any, like: SourceSpan | None) -> str:
        """A list's item, or a key with its value, laid out as `like` is. Its lines have no margin yet."""
        if isinstance(value, _Written):
            return value
        if not self._is_yaml:
            label = f"{self._json(name)}:{self._space}" if isinstance(name, str) else ""
            if like and like.children and "\n" in self._text[like.start : like.end]:
                return label + self._json(value, self._indent)
            is_tall = not self._is_lines and "\n" in self._text[parent.start : parent.end]
            if value and isinstance(value, list) and is_tall:
                return label + "[\n" + ",\n".join(self._indent + self._json(item) for item in value) + "\n]"
            return label + self._json(value)
        is_block = False
        if value and isinstance(value, dict | list):
            inner = SourceSpan(0, 0, 0, bracketed=parent.bracketed or bool(like and like.bracketed and like.children))
            parts = value.items() if isinstance(value, dict) else enumerate(value)
            entries = [self._entry(inner, k, x, like.children.get(k) if like else None) for k, x in parts]
            is_block, brackets = not inner.bracketed, "{}" if isinstance(value, dict) else "[]"
            body = "\n".join(entries) if is_block else ", ".join(entries).join(brackets)
        else:
            body = self._scalar(value, like, parent.bracketed)
        if parent is self._top or (parent.bracketed and isinstance(name, int)):
            return body
        if isinstance(name, int):
            return f"- {body}".replace("\n", "\n  ")
        label = self._scalar(name, None, parent.bracketed)
        return f"{label}:\n{body}".replace("\n", "\n  ") if is_block else f"{label}: {body}"

    def _json(self, value: Any, indent: str | None = None) -> str:
        separators = ("," if indent else "," + self._space, ":" + self._space)
        return json.dumps(value, ensure_ascii=self._escapes, indent=indent, separators=separators)

    def _scalar(self, value: Any, like: SourceSpan | None, bracketed: bool) -> str:
        """A value in the quotation marks that `like` has, where they can hold it. JSON's always can."""
        old = self._text[like.start : like.end] if like else ""
        if isinstance(value, bool) and old in ("True", "False", "TRUE", "FALSE"):
            return str(value).upper() if old.isupper() else str(value)
        if not (self._is_yaml and isinstance(value, str)) or old.startswith('"'):
            return self._json(value)
        head = old.partition("\n")[0]
        if head.startswith("|") or (head.startswith(">") and "\n" not in value):
            return f"{head}\n{value}".replace("\n", "\n  ")
        if head.startswith("'") and value.isprintable():
            return "'" + value.replace("'", "''") + "'"
        return value if _is_plain(value, old, bracketed) else self._json(value)


def _is_plain(value: str, old: str, bracketed: bool) -> bool:
    """Whether a text needs no quotation marks. In older YAML a bare `no` is false, so it may only replace its like."""
    with suppress(InputError, ValueError, yaml.YAMLError):
        if value.isprintable() and load_yaml(f"[{value}]" if bracketed else f"- {value}", "") == [value]:
            return isinstance(yaml.safe_load(value), str) or (old.isalpha() and isinstance(yaml.safe_load(old), bool))
    return False
