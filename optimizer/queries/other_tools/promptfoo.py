"""Read a promptfoo configuration, or a file or table of its tests.

Tests are gathered from the files that are referred to, joined with `defaultTest` and their scenario, and put into each
prompt. `promptfoo_assertions` reads what they assert, and `templates` fills in their variables.
"""

import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from optimizer.base.decoding import read_text
from optimizer.base.limits import MAX_NESTING, MAX_YAML_CHARS, OverLimit
from optimizer.queries import vocabulary as v
from optimizer.queries.columns import named_columns, renamed
from optimizer.queries.conversation import as_messages
from optimizer.queries.formats.files import TABLE_SUFFIXES, Parsed
from optimizer.queries.formats.structured import PARSERS, read_structured
from optimizer.queries.formats.tables import Outline, table_rows
from optimizer.queries.other_tools.promptfoo_assertions import assertion_in_cell, read_assertions
from optimizer.queries.other_tools.suite import Suite, Test, Unsupported, mapping, not_applied
from optimizer.queries.other_tools.templates import fill, names_in
from optimizer.queries.rows import Fields, as_text, is_conversation, key_label, listed
from optimizer.queries.vocabulary import key

_FILE = "file://"
_CODE = re.compile(r"^exec:|\.(?:[cm]?[jt]s|py|rb|sh|bash|go|pl)(?::[\w.]+)?$")
_MEDIA = re.compile(r"\.(?:pdf|png|jpe?g|gif|webp|bmp|svg|mp[34]|wav|webm|ogg|mov)$", re.I)
_PROMPT_PATH = re.compile(r"\w+://\S+|exec:.*|[^\s{]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py|rb|sh)(?::\w+)?")
_OWN_KEYS = v.table("description vars assert options metadata threshold provider providers prompts providerOutput")
_ROW_KEYS = v.LABEL_KEYS.union(
    v.ROUTE_KEYS, v.CATEGORY_KEYS, v.GROUP_KEYS, v.SPLIT_KEYS, v.FILE_KEYS, v.HISTORY_KEYS, v.OUTPUT_KEYS, v.TITLE_KEYS
)

_Stated = tuple[str, dict[str, Any]]
"""A test's place, and the test as promptfoo states it."""


def recognises(parsed: Parsed) -> bool:
    document = mapping(parsed.document)
    if parsed.path.suffix.lower() in TABLE_SUFFIXES:
        return any(name.lower().startswith("__expected") for _, row in table_rows(parsed.document)[:1] for name in row)
    stated = [*listed(document.get("tests")), *listed(document.get("scenarios"))] or listed(parsed.document)
    rows = [row for row in stated if isinstance(row, dict)]
    if any(isinstance(row.get("assert"), list) and "skill-used" in as_text(row["assert"]) for row in rows):
        return True
    if any(Fields(row).queries() and not row.keys() & {"prompts", "providers"} for row in rows):
        return False  # A promptfoo test has its text under `vars`.
    refers = any(isinstance(each, str) and each.startswith(_FILE) for each in stated)
    is_config = bool(document.keys() & {"tests", "scenarios"}) and (
        refers or {"prompts", "providers"} <= document.keys()
    )
    return is_config or "defaultTest" in document or any("vars" in x or {"config", "tests"} <= x.keys() for x in rows)


def read(parsed: Parsed, suite: Suite) -> None:
    _Reader(parsed, suite).read()


class _Reader:
    def __init__(self, parsed: Parsed, suite: Suite) -> None:
        self._suite, self._document, self._chars = suite, parsed.document, 0
        self._config = mapping(parsed.document)
        if "config" in self._config and "tests" in self._config:
            self._config = {"scenarios": [self._config]}
        elif not self._config.keys() & {"tests", "scenarios", "defaultTest", "prompts"}:
            is_table = isinstance(parsed.document, Outline) or parsed.path.suffix.lower() in TABLE_SUFFIXES
            self._config = {"tests": parsed.document, "table": is_table}
        self._asserted: list[tuple[Test, list[dict[str, Any]]]] = []
        self._values: dict[str, Any] = {}

    def read(self) -> None:
        config, path = self._config, self._suite.path
        default = next((test for _, test in self._items(config.get("defaultTest"), "defaultTest", (path,))), {})
        prompts = list(self._prompts(config.get("prompts")))
        for place, stated in self._tests():
            joined = _joined(default, stated)
            if not config.get("prompts"):
                self._add(place, joined, None)
                continue
            chosen = [template for label, template in prompts if _is_chosen(label, listed(joined.get("prompts")))]
            for template in chosen or [Unsupported("none of the file's `prompts` is for it")]:
                self._add(place, joined, template)
        read_assertions(self._asserted, self._suite)

    def _tests(self) -> Iterator[_Stated]:
        config, within = self._config, (self._suite.path,)
        if config.get("table"):
            yield from ((place, _from_row(row)) for place, row in table_rows(config["tests"]))
        elif not (config.get("tests") or config.get("scenarios")):
            yield "prompts", {}
        else:
            place = "" if config.get("tests") is self._document else "tests"
            for where, test in self._items(config.get("tests"), place, within):
                yield from self._scenario(where, test) if {"config", "tests"} <= test.keys() else [(where, test)]
        for where, scenario in self._items(config.get("scenarios"), "scenarios", within):
            yield from self._scenario(where, scenario)

    def _scenario(self, place: str, scenario: dict[str, Any]) -> Iterator[_Stated]:
        within = (self._suite.path,)
        tests = list(self._items(scenario.get("tests") or [{}], f"{place}.tests", within))
        for number, (_, shared) in enumerate(self._items(scenario.get("config") or [{}], f"{place}.config", within), 1):
            yield from ((f"{where} (config {number})", _joined(shared, test)) for where, test in tests)

    def _items(self, stated: Any, place: str, within: tuple[Path, ...]) -> Iterator[_Stated]:
        """The mappings of a list, with those of the files that it refers to. `within` has the files on the way."""
        for number, item in enumerate(listed(stated), 1):
            where = f"{place}, row {number}".removeprefix(", ") if isinstance(stated, list) else place or "the test"
            reference = Fields(item).get("$values $expand path") if _refers(item) else item
            try:
                if isinstance(reference, str):
                    yield from self._items_in(reference, within)
                elif isinstance(item, dict):
                    yield where, item
                elif item is not None:
                    raise Unsupported("it is not a mapping")
            except Unsupported as error:
                self._suite.add(Test(where, unreadable=str(error)))

    def _items_in(self, reference: str, within: tuple[Path, ...]) -> Iterator[_Stated]:
        name, _, sheet = reference.partition("#")
        for file in self._files(name, within[-1].parent):
            if file in within or len(within) > MAX_NESTING:
                continue  # A glob may take in the file that holds it.
            place = file.name if file.parent == within[0].parent else f"{file.parent.name}/{file.name}"
            if file.suffix.lower() in TABLE_SUFFIXES:
                rows = _rows_under_header(_sheet(Parsed.of(file), sheet))
                yield from ((f"{place}, {line}", _from_row(row)) for line, row in rows)
            else:
                document = read_structured(file)
                is_wrapped = "tests" in mapping(document) and "config" not in document
                yield from self._items(document["tests"] if is_wrapped else document, place, (*within, file))

    def _files(self, reference: str, folder: Path | None = None) -> list[Path]:
        name = reference.removeprefix(_FILE)
        if _CODE.search(name):
            raise Unsupported(f"{name} is code, which is never run")
        return self._suite.find(name, folder)

    def _prompts(self, stated: Any) -> Iterator[tuple[str, Any]]:
        """Each prompt's label and template. A template is a text, a list of messages, or why there is none."""
        if isinstance(stated, dict):
            stated = [{"id": name, "label": label} for name, label in stated.items()]
        for number, each in enumerate(listed(stated), 1):
            text = Fields(each).get("raw id") if isinstance(each, dict) else each
            label = as_text(Fields(mapping(each)).get("label id"))
            try:
                is_path = isinstance(text, str) and (text.startswith(_FILE) or _PROMPT_PATH.fullmatch(text))
                found = [one for file in self._files(text) for one in _prompts_in(file)] if is_path else [text]
            except Unsupported as error:
                yield label, Unsupported(f"prompt {number} cannot be read: {error}")
                continue
            for one in found:
                yield label, (as_text(one).lstrip().startswith("[") and as_messages(one)) or one

    def _value(self, value: Any) -> Any:
        """A value, or the content of the file that it refers to."""
        if not (isinstance(value, str) and value.startswith(_FILE)):
            return value
        if _MEDIA.search(value):
            raise Unsupported(f"{value.removeprefix(_FILE)} is not text")
        if value not in self._values:
            found = [
                read_structured(f) if f.suffix.lower() in PARSERS else read_text(f).strip() for f in self._files(value)
            ]
            self._values[value] = found[0] if len(found) == 1 else found
        return self._values[value]

    def _add(self, place: str, stated: dict[str, Any], template: Any) -> None:
        """Add the test once for each choice among the variables that are lists."""
        try:
            variables = self._variables(stated)
            request = _request_name(variables)
            used = names_in(template) | {request}
            choices = {
                name: listed(value) if _expands(value, stated) else [value]
                for name in sorted(used & variables.keys())
                for value in [self._value(variables[name])]
            }
            for choice in product(*choices.values()):
                chosen = {name: self._value(value) for name, value in zip(choices, choice, strict=True)}
                self._add_one(place, stated, template, variables | chosen)
        except Unsupported as error:
            self._suite.add(Test(place, unreadable=str(error)))

    def _variables(self, stated: dict[str, Any]) -> dict[str, Any]:
        variables = dict(Fields({name: x for name, x in stated.items() if name not in _OWN_KEYS}).queries())
        for each in stated["vars"]:
            loaded = self._value(_FILE + each.removeprefix(_FILE)) if isinstance(each, str) else each
            variables |= mapping(loaded)
        return variables

    def _add_one(self, place: str, stated: dict[str, Any], template: Any, variables: dict[str, Any]) -> None:
        test = Test(place, as_text(stated.get("description")))
        request, options = _request_name(variables), stated["options"]
        variables |= {name: fill(x, variables) for name, x in variables.items() if _is_filled(x, variables)}
        test.request = variables.get(request, "")
        asserted = list(self._assertions(stated["assert"], variables, test))
        own = {name: x for name, x in variables.items() if name != request and name not in names_in(template)}
        try:
            if isinstance(template, Unsupported):
                raise template
            if template is None and not request:
                raise Unsupported(f"its request could be any of the vars {list(variables)}; name it with --column")
            test.prompt = test.request if template is None else fill(template, variables)
        except Unsupported as error:
            test.prompt, test.unreadable = "", str(error)
        if test.prompt and isinstance(test.prompt, str):
            test.prompt = as_text(options.get("prefix")) + test.prompt + as_text(options.get("suffix"))
        test.left_out += [f"the var `{name}` has no value" for name in sorted(names_in(template) - variables.keys())]
        spare = filter(_is_content, sorted(own.keys() - names_in(stated["assert"])) if template is None else ())
        test.left_out += [f"no prompt in this file says where the var `{name}` goes" for name in spare]
        test.left_out += not_applied(options, "transformVars storeOutputAs")
        test.ungraded += not_applied(stated, "threshold providerOutput assertScoringFunction")
        if options.get("transform"):
            asserted = [each | {"transform": True} for each in asserted]
        labels = {name: x for name, x in variables.items() if key_label(name) or key(name) in v.ROUTE_KEYS}
        other = {name: x for name, x in stated.items() if name not in _OWN_KEYS and name != request}
        test.fields = renamed(own | labels | other) | {"metadata": renamed(stated["metadata"])}
        self._chars += len(as_text([test.prompt, asserted]))
        if self._chars > MAX_YAML_CHARS:
            raise OverLimit(f"{self._suite.path} gives over {MAX_YAML_CHARS:,} characters.", "Use a sample of it.")
        self._suite.add(test)
        self._asserted.append((test, asserted))

    def _assertions(
        self, stated: Any, variables: dict[str, Any], test: Test, depth: int = 0
    ) -> Iterator[dict[str, Any]]:
        """The test's assertions in one list, with references followed and values filled in."""
        for each in listed(stated):
            try:
                if depth > 4:
                    raise Unsupported("its references are nested too deeply")
                if isinstance(each, str | list) or "$ref" in mapping(each):
                    found = self._pointed_at(as_text(each["$ref"])) if isinstance(each, dict) else self._value(each)
                    yield from self._assertions(found, variables, test, depth + 1)
                elif mapping(each).get("type") == "assert-set":
                    if each.get("threshold") not in (None, 1):
                        raise Unsupported("it is an `assert-set` of which only some must pass")
                    yield from self._assertions(each.get("assert"), variables, test, depth + 1)
                else:
                    is_code = re.search("javascript|python|ruby", as_text(mapping(each).get("type")))
                    value = None if is_code else fill(self._value(mapping(each).get("value")), variables)
                    yield mapping(each) | {"value": value}
            except Unsupported as error:
                test.ungraded.append(f"an assertion is not run, as {error}")

    def _pointed_at(self, reference: str) -> Any:
        name, _, pointer = reference.partition("#")
        found = self._value(_FILE + name.removeprefix(_FILE)) if name else self._document
        for step in filter(None, pointer.split("/")):
            found = mapping(found).get(step)
        if found is None:
            raise Unsupported(f"{reference} points at nothing")
        return found


def _refers(item: Any) -> bool:
    return bool(mapping(item).keys() & {"$values", "$expand", "path"}) and "vars" not in item


def _joined(default: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    """A test with what it inherits. Its `vars` become a list of mappings and paths, of which the last counts most."""
    joined = default | test
    joined |= {name: mapping(default.get(name)) | mapping(test.get(name)) for name in ("options", "metadata")}
    inherited = [] if mapping(test.get("options")).get("disableDefaultAsserts") else listed(default.get("assert"))
    variables = [*listed(default.get("vars")), *listed(test.get("vars"))]
    return joined | {"vars": variables, "assert": [*inherited, *listed(test.get("assert"))]}


def _from_row(row: dict[str, Any]) -> dict[str, Any]:
    """The test in a row of a table. A column is a variable unless its name starts with two underscores."""
    own = {name[2:].lower(): cell for name, cell in row.items() if name.startswith("__") and cell != ""}
    metadata = {name[9:].removesuffix("[]"): cell for name, cell in own.items() if name.startswith("metadata:")}
    return {
        name: own[name.lower()] for name in ("description", "threshold", "providerOutput") if name.lower() in own
    } | {
        "vars": {name: cell for name, cell in row.items() if not name.startswith("__")},
        "assert": [assertion_in_cell(as_text(cell)) for name, cell in own.items() if name.startswith("expected")],
        "options": {name: own[name] for name in ("prefix", "suffix") if name in own},
        "metadata": metadata,
    }


def _rows_under_header(table: Any) -> list[tuple[str, dict[str, Any]]]:
    """In promptfoo's tables the first line is always the header, even where there is one column of an unknown name."""
    if isinstance(table, list) and table and not isinstance(table[0].value, dict):
        return [(cell.place, {as_text(table[0].value): cell.value}) for cell in table[1:]]
    return table_rows(table)


def _sheet(parsed: Parsed, name: str) -> Any:
    """The sheet of a workbook with this name or number, by default the first."""
    if parsed.format != "xlsx":
        return parsed.document
    for number, (title, sheet) in enumerate(parsed.document.sections, 1):
        if name in ("", title, str(number)):
            return sheet
    raise Unsupported(f"{parsed.path.name} has no sheet {name}")


def _prompts_in(file: Path) -> list[Any]:
    suffix = file.suffix.lower()
    if suffix == ".csv":
        return [Fields(row).get("prompt query") for _, row in table_rows(Parsed.of(file).document)]
    if suffix in PARSERS:
        found = read_structured(file)
        return [found] if is_conversation(found) else listed(found)
    parts = re.split(r"(?m)^---[ \t]*$", read_text(file)) if suffix == ".txt" else [read_text(file)]
    return [part.strip() for part in parts if part.strip()]


def _is_chosen(label: str, chosen: list[Any]) -> bool:
    """Whether a test that names the prompts it is for names this one, or its group."""
    names = list(map(as_text, chosen))
    starts = tuple(name[:-1] if name.endswith("*") else f"{name}:" for name in names)
    return not names or not label or label in names or label.startswith(starts)


def _request_name(variables: dict[str, Any]) -> str:
    """The variable that holds the user's request: the one that is named so, or else the only text."""
    named = {column for column, role in named_columns().items() if role == "query"}
    for keys in (named, *v.TEXT_KEYS):
        if found := [name for name, value in variables.items() if key(name) in keys and value not in (None, "")]:
            return found[0] if len(found) == 1 else ""
    rest = list(filter(_is_content, variables))
    return rest[0] if len(rest) == 1 else ""


def _is_content(name: str) -> bool:
    """Whether a variable is meant for the prompt, and is not a label, a group or the like."""
    return not (key(name) in _ROW_KEYS or key_label(name) or key(name) in named_columns())


def _expands(value: Any, stated: dict[str, Any]) -> bool:
    is_texts = isinstance(value, list) and value and all(isinstance(each, str) for each in value)
    return bool(is_texts and not stated["options"].get("disableVarExpansion"))


def _is_filled(value: Any, variables: dict[str, Any]) -> bool:
    """Whether a variable is made from others. Braces that name no variable are the user's own text."""
    return isinstance(value, str) and "{%" not in value and set() < names_in(value) <= variables.keys()
