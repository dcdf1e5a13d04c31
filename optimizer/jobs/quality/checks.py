"""The assertions that code grades: the built-in checks, and the author's own checker scripts."""

import json
import os
import re
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

from optimizer.base.errors import Interrupted
from optimizer.base.text import clip_at_word
from optimizer.clients.environment import child_environment, private_home, private_temp
from optimizer.clients.protocol import Launch
from optimizer.jobs.quality.outputs import AgentWork, copy_out, read_text
from optimizer.queries.model import Assertion, Check
from optimizer.trials.process import Child, guarded_folder

GradeOutcome = tuple[bool | None, str]
"""Whether an assertion passed, or None if that is unknown, and the evidence."""

SWITCHED_OFF = "Checkers are switched off."
SWITCH_ON = "To run the checkers, leave --no-checkers out, or give the server --allow-checkers."

PATTERN_SECONDS = 5.0
_CONTEXT_CHARS = 60
_QUOTED_CHARS = 200
_FENCED = re.compile(r"^```[\w-]*[ \t]*\n(.*?)\n```", re.DOTALL | re.MULTILINE)
_INTERPRETERS = {".sh": "bash", ".js": "node", ".mjs": "node", ".cjs": "node", ".rb": "ruby"}
_KEPT_LINES = 20
_KEPT_CHARS = 1000
# Python and Node exit 1 on an uncaught error, as a checker does to fail the work.
_CRASH = re.compile(
    r"^Traceback \(most recent call last\)|^(Syntax|Indentation|Tab)Error: |^Node\.js v\d", re.MULTILINE
)
_FAILED_ASSERT = re.compile(r"^AssertionError\b.*", re.MULTILINE)


@dataclass(frozen=True)
class Checkers:
    """Runs an author's checker script on a copy of one run's work."""

    allowed: bool
    timeout: float
    cancelled: threading.Event

    def run(self, script: Path, work: AgentWork, name: str | None) -> GradeOutcome:
        """Check the output file `name`, or else the answer. Exit 0 passes, 1 fails, and any other gives no grade."""
        if not self.allowed:
            return None, SWITCHED_OFF
        with guarded_folder() as guard:
            launch = _prepare(script, work, name, guard)
            deadline = time.monotonic() + self.timeout

            def expired() -> bool:
                return self.cancelled.is_set() or time.monotonic() > deadline

            try:
                child = Child(launch, guard / "work", guard, expired)
            except OSError as error:
                return None, f"{script.name} could not start: {error.strerror}."
            try:
                printed = "\n".join(deque((line[:_KEPT_CHARS] for line in child.lines()), _KEPT_LINES)).strip()
                code, cut_short = child.wait(), expired()
            finally:
                child.close()
            if self.cancelled.is_set():
                raise Interrupted
            if cut_short:
                return None, f"{script.name} took over {self.timeout:g} s. Speed it up, or raise --checker-timeout."
            passed, evidence = _verdict(code, printed, child.stderr)
            return passed, f"{script.name}: {evidence.replace(str(guard) + os.sep, '')[-_KEPT_CHARS:]}"


def _prepare(script: Path, work: AgentWork, name: str | None, guard: Path) -> Launch:
    work.restore(guard / "work")
    (guard / "inputs").mkdir()
    copy_out(work.inputs, guard / "inputs")
    answer = guard / "answer.txt"
    answer.write_bytes(work.answer.encode(errors="replace"))
    subject = guard / "work" / name if name else answer
    environment = child_environment() | private_home(guard) | private_temp(guard)
    # A proxy's address may hold a password, and the session bus leads to the keychain.
    environment = {key: value for key, value in environment.items() if not re.search("(?i)_proxy$|^dbus_", key)}
    environment |= {"ANSWER_FILE": str(answer), "INPUTS_DIR": str(guard / "inputs"), "OUTPUTS_DIR": str(guard / "work")}
    environment |= {"PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return Launch([*_command(script), str(subject)], environment, read_text(subject) or "")


def _command(script: Path) -> list[str]:
    if sys.platform != "win32" and os.access(script, os.X_OK) and (read_text(script, 2) or "") == "#!":
        return [str(script)]
    if script.suffix.lower() == ".py":
        return [sys.executable, str(script)]
    interpreter = _INTERPRETERS.get(script.suffix.lower())
    return [shutil.which(interpreter) or interpreter, str(script)] if interpreter else [str(script)]


def _verdict(code: int, printed: str, errors: str) -> GradeOutcome:
    if code == 1 and (failed := _FAILED_ASSERT.search(errors)):
        return False, f"{printed}\n{failed[0]}".strip()
    if code not in (0, 1) or (code == 1 and _CRASH.search(errors)):
        last_lines = "\n".join((errors or printed).splitlines()[-3:])
        return None, f"it broke, with exit code {code}. {last_lines}".strip()
    return code == 0, printed or errors or f"exit code {code}"


def check(assertion: Assertion, work: AgentWork, checkers: Checkers) -> GradeOutcome:
    """Grade one assertion that has a check. If it names a file that is not there, the check fails."""
    passed, evidence = _run_check(assertion, work, checkers)
    return (None if passed is None else passed != assertion.negated), evidence


def _run_check(assertion: Assertion, work: AgentWork, checkers: Checkers) -> GradeOutcome:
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


def _not_contains(assertion: Assertion, text: str) -> GradeOutcome:
    found, evidence = _contains(assertion, text)
    return not found, evidence


def _fits_schema(assertion: Assertion, text: str) -> GradeOutcome:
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


_ON_TEXT: Mapping[Check | None, Callable[[Assertion, str], GradeOutcome]] = {
    "contains": _contains,
    "not_contains": _not_contains,
    "regex": lambda assertion, text: _finding(assertion.value, assertion, text),
    "json_schema": _fits_schema,
}
