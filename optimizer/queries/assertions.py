"""Read an output case's assertions. Each is checked here, so that a broken one stops the run before it spends."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.queries.formats.structured import read_structured
from optimizer.queries.model import Assertion, Check
from optimizer.queries.rows import BadRow, Fields, as_text, listed, truth
from optimizer.queries.vocabulary import key, table

Locate = Callable[[str], Path]
"""Finds a checker or a schema by its stated path, and marks it as a file that the agent may not see."""

_EXPECTED = "assertions assert expectations expected_behavior expected_behaviour expected_behaviors expect checks "
_EXPECTED += "criteria success_criteria rubric must should"
_FORBIDDEN = "must_not should_not forbidden"
ASSERTION_KEYS = f"{_EXPECTED} {_FORBIDDEN}"

_TEXT = "text description assertion expectation check criterion name"
_TRIGGER_KEYS = table("shouldtrigger shouldactivate skillshouldmatch expectedskill")
_ABOUT_LOADING = table("skillused notskillused skillinvocation")
_NOT_FOR_THE_GRADER = table("id weight unreviewed passed evidence")

_SPELLINGS: Mapping[Check, str] = {
    "contains": "contains contains_all includes must_contain must_include should_contain output_contains",
    "not_contains": "not_contains does_not_contain excludes must_not_contain must_not_include should_not_contain "
    "output_not_contains",
    "regex": "regex matches matches_regex",
    "file_exists": "file_exists files_exist",
    "json_schema": "json_schema",
    "script": "script",
    "not_loaded": "skill_should_not_match",
}
_CHECKS = {key(name): check for check, names in _SPELLINGS.items() for name in names.split()}

_NEEDS: Mapping[Check, tuple[str, str]] = {
    "contains": ("value values expected", "Contains “{}”"),
    "not_contains": ("value values expected", "Does not contain “{}”"),
    "regex": ("pattern value regex", "Matches {}"),
    "file_exists": ("path file value", "Leaves the file {}"),
    "json_schema": ("schema value", "Is JSON that fits the schema"),
    "script": ("path script value", "Passes the checker {}"),
    "not_loaded": ("value", "The agent does not load the skill by itself"),
}
"""The keys that may hold each check's value, and its text where the author gave none."""
_OPPOSITES: Mapping[Check, Check] = {"contains": "not_contains", "not_contains": "contains"}


def read_assertions(case: Fields, locate: Locate) -> tuple[Assertion, ...]:
    """The case's assertions in order. Each comes once, as some files repeat the same list under two names."""
    found = [one for value in case.each(_EXPECTED) for item in listed(value) for one in _read(item, locate)]
    forbidden = [item for value in case.each(_FORBIDDEN) for item in listed(value)]
    found += [Assertion(f"Does not do this: {as_text(item)}") for item in forbidden]
    return tuple({assertion.hash: assertion for assertion in found}.values())


def _read(item: Any, locate: Locate) -> Iterator[Assertion]:
    if not isinstance(item, dict):
        if text := as_text(item).strip():
            yield Assertion(text)
        return
    row = Fields(item)
    check = _CHECKS.get(key(row.text("type kind")))
    if check:
        yield from _by_code(check, row, locate)
    elif key(row.text("type")) in _ABOUT_LOADING:
        return  # It is a trigger label. The grader is not told which skill loaded.
    elif row.has(f"type {_TEXT}"):
        yield _by_writer(row)
    else:
        for name, value in item.items():
            yield from _from_map(str(name), value, locate)


def _by_writer(row: Fields) -> Assertion:
    """An assertion that the writer model grades. It gets the other fields too, as they may hold what is expected."""
    text = row.text(_TEXT)
    rest = [f"{name}: {as_text(x)}" for name, x in row.all if x != text and key(name) not in _NOT_FOR_THE_GRADER]
    only_a_type = text and len(rest) == 1 and row.has("type name")
    details = "" if only_a_type else "; ".join(rest)
    wording = f"{text} ({details})" if text and details else text or details
    return Assertion(as_text(wording), unreviewed=bool(row.flag("unreviewed")))


def _from_map(name: str, value: Any, locate: Locate) -> Iterator[Assertion]:
    """The assertions in one entry of a golden example's `expect`, such as `contains: [Total]`."""
    check, title = _CHECKS.get(key(name)), as_text(name).replace("_", " ").capitalize()
    if check == "not_loaded" and not truth(value):
        return
    if check:
        yield from _by_code(check, Fields({"value": value}), locate)
    elif key(name) not in _TRIGGER_KEYS:
        for item in listed(value):
            yield Assertion(title if item is True else f"{title}: {as_text(item)}")


def _by_code(check: Check, row: Fields, locate: Locate) -> Iterator[Assertion]:
    """The assertions that code checks: one for each value that the row gives."""
    names, usual_text = _NEEDS[check]
    values = [row.get(names)] if check in ("json_schema", "not_loaded") else listed(row.get(names))
    if check != "not_loaded" and (not values or any(value in (None, "") for value in values)):
        raise BadRow(f"a {check} assertion has no `{names.split()[0]}`", "Add it, or write a plain sentence.")
    file = None if check == "file_exists" else row.text("file") or None
    ignore_case = bool(row.flag("ignore_case case_insensitive")) or row.flag("case_sensitive") is False
    negated = bool(row.flag("negate"))
    if negated and check in _OPPOSITES and not file:
        check, negated = _OPPOSITES[check], False
    usual_text = f"Not so: {usual_text}" if negated else _NEEDS[check][1]
    common = Assertion("", check, None, file, ignore_case, bool(row.flag("unreviewed")), negated)
    for value in values:
        text = row.text(_TEXT) or usual_text.format(as_text(value)) + (f" ({file})" if file else "")
        text += f" ({as_text(value)})" if len(values) > 1 and row.text(_TEXT) else ""
        yield replace(common, text=text, value=_PREPARE[check](value, locate) if check in _PREPARE else as_text(value))


def _pattern(value: Any, locate: Locate) -> str:
    import regex

    try:
        regex.compile(as_text(value))
    except (regex.error, RecursionError, OverflowError) as error:
        raise BadRow(f"the pattern {value!r} is not valid ({error})", "Use Python's syntax.") from error
    return as_text(value)


def _schema(value: Any, locate: Locate) -> Any:
    from jsonschema import Draft202012Validator, SchemaError, validators

    schema = read_structured(locate(value)) if isinstance(value, str) else value
    if not isinstance(schema, dict) or not isinstance(schema.get("$schema", ""), str):
        raise BadRow("a schema is not a JSON Schema object", "Give the schema, or the path of its file.")
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise BadRow(f"a schema is not valid ({error.message})", "Fix the schema.") from error
    return schema


_PREPARE: Mapping[Check, Callable[[Any, Locate], Any]] = {
    "regex": _pattern,
    "json_schema": _schema,
    "script": lambda value, locate: locate(as_text(value)),
}
