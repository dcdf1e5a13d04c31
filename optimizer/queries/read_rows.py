"""Read what each row of one list or table says: its query, its label and the skills that it names.

A key such as `expected` may hold a label, a skill's name or something else, so its meaning is judged from all the
values in its column.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from optimizer.base.text import encodable
from optimizer.queries import vocabulary as v
from optimizer.queries.columns import NAME_THE_COLUMNS
from optimizer.queries.conversation import Conversation, UnfitConversation, as_messages, read_conversation
from optimizer.queries.find_rows import FoundRow
from optimizer.queries.model import NO_SKILL, FaultyRow, Message, SkippedRow
from optimizer.queries.rows import (
    BadRow,
    Field,
    Fields,
    Label,
    Strength,
    blaming,
    check_text,
    is_blank,
    key_label,
    listed,
    truth,
    value_label,
)
from optimizer.queries.vocabulary import bare_name, full_name, key, skill_key

_Role = Literal["label", "category", "route", "not_route"]

_NAME = re.compile(r"[`$@/]?\w[\w.:/-]{0,150}`?")


@dataclass(frozen=True, slots=True)
class Expectation:
    """What a row says about which skills should load."""

    label: Label | None = None
    routes: tuple[str, ...] = ()
    """The skills that should load, or `NO_SKILL` alone."""
    not_routes: tuple[str, ...] = ()
    """The skills that should not load."""
    owner: str = ""
    """The skill that the row itself says its label is about."""
    doubt: str = ""
    """Why the row has no label, although one of its fields seemed to give one."""
    roles: Mapping[str, _Role | None] = field(default_factory=dict)
    """What each column of the row's table was taken to hold, by its `key`."""

    @property
    def says_anything(self) -> bool:
        return bool(self.label or self.routes or self.not_routes)


@dataclass(frozen=True, slots=True)
class QueryRow:
    """A row with a query, before it is read for one skill."""

    row: FoundRow
    text: str
    expects: Expectation
    group: str
    side: str
    files: tuple[Any, ...]
    unreviewed: bool
    keys: frozenset[str]
    """All the row's keys, as `key` spells them."""
    history: tuple[Message, ...] = ()
    changes: tuple[str, ...] = ()
    """As in `Conversation`."""
    files_root: str = ""
    """The folder from which the paths of `files` start, where the row states one."""
    real: bool = False

    @property
    def owner(self) -> str:
        """The skill that its label is about, as the row or a key above it says."""
        return self.expects.owner or self.row.context.owner

    @property
    def mentions(self) -> list[str]:
        """Every skill that it names."""
        names = (self.owner, *self.expects.routes, *self.expects.not_routes)
        return [name for name in names if name and name != NO_SKILL]


def read_rows(rows: Sequence[FoundRow], path: Path, names: Sequence[str]) -> Iterator[QueryRow | SkippedRow]:
    """Read the rows of one list or table, for the skill with these names.

    Raises `InputError`, naming the row and the cause, where a query or its label could be read in two ways.
    """
    about_triggers = "trigger" in f"{path.name} {rows[0].place}".casefold()
    yield from (row.value for row in rows if isinstance(row.value, SkippedRow))
    rows = [row for row in rows if not isinstance(row.value, SkippedRow)]
    table = [row.fields for row in rows]
    if any(fields.has("expect_activation") for fields in table):  # A file with this key marks only its negatives.
        table = [each if _is_marked(each) else Fields([*each.all, ("expect_activation", True)]) for each in table]
    columns = _Columns(table, names, about_triggers)
    has_queries = any(fields.queries() for fields in table)
    for row, fields in zip(rows, table, strict=True):
        with blaming(path, row.place):
            yield from _read(row, fields, columns, has_queries)


def with_label(entry: QueryRow, label: Label, path: Path) -> QueryRow:
    """Read an unlabelled row in full, now that its label is known."""
    with blaming(path, entry.row.place):
        return _entry(entry.row, entry.row.fields, replace(entry.expects, label=label, doubt=""))


def _is_marked(fields: Fields) -> bool:
    stated = v.ROUTE_KEYS | v.NOT_ROUTE_KEYS | v.LABEL_KEYS - v.OWNER_KEYS - v.OUTPUT_KEYS
    return bool(fields.keys & stated or any(map(key_label, dict(fields.all))) or not fields.queries())


def _read(row: FoundRow, fields: Fields, columns: "_Columns", has_queries: bool) -> Iterator[QueryRow | SkippedRow]:
    texts = fields.queries()
    if not texts:
        is_labelled = row.context.label and row.context.label.strength > Strength.HINT
        if (is_labelled or columns.states_label(fields)) and fields.all and not fields.keys & v.RESULT_KEYS:
            raise BadRow(
                f"it has a label, but no query among {listing(fields)}",
                f"{NAME_THE_COLUMNS} In YAML, put quotation marks round a query with a colon.",
            )
        if fields.all and (has_queries or row.context.label):
            reason = f"none of {listing(fields)} is known as a query"
            yield (FaultyRow if has_queries else SkippedRow)(row=row.place, reason=reason)
        return
    if reason := _left_out(fields, texts):
        if not isinstance(dict(fields.all).get("skip"), str) or row.context.label or columns.states_label(fields):
            yield SkippedRow(row=row.place, reason=reason)
        return
    expects = columns.expectation(fields, row)
    if not expects.says_anything:
        text = next((value for _, value in texts if isinstance(value, str)), "")
        yield QueryRow(row, text, expects, "", "", _files(fields), False, fields.keys)
        return
    try:
        entry = _entry(row, fields, expects)
    except UnfitConversation as error:
        yield FaultyRow(row=row.place, reason=f"{error.message}. {error.next_step}")
        return
    lists = (value for _, value in fields.among(v.PARAPHRASE_KEYS) if isinstance(value, list))
    others = [text for value in lists for text in value if isinstance(text, str) and text.strip()]
    if others and not entry.group:
        entry = replace(entry, group=entry.text[:60])
    yield entry
    yield from (replace(entry, text=check_text(other)) for other in others)


def listing(fields: Fields) -> str:
    """A row's first keys, for a message."""
    return ", ".join(repr(name[:40]) for name, _ in fields.all[:8])


def _entry(row: FoundRow, fields: Fields, expects: Expectation) -> QueryRow:
    unreviewed = any(truth(value) is False for _, value in fields.among({"reviewed"}))
    said = _conversation(fields)
    stated = _group(fields), _side(fields, row), _files(fields), unreviewed
    root = next((value for _, value in fields.among({"filesroot"}) if isinstance(value, str)), "")
    real = any(truth(value) for _, value in fields.among({"real"}))
    return QueryRow(row, said.request, expects, *stated, fields.keys, said.history, said.changes, root, real)


def _left_out(fields: Fields, texts: Sequence[Field]) -> str:
    """Why the row is skipped, or "" if it is not."""
    for name, value in fields.all:
        if key(name) in ("skip", "disabled", "enabled") and truth(value) is (key(name) != "enabled"):
            return f"`{name}` turns it off"
        if key(name) == "skip" and isinstance(value, str) and value and truth(value) is None:
            return encodable(value)
    if all(is_blank(value) for _, value in texts):
        return "its query is empty"
    return ""


def _conversation(fields: Fields) -> Conversation:
    texts, found = fields.queries(), set()
    for name, value in texts:
        if is_blank(value):
            continue
        if not isinstance(value, str | list):
            raise BadRow(f"the query is {str(value)[:40]}, which is not text", "Put the query in quotation marks.")
        others = Fields(other for other in fields.all if other[0] != name)
        read = read_conversation((key(name) in v.MESSAGES_KEYS and as_messages(value)) or value, others)
        found.add(replace(read, request=check_text(read.request)))
    if len(found) != 1:
        raise BadRow(f"the query could be in {' or '.join(repr(name) for name, _ in texts)}", NAME_THE_COLUMNS)
    return found.pop()


def _group(fields: Fields) -> str:
    found = {key(name): value for name, value in fields.among(v.GROUP_KEYS) if not is_blank(value)}
    value = found.get("paraphrasegroup", found.get("group", next(iter(found.values()), "")))
    if isinstance(value, list | dict):
        raise BadRow("its group is not one name", "Give each query at most one group.")
    name = encodable(str(int(value) if isinstance(value, float) and value.is_integer() else value).strip())
    return name if is_group_name(name) and (group_key(name) == "group" or "paraphrasegroup" in found) else ""


def is_group_name(name: str) -> bool:
    return key(name) not in ("", "na", "none", "null")


def group_key(name: str) -> str:
    """The key under which a name is read as a group's. Under `group`, words such as `negative` are labels."""
    return "paraphrase_group" if value_label(name) and truth(name) is None else "group"


def _side(fields: Fields, row: FoundRow) -> str:
    """The word for the row's side of the split, or "" if it has none."""
    for name, value in fields.all:
        if key(name) in ("heldout", "holdout") and truth(value) is not None:
            return "heldout" if truth(value) else "train"
        if key(name) in v.SPLIT_KEYS and not is_blank(value):
            if key(str(value)) in v.SIDE_WORDS:
                return key(str(value))
            if key(name) == "split" and key(str(value)) not in v.NO_SKILL_WORDS | {""}:
                raise BadRow(f"the split {str(value)[:40]!r} is not known", "Write train or held_out, or remove it.")
    return row.context.side


def _files(fields: Fields) -> tuple[Any, ...]:
    return tuple(file for _, value in fields.among(v.FILE_KEYS) if not is_blank(value) for file in listed(value))


class _Columns:
    """Decides which columns of one table hold labels or skills' names, and reads each row by them."""

    def __init__(self, table: Sequence[Fields], names: Sequence[str], about_triggers: bool) -> None:
        self._skill = names[0] if names else ""
        self._names = {skill_key(name) for name in names}
        values: dict[str, list[Any]] = {}
        for fields in table:
            for name, value in fields.all:
                values.setdefault(key(name), []).extend([] if is_blank(value) else [value])
        # In an output eval, "negative" may mean an error path, and `expected: yes` the answer to a question.
        self._grades_output = not about_triggers and bool(v.OUTPUT_KEYS.intersection(values))
        spellings = {key(name): name for fields in table for name, _ in fields.all}
        sure = any(self._is_sure(name) and any(map(self._label, values[found])) for found, name in spellings.items())
        self._roles = {found: self._role(name, values[found], sure) for found, name in spellings.items()}
        routes = {found for found, role in self._roles.items() if role == "route"}
        if routes - v.OWNER_KEYS:  # Beside the skill that should load, `skill` is the one under test.
            self._roles |= dict.fromkeys(routes & v.OWNER_KEYS)

    def states_label(self, fields: Fields) -> bool:
        labels = ((name, value) for name, value in fields.all if self._roles[key(name)] == "label")
        return any(self._is_sure(name) and self._label(value) for name, value in labels)

    def expectation(self, fields: Fields, row: FoundRow) -> Expectation:
        by_role: dict[_Role | None, list[Field]] = {}
        for name, value in fields.all:
            by_role.setdefault(self._roles[key(name)], []).append((name, value))
        label = self._stated(by_role.get("label", []), row.context.label)
        routes = self._routes(by_role.get("route", []), label)
        doubt = ""
        if label is None:
            label, doubt = self._implied(by_role.get("category", []), row.context.label, bool(routes))
        if undecided := [route for route in routes if key(route) in v.UNDECIDED_WORDS]:
            routes, doubt = (), f"its expected skill is {undecided[0]!r}"
        # A cross may tick a box or refuse it. Beside one, an empty expected skill must not be taken for a negative.
        crossed = [name for name, value in by_role.get(None, []) if value in ("x", "X") and key_label(name)]
        if crossed and not label and set(routes) <= {NO_SKILL}:
            routes, doubt = (), f"the x under {crossed[0]!r} could mean yes or no"
        if label and not label.value and not routes:
            routes = _skills_in(value for _, value in fields.among(v.NEIGHBOUR_KEYS))
        owner = next((x for _, x in fields.among(v.OWNER_KEYS) if isinstance(x, str) and skill_names(x)), "")
        if not label or self._label(owner) or skill_names(owner) == [NO_SKILL]:
            owner = ""
        not_routes = _skills_in(value for _, value in by_role.get("not_route", []))
        return Expectation(label, routes, not_routes, owner, doubt, self._roles)

    def _label(self, value: Any) -> Label | None:
        return None if self._is_own(value) else value_label(value, self._skill)

    def _is_own(self, value: Any) -> bool:
        return isinstance(value, str) and skill_key(value) in self._names

    def _never_own(self, values: list[Any]) -> bool:
        return bool(self._names) and not any(map(self._is_own, _skills_in(values)))

    def _is_sure(self, name: str) -> bool:
        """Whether a key can only be about triggering, as `should_trigger` is."""
        said = key_label(name, self._skill)
        return bool(said and said.strength == Strength.EXPLICIT)

    def _role(self, name: str, values: list[Any], has_sure_label: bool) -> _Role | None:
        if key(name) in v.ROUTE_KEYS & v.NEIGHBOUR_KEYS and has_sure_label and self._never_own(values):
            return None  # Beside a label, a "route" that is never this skill is a branch inside it.
        if key(name) in v.ROUTE_KEYS:
            return "label" if values and all(isinstance(value, bool) for value in values) else "route"
        if key(name) in v.NOT_ROUTE_KEYS:
            return "not_route"
        if key(name) in v.CATEGORY_KEYS:
            return "category" if self._is_category(values) else None
        said = key_label(name, self._skill)
        if said is None and key(name) not in v.LABEL_KEYS | v.OWNER_KEYS:
            return None
        labels = [label for value in values if (label := self._label(value))]
        if not any(label.strength > Strength.HINT for label in labels) and self._holds_names(name, values):
            if said and not said.value:
                return "not_route"
            return None if has_sure_label and key(name) in v.OWNER_KEYS else "route"
        if self._is_sure(name):
            return "label"
        in_words = any(label.strength != Strength.PLAIN for label in labels)
        is_vague = (self._grades_output or has_sure_label) and not in_words
        if has_sure_label and key(name) in ("label", "expect", "expected"):
            return "label" if len(labels) == len(values) else None
        return "label" if labels and 2 * len(labels) >= len(values) and not is_vague else None

    def _holds_names(self, name: str, values: list[Any]) -> bool:
        lists = [skill_names(value) for value in values]
        found = {skill for names in lists for skill in names or ()}
        if not found or None in lists or (key(name) in v.OWNER_KEYS and self._grades_output):
            return False
        if any(map(self._is_own, found)):
            return True
        is_slug = any("-" in skill and not self._label(skill) for skill in map(bare_name, found))
        if not self._names:
            return is_slug or NO_SKILL in found or key(name) in ("route", "skill")
        return is_slug and (self._is_sure(name) or NO_SKILL in found)

    def _is_category(self, values: list[Any]) -> bool:
        labels = {label for value in values for label in self._worded(value)}
        if any(label.strength == Strength.EXPLICIT for label in labels):
            return True
        has_both = len({label.value for label in labels}) == 2
        return not self._grades_output and (has_both or any(label.strength == Strength.PLAIN for label in labels))

    def _worded(self, value: Any) -> list[Label]:
        """The labels that a value gives in words, such as `negative`, and not as a boolean."""
        return [label for one in listed(value) if truth(one) is None and (label := self._label(one))]

    def _stated(self, fields: Sequence[Field], above: Label | None) -> Label | None:
        """The label in the row's own columns, which must agree with each other and with the list it is in."""
        found = {"the list it is in": above} if above and above.strength == Strength.EXPLICIT else {}
        for name, value in fields:
            if not is_blank(value) and (label := self._cell(name, value)):
                found[f"{name}: {value}"] = label
        if len({label.value for label in found.values()}) > 1:
            raise BadRow(f"its labels disagree ({'; '.join(found)})", "Keep the right one.")
        return max(found.values(), key=lambda label: label.strength, default=None)

    def _cell(self, name: str, value: Any) -> Label | None:
        said = key_label(name, self._skill)
        label = self._label(value)
        if label is None and (self._is_own(value) or (key(str(value)) == "none" and not self._is_sure(name))):
            label = Label(self._is_own(value), Strength.PLAIN)
        if label is None:
            raise BadRow(f"{str(value)[:60]!r} under {name!r} is not a label", "Write true or false, or remove it.")
        if said is None or label.strength != Strength.PLAIN:
            return Label(label.value, Strength.PLAIN if label.strength == Strength.PLAIN else Strength.EXPLICIT)
        if said == Label(False, Strength.HINT) and not label.value:
            return None  # `near_miss: false` does not make a row a positive, so it is no label.
        return Label(label.value == said.value, max(said.strength, Strength.PLAIN))

    def _routes(self, fields: Sequence[Field], label: Label | None) -> tuple[str, ...]:
        routes: list[str] = []
        for name, value in fields:
            names = skill_names(value, spaced=True)
            if names is None and label is None:
                raise BadRow(
                    f"{str(value)[:60]!r} under {name!r} is not a skill's name", "Write the name alone, or none."
                )
            if names == [NO_SKILL] and label and label.value and not is_blank(value):
                raise BadRow(f"it should trigger, but {name!r} says that no skill should", "Keep the right one.")
            routes += [route for route in names or () if route != NO_SKILL or not (label and label.value)]
        return tuple(route for route in dict.fromkeys(routes) if route != NO_SKILL) or tuple(routes[:1])

    def _implied(self, fields: Sequence[Field], above: Label | None, has_route: bool) -> tuple[Label | None, str]:
        """A label from a category or a list's name, for a row with none of its own."""
        labels = [label for _, value in fields for label in self._worded(value)]
        if above and not (self._grades_output and above.strength == Strength.PLAIN):
            labels.append(above)
        best = max((label.strength for label in labels), default=Strength.HINT)
        strongest = {label for label in labels if label.strength == best}
        if len(strongest) > 1:
            raise BadRow("its categories say both that it should and should not trigger", "Keep the right one.")
        if strongest and not (has_route and best == Strength.HINT):
            return strongest.pop(), ""
        return None, next((f"its {name} {str(x)[:40]!r} is not a label" for name, x in fields if not is_blank(x)), "")


def _skills_in(values: Iterable[Any]) -> tuple[str, ...]:
    return tuple(name for value in values for name in skill_names(value) or ())


def skill_names(value: Any, spaced: bool = False) -> list[str] | None:
    """The skills that a value names, `NO_SKILL` for none, or None where it is something else."""
    if is_blank(value) or value is False:
        return [NO_SKILL]
    parts = value
    if isinstance(value, str):
        parts = re.split(r"[,;|+]| or ", re.sub(r" \([^()]*\)", "", value[:2000]).strip("[] "))
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        return None
    names = []
    for part in (part.strip(" '\"`") for part in parts):
        if key(part) in v.NO_SKILL_WORDS | {"no", "false", "notrigger"} or part in ("", "-", "—", "–", "~"):
            names.append(NO_SKILL)
        elif _NAME.fullmatch(part.replace(" ", "-", 2 * spaced)) and truth(part) is None:
            names.append(full_name(part))
        else:
            return None
    return names
