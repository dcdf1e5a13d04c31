"""Decide which of a table's columns hold labels or skills' names, and read a row's label from them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from optimizer.base.errors import InputError
from optimizer.queries import vocabulary as v
from optimizer.queries.fields import Row
from optimizer.queries.labels import Label, Strength, answer, key_label, value_label
from optimizer.queries.model import NO_SKILL
from optimizer.queries.vocabulary import bare_name, key, skill_key

_Fields = Sequence[tuple[str, Any]]
_Role = Literal["label", "category", "route", "not_route"]

_NAME = re.compile(r"[`$@/]?\w[\w.:/-]{0,150}`?")


class Unclear(InputError):
    """A row could be read in two ways. The caller adds the file and the row."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """What a row says about which skills should load."""

    label: Label | None = None
    routes: tuple[str, ...] = ()
    """The skills that should load, or `NO_SKILL` alone."""
    not_routes: tuple[str, ...] = ()
    owner: str = ""
    """The skill that the row itself says its label is about."""
    doubt: str = ""
    """Why there is no label, where a field seemed to give one."""

    @property
    def says_anything(self) -> bool:
        return bool(self.label or self.routes or self.not_routes)


def is_blank(value: Any) -> bool:
    return value is None or value == [] or (isinstance(value, str) and not value.strip())


class Columns:
    def __init__(self, table: Sequence[_Fields], names: Sequence[str], about_triggers: bool) -> None:
        self._skill = names[0] if names else ""
        self._names = {skill_key(name) for name in names}
        values: dict[str, list[Any]] = {}
        for fields in table:
            for name, value in fields:
                values.setdefault(key(name), []).extend([] if is_blank(value) else [value])
        # In an output eval, "negative" may mean an error path, and `expected: yes` the answer to a question.
        self._grades_output = not about_triggers and bool(v.OUTPUT_KEYS.intersection(values))
        spellings = {key(name): name for fields in table for name, _ in fields}
        sure = any(self._is_sure(name) and any(map(self._label, values[found])) for found, name in spellings.items())
        self._roles = {found: self._role(name, values[found], sure) for found, name in spellings.items()}

    def states_label(self, fields: _Fields) -> bool:
        return any(self._roles[key(name)] == "label" and self._is_sure(name) and self._label(x) for name, x in fields)

    def verdict(self, fields: _Fields, row: Row) -> Verdict:
        by_role: dict[_Role | None, list[tuple[str, Any]]] = {}
        for name, value in fields:
            by_role.setdefault(self._roles[key(name)], []).append((name, value))
        label = self._stated(by_role.get("label", []), row.context.label)
        routes = self._routes(by_role.get("route", []), label)
        doubt = ""
        if label is None:
            label, doubt = self._implied(by_role.get("category", []), row.context.label, bool(routes))
        if undecided := [route for route in routes if key(route) in v.UNDECIDED_WORDS]:
            routes, doubt = (), f"its expected skill is {undecided[0]!r}"
        if label and not label.value and not routes:
            routes = tuple(n for name, value in fields if key(name) in v.NEIGHBOUR_KEYS for n in _names(value) or ())
        owners = [x for name, x in fields if key(name) in v.OWNER_KEYS and isinstance(x, str) and _names(x)]
        owner = owners[0] if label and owners and not self._label(owners[0]) and _names(owners[0]) != [NO_SKILL] else ""
        not_routes = tuple(n for _, value in by_role.get("not_route", []) for n in _names(value) or ())
        return Verdict(label, routes, not_routes, owner, doubt)

    def _label(self, value: Any) -> Label | None:
        return None if self._is_own(value) else value_label(value, self._skill)

    def _is_own(self, value: Any) -> bool:
        return isinstance(value, str) and skill_key(value) in self._names

    def _never_own(self, values: list[Any]) -> bool:
        return bool(self._names) and not any(self._is_own(name) for value in values for name in _names(value) or ())

    def _is_sure(self, name: str) -> bool:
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
        lists = [_names(value) for value in values]
        found = {skill for names in lists for skill in names or ()}
        if not found or None in lists or (key(name) in v.OWNER_KEYS and self._grades_output):
            return False
        if any(map(self._is_own, found)):
            return True
        is_slug = any("-" in skill and not self._label(skill) for skill in found)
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
        values = value if isinstance(value, list) else [value]
        return [label for one in values if answer(one) is None and (label := self._label(one))]

    def _stated(self, fields: _Fields, above: Label | None) -> Label | None:
        """The label in the row's own columns, which must agree with each other and with the list it is in."""
        found = {"the list it is in": above} if above and above.strength == Strength.EXPLICIT else {}
        for name, value in fields:
            if not is_blank(value) and (label := self._cell(name, value)):
                found[f"{name}: {value}"] = label
        if len({label.value for label in found.values()}) > 1:
            raise Unclear(f"its labels disagree ({'; '.join(found)})", "Keep the right one.")
        return max(found.values(), key=lambda label: label.strength, default=None)

    def _cell(self, name: str, value: Any) -> Label | None:
        said = key_label(name, self._skill)
        label = self._label(value)
        if label is None and (self._is_own(value) or (key(str(value)) == "none" and not self._is_sure(name))):
            label = Label(self._is_own(value), Strength.PLAIN)
        if label is None:
            raise Unclear(f"{str(value)[:60]!r} under {name!r} is not a label", "Write true or false, or remove it.")
        if said is None or label.strength != Strength.PLAIN:
            return Label(label.value, Strength.PLAIN if label.strength == Strength.PLAIN else Strength.EXPLICIT)
        if said == Label(False, Strength.HINT) and not label.value:
            return None  # Not being a near miss says nothing.
        return Label(label.value == said.value, max(said.strength, Strength.PLAIN))

    def _routes(self, fields: _Fields, label: Label | None) -> tuple[str, ...]:
        routes: list[str] = []
        for name, value in fields:
            names = _names(value, spaced=True)
            if names is None and label is None:
                raise Unclear(
                    f"{str(value)[:60]!r} under {name!r} is not a skill's name", "Write the name alone, or none."
                )
            if names == [NO_SKILL] and label and label.value and not is_blank(value):
                raise Unclear(f"it should trigger, but {name!r} says that no skill should", "Keep the right one.")
            routes += [route for route in names or () if route != NO_SKILL or not (label and label.value)]
        return tuple(route for route in dict.fromkeys(routes) if route != NO_SKILL) or tuple(routes[:1])

    def _implied(self, fields: _Fields, above: Label | None, has_route: bool) -> tuple[Label | None, str]:
        """A label from a category or a list's name, for a row with none of its own."""
        labels = [label for _, value in fields for label in self._worded(value)]
        if above and not (self._grades_output and above.strength == Strength.PLAIN):
            labels.append(above)
        best = max((label.strength for label in labels), default=Strength.HINT)
        strongest = {label for label in labels if label.strength == best}
        if len(strongest) > 1:
            raise Unclear("its categories say both that it should and should not trigger", "Keep the right one.")
        if strongest and not (has_route and best == Strength.HINT):
            return strongest.pop(), ""
        return None, next((f"its {name} {str(x)[:40]!r} is no label" for name, x in fields if not is_blank(x)), "")


def _names(value: Any, spaced: bool = False) -> list[str] | None:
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
        elif _NAME.fullmatch(part.replace(" ", "-", 2 * spaced)) and answer(part) is None:
            names.append(bare_name(part))
        else:
            return None
    return names
