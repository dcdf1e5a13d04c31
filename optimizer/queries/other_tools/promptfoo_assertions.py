"""Read what promptfoo's tests assert: which skills load, and what the output is like."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from optimizer.queries import vocabulary as v
from optimizer.queries.formats.files import TABLE_SUFFIXES
from optimizer.queries.model import NO_SKILL
from optimizer.queries.other_tools.suite import Suite, Test, mapping, matches, must_load, texts
from optimizer.queries.rows import Strength, as_text, value_label

_Asserted = tuple[Test, list[dict[str, Any]]]

_PATTERNS: Mapping[str, tuple[Callable[[list[str]], str], str, str]] = {
    "equals": (lambda values: rf"\A\s*{values[0]}\s*\Z", "Is exactly", "Is not exactly"),
    "starts-with": (lambda values: rf"\A{values[0]}", "Starts with", "Does not start with"),
    "contains-any": ("|".join, "Contains one of", "Contains none of"),
    "contains-all": (
        lambda values: r"\A" + "".join(f"(?=(?s:.*?){value})" for value in values),
        "Contains all of",
        "Lacks one of",
    ),
}
"""The types that are checked with a pattern: how it is made from the escaped values, and the text each way."""
_SENTENCES = {
    **dict.fromkeys(("llm-rubric", "g-eval", "model-graded-closedqa", "agent-rubric"), "{}"),
    **dict.fromkeys(("factuality", "model-graded-factuality"), "Agrees with these facts: {}"),
    "similar": "Means much the same as this: {}",
    "answer-relevance": "Answers the request",
    "is-refusal": "Refuses the request",
    **{f"contains-{kind}": f"Contains valid {kind.upper()} {{}}" for kind in ("json", "html", "sql", "xml")},
    **{f"is-{kind}": f"Is valid {kind.upper()} {{}}" for kind in ("html", "sql", "xml")},
}
"""The types that the writer grades, each with its sentence."""
_IN_A_CELL = re.compile(
    rf"((?:not-)?(?:{'|'.join(_SENTENCES)}|i?contains(?:-a(?:ny|ll))?|equals|starts-with|regex|is-json|skill-used|grade"
    r"|javascript|python|ruby|fn|eval|webhook|latency|cost|levenshtein|bleu|gleu|meteor|rouge-n|perplexity(?:-score)?"
    r"|classifier|moderation|guardrails|word-count|finish-reason|select-best|search-rubric|tool-call-f1"
    r"|(?:context|trace|is-valid)-[a-z-]+|trajectory:[a-z-]+))(?:\([\d.]+\))?(?::(.*))?",
    re.S,
)
_NAME = re.compile(r"/?[A-Za-z0-9][\w:-]{0,150}")
_ABOUT_ROUTING = re.compile(r"trigger|\brout(?:e[rs]?|ing)\b|activat", re.I)


def assertion_in_cell(cell: str) -> dict[str, Any]:
    """The assertion in an `__expected` cell: `TYPE: VALUE`, or else the text that the answer must equal."""
    found = _IN_A_CELL.fullmatch(cell)
    if not found:
        return {"type": "equals", "value": cell}
    kind, value = "llm-rubric" if found[1] == "grade" else found[1], (found[2] or "").strip()
    return {"type": kind, "value": re.split(r"\s*,\s*", value) if kind.endswith(("-any", "-all")) else value}


def read_assertions(tests: Sequence[_Asserted], suite: Suite) -> None:
    """Give each test its skills and its assertions on the output."""
    answers = [(kind, names) for _, asserted in tests if len(asserted) == 1 for kind, names in [_answer(asserted[0])]]
    routing = {kind for kind in ("equals", "contains") if _name_skills(kind, answers, suite)}
    if suite.path.suffix.lower() in TABLE_SUFFIXES and all(names and value_label(names[0]) for _, names in answers):
        routing.add("label")  # A table with only labels under `__expected`.
    named = {name for _, asserted in tests for each in asserted for name in _answer(each)[1]}
    # A file's name may speak of triggers, and yet `contains: year-end` be about the output.
    may_route = suite.skill is None or NO_SKILL in named or any(map(suite.is_own, named))
    for test, asserted in tests:
        asks_an_agent = any(as_text(each.get("type")).endswith("skill-used") for each in asserted)
        for assertion in asserted:
            stated = as_text(assertion.get("type"))
            kind, negated = stated.removeprefix("not-"), stated.startswith("not-")
            if assertion.get("weight") == 0:
                test.ungraded.append(f"a `{stated}` with the weight 0 is not run")
            elif kind == "skill-used":
                _read_skill_used(assertion["value"], negated, test, suite)
            elif not asks_an_agent and _read_route(assertion, routing, test, suite, may_route=may_route):
                continue
            elif assertion.get("transform"):
                test.ungraded.append(f"a `{stated}` is not run, as it needs a `transform`")
            else:
                _read_check(kind, negated, assertion["value"], test)
        if asks_an_agent:
            test.request = ""  # An agent is sent the whole prompt, and so that is the query.


def _read_skill_used(value: Any, negated: bool, test: Test, suite: Suite) -> None:
    names, counts = texts(value), mapping(value)
    if counts:
        names, pattern = texts(counts.get("name")), as_text(counts.get("pattern")).lower()
        loads = must_load(counts.get("min", "max" not in counts), counts.get("max"))
        if loads is None and not negated:
            test.left_out.append("a `skill-used` with a `max` and no `min` passes either way, so it is no label")
            return
        negated |= not loads
        names = names or _skills_matching(pattern, suite, loads=not negated)
    (test.forbidden if negated else test.required).extend(filter(None, names))
    if not any(names):
        test.left_out.append(f"it is not clear which skill `skill-used` means by {as_text(value)!r}")


def _skills_matching(pattern: str, suite: Suite, *, loads: bool) -> list[str]:
    """The skill under test if a glob is about it, or else the one skill that the glob spells out."""
    plugin, _, name = pattern.rpartition(":")
    if suite.skill and name == "*":
        is_its_plugin = not plugin or any(fnmatchcase(part.lower(), plugin) for part in suite.skill.folder.parts)
        return suite.meant_by_any(loads=loads) if is_its_plugin else []
    if suite.skill and fnmatchcase(suite.skill.name, name):
        return [suite.skill.name]
    return [pattern] if _NAME.fullmatch(pattern) else []


def _answer(assertion: dict[str, Any]) -> tuple[str, list[str]]:
    """How an assertion compares the answer, and with what names. Both are empty if its values could not be names."""
    found = re.fullmatch(r"(?:not-)?i?(equals|contains)(?:-any|-all)?", as_text(assertion.get("type")))
    names = [NO_SKILL if v.key(name) in v.NO_SKILL_WORDS else name for name in texts(assertion["value"])]
    return (found[1], names) if found and names and all(map(_NAME.fullmatch, names)) else ("", [])


def _name_skills(kind: str, answers: Sequence[tuple[str, list[str]]], suite: Suite) -> bool:
    """Whether these answers are a router's, which says the name of a skill. An answer may just contain `pdf`."""
    names = {name for each, found in answers if each == kind for name in found}
    hyphenated = {name for name in names if "-" in name and not value_label(name)}
    own = any(map(suite.is_own, names if kind == "equals" else hyphenated))
    return own or bool(hyphenated and NO_SKILL in names)


def _read_route(assertion: dict[str, Any], routing: set[str], test: Test, suite: Suite, *, may_route: bool) -> bool:
    """Read an assertion on a router's answer, if it is one. `may_route` is that some answer is surely a route."""
    (kind, names), negated = _answer(assertion), as_text(assertion.get("type")).startswith("not-")
    if not names:
        return False
    is_said = _ABOUT_ROUTING.search(f"{suite.path.name} {test.place} {as_text(list(test.fields['metadata'].values()))}")
    label = None if suite.is_own(names[0]) else value_label(names[0])
    if label and kind == "equals" and (is_said or "label" in routing or label.strength == Strength.EXPLICIT):
        test.fields.setdefault("should_trigger", label.value != negated)
        return True
    are_skills = all(name == NO_SKILL or "-" in name or suite.is_own(name) for name in names)
    is_route = kind in routing or (is_said and are_skills and (may_route or kind == "equals"))
    is_either = NO_SKILL in names and any(map(suite.is_own, names))
    if not is_route or not (are_skills or kind == "equals") or is_either or (negated and NO_SKILL in names):
        return False
    (test.forbidden if negated else test.required).extend(names)
    return True


def _read_check(kind: str, negated: bool, value: Any, test: Test) -> None:
    common = {"negate": negated, "ignore_case": kind.startswith("icontains")}
    kind = kind.replace("icontains", "contains")
    if kind == "contains":
        test.assertions.append({"type": "contains", "value": as_text(value), **common})
    elif kind == "regex":
        test.assertions.append(matches(value, negate=negated))
    elif kind == "is-json" or (kind == "equals" and isinstance(value, dict | list)):
        schema = {"const": value} if kind == "equals" else mapping(value) or {"$comment": "Any JSON"}
        test.assertions.append({"type": "json_schema", "schema": schema, **common})
        if isinstance(value, str) and value:
            test.ungraded.append("the schema of an `is-json` is not a mapping, and is not used")
    elif kind in _PATTERNS and texts(value):
        values = re.split(r"\s*,\s*", value) if isinstance(value, str) and "contains" in kind else texts(value)
        pattern, *wordings = _PATTERNS[kind]
        text = f"{wordings[negated]} {', '.join(f'“{each}”' for each in values)}"
        test.assertions.append(
            {"type": "regex", "pattern": pattern(list(map(re.escape, values))), "text": text, **common}
        )
    elif kind in _SENTENCES:
        sentences = [_SENTENCES[kind].format(each).strip() for each in texts(value) or [""]]
        test.assertions += [f"This is not so: {each}" if negated else each for each in sentences]
        test.ungraded += ["`similar` is judged by the writer, not by embeddings"] if kind == "similar" else []
    else:
        test.ungraded.append(f"the assertion `{'not-' if negated else ''}{kind}` is not run")
