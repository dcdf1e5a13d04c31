"""Find the rows of a document, wherever they are nested, with what the keys and headings above them say."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from optimizer.queries import vocabulary as v
from optimizer.queries.columns import renamed
from optimizer.queries.conversation import as_messages, messages_in
from optimizer.queries.formats.tables import Located, Outline, read_grid, rows_of_columns
from optimizer.queries.rows import (
    Fields,
    Label,
    Strength,
    is_conversation,
    key_label,
    listed,
    reverses,
    speaker_of,
    title_label,
    truth,
    value_label,
)
from optimizer.queries.vocabulary import key, side_words, skill_key, words

_NAME = re.compile(r"[a-z0-9]+(?:[-:][a-z0-9]+)*")
# Such a part explains the labels, as in "**Should load**: passes in two runs of three".
_ABOUT_THE_TEST = v.table("scoring grading legend")
_HEADINGS = v.LIST_WORDS | v.table("path trigger triggers activation routing skills golden")


@dataclass(frozen=True, slots=True)
class RowContext:
    """What the keys and headings above a row say about it."""

    label: Label | None = None
    side: str = ""
    owner: str = ""
    """The skill that the labels are about."""
    section: str = ""
    """The title of the section that the row is in, where that could be either a topic or a skill's name."""
    inherited: dict[str, Any] = field(default_factory=dict)
    """Fields that a mapping states once for the rows under it."""


@dataclass(frozen=True, slots=True)
class FoundRow:
    """A row as it was found, before its fields are read."""

    place: str
    collection: int
    """A number that the rows of one list or table share."""
    value: Any
    """A mapping or a bare query, as it is in the document."""
    context: RowContext

    @property
    def fields(self) -> Fields:
        """The row's own fields, and those that it inherits and does not state."""
        own = Fields.unwrapped(self.value if isinstance(self.value, dict) else {"query": self.value})
        stated = {key(name) for name, value in own.all if value != ""}
        inherited = [(name, x) for name, x in self.context.inherited.items() if key(name) not in stated]
        return Fields([*own.all, *inherited]) if inherited else own


def find_rows(document: Any, path: Path, names: Sequence[str], label: Label | None) -> Iterator[FoundRow]:
    """The rows for the skill with these names, the first of which is its own. With no names, those for all skills.

    `label` is the label that the file's name gives, if any.
    """
    return _Walker(path, names).walk(document, "", RowContext(label=label))


class _Walker:
    """Goes down through one document, and carries what each level says to the rows under it."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path = path
        self._skill = names[0] if names else ""
        self._names = {skill_key(name) for name in names}
        self._collections = count()

    def walk(self, node: Any, place: str, context: RowContext) -> Iterator[FoundRow]:
        node, where = renamed(node), place or "the top level"
        if isinstance(node, Outline):
            yield from self._sections(node.sections, place, context)
        elif _is_dialogue(node) or self._is_row(node):
            yield FoundRow(where, next(self._collections), node, context)
        elif _are_turns(_parent(place), node):
            yield from self._turns(node, place, context)
        elif isinstance(node, list):
            yield from self._list(node, place, context)
        elif isinstance(node, dict) and (rows := rows_of_columns(node)):
            yield from self._list(rows, place, context)
        elif isinstance(node, dict):
            yield from self._mapping(node, place, context, named=False)

    def _list(self, items: list[Any], place: str, context: RowContext) -> Iterator[FoundRow]:
        places = (f"{place}, row {number}".removeprefix(", ") for number in count(1))
        if items and all(isinstance(item, list) and not any(map(_nests, item)) for item in items):
            yield from self.walk(read_grid(zip(places, items, strict=False), self._path), place, context)
            return
        collection = next(self._collections)
        named = _parent(place) == "skills" or any(self._is_titled(item) for item in items)
        for where, item in zip(places, items, strict=False):
            if isinstance(item, Located):
                where, item = item.place, item.value
            item = renamed(item)
            if is_conversation(item):
                yield FoundRow(where, collection, item, context)
            elif isinstance(item, list | Outline):
                yield from self.walk(item, where, context)
            elif isinstance(item, dict) and _is_query_with_label(item):
                yield from (FoundRow(where, collection, {"query": q, "expected": x}, context) for q, x in item.items())
            elif isinstance(item, dict) and not _has_query(item):
                inner = self._mapping(item, where, context, named=named)
                first = next(inner, None)
                # A row whose query has an unknown key must not vanish behind a list of its own, such as `steps`.
                if first is None or not (first.context.label or first.context.inherited or _nests(first.value)):
                    yield FoundRow(where, collection, item, context)
                yield from [first] if first else []
                yield from inner
            elif item not in (None, ""):
                yield FoundRow(where, collection, item, context)

    def _turns(self, turns: list[dict[str, Any]], place: str, context: RowContext) -> Iterator[FoundRow]:
        """Each turn of the user's that has a label is a row, after the turns before it. So is the user's last."""
        collection = next(self._collections)
        inherited = {name: x for name, x in context.inherited.items() if not _is_history(name, x)}
        earlier = [each for name, x in context.inherited.items() if name not in inherited for each in as_messages(x)]
        asked = [turn for turn in turns if speaker_of(turn) in (None, "user")]
        for number, turn in enumerate(turns, 1):
            if speaker_of(turn) in (None, "user") and (_has_label(turn) or turn is asked[-1]):
                after = replace(context, inherited=inherited | ({"history": earlier} if earlier else {}))
                yield FoundRow(f"{place}, row {number}", collection, turn, after)
            earlier = [*earlier, *messages_in(turn)]

    def _mapping(self, node: dict[str, Any], place: str, context: RowContext, named: bool) -> Iterator[FoundRow]:
        """Find the rows in a mapping. `named` says that it is in a list of skills, so its `name` is a skill's."""
        collection = next(self._collections)
        if context.label and node and all(name[-1:].isdigit() and not _nests(x) for name, x in node.items()):
            yield from (FoundRow(f"{place}.{name}", collection, text, context) for name, text in node.items())
            return
        if _has_sentences_as_keys(node):
            for name, value in node.items():  # Each key is a query.
                yield FoundRow(f"{place}[{name[:40]!r}]", collection, {"query": name, "expected": value}, context)
            return
        rows = {name: row for name, x in node.items() if self._is_row(row := renamed(x)) and not self._label(name)}
        context = self._stated(node, place, context, named)
        for name, row in rows.items():
            yield FoundRow(f"{place}.{name}".removeprefix("."), collection, row, context)
        # A block of text under a label holds one query a line.
        blocks = {n: text.split("\n") for n, text in node.items() if self._is_block(n, text)}
        sections = [(name, blocks.get(name, value)) for name, value in node.items() if name not in rows]
        sections = [(name, value) for name, value in sections if not _is_history(name, value)]
        yield from self._sections([pair for pair in sections if _nests(pair[1])], place, context)

    def _stated(self, node: dict[str, Any], place: str, context: RowContext, named: bool) -> RowContext:
        """What the plain fields of a mapping say about the lists in it."""
        inherited = dict(context.inherited)
        for name, value in node.items():
            if key(name) == "skill" and isinstance(value, dict):
                value = value.get("name", [])
            if _is_history(name, value):
                inherited[name] = value
            if _nests(value):
                continue
            label = value_label(value, self._skill)
            in_words = label and label.strength > Strength.HINT and truth(value) is None
            if key(name) in v.TITLE_KEYS | v.CATEGORY_KEYS and in_words:
                context = replace(context, label=label)
            elif key(name) in v.OWNER_KEYS | {"target"} or (named and key(name) == "name"):
                context = replace(context, owner=value) if isinstance(value, str) else context
            elif key(name) in v.TITLE_KEYS and _parent(place.rpartition(",")[0]) == "groups":
                inherited["group"] = value
            elif _is_inherited(name, label, top=not place):
                inherited[name] = value
        return replace(context, inherited=inherited)

    def _sections(self, sections: Sequence[tuple[str, Any]], place: str, context: RowContext) -> Iterator[FoundRow]:
        """Find the rows of each section. A title may be a label, a side of the split, a skill, a group or a topic.

        It may also mark the section as notes, which hold no queries.
        """
        titles = [title for title, _ in sections]
        labels = [self._label(title) for title in titles]
        has_negative = any(label and not label.value for label in labels)
        alone = sum(map(bool, labels)) == 1
        topics = {title for title, label in zip(titles, labels, strict=True) if not label and self._is_topic(title)}
        by_skill = (
            _parent(place) == "skills"
            or any(skill_key(title) in self._names for title in topics)
            or (not self._names and not place and any("-" in title and _NAME.fullmatch(title) for title in topics))
        )
        for (title, value), label, side in zip(sections, labels, side_words(titles), strict=True):
            inner = replace(context, side=side or context.side)
            where = f"{place}.{title}".strip(".")
            if (label and _are_names(title, label, value, alone)) or self._is_about_the_test(title, value, context):
                continue
            if label and (label != Label(True, Strength.HINT) or has_negative):
                is_overruled = context.label and label.strength == Strength.HINT < context.label.strength
                inner = inner if is_overruled else replace(inner, label=label)
            elif by_skill and title in topics and not side:
                inner = _for_skill(
                    title, value, inner, among_names=sum(bool(_NAME.fullmatch(each)) for each in topics) > 1
                )
            elif v.NOTE_WORDS.intersection(words(title)) and not self._holds_queries(value):
                if not context.label:
                    continue
                inner = replace(inner, label=None)  # "Keyword matches" may hold queries, so it is reported.
            elif context.label and reverses(title, context.label):
                inner = replace(inner, label=None)
            elif _parent(place) == "groups":
                inner = replace(inner, inherited={**context.inherited, "group": title})
            elif title in topics and not side:
                section = title if len(topics) > 1 and not context.label else context.section
                kept = {n: x for n, x in context.inherited.items() if _holds_mappings(value) or _is_history(n, x)}
                inner = replace(inner, section=section, inherited=kept)
            yield from self.walk(value, where, inner)

    def _label(self, title: str) -> Label | None:
        return title_label(title, self._skill) if skill_key(title) not in self._names else None

    def _is_topic(self, title: str) -> bool:
        is_heading = not title or set(words(title)[-1:]) <= _HEADINGS
        return skill_key(title) in self._names or not is_heading

    def _is_about_the_test(self, title: str, value: Any, context: RowContext) -> bool:
        is_prose = isinstance(value, Outline) and not any(heading for heading, _ in value.sections)
        return is_prose and key(title) in _ABOUT_THE_TEST - self._names and not context.label

    def _is_titled(self, item: Any) -> bool:
        return isinstance(item, dict) and skill_key(str(item.get("name", ""))) in self._names

    def _is_block(self, name: str, value: Any) -> bool:
        label = self._label(name)
        return bool(label and label.strength == Strength.EXPLICIT and isinstance(value, str) and "\n" in value)

    def _holds_queries(self, value: Any) -> bool:
        """Whether a part holds queries although its name, such as `fixtures`, suggests notes."""
        if isinstance(value, list):
            return _holds_mappings(value)
        parts = value.sections if isinstance(value, Outline) else value.items()
        return any(self._label(title) or (_nests(part) and self._holds_queries(part)) for title, part in parts)

    def _is_row(self, node: Any) -> bool:
        """Whether this is a mapping with a query. One that also holds lists of queries is only their header."""
        if not isinstance(node, dict) or not _has_query(node):
            return False
        for name, value in node.items():
            if isinstance(value, list) and value and not is_conversation(value):
                label = self._label(name)
                if label and label.strength == Strength.EXPLICIT and (_nests(value[0]) or " " in str(value[0])):
                    return False
                if isinstance(value[0], dict) and _has_query(value[0]) and key(name) not in v.OUTPUT_KEYS | v.FILE_KEYS:
                    return False
        return True


def _for_skill(name: str, value: Any, context: RowContext, *, among_names: bool) -> RowContext:
    """What a skill's name says of the rows under it. Bare queries should load it, and labelled ones are its set."""
    is_bare = isinstance(value, list) and all(isinstance(item, str) for item in value)
    # A single heading with this skill's name may be only the title of some notes.
    is_bare |= among_names and bool(_NAME.fullmatch(name)) and isinstance(value, Outline) and _is_flat(value)
    if not context.label and is_bare:
        return replace(context, inherited={**context.inherited, "expected_skill": name})
    return replace(context, owner=name)


def _has_query(node: dict[str, Any]) -> bool:
    return bool(Fields.unwrapped(node).queries())


def _is_dialogue(node: Any) -> bool:
    """Whether a list is one conversation. With only the user's messages, it is a list of queries."""
    return is_conversation(node) and {"user"} < set(map(speaker_of, node)) - {None}


def _are_turns(name: str, node: Any) -> bool:
    """Whether a list of rows is one conversation. Unless it is called `turns`, only a reply shows that it is."""
    if name not in v.MESSAGES_KEYS or not isinstance(node, list) or not all(isinstance(x, dict) for x in node):
        return False
    speakers = {speaker_of(message) for turn in node for message in messages_in(turn)}
    return "user" in speakers and (name == "turns" or "assistant" in speakers)


def _has_label(row: dict[str, Any]) -> bool:
    keys = v.LABEL_KEYS | v.CATEGORY_KEYS | v.ROUTE_KEYS | v.NOT_ROUTE_KEYS
    return any(key_label(name) or key(name) in keys for name, _ in Fields.unwrapped(row).all)


def _is_history(name: str, value: Any) -> bool:
    """Whether a field beside a list of queries holds the turns that come before each of them."""
    return key(name) in v.HISTORY_KEYS | {"context"} and bool(as_messages(value))


def _parent(place: str) -> str:
    """The last key in a place such as `suite.skills`."""
    return key(place.rpartition(".")[2])


def _is_inherited(name: str, label: Label | None, top: bool) -> bool:
    """Whether a field beside a list applies to each row of the list. `top` is the top level of the file."""
    if key(name) in v.ROUTE_KEYS | {"split", "reviewed", "real"}:
        return True
    if key(name) in v.GROUP_KEYS:
        return not top
    said = key_label(name)
    return bool(label and ((said and said.strength == Strength.EXPLICIT) or (key(name) in v.LABEL_KEYS and not top)))


def _are_names(title: str, label: Label, value: Any, alone: bool) -> bool:
    """Whether a list holds names and not queries.

    `distractors: [docx]` and `near_misses: [pdf-tools]` list skills, and `triggers: [pdf]` lists keywords.
    """
    if not isinstance(value, list) or not all(isinstance(item, str) and _NAME.fullmatch(item) for item in value):
        return False
    if label.strength > Strength.HINT:
        return alone and all("-" in item for item in value)
    return label.value or key(title) == "distractors" or any("-" in item for item in value)


def _is_flat(node: Any) -> bool:
    """Whether a section has only bare items, with no subheading or table."""
    if isinstance(node, Outline):
        return all(not title and _is_flat(part) for title, part in node.sections)
    items = node if isinstance(node, list) else [node]
    return all(
        isinstance(item, Located) and (not isinstance(item.value, dict) or "skip" in item.value) for item in items
    )


def _is_query_with_label(item: dict[str, Any]) -> bool:
    return len(item) == 1 and all(" " in q.strip() and not key_label(q) and value_label(x) for q, x in item.items())


def _has_sentences_as_keys(node: dict[str, Any]) -> bool:
    return not any(map(_nests, node.values())) and sum(" " in name.strip() for name in node) > max(1, len(node) / 2)


def _nests(value: Any) -> bool:
    return isinstance(value, list | dict | Outline)


def _holds_mappings(value: Any) -> bool:
    return any(isinstance(item.value if isinstance(item, Located) else item, dict) for item in listed(value))
