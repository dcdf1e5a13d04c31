"""Find and read a skill's output cases."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.jobs.quality.assertions import ASSERTION_KEYS, read_assertions
from optimizer.jobs.quality.case_files import Inputs, locate_private, read_inputs
from optimizer.jobs.quality.cases import Case, CaseSet
from optimizer.jobs.quality.fields import BadCase, Row, as_text, listed
from optimizer.jobs.quality.kinds import kinds_of
from optimizer.queries.formats.structured import PARSERS, read_structured
from optimizer.skills.model import EVALS_FOLDER, Skill

MAX_CASES = 1000

_LISTS = "evals cases test_cases tests examples golden_examples scenarios tasks"
_PROMPT = "prompt question input task query user_prompt request"
_EXPECTED_OUTPUT = "expected_output ground_truth expected_result expected"
_INPUT_FOLDERS = frozenset({"files", "fixtures", "inputs", "assets", "outputs", "results"})
_NAME_BYTES = 60
_EXAMPLE = '{"evals": [{"prompt": "...", "assertions": ["..."]}]}'


class NoCases(InputError):
    """The skill has no output cases."""


@dataclass(frozen=True)
class _Entry:
    source: Path
    number: int
    siblings: int
    row: Row
    shared: Row
    """The file's own keys, beside its list of cases."""


def load_cases(skill: Skill, files: Sequence[Path] = ()) -> CaseSet:
    """The cases in these files, or else those under the skill's evals/. Raises `InputError` for a broken one."""
    for file in files:
        if not file.is_file():
            raise InputError(f"{file} is not a file.", "Give --cases the path of a JSON or YAML file of cases.")
    sources = tuple(dict.fromkeys(file.absolute() for file in files)) or _discover(skill)
    entries = [entry for source in sources for entry in _entries(source)]
    if not entries:
        where = ", ".join(map(str, sources)) or skill.folder / EVALS_FOLDER
        raise NoCases(f"Found no output cases in {where}.", f"Write evals/evals.json as {_EXAMPLE}, or pass --cases.")
    if len(entries) > MAX_CASES:
        raise InputError(f"There are {len(entries):,} cases, over the limit of {MAX_CASES:,}.", "Split the file.")

    private = list(sources)
    bare = [_read_case(entry, place, skill, private) for place, entry in enumerate(entries, 1)]
    cases: list[Case] = []
    notices: list[Notice] = []
    names, kinds = _unique([case.name for case in bare]), kinds_of([entry.row for entry in entries], skill)
    for entry, case, name, stated in zip(entries, bare, names, kinds, strict=True):
        with _blaming(entry):
            inputs = read_inputs(entry.row.get("files input_files fixtures"), entry.source, skill, private)
        kind = "missing_input" if inputs.missing and stated == "ordinary" else stated
        cases.append(replace(case, name=name, kind=kind, files=inputs.files, inline_files=inputs.inline))
        notices += _input_notices(name, inputs) if stated != "missing_input" else []
    notices += _helper_notices(private[len(sources) :], skill)
    return CaseSet(tuple(cases), sources, tuple(private), tuple(notices))


def _discover(skill: Skill) -> tuple[Path, ...]:
    """A file named evals, with the golden examples beside it. Without one, any file of prompts with expectations."""
    folder = skill.folder / EVALS_FOLDER
    named = (home / f"evals{suffix}" for home in (folder, skill.folder) for suffix in PARSERS)
    main = [file for file in named if file.is_file()][:1]
    others = [
        file
        for pattern in ("*", "*/*")
        for file in sorted(folder.glob(pattern))
        if file.suffix.lower() in PARSERS and file not in main and not file.name.startswith(".")
        if file.parent.name not in _INPUT_FOLDERS and _holds_cases(file, golden_only=bool(main))
    ]
    return (*main, *others)


def _holds_cases(file: Path, *, golden_only: bool) -> bool:
    try:
        rows = [entry.row for entry in _entries(file)]
    except InputError:
        if re.search("golden|cases", f"{file.parent.name}/{file.stem}") and "trigger" not in file.stem:
            raise
        return False
    if golden_only:
        return any(row.has("input") and isinstance(row.get("expect"), dict) for row in rows)
    expects = f"{ASSERTION_KEYS} expected_output ground_truth"
    return any(row.has(_PROMPT) and any(not isinstance(value, bool) for value in row.each(expects)) for row in rows)


def _entries(source: Path) -> list[_Entry]:
    data = read_structured(source)
    shared = Row(data if isinstance(data, dict) and Row(data).has(_LISTS) else {})
    rows = shared.get(_LISTS) if shared.values else data
    if (
        isinstance(rows, dict)
        and rows
        and all(isinstance(row, dict) and Row(row).has(_PROMPT) for row in rows.values())
    ):
        rows = [{"name": name, **row} for name, row in rows.items()]
    rows = listed(rows or None)
    return [
        _Entry(source, number, len(rows) - 1, Row(row if isinstance(row, dict) else {"prompt": row}), shared)
        for number, row in enumerate(rows, 1)
    ]


@contextmanager
def _blaming(entry: _Entry) -> Iterator[None]:
    try:
        yield
    except BadCase as error:
        label = entry.row.text("name id")[:_NAME_BYTES]
        where = f"{entry.source}, case {entry.number}" + (f" ({label})" if label else "")
        raise InputError(f"{where}: {error}.", error.next_step) from error


def _read_case(entry: _Entry, place: int, skill: Skill, private: list[Path]) -> Case:
    """All but its inputs, which wait until every private file is known."""
    row = entry.row

    def locate(stated: str) -> Path:
        private.append(locate_private(stated, entry.source, skill))
        return private[-1]

    with _blaming(entry):
        prompt, context = _prompt(row.get(_PROMPT)), row.text("context")
        if not prompt:
            raise BadCase("it has no prompt", f"Write the file as {_EXAMPLE}.")
        assertions = read_assertions(row, locate)
    case_id, is_alone = _id(row.get("id eval_id"), place), row.has("expect") and entry.siblings == 0
    name = row.text("name eval_name") or (entry.source.stem if is_alone and not row.has("id") else str(case_id))
    return Case(
        id=case_id,
        name=_slug(name) or str(place),
        prompt=f"{prompt}\n\nContext:\n{context}" if context else prompt,
        expected_output=row.text(_EXPECTED_OUTPUT),
        assertions=assertions,
        dimensions=tuple(map(as_text, listed(row.get("dimensions") or entry.shared.get("dimensions")))),
    )


def _id(stated: Any, place: int) -> int | str:
    text = as_text(stated).strip()
    return int(text.partition(".")[0]) if re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", text) else text or place


def _prompt(value: Any) -> str:
    if isinstance(value, dict) and Row(value).has(_PROMPT) and len(value) == 1:
        value = Row(value).get(_PROMPT)
    return as_text(value).strip()


def _slug(name: str) -> str:
    letters = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in name.lower())
    return "-".join("".join(letters).split()).encode()[:_NAME_BYTES].decode(errors="ignore").strip("-")


def _unique(names: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        choices = (name if number == 1 else f"{name}-{number}" for number in range(1, len(names) + 2))
        taken[next(choice for choice in choices if choice not in taken)] = None
    return list(taken)


def _input_notices(case: str, inputs: Inputs) -> Iterator[Notice]:
    if inputs.missing:
        message = f"The case {case} names an input that does not exist, so it runs as a missing-input case."
        yield notice("input_missing", message, "Add the file, or mend its path.", inputs.missing)
    if inputs.withheld:
        message = f"The case {case} names a checker, the skill itself or a client's settings, which are not staged."
        yield notice("input_withheld", message, "Take them out of its files.", inputs.withheld)


def _helper_notices(checkers: Sequence[Path], skill: Skill) -> Iterator[Notice]:
    folder = skill.folder.resolve()
    inside = {file.resolve().relative_to(folder) for file in checkers if file.resolve().is_relative_to(folder)}
    if helpers := sorted(file.as_posix() for file in inside if file.parts[0] != EVALS_FOLDER):
        message = "A checker or schema is one of the skill's own files, so the skill is staged without it."
        yield notice("helper_withheld", message, "If the skill needs it, grade with a copy under evals/.", helpers)
