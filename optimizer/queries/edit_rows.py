"""Say an edit in the file's own terms: its keys, its words for labels, and the list that a row is in.

A value that an edit has to overwrite, and that could not be worked out again, stays in the row as `former_KEY`. That is
where a negative's expected skill waits while the row is a positive, and relabelling puts it back.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from optimizer.queries import vocabulary as v
from optimizer.queries.conversation import as_messages
from optimizer.queries.export import DRAFT_MARKS
from optimizer.queries.formats.splices import FORMER, Address, RowChange
from optimizer.queries.model import NO_SKILL, EditRow, Query
from optimizer.queries.read_rows import QueryRow, group_key, skill_names
from optimizer.queries.rows import (
    REMARK,
    Fields,
    Label,
    Strength,
    is_blank,
    key_label,
    listed,
    title_label,
    truth,
    value_label,
)
from optimizer.queries.trigger_file import Reading
from optimizer.queries.vocabulary import bare_name, key, keys_of, skill_key
from optimizer.skills.model import Skill

_LABELS = {True: "should_trigger", False: "should_not_trigger"}
_WORDS = {"true": "false", "yes": "no", "y": "n", "1": "0", "positive": "negative", "trigger": "no-trigger"}
_WORDS |= {"✅": "❌", "✓": "✗", "✔": "✘", "wahr": "falsch", "vrai": "faux", "verdadero": "falso"}
_OPPOSITES = _WORDS | {no: yes for yes, no in _WORDS.items()}

_Row = dict[str, Any]
_Locate = Callable[[QueryRow], Address]


class _Slot(NamedTuple):
    """A field, and the mapping that has it: the row, or a wrapper in it such as `expect`."""

    home: _Row
    name: str
    key: str = ""
    """The `key` that it is read under."""

    @property
    def value(self) -> Any:
        return self.home.get(self.name)

    def set(self, value: Any) -> None:
        self.home[self.name] = value

    @property
    def former(self) -> "_Slot":
        return _Slot(self.home, FORMER + self.name)


def as_edit_row(query: Query, **fields: Any) -> EditRow:
    stated = query.model_dump(include=set(EditRow.model_fields))
    other = "" if query.should_trigger else query.expected_skill or ""
    return EditRow(**stated | {"expected_skill": other} | fields)


def former_keys(reading: Reading) -> Counter[str]:
    """How many queries have a value under each `former_` key."""
    slots = (slot for entry, _ in reading.found for slot in _slots(entry.row.value))
    return Counter(slot.name for slot in slots if slot.name.startswith(FORMER) and slot.value != "")


class RowEditor:
    """The rows of one file as an editor shows them, and what becomes of them after edits."""

    def __init__(self, reading: Reading, skill: Skill) -> None:
        self._reading = reading
        self._name = reading.stands_for or skill.name
        self._own = {skill_key(self._name), *keys_of(skill)}
        self.rows = [
            as_edit_row(query, id=number, **self._waiting_skill(entry) if query.should_trigger else {})
            for number, (entry, query) in enumerate(reading.found)
        ]
        self._pairs = [(entry, row) for (entry, _), row in zip(reading.found, self.rows, strict=True)]
        self._last_of = {entry.row.collection: entry for entry in reading.entries}
        kinds = {
            (e.row.collection, r.should_trigger, _is_other(r), bool(r.history)): (e, r) for e, r in self._pairs[::-1]
        }
        self._models = sorted(kinds.values(), key=lambda pair: pair[1].id or 0)
        self._spellings: dict[tuple[str, bool], list[Any]] = {}

    def changes(self, edits: Sequence[EditRow], locate: _Locate) -> Iterator[RowChange]:
        kept = {edit.id: edit for edit in edits}
        for entry, before in self._pairs:
            old, edit = entry.row.value, kept.get(before.id)
            if edit is None:
                yield RowChange(locate(entry), old, None)
            elif edit != before:
                row = deepcopy(old) if isinstance(old, dict) else {"query": old}
                after = self._edit(row, entry, before, edit, locate)
                yield RowChange(locate(entry), old, _bare_like(old, row), after)
        for edit in (edit for edit in edits if edit.id is None):
            yield self._added(edit, locate)

    def _added(self, edit: EditRow, locate: _Locate) -> RowChange:
        """A new row starts with the keys and the label of a row like it, and is then edited as any other."""
        before = EditRow(text=edit.text, should_trigger=edit.should_trigger)
        if not self._pairs:
            row = {"query": edit.text, "should_trigger": edit.should_trigger}
            row |= {"history": _messages(edit)} if edit.history else {}
            self._set_skill(row, {"shouldtrigger": "label"}, edit, is_positive=edit.should_trigger)
            _set_marks(row, before, edit)
            return RowChange(None, None, _completed(row, edit), self._first_place())
        entry, like = self._model(edit)
        row = _skeleton(entry, edit.text)
        if like.should_trigger and _is_other(like):  # It names other skills beside this one.
            for slot in _skill_slots(row, entry.expects.roles):
                slot.set([self._name] if isinstance(slot.value, list) else self._name)
        stated = {"should_trigger": like.should_trigger, "group": _inherited_group(entry)}
        before = before.model_copy(
            update=stated | {"expected_skill": "" if like.should_trigger else like.expected_skill}
        )
        after = self._edit(row, entry, before, edit, locate) or locate(self._last_of[entry.row.collection])
        for slot in _slots(row):
            if slot.name.startswith(FORMER) and not (_is_other(edit) and self._others(slot.value)):
                del slot.home[slot.name]
        return RowChange(None, None, _bare_like(entry.row.value, _completed(row, edit)), after)

    def _first_place(self) -> Address:
        parsed = self._reading.parsed
        if isinstance(parsed.document, dict):
            return (0, "queries", 0)
        return (0,) if parsed.format.startswith("JSON Lines") else (0, 0)

    def _model(self, edit: EditRow, moving: QueryRow | None = None) -> tuple[QueryRow, EditRow]:
        """The row whose form and list suit an edited row best."""

        def fit(pair: tuple[QueryRow, EditRow]) -> tuple[bool, ...]:
            context, row = pair[0].row.context, pair[1]
            return (
                row.should_trigger == edit.should_trigger,
                edit.should_trigger or context.inherited.get("expected_skill") in (None, edit.expected_skill),
                _inherited_group(pair[0]) in ("", edit.group),
                context.side == moving.row.context.side if moving else v.side_of(context.side, ()) != "held_out",
                context.inherited == (moving.row.context.inherited if moving else {}),
                not context.label or context.label.strength > Strength.HINT,
                _is_other(row) == (_is_other(edit) and not edit.should_trigger),
                not row.history,
            )

        return max(self._models, key=fit)

    def _edit(self, row: _Row, entry: QueryRow, before: EditRow, edit: EditRow, locate: _Locate) -> Address | None:
        """Change `row`. Where it must go to another list, give the end of that list."""
        roles, after = entry.expects.roles, None
        if (edit.text, edit.history) != (before.text, before.history):
            _set_words(row, before, edit, has_more=bool(entry.changes))
        new_skill = edit.expected_skill != before.expected_skill
        if new_skill and not before.should_trigger:
            self._set_skill(row, roles, edit, is_positive=False, is_listed=bool(entry.row.context.label))
        if edit.should_trigger != before.should_trigger:
            after = self._list_for(edit, entry, locate) if _is_labelled_above(entry) else None
            if not self._relabel(row, roles, edit.should_trigger) and not after:
                row["should_trigger"] = edit.should_trigger
            if row.get("labelled_by") == DRAFT_MARKS["labelled_by"] and not edit.unreviewed:
                row["labelled_by"] = "user"
        if new_skill and before.should_trigger:
            self._set_skill(row, roles, edit, is_positive=edit.should_trigger)
        _set_marks(row, before, edit)
        if before.group and not edit.group and _inherited_group(entry):
            row["group"] = "none"
        return after

    def _list_for(self, edit: EditRow, entry: QueryRow, locate: _Locate) -> Address | None:
        """The end of the list that gives the edit's label. It may be empty, or not be in the file yet."""
        model, like = self._model(edit, entry)
        here, there = entry.row.context, model.row.context
        is_elsewhere = (here.label, here.inherited) != (there.label, there.inherited)
        if like.should_trigger == edit.should_trigger and _is_labelled_above(model) and is_elsewhere:
            return locate(self._last_of[model.row.collection])
        top, *steps = locate(entry)
        if not steps and here.label and here.label.strength > Strength.HINT:
            return (top, _LABELS[edit.should_trigger])  # A heading gives the label, and the other has none yet.
        parent = self._reading.parsed.document
        for place, step in enumerate(steps if isinstance(parent, dict) else ()):
            if isinstance(step, str) and title_label(step):
                empty = {label.value: name for name in parent if not parent[name] and (label := title_label(name))}
                return (top, *steps[:place], (_LABELS | empty)[edit.should_trigger], *steps[place + 1 :])
            parent = parent[step]
        return None

    def _relabel(self, row: _Row, roles: Mapping[str, Any], wanted: bool) -> bool:
        """Change each field that gives the label. False if there is none."""
        has_label = _has_label(row, roles)
        is_stated = False
        for slot in _slots(row):
            role, old = roles.get(slot.key), slot.value
            if role is None or (role == "category" and has_label):
                continue
            new = self._turned(role, slot.name, old, wanted, has_label)
            if (kept := slot.home.pop(slot.former.name, "")) != "":  # In a table, every row has the column.
                new = kept
            if new != old and self._turned(role, slot.name, new, not wanted, has_label) != old:
                slot.former.set(old)
            slot.set(new)
            is_stated |= role == "route" or (new != old and role != "not_route")
        for slot in _slots(row, {key(FORMER + "expected_skill")}):
            if not wanted and slot.value != "" and "expected_skill" not in slot.home:
                slot.home["expected_skill"] = slot.home.pop(slot.name)
        if wanted and "expected_skill" in row and "expectedskill" not in roles:  # It was set by this same edit.
            row[FORMER + "expected_skill"] = row.pop("expected_skill")
        return is_stated

    def _turned(self, role: str, name: str, value: Any, wanted: bool, has_label: bool) -> Any:
        """What a field's value becomes when its row gets the label `wanted`."""
        if role == "not_route":
            rest = [each for each in listed(value) if not self._is_own(each)]
            return value if not (wanted and self._is_own(value)) else rest if isinstance(value, list) else ""
        if role == "route":
            if wanted and self._is_own(value):
                return value
            if not wanted and (others := self._others(value)):
                return others if isinstance(value, list) else ", ".join(others)
            plain = [self._name] * wanted if isinstance(value, list) else self._name if wanted else None
            usual = (x for x in self._usual(name, wanted) if self._is_own(x) == wanted or has_label)
            return next((x for x in usual if not self._others(x)), plain)
        if isinstance(value, list):
            return [self._turned(role, name, each, wanted, has_label) for each in value]
        said = self._says(value)
        if said is None or (role == "category" and (said == wanted or truth(value) is not None)):
            return value
        if key_label(name) == Label(False, Strength.HINT) and not said:
            return value  # `near_miss: false` is no label.
        if isinstance(value, int | float):
            return type(value)(not value)
        usual = (_without_remark(x) for each in self._usual(name, wanted) for x in listed(each) if isinstance(x, str))
        old = _without_remark(value)
        word = " ".join(_OPPOSITES.get(part, "") for part in old.casefold().split())
        word = word.strip() if self._says(word) is (not said) else _LABELS[wanted]
        word = word.upper() if old.isupper() else word.title() if old.istitle() else word
        known = [x for x in usual if self._says(x) is (not said)]
        return (word if word in known or not known else known[0]) + value.removeprefix(old)

    def _usual(self, name: str, label: bool) -> list[Any]:
        """The values that rows with this label have under the key, with the commonest first."""
        if (key(name), label) not in self._spellings:
            rows = (entry.row.value for entry, row in self._pairs if row.should_trigger == label)
            values = [slot.value for row in rows for slot in _slots(row, {key(name)})]
            by_text = {repr(value): value for value in values}
            self._spellings[key(name), label] = [by_text[x] for x, _ in Counter(map(repr, values)).most_common()]
        return self._spellings[key(name), label]

    def _says(self, value: Any) -> bool | None:
        if isinstance(value, str) and (self._is_own(value) or key(value) == NO_SKILL):
            return self._is_own(value)
        label = value_label(value, self._name)
        return label.value if label else None

    def _set_skill(
        self, row: _Row, roles: Mapping[str, Any], edit: EditRow, *, is_positive: bool, is_listed: bool = False
    ) -> None:
        """Write the skill that should load in place of this one. On a positive it waits under a `former_` key."""
        slot = next(iter(_skill_slots(row, roles)), _Slot(row, "expected_skill"))
        is_route = roles.get(slot.key, "route") == "route"
        slot = slot.former if is_positive and is_route else slot
        is_the_label = is_route and not (is_positive or is_listed or _has_label(row, roles))
        if not edit.expected_skill and not is_the_label:
            slot.home.pop(slot.name, None)
        elif not _is_other(edit):
            slot.set(self._turned("route", slot.name, self._name, False, has_label=False))
        else:
            slot.set([edit.expected_skill, *slot.value[1:]] if isinstance(slot.value, list) else edit.expected_skill)
        # A file that lists this skill's negatives by name leaves out its other rows for other skills.
        listing = (x for e, _ in self._models for x in _slots(e.row.value, v.NOT_ROUTE_KEYS) if self._is_own(x.value))
        if _is_other(edit) and is_the_label and (like := next(listing, None)):
            ruled_out = next(iter(_slots(row, {like.key})), _Slot(row, like.name))
            if not self._is_own(ruled_out.value):
                ruled_out.set([*listed(ruled_out.value or None), self._name])

    def _waiting_skill(self, entry: QueryRow) -> dict[str, str]:
        """The skill that a positive would expect if it were relabelled."""
        row, roles = entry.row.value, entry.expects.roles
        slots = _skill_slots(row, roles) or ([_Slot(row, "expected_skill")] if isinstance(row, dict) else [])
        names = (name for slot in slots for each in (slot.former, slot) for name in self._others(each.value))
        return {"expected_skill": next(names, "")}

    def _others(self, value: Any) -> list[str]:
        names = skill_names(value, spaced=True) or ()
        return [bare_name(name) for name in names if name != NO_SKILL and skill_key(name) not in self._own]

    def _is_own(self, value: Any) -> bool:
        return any(skill_key(name) in self._own for name in skill_names(value, spaced=True) or ())


def _slots(row: Any, keys: Collection[str] | None = None) -> list[_Slot]:
    """The row's fields, or only those with one of the keys."""
    slots = []
    for name, value in row.items() if isinstance(row, dict) else ():
        home = value if isinstance(value, dict) and key(name) in v.WRAPPER_KEYS else row
        read = zip([name] if home is row else value, Fields.unwrapped({name: value}).all, strict=True)
        slots += [_Slot(home, written, key(meant)) for written, (meant, _) in read]
    return [slot for slot in slots if keys is None or slot.key in keys]


def _skill_slots(row: Any, roles: Mapping[str, Any]) -> list[_Slot]:
    routes = {name for name, role in roles.items() if role == "route"} | {"expectedskill"}
    return _slots(row, routes) + _slots(row, v.NEIGHBOUR_KEYS - routes - {name for name in roles if roles[name]})


def _has_label(row: _Row, roles: Mapping[str, Any]) -> bool:
    return any(roles.get(slot.key) == "label" and not is_blank(slot.value) for slot in _slots(row))


def _is_other(row: EditRow) -> bool:
    return row.expected_skill not in ("", NO_SKILL)


def _is_labelled_above(entry: QueryRow) -> bool:
    context = entry.row.context
    return bool(context.label) or any(entry.expects.roles.get(key(x)) in ("label", "route") for x in context.inherited)


def _inherited_group(entry: QueryRow) -> str:
    return Fields(entry.row.context.inherited).text(" ".join(sorted(v.GROUP_KEYS)))


def _without_remark(label: Any) -> Any:
    """A remark, as in "No (cooking)", is about its own row. It stays there, and is copied to no other."""
    return REMARK.split(label)[0].rstrip() or label if isinstance(label, str) else label


def _completed(row: _Row, edit: EditRow) -> _Row:
    """A new row with its other fields. One that a model labelled says whether it has been reviewed."""
    others = {name: x for name, x in json.loads(edit.other_fields).items() if not name.startswith(FORMER)}
    others |= {"reviewed": not edit.unreviewed} if "labelled_by" in others else {}
    return row | {name: value for name, value in others.items() if name not in row}


def _bare_like(old: Any, row: _Row) -> Any:
    """A bare query stays bare while it has nothing else to say."""
    return row if isinstance(old, dict) or len(row) > 1 else row["query"]


def _skeleton(entry: QueryRow, text: str) -> _Row:
    """A copy of a row with another query, and only the fields that give its label and whose it is."""
    row, roles = deepcopy(entry.row.value) if isinstance(entry.row.value, dict) else {}, entry.expects.roles
    has_label, has_text, asked = _has_label(row, roles), False, Fields.unwrapped(row).queries()
    for slot in _slots(row):
        role = roles.get(slot.key)
        labels = [_without_remark(x) for x in listed(slot.value) if role == "category" and value_label(x)]
        if slot.key in v.ALL_TEXT_KEYS and str(slot.value).strip() == entry.text:
            slot.set(text)
            has_text = True
        elif not has_text and (slot.name, slot.value) in asked:
            slot.set([{"role": "user", "content": text}])
            has_text = True
        elif labels and not has_label:
            slot.set(labels if isinstance(slot.value, list) else labels[0])
        elif role == "label":
            slot.set(_without_remark(slot.value))
        elif role not in ("label", "route") and slot.key not in v.OWNER_KEYS:
            del slot.home[slot.name]
    return ({} if has_text else {"query": text}) | {name: value for name, value in row.items() if value != {}}


def _set_words(row: _Row, before: EditRow, edit: EditRow, *, has_more: bool) -> None:
    """Write the query and its earlier turns. `has_more` says that the file's turns hold what a trial is not given."""
    texts = [slot for slot in _slots(row, v.ALL_TEXT_KEYS) if str(slot.value).strip() == before.text]
    talks = [x for x in _slots(row, v.CONVERSATION_KEYS | v.ALL_TEXT_KEYS) if x not in texts and as_messages(x.value)]
    talks += _slots(row, v.HISTORY_KEYS)
    for slot in texts:
        slot.set(edit.text)
    for slot in talks or [_Slot(row, "history")]:
        olds, news = ([*(turn.content for turn in each.history), each.text] for each in (before, edit))
        pairs = list(zip(olds, news, strict=True)) if len(olds) == len(news) else []
        reworded = _reworded(slot.value, pairs)
        if len(olds) == len(news) and len(pairs) <= bool(texts):  # Every turn was found, so the field keeps its form.
            slot.home.update({slot.name: reworded} if slot.name in slot.home else {})
        elif edit.history != before.history or not texts:
            if has_more:
                slot.former.set(slot.value)
            slot.set(_messages(edit) + ([] if texts else [{"role": "user", "content": edit.text}]))
            if not slot.value:
                del slot.home[slot.name]


def _reworded(value: Any, pairs: list[tuple[str, str]]) -> Any:
    """The value with the old text of each pair replaced, in their order. `pairs` loses those that were found."""
    if isinstance(value, dict):
        return {name: x if key(name) in v.SPEAKER_KEYS else _reworded(x, pairs) for name, x in value.items()}
    if isinstance(value, list):
        return [_reworded(each, pairs) for each in value]
    if isinstance(value, str) and pairs and value.strip() == pairs[0][0]:
        old, new = pairs.pop(0)
        return value if new == old else new
    return value


def _messages(edit: EditRow) -> list[dict[str, str]]:
    return [message.model_dump() for message in edit.history]


def _set_marks(row: _Row, before: EditRow, edit: EditRow) -> None:
    """Write the group, and whether the row is reviewed and is real."""
    if edit.group != before.group:
        stated = [x for x in _slots(row, v.GROUP_KEYS) if x.key == "paraphrasegroup" or not _is_label(x.value)]
        fitting = (x for x in stated if group_key(edit.group) == "group" or x.key == "paraphrasegroup")
        is_taken = any(_is_label(x.value) for x in _slots(row, {"group"}))
        kept = next(fitting, _Slot(row, "paraphrase_group" if is_taken else group_key(edit.group)))
        for slot in stated:
            if not edit.group or (slot.name != kept.name and str(slot.value).strip() == before.group):
                del slot.home[slot.name]
        if edit.group:
            kept.set(edit.group)
    if edit.unreviewed and edit.id is None:
        row |= DRAFT_MARKS
    elif edit.unreviewed != before.unreviewed:
        next(iter(_slots(row, {"reviewed"})), _Slot(row, "reviewed")).set(not edit.unreviewed)
    if edit.real and not before.real:
        row["real"] = True


def _is_label(value: Any) -> bool:
    return group_key(str(value)) != "group"
