"""The settings file: flags that a team shares, in `optimize-description.toml` or `[tool.optimize-description]`.

The file may have come with a cloned repository. So it holds only the settings that are declared with `file=True`, its
paths stay inside its own folder, and it cannot start a program, change an API address, edit a skill or agree to spend.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from optimizer.base.errors import InputError
from optimizer.base.settings import Settings, argument_name, declared
from optimizer.clients.registry import harmless_options
from optimizer.jobs.table import JOBS
from optimizer.queries.formats.structured import read_structured
from optimizer.queries.paths import CentralPath

SETTINGS_FILE = "optimize-description.toml"
TOOL_NAMES = ("optimize-description", "optimize_description")
_TOOL = re.compile(rb"optimize[-_]description")

_DECLARED = {job.name: declared(job.settings_model) for job in JOBS.values()}
_FILE_KEYS = {
    command: keys
    for command, settings in _DECLARED.items()
    if (keys := {name for name, each in settings.items() if each.file})
}
"""The keys that a file may set, for each command that reads one."""
_KEYS = set().union(*_FILE_KEYS.values())
_FLAGS = {name for each in _DECLARED.values() for name, one in each.items() if one.flag and not one.is_argument}


@dataclass(frozen=True)
class FileSettings:
    """What a command takes from a settings file: the values that no flag gave."""

    file: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)

    def with_flags(self, kind: str, flags: Mapping[str, Any]) -> Settings:
        """The job's settings, which know the values that came from the file."""
        origins = {key: self.file for key in self.values if self.file and key not in flags}
        return JOBS[kind].settings_model.parse(kind, {**self.values, **flags}, origins)


def file_settings(kind: str, flags: Mapping[str, Any], within: Path | None = None) -> FileSettings:
    """Read the nearest file above the command's first path, else above the current folder.

    With `within`, that folder stands for the current one, and no file outside it is read.
    """
    model = JOBS[kind].settings_model
    subject = next(iter(_listed(flags.get(argument_name(model), ()))), Path())
    try:
        found = next(_tables_above(subject, within), None) if kind in _FILE_KEYS else None
    except InputError as error:
        way_round = "" if within else " To ignore the file, pass --isolated."  # A service has no such flag.
        raise InputError(error.message, error.next_step + way_round) from error
    if found is None:
        return FileSettings()
    file, table = found
    sections = {name: table.pop(name) for name in _FILE_KEYS if isinstance(table.get(name), dict)}
    own = {name: _known_keys(file, section) for name, section in sections.items()}.get(kind, {})
    if idle := [key.replace("_", "-") for key in own if key not in _FILE_KEYS[kind]]:
        raise InputError(f"{file} sets `{idle[0]}` for {kind}, which does not take it.", "Move it, or remove it.")
    if kind in ("status", "check") and "accept" in sections.get("catalog", {}):
        table["accept"] = sections["catalog"]["accept"]  # A pair that the catalog's gate accepts is no problem.
    values = _known_keys(file, table) | own
    if "client" in flags and _listed(values.get("client", flags["client"])) != _listed(flags["client"]):
        # The model and the options were written for the file's own client.
        values = {key: value for key, value in values.items() if key not in ("model", "client_option")}
    used = [key for key in values if key in _FILE_KEYS[kind] and key not in flags]
    fields = model.model_fields
    return FileSettings(file, {key: _safe(file, key, values[key], fields[key].annotation) for key in used})


def nearest_file(folder: Path, within: Path | None = None) -> Path | None:
    """The file that a command on this folder reads."""
    return next((file for file, _ in _tables_above(folder, within)), None)


def _tables_above(subject: Path, within: Path | None) -> Iterator[tuple[Path, dict[str, Any]]]:
    def is_usable(file: Path) -> bool:
        return file.is_file() and (not within or all(each.is_relative_to(within) for each in (file, file.resolve())))

    for start in (subject, within or Path()):
        for folder in (start.resolve(), *start.resolve().parents):
            for file in filter(is_usable, (folder / SETTINGS_FILE, (folder / SETTINGS_FILE).with_suffix(".TOML"))):
                document = dict(read_structured(file))
                yield file, _tool_table(file, document) or document
            file = folder / "pyproject.toml"
            # Another project's file is not parsed, so its faults stop nothing.
            is_ours = is_usable(file) and _TOOL.search(file.read_bytes())
            if is_ours and (table := _tool_table(file, read_structured(file))):
                yield file, table
            if (folder / ".git").exists():
                break


def _tool_table(file: Path, document: Mapping[str, Any]) -> dict[str, Any]:
    tools = document.get("tool")
    table: Any = next((tools[name] for name in TOOL_NAMES if name in tools), {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise InputError(f"tool.optimize-description in {file} is not a table.", "Write [tool.optimize-description].")
    return table


def _known_keys(file: Path, table: Mapping[str, Any]) -> dict[str, Any]:
    for written in table:
        key = written.replace("-", "_")
        if key in _FILE_KEYS and key not in _KEYS:
            next_step = f"Write [{key}] above that command's settings."
            raise InputError(f"{file} gives `{key}` a value, and it is a command.", next_step)
        if key in _FLAGS - _KEYS:
            raise _refused(file, f"`{written}`", f"--{key.replace('_', '-')}")
        if key not in _KEYS:
            raise InputError(f"{file} has an unknown setting, `{written}`.", _suggestion(key, {*_KEYS, *_FILE_KEYS}))
    return {written.replace("-", "_"): value for written, value in table.items()}


def _suggestion(key: str, known: Collection[str]) -> str:
    near = get_close_matches(key.lower(), known, n=1)
    spelt = [name.replace("_", "-") for name in near or sorted(known)]
    return f"Did you mean `{spelt[0]}`?" if near else f"The settings are: {', '.join(spelt)}."


def _safe(file: Path, key: str, value: Any, annotation: Any) -> Any:
    """The value as the settings take it. Raises `InputError` for one that a file may not give."""
    if Path in (annotation, *get_args(annotation)):
        if not all(isinstance(each, str) and "\0" not in each for each in _listed(value)):
            raise InputError(f"{key} in {file} is not a path.", f'Write it as {key} = "FOLDER".')
        paths = [(file.parent / each).resolve() for each in _listed(value)]
        if outside := [path for path in paths if not path.is_relative_to(file.parent)]:
            raise _refused(file, f"a path outside its own folder ({outside[0]})", f"--{key}")
        paths = list(map(CentralPath, paths)) if key == "queries" else paths
        return paths if isinstance(value, list) else paths[0]
    if key in ("client", "writer") and any(str(spec).strip().lower().startswith("command") for spec in _listed(value)):
        raise _refused(file, "a `command:` client", f"--{key}")
    if key == "client_option":
        pairs = list(_pairs(value))
        for name in (pair.partition("=")[0] for pair in pairs):
            if name.split(":", 1)[-1] not in harmless_options():
                raise _refused(file, f"the client option `{name}`", "--client-option")
        return pairs
    return value


def _pairs(options: Any, prefix: str = "") -> Iterator[str]:
    """Client options as the flag writes them, from a list of those or from a table."""
    if not isinstance(options, dict):
        yield from map(str, _listed(options))
        return
    for key, value in options.items():
        if isinstance(value, dict):
            yield from _pairs(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={str(value).lower() if isinstance(value, bool) else value}"


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _refused(file: Path, what: str, flag: str) -> InputError:
    return InputError(
        f"{file} sets {what}, which a settings file may not: it could have come with a cloned repository.",
        f"Remove it there, and pass {flag} on the command line.",
    )
