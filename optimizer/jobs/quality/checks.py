"""Grading by code. No writer is called."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import regex

from optimizer.base.text import clip_at_word
from optimizer.jobs.quality.checker import Checkers
from optimizer.jobs.quality.work import Work, read_text
from optimizer.queries.model import Assertion, Check

Verdict = tuple[bool | None, str]
"""Whether it passed, None where that cannot be told, and the evidence."""

PATTERN_SECONDS = 5.0
_CONTEXT_CHARS = 60
_QUOTED_CHARS = 200
_FENCED = re.compile(r"^```[\w-]*[ \t]*\n(.*?)\n```", re.DOTALL | re.MULTILINE)


def check(assertion: Assertion, work: Work, checkers: Checkers) -> Verdict:
    wanted = assertion.value if assertion.check == "file_exists" else assertion.file
    name = work.find(wanted) if wanted else None
    if wanted and name is None:
        if work.collected.overflow:
            return None, f"The run left too many files to look for {wanted}."
        written = clip_at_word(", ".join(work.outputs), _QUOTED_CHARS)
        return False, f"There is no {wanted}. The run wrote: {written or 'nothing'}."
    file = work.files[name] if name else None
    if name and file is None:
        left = work.collected.outputs[name]
        exists = assertion.check == "file_exists"
        return (left.size > 0 if exists else None), f"{name} is {left.size:,} bytes, and {left.note}."
    if file and assertion.check == "file_exists":
        return True, f"{name} exists, with {file.stat().st_size:,} bytes."
    if assertion.check == "script":
        return checkers.run(assertion.value, work, name)
    text = read_text(file) if file else work.answer
    if text is None:
        return None, f"{name} is not text. Use a script to check it."
    try:
        passed, evidence = _ON_TEXT[assertion.check](assertion, text)
    except TimeoutError:
        return None, f"The pattern took over {PATTERN_SECONDS:g} s. Simplify it."
    return passed, f"{name or 'Final answer'}: {evidence}"


def _search(pattern: str, text: str, *, ignore_case: bool = False, lines: bool = True) -> regex.Match[str] | None:
    flags = regex.IGNORECASE * ignore_case | regex.MULTILINE * lines
    return regex.search(pattern, text, flags, timeout=PATTERN_SECONDS, concurrent=True)


def _finding(pattern: str, assertion: Assertion, text: str) -> tuple[bool, str]:
    match = _search(pattern, text, ignore_case=assertion.ignore_case)
    if match is None:
        return False, f"no “{clip_at_word(assertion.value, _QUOTED_CHARS)}” in {_quote(text)}"
    return True, _quote(text[max(match.start() - _CONTEXT_CHARS, 0) : match.end() + _CONTEXT_CHARS])


def _contains(assertion: Assertion, text: str) -> tuple[bool, str]:
    return _finding(regex.escape(assertion.value), assertion, text)


def _not_contains(assertion: Assertion, text: str) -> Verdict:
    found, evidence = _contains(assertion, text)
    return not found, evidence


def _fits_schema(assertion: Assertion, text: str) -> Verdict:
    from jsonschema import Draft202012Validator, ValidationError, validators
    from jsonschema.exceptions import best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    def pattern(validator: Any, expected: str, value: Any, schema: Any) -> Iterator[ValidationError]:
        if isinstance(value, str) and not _search(expected, value, lines=False):
            yield ValidationError(f"{value!r} does not match {expected!r}")

    fenced = [] if assertion.file else _FENCED.findall(text)
    try:
        value = json.loads(fenced[0] if len(fenced) == 1 else text, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        return False, f"not JSON ({error}) in {_quote(text)}"
    kind = validators.extend(validators.validator_for(assertion.value, Draft202012Validator), {"pattern": pattern})  # type: ignore[no-untyped-call]
    try:
        # With a registry of its own, the validator fetches no `$ref` from the network.
        fault = best_match(kind(assertion.value, registry=Registry()).iter_errors(value))
    except (Unresolvable, RecursionError) as error:
        return None, f"the schema could not be followed ({clip_at_word(str(error), _QUOTED_CHARS)})"
    return (
        (False, f"at {fault.json_path}, {clip_at_word(fault.message, _QUOTED_CHARS)}")
        if fault
        else (True, _quote(text))
    )


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is no JSON value")


def _quote(text: str) -> str:
    return f"“{clip_at_word(text[: 10 * _QUOTED_CHARS], _QUOTED_CHARS)}”"


_ON_TEXT: Mapping[Check | None, Callable[[Assertion, str], Verdict]] = {
    "contains": _contains,
    "not_contains": _not_contains,
    "regex": lambda assertion, text: _finding(assertion.value, assertion, text),
    "json_schema": _fits_schema,
}
