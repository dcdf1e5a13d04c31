"""Read which skills should load from a row's graders, as the test runners of other tools state it."""

import re
from collections.abc import Iterator
from typing import Any

from optimizer.queries.model import NO_SKILL
from optimizer.queries.rows import Field, Fields, listed
from optimizer.queries.vocabulary import key

_GRADERS = "assert assertions graders"
_PATTERN_SYNTAX = re.compile(r"\\.|\[[^\[\]]*\]|\{[^{}]*\}|\"skill\"|[\w-]+\\?:")
"""Escapes, classes, counts, the argument's name and a plugin's prefix: what a pattern has beside a skill's name."""


def routing_fields(row: Fields) -> list[Field]:
    """What the row's graders say of skills, as the fields in which a trigger set would say it."""
    graders = [Fields(each) for value in row.each(_GRADERS) for each in listed(value) if isinstance(each, dict)]
    said = [pair for grader in graders for pair in graded_skills(grader)]
    lists = {"expected_skills": True, "forbidden_skills": False}
    found = [(name, [skill for skill, loads in said if loads is wanted]) for name, wanted in lists.items()]
    return [(name, skills) for name, skills in found if skills]


def expected_answer(row: Fields) -> Any:
    """What the row's only grader requires the answer to equal. In a test of routing, that is a skill's name."""
    graders = [each for value in row.each(_GRADERS) for each in listed(value)]
    grader = Fields(graders[0] if len(graders) == 1 and isinstance(graders[0], dict) else {})
    return grader.get("value") if key(grader.text("type")) == "equals" else None


def graded_skills(grader: Fields) -> Iterator[tuple[Any, bool]]:
    """Each skill that one grader names, and whether it should load."""
    kind = key(grader.text("type"))
    if kind in ("skillused", "notskillused"):
        for value in listed(grader.get("value")):
            yield (Fields(value).get("name") if isinstance(value, dict) else value), kind == "skillused"
    elif kind == "skillinvocation":
        config = Fields(stated) if isinstance(stated := grader.get("config"), dict) else grader
        yield from ((name, True) for name in listed(config.get("required required_skills")))
        yield from ((name, False) for name in listed(config.get("disallowed forbidden_skills")))
    elif kind == "toolused" and key(grader.text("tool")) == "skill":
        names = re.findall(r"\w[\w-]*", _PATTERN_SYNTAX.sub(" ", grader.text("input_match")[:500]))
        if grader.get("max") == 0:
            yield from [(name, False) for name in names] or [(NO_SKILL, True)]
        elif grader.get("min") != 0:
            yield from ((name, True) for name in names)
