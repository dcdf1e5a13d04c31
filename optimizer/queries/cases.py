"""Find and read a skill's output cases: tasks with input files, and what is expected of the output."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.queries.assertions import ASSERTION_KEYS, read_assertions
from optimizer.queries.columns import misspelt_notice, renamed
from optimizer.queries.conversation import Conversation, as_messages, changed_conversations, read_conversation
from optimizer.queries.fixtures import find_fixtures
from optimizer.queries.formats.files import TABLE_SUFFIXES, Parsed
from optimizer.queries.formats.structured import PARSERS
from optimizer.queries.formats.tables import Outline, table_rows
from optimizer.queries.model import Case, CaseKind, CaseSet
from optimizer.queries.other_tools import read_suite
from optimizer.queries.other_tools.as_rows import case_rows
from optimizer.queries.other_tools.plugin_eval import PROMPT_FILE
from optimizer.queries.other_tools.suite import Suite
from optimizer.queries.rows import BadRow, Fields, as_text, blaming, is_conversation, listed
from optimizer.queries.vocabulary import key, keys_of, skill_key
from optimizer.skills.model import EVALS_FOLDER, Skill
from optimizer.skills.trees import list_tree

MAX_CASES = 1000

_LISTS = "evals cases test_cases tests examples golden_examples scenarios tasks"
_PROMPT = "prompt question input task query user_prompt request messages input_messages conversation"
_EXPECTED_OUTPUT = "expected_output ground_truth expected_result expected"
_INPUT_FOLDERS = frozenset({"files", "fixtures", "inputs", "assets", "outputs", "results"})
_TOOLS_FILE = re.compile(r"(promptfooconfig|case|(.*\.)?eval)\.ya?ml")
_TOOLS_DEPTH = 5
_NAME_BYTES = 60
_EXAMPLE = '{"evals": [{"prompt": "...", "assertions": ["..."]}]}'
_WHERE = "Give a path from the case file or the skill's folder, to a file inside them."

_NO_SKILL = frozenset({"none", "null"})
_NEGATIVE_LABELS = frozenset({"negative", "negativecontrol", "outofscope"})
# "negative-1" is a label, and "negative-balances" and "false-negative" are subjects.
_NEGATIVE_NAME = re.compile(r"negative(-(case|control|test|\d+)(-.*)?)?|.*(?<!false)(?<!non)-negative(-\d+)?")
_MISSING_NAME = re.compile(r"(.*-)?missing-inputs?(-.*)?")


class NoCases(InputError):
    """The skill has no output cases."""


@dataclass(frozen=True)
class _CaseRow:
    """A case as it is in its file."""

    source: Path
    number: int
    siblings: int
    row: Fields
    shared: Fields
    """The file's own keys, beside its list of cases."""

    @property
    def place(self) -> str:
        name = self.row.text("name id")[:_NAME_BYTES]
        return f"case {self.number} ({name})" if name and name != str(self.number) else f"case {self.number}"


@dataclass(frozen=True)
class _CaseFile:
    path: Path
    rows: list[_CaseRow]
    suite: Suite | None = None
    """What it was read as, where it is another tool's."""

    @property
    def parts(self) -> list[Path]:
        return self.suite.parts if self.suite else []

    def notices(self) -> Iterator[Notice]:
        yield from self.suite.notices(self.suite.tests, grading=True) if self.suite else ()
        yield from misspelt_notice(self.path, ((each.place, dict(each.row.all)) for each in self.rows))


@dataclass
class _CaseInputs:
    files: dict[str, Path] = field(default_factory=dict)
    inline: dict[str, bytes] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)


def load_cases(skill: Skill, files: Sequence[Path] = (), *, is_client_setting: Callable[[Path], bool]) -> CaseSet:
    """The cases in these files and folders, or else under the skill's evals/. Raises `InputError` for a broken one.

    `is_client_setting` comes from the clients' registry, and marks the inputs that are withheld from a trial.
    """
    named = [each for file in dict.fromkeys(file.absolute() for file in files) for each in _named(file, skill)]
    found = _without_parts(named if files else _discover(skill))
    sources, entries = tuple(file.path for file in found), [entry for file in found for entry in file.rows]
    if not entries:
        where = ", ".join(map(str, files or sources)) or skill.folder / EVALS_FOLDER
        raise NoCases(f"Found no output cases in {where}.", f"Write evals/evals.json as {_EXAMPLE}, or pass --cases.")
    if len(entries) > MAX_CASES:
        raise InputError(f"There are {len(entries):,} cases, over the limit of {MAX_CASES:,}.", "Split the file.")

    private = list(dict.fromkeys([*sources, *(part for file in found for part in file.parts)]))
    first_checker = len(private)
    talks = list(map(_conversation, entries))
    bare = [_read_case(*pair, place, skill, private) for place, pair in enumerate(zip(entries, talks, strict=True), 1)]
    cases: list[Case] = []
    notices = [each for file in found for each in file.notices()]
    names, kinds = _unique([case.name for case in bare]), _kinds_of([entry.row for entry in entries], skill)
    for entry, case, name, stated in zip(entries, bare, names, kinds, strict=True):
        with blaming(entry.source, entry.place):
            inputs = _read_inputs(
                entry.row.get("files input_files fixtures"), entry.source, skill, private, is_client_setting
            )
        kind = "missing_input" if inputs.missing and stated == "ordinary" else stated
        cases.append(replace(case, name=name, kind=kind, files=inputs.files, inline_files=inputs.inline))
        notices += _input_notices(name, inputs) if stated != "missing_input" else []
    notices += _helper_notices(private[first_checker:], skill)
    for source in sources:
        own = [(entry, talk) for entry, talk in zip(entries, talks, strict=True) if entry.source == source]
        notices += changed_conversations(source, [f"{e.place}: {each}" for e, talk in own for each in talk.changes])
    return CaseSet(tuple(cases), sources, tuple(private), tuple(notices))


def _named(path: Path, skill: Skill) -> list[_CaseFile]:
    if path.is_dir():
        return _search(path, skill)
    if not path.is_file():
        raise InputError(f"{path} is not a file.", "Give --cases the path of a file of cases, or of their folder.")
    return [_read_file(path, skill)]


def _discover(skill: Skill) -> list[_CaseFile]:
    """The file named `evals` and the golden examples beside it, or else every file of prompts with expectations."""
    folder = skill.folder / EVALS_FOLDER
    named = (home / f"evals{suffix}" for home in (folder, skill.folder) for suffix in PARSERS)
    if main := next((file for file in named if file.is_file()), None):
        return [_read_file(main, skill), *(file for file in _search(folder, skill, main) if _is_golden(file))]
    beside = (_read_file(path, skill) for path in sorted(skill.folder.glob("eval.y*ml")))
    return [*filter(_holds_cases, beside), *_search(folder, skill)]


def _search(folder: Path, skill: Skill, main: Path | None = None) -> list[_CaseFile]:
    """The files of cases in a folder and its own folders. Other tools' files may lie deeper, and may be tables.

    A broken file raises if its name says that it holds cases.
    """
    found, broken = [], {}
    for depth in range(2 if main else _TOOLS_DEPTH):
        for path in sorted(folder.glob("*/" * depth + "[!.]*")):
            is_plain = depth < 2 and path.suffix.lower() in PARSERS
            may_be_tools = not main and (path.suffix.lower() in {*PARSERS, *TABLE_SUFFIXES} or path.name == PROMPT_FILE)
            if path == main or not (is_plain or may_be_tools) or _INPUT_FOLDERS & {*path.relative_to(folder).parts}:
                continue
            try:
                file = _read_file(path, skill)
            except InputError as error:
                is_named = re.search("golden|cases", f"{path.parent.name}/{path.stem}") and "trigger" not in path.stem
                if (is_plain and is_named) or (may_be_tools and _TOOLS_FILE.fullmatch(path.name)):
                    broken[path] = error
                continue
            if (file.suite or is_plain) and _holds_cases(file):
                found.append(file)
    if alone := broken.keys() - {part for file in found for part in file.parts}:
        raise broken[min(alone)]
    return found


def _holds_cases(file: _CaseFile) -> bool:
    if file.suite:
        return any(test.grades_output for test in file.suite.tests)
    expects = f"{ASSERTION_KEYS} expected_output ground_truth"
    rows = [entry.row for entry in file.rows if entry.row.has(_PROMPT)]
    return _is_golden(file) or any(not isinstance(value, bool) for row in rows for value in row.each(expects))


def _is_golden(file: _CaseFile) -> bool:
    return any(each.row.has("input") and isinstance(each.row.get("expect"), dict) for each in file.rows)


def _without_parts(files: Sequence[_CaseFile]) -> list[_CaseFile]:
    """The files, without those that were read as a part of another."""
    parts = {part for file in files for part in file.parts if part != file.path}
    return list({file.path: file for file in files if file.path not in parts}.values())


def _read_file(source: Path, skill: Skill) -> _CaseFile:
    parsed = Parsed.of(source)
    if suite := read_suite(parsed, skill):
        rows = case_rows(suite)
        if unread := [test for test in suite.tests if test.unreadable]:
            _require_most(source, f"{unread[0].place}: {unread[0].unreadable}", len(unread), len(rows))
        return _CaseFile(source, _numbered(source, rows, Fields({})), suite)
    data = parsed.document
    if isinstance(data, Outline) or source.suffix.lower() in TABLE_SUFFIXES:
        if parsed.format.startswith(("Markdown", "text")):
            raise InputError(f"{source} is not JSON, YAML, TOML or a table.", f"Write the file as {_EXAMPLE}.")
        data = [row for _, row in table_rows(data)]
    shared = Fields(data if isinstance(data, dict) and Fields(data).has(_LISTS) else {})
    stated = shared.get(_LISTS) if shared.all else data
    by_name = list(map(renamed, stated.values())) if isinstance(stated, dict) else []
    if by_name and all(isinstance(row, dict) and Fields(row).has(_PROMPT) for row in by_name):
        stated = [{"name": name, **row} for name, row in stated.items()]
    return _CaseFile(source, _numbered(source, list(map(renamed, listed(stated or None))), shared))


def _require_most(source: Path, first: str, unread: int, read: int) -> None:
    if unread > read:
        message = f"{source}: {unread:,} of its {unread + read:,} tests could not be read. The first is {first}."
        raise InputError(message, f"Write them out, or write a file such as {_EXAMPLE}.")


def _numbered(source: Path, rows: Sequence[Any], shared: Fields) -> list[_CaseRow]:
    fields = (Fields(row if isinstance(row, dict) else {"prompt": row}) for row in rows)
    return [_CaseRow(source, number, len(rows) - 1, row, shared) for number, row in enumerate(fields, 1)]


def _read_case(entry: _CaseRow, talk: Conversation, place: int, skill: Skill, private: list[Path]) -> Case:
    """Read a case, and add its checkers and schemas to `private`. Its inputs wait until all of those are known."""
    row = entry.row

    def locate(stated: str) -> Path:
        private.append(_locate_private(stated, entry.source, skill))
        return private[-1]

    with blaming(entry.source, entry.place):
        assertions = read_assertions(row, locate)
    context = "" if as_messages(row.get("context")) else row.text("context")
    case_id, is_alone = _id(row.get("id eval_id"), place), row.has("expect") and entry.siblings == 0
    name = row.text("name eval_name") or (entry.source.stem if is_alone and not row.has("id") else str(case_id))
    return Case(
        id=case_id,
        name=_slug(name) or str(place),
        prompt=f"{talk.request}\n\nContext:\n{context}" if context else talk.request,
        history=talk.history,
        expected_output=row.text(_EXPECTED_OUTPUT),
        assertions=assertions,
        dimensions=tuple(map(as_text, listed(row.get("dimensions") or entry.shared.get("dimensions")))),
    )


def _id(stated: Any, place: int) -> int | str:
    text = as_text(stated).strip()
    return int(text.partition(".")[0]) if re.fullmatch(r"(0|[1-9][0-9]{0,17})(\.0)?", text) else text or place


def _conversation(entry: _CaseRow) -> Conversation:
    stated = entry.row.get(_PROMPT)
    others = Fields((name, value) for name, value in entry.row.all if value is not stated)
    if isinstance(stated, dict) and Fields(stated).has(_PROMPT) and len(stated) == 1:
        stated = Fields(stated).get(_PROMPT)
    with blaming(entry.source, entry.place):
        if not (prompt := as_text(stated).strip()):
            raise BadRow("it has no prompt", f"Write the file as {_EXAMPLE}, or pass --column query=NAME.")
        return read_conversation(stated if is_conversation(stated) else prompt, others)


def _slug(name: str) -> str:
    """A name that is safe for a folder."""
    letters = (letter if unicodedata.category(letter)[0] in "LMN" else " " for letter in name.lower())
    return "-".join("".join(letters).split()).encode()[:_NAME_BYTES].decode(errors="ignore").strip("-")


def _unique(names: Sequence[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        choices = (name if number == 1 else f"{name}-{number}" for number in range(1, len(names) + 2))
        taken[next(choice for choice in choices if choice not in taken)] = None
    return list(taken)


def _kinds_of(rows: Sequence[Fields], skill: Skill) -> list[CaseKind]:
    """Which cases are negative, and which lack their input on purpose.

    A case that expects another skill is a negative only if some other case expects this one. Otherwise that name may be
    what this skill was called before.
    """
    own = keys_of(skill)
    is_named = any(own & _routes(row) for row in rows)
    elsewhere = [own.isdisjoint(_routes(row)) if is_named else _routes(row) <= _NO_SKILL for row in rows]
    return [_kind(row, away and row.has("expected_skill")) for row, away in zip(rows, elsewhere, strict=True)]


def _routes(row: Fields) -> set[str]:
    return {skill_key(as_text(route)) for route in listed(row.get("expected_skill"))}


def _kind(row: Fields, routed_away: bool) -> CaseKind:
    stated = row.each("kind type category scenario_type tags")
    labels = {key(as_text(item)) for value in stated for item in listed(value)}
    names = [re.sub(r"[\W_]+", "-", as_text(name).lower()[:200]) for name in row.each("id name")]
    if "ordinary" in labels:
        return "ordinary"
    if row.flag("missing_input") or "missinginput" in labels or any(map(_MISSING_NAME.fullmatch, names)):
        return "missing_input"
    expect = row.get("expect")
    signs = (
        routed_away,
        row.flag("negative") or row.flag("should_trigger") is False,
        isinstance(expect, dict) and Fields(expect).flag("skill_should_not_match"),
        labels & _NEGATIVE_LABELS,
        *map(_NEGATIVE_NAME.fullmatch, names),
    )
    return "negative" if any(signs) else "ordinary"


def _locate_private(stated: str, source: Path, skill: Skill) -> Path:
    found = find_fixtures([stated], source, skill.folder)
    if len(found.files) != 1 or not found.files[0].is_file():
        raise BadRow(f"the file {next(iter(found.left_out), f'{stated!r} is not one file')}", _WHERE)
    return found.files[0]


def _read_inputs(
    stated: Any, source: Path, skill: Skill, private: Collection[Path], is_client_setting: Callable[[Path], bool]
) -> _CaseInputs:
    """A case's inputs, each at its stated path or at `as`. `private` files and a client's settings are withheld."""
    inputs, hidden = _CaseInputs(), {path.resolve() for path in (*private, skill.file)}
    for entry in _input_entries(stated):
        path, target = entry.text("path source file name"), entry.text("as dest target")
        if entry.has("content"):
            name = _inside(target or path)
            if is_client_setting(Path(name)):
                inputs.withheld.append(name)
            else:
                inputs.inline[name] = as_text(entry.get("content")).encode()
            continue
        for name, file in _located(path, target, source, skill, inputs.missing):
            if file.resolve() in hidden or is_client_setting(Path(name)):
                inputs.withheld.append(name)
            else:
                inputs.files[name] = file
    names = {*inputs.files, *inputs.inline}
    if clash := next((str(up) for name in names for up in PurePosixPath(name).parents if str(up) in names), None):
        raise BadRow(f"the input {clash!r} is both a file and a folder", "Rename one of them.")
    return inputs


def _input_entries(stated: Any) -> list[Fields]:
    if isinstance(stated, dict) and not Fields(stated).has("path content"):
        return [Fields({"path": name, "content": content}) for name, content in stated.items()]
    return [Fields(entry if isinstance(entry, dict) else {"path": entry}) for entry in listed(stated) if entry]


def _located(path: str, target: str, source: Path, skill: Skill, missing: list[str]) -> Iterator[tuple[str, Path]]:
    if not path:
        raise BadRow("an input has no path", _WHERE)
    found = find_fixtures([path], source, skill.folder)
    for reason in found.left_out:
        if not reason.endswith("is missing"):
            raise BadRow(f"the input {reason}", _WHERE)
        missing.append(reason.removesuffix(" is missing"))
    for file in found.files:
        name = _inside(target) if target else file.relative_to(found.root or file.parent).as_posix()
        if file.is_dir():
            yield from ((PurePosixPath(name, inner).as_posix(), file / inner) for inner in list_tree(file))
        elif file.is_file():
            yield (file.name if name == "." else name), file
        else:
            raise BadRow(f"the input {path!r} is not an ordinary file", _WHERE)


def _inside(name: str) -> str:
    """The name as a path in the trial folder."""
    path = PureWindowsPath(name)  # It knows both kinds of slash, and drives.
    if not name or path.anchor or ".." in path.parts or "\0" in name:
        raise BadRow(f"the input's name {name!r} is not inside the trial folder", "Give a relative path.")
    return path.as_posix()


def _input_notices(case: str, inputs: _CaseInputs) -> Iterator[Notice]:
    if inputs.missing:
        message = f"The case {case} names an input that does not exist, so it runs as a missing-input case."
        yield notice("input_missing", message, "Add the file, or correct its path.", inputs.missing)
    if inputs.withheld:
        message = f"The case {case} names a checker, the skill itself or a client's settings, which are not staged."
        yield notice("input_withheld", message, "Take them out of its files.", inputs.withheld)


def _helper_notices(checkers: Sequence[Path], skill: Skill) -> Iterator[Notice]:
    folder = skill.folder.resolve()
    inside = {file.resolve().relative_to(folder) for file in checkers if file.resolve().is_relative_to(folder)}
    if helpers := sorted(file.as_posix() for file in inside if file.parts[0] != EVALS_FOLDER):
        message = "A checker or schema is one of the skill's own files, so the skill is staged without it."
        yield notice("helper_withheld", message, "If the skill needs it, grade with a copy under evals/.", helpers)
