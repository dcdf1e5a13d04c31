"""The tools that the agent offers: a skill tool, and file tools confined to the trial folder."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

from optimizer.clients.events import Action, Load
from optimizer.clients.protocol import Task
from optimizer.clients.tool_calls import ToolKinds, skill_at

KINDS = ToolKinds(write={"Write", "Edit"}, prepare={"Skill"})

_MOST_CHARS = 50_000
_MOST_MATCHES = 200
_LARGEST_FILE = 5_000_000
_CALL_AS_TEXT = (
    r"""{tool}["']\s*,\s*["'](?:arguments|parameters)["']\W+(?:{parameter})\b"""  # JSON
    r"|(?:<function=|<tool_call>\s*|\[TOOL_CALLS\]\s*|to=functions\.){tool}\b"  # A template's own marks
    r"|\A\W*{tool}\((?:{parameter})="  # Python
)


class RefusedToolCall(Exception):
    """A call that a tool refuses. The model is shown the message."""


@dataclass(frozen=True)
class _Tool:
    description: str
    parameters: Mapping[str, str]
    run: Callable[..., str]


@dataclass(frozen=True)
class ToolResult:
    text: str
    failed: bool
    event: Load | Action


def definitions(task: Task) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "description": tool.description,
            "input_schema": {
                "type": "object",
                "properties": {key: {"type": "string", "description": text} for key, text in tool.parameters.items()},
                "required": list(tool.parameters),
            },
        }
        for name, tool in _offered(task).items()
    ]


def call(task: Task, name: str, arguments: Mapping[str, object]) -> ToolResult:
    action = KINDS.action(name, arguments)
    tool = _offered(task).get(name)
    if tool is None:
        return ToolResult(f"There is no tool named {name}.", True, action)
    if name in KINDS.write and task.kind != "run":
        return ToolResult("Files cannot be changed here.", True, action)
    values = [value for key in tool.parameters if isinstance(value := arguments.get(key), str)]
    if len(values) < len(tool.parameters):
        return ToolResult(f"{name} needs these strings: {', '.join(tool.parameters)}.", True, action)
    try:
        text = tool.run(task, *values)
    except (RefusedToolCall, OSError, ValueError, RuntimeError) as error:
        return ToolResult(getattr(error, "strerror", None) or str(error), True, action)
    if name == "Skill":
        return ToolResult(text, False, Load(_skill_name(task, values[0]), "skill_tool"))
    loaded = skill_at(values[0], task) if name == "Read" else None
    shown = text if len(text) <= _MOST_CHARS else f"{text[:_MOST_CHARS]}\n[cut at {_MOST_CHARS} characters]"
    return ToolResult(shown, False, Load(loaded, "file_read") if loaded else action)


def is_call_as_text(text: str) -> bool:
    """Whether a text spells out a call of one of these tools, in any of the forms that chat templates teach."""
    return any(
        re.search(_CALL_AS_TEXT.format(tool=name, parameter="|".join(tool.parameters)), text)
        for name, tool in _TOOLS.items()
    )


def skill_text(task: Task, name: str) -> str:
    wanted = _skill_name(task, name)
    skill = next((skill for skill in task.skills if skill.name == wanted), None)
    if skill is None:
        raise RefusedToolCall(f"Unknown skill: {name}")
    folder = skill.path.parent.relative_to(task.folder).as_posix()
    return f"This skill's files are in {folder}.\n\n{skill.path.read_text(encoding='utf-8-sig', errors='replace')}"


def _skill_name(task: Task, asked: str) -> str:
    spelled = asked.strip().removeprefix("/")
    return task.skill_names.get(spelled, spelled)


def _offered(task: Task) -> dict[str, _Tool]:
    """A trial that ends at a write offers the tools for one, since trying is how an agent chooses to work unaided."""
    if task.kind == "complete":
        return {}
    may_try = task.kind == "run" or task.ends_at_write
    return {name: tool for name, tool in _TOOLS.items() if may_try or name not in KINDS.write}


def _inside(task: Task, path: str) -> Path:
    """The real path of a file in the trial folder. A path or link that leads out of that folder is refused."""
    resolved = (task.folder / path).resolve()
    if not resolved.is_relative_to(task.folder.resolve()):
        raise RefusedToolCall(f"{path} is outside the working folder.")
    return resolved


def _files(task: Task, pattern: str) -> Iterator[str]:
    """The files that match. As in a shell, hidden folders are skipped unless the pattern starts with a dot."""
    pattern = pattern.removeprefix("./")
    for parent, folders, files in os.walk(task.folder):
        folders[:] = sorted(name for name in folders if pattern.startswith(".") or not name.startswith("."))
        for name in sorted(files):
            relative = Path(parent, name).relative_to(task.folder).as_posix()
            if fnmatchcase(relative, pattern) or fnmatchcase(relative, pattern.replace("**/", "")):
                yield relative


def read(task: Task, file_path: str) -> str:
    file = _inside(task, file_path)
    if not file.is_file():
        raise RefusedToolCall(f"{file_path} is not a file.")
    with file.open("rb") as stream:
        data = stream.read(_LARGEST_FILE)
    if b"\0" in data:
        raise RefusedToolCall(f"{file_path} is not text.")
    return data.decode("utf-8-sig", errors="replace") or "(empty file)"


def _glob(task: Task, pattern: str) -> str:
    return "\n".join(islice(_files(task, pattern), _MOST_MATCHES)) or "No files found."


def _grep(task: Task, pattern: str) -> str:
    def hits() -> Iterator[str]:
        for name in _files(task, "*"):
            try:
                lines = read(task, name).splitlines()
            except RefusedToolCall:
                continue
            yield from (f"{name}:{at}:{line}" for at, line in enumerate(lines, 1) if pattern.lower() in line.lower())

    return "\n".join(islice(hits(), _MOST_MATCHES)) or "No matches."


def _write(task: Task, file_path: str, content: str) -> str:
    file = _inside(task, file_path)
    data = content.encode()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return f"Wrote {file_path}."


def _edit(task: Task, file_path: str, old_string: str, new_string: str) -> str:
    text = _inside(task, file_path).read_bytes().decode()
    if (count := text.count(old_string)) != 1:
        raise RefusedToolCall(f"old_string must occur once in {file_path}, and occurs {count} times.")
    return _write(task, file_path, text.replace(old_string, new_string))


_PATH = {"file_path": "A path relative to the working folder"}
_TOOLS = {
    "Glob": _Tool("List files in the working folder.", {"pattern": "Such as * or src/*.py"}, _glob),
    "Grep": _Tool("Find lines in the working folder's files.", {"pattern": "Plain text, in any case"}, _grep),
    "Read": _Tool("Read a text file.", _PATH, read),
    "Skill": _Tool(
        "Load a skill's instructions. When a listed skill fits the user's request, load it before you do the work.",
        {"skill": "The skill's name, as listed"},
        skill_text,
    ),
    "Write": _Tool("Create or replace a text file.", _PATH | {"content": "The whole text"}, _write),
    "Edit": _Tool(
        "Replace one passage of a text file.",
        _PATH | {"old_string": "Text that occurs once in the file", "new_string": "What replaces it"},
        _edit,
    ),
}
