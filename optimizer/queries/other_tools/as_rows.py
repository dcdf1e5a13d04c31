"""Write a suite's tests as the plain rows that the readers of queries and of cases take."""

from typing import Any

from optimizer.queries import vocabulary as v
from optimizer.queries.find_rows import FoundRow, RowContext
from optimizer.queries.model import NO_SKILL, FaultyRow, SkippedRow
from optimizer.queries.other_tools.suite import Suite, Test
from optimizer.queries.rows import Fields, Label, key_label, value_label
from optimizer.queries.vocabulary import key


def query_rows(suite: Suite, label: Label | None) -> list[FoundRow]:
    """A row for each test. `label` is the one that the file's name gives, if any."""
    rows, seen = [], set()
    # Beside assertions, `skill` is the one under test, unless some test has `skill: none`.
    stated = (value for test in suite.tests for _, value in Fields(_fields(test)).among(v.OWNER_KEYS))
    skill_is_label = any(key(str(value)) in v.NO_SKILL_WORDS for value in stated)
    for test in suite.tests:
        value = _skipped(test) if test.unreadable and not test.request else _query_row(test, skill_is_label)
        if (identity := (test.place, repr(value))) not in seen:  # Several prompts may wrap one request.
            seen.add(identity)
            rows.append(FoundRow(test.place, 0, value, RowContext(label=label)))
    return rows


def case_rows(suite: Suite) -> list[dict[str, Any]]:
    """A row for each test that can be run. One whose input is out of reach cannot, and is marked so."""
    for test in suite.tests:
        if outside := [path for path, _ in test.inputs if not suite.is_inside(suite.path.parent / path)]:
            test.unreadable = f"its input {outside[0]} leads out of the folder"
    return [_case_row(test, suite) for test in suite.tests if not test.unreadable]


def _case_row(test: Test, suite: Suite) -> dict[str, Any]:
    is_ruled_out = any(map(suite.is_own, test.forbidden)) or test.required == [NO_SKILL]
    is_ruled_out |= test.fields.get("expect_activation") is False
    row = _fields(test) | {"name": test.name or test.fields.get("name"), "prompt": test.prompt}
    row["assertions"] = test.assertions + ([{"skill_should_not_match": True}] if is_ruled_out else [])
    if test.inputs:
        row["files"] = [{"path": path, "as": target} for path, target in test.inputs]
    if test.required:
        row["expected_skill"] = test.required
    return row | {"should_trigger": False} if is_ruled_out else row


def _skipped(test: Test) -> SkippedRow:
    is_case = test.grades_output and not (test.required or test.forbidden)
    return (SkippedRow if is_case else FaultyRow)(row=test.place, reason=test.unreadable)


def _query_row(test: Test, skill_is_label: bool) -> dict[str, Any]:
    row = _fields(test) | {"query": test.request or test.prompt} | _inputs(test)
    if test.required:  # The tool's own check decides, and `tags: [negative]` or `expected: no` is about something else.
        vague = (v.LABEL_KEYS | v.CATEGORY_KEYS) - v.OWNER_KEYS - v.GROUP_KEYS
        row = {name: value for name, value in row.items() if key(name) not in vague}
    row |= {name: x for name, x in (("expected_skills", test.required), ("forbidden_skills", test.forbidden)) if x}
    if test.grades_output:
        row["assertions"] = ""
    stated = (value for name, value in row.items() if key_label(name) or key(name) in v.LABEL_KEYS - v.OWNER_KEYS)
    is_labelled = skill_is_label or any(map(value_label, stated))
    if (test.grades_output or test.required or test.forbidden or test.left_out) and not is_labelled:
        return {name: value for name, value in row.items() if key(name) not in v.OWNER_KEYS}
    return row


def _fields(test: Test) -> dict[str, Any]:
    """Its other fields, without any that could be taken for its prompt."""
    fields = Fields.unwrapped(test.fields).all
    return {name: value for name, value in fields if key(name) not in v.PLAIN_TEXT_KEYS}


def _inputs(test: Test) -> dict[str, Any]:
    """A query's files keep their paths from one folder, so they cannot be staged under any name."""
    roots = {path.removesuffix(target) if f"/{path}".endswith(f"/{target}") else None for path, target in test.inputs}
    if len(roots) == 1 and None not in roots:
        return {"files": [target for _, target in test.inputs], "files_root": roots.pop()}
    test.left_out += [f"{path} is staged under that path, not as {to}" for path, to in test.inputs if path != to]
    return {"files": [path for path, _ in test.inputs]} if test.inputs else {}
