"""What the readers of clients' output share: JSON lines, failures, and the ways in which a skill gets loaded.

An agent loads a skill with its skill tool, or by reading the staged SKILL.md with a file tool or a shell command.
"""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from optimizer.clients.events import Action, Event, Failed, FailureKind, Load
from optimizer.clients.protocol import Process, StagedSkill, Task

Json = Mapping[str, Any]
"""One JSON object from a client."""

_KINDS: Mapping[int, FailureKind] = {
    401: "auth",
    403: "auth",
    408: "timeout",
    409: "server",
    429: "rate_limit",
    529: "rate_limit",
}
_MAIN_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "pattern", "path", "dir_path", "url", "query", "skill")
_DETAIL_CHARS = 200
_STDERR_CHARS = 500


_LINE_NUMBER = re.compile(r"^\s*\d+(?:\t|→|: ?|\. ?|\| ?)")
_SEARCHES = re.compile(r"\b(?:[ef]?grep|rg|ag|ack|findstr|select-string)\b", re.IGNORECASE)
_READERS = re.compile(r"\b(?:cat|bat|sed|head|tail|nl|awk|less|more|type|get-content|gc)\b", re.IGNORECASE)
_QUOTED = re.compile(r"""(?<=\s)(?:'[^']*'|"[^"]*")""")


CallEnd = Literal["done", "refused", "failed"]


def json_lines(lines: Iterable[str]) -> Iterator[dict[str, Any]]:
    """The lines that are JSON objects. Banners, warnings and a line cut short are passed over."""
    for line in lines:
        try:
            value = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict):
            yield value


def failure_kind(status: int | None) -> FailureKind:
    """What an HTTP status means for a trial. None stands for a request that got no answer."""
    if status is None:
        return "server"
    return _KINDS.get(status, "rejected" if 400 <= status < 500 else "server")


def kind_by_wording(wordings: Mapping[FailureKind, re.Pattern[str]], message: str) -> FailureKind | None:
    """The first kind of failure whose wording is in the message, for a client that gives no status."""
    return next((kind for kind, wording in wordings.items() if wording.search(message)), None)


def ended_early(process: Process) -> Failed:
    """The failure of a process whose output ended with no result in it."""
    code = process.wait()
    said = process.stderr.strip()[-_STDERR_CHARS:]
    reason = f"The client exited with code {code}" if code else "The client's output holds no result"
    return Failed("crash" if code else "unrecognised", f"{reason}: {said}" if said else f"{reason}.")


def main_argument(arguments: object) -> str:
    """The part of a tool call that tells a reader what the agent did."""
    if not isinstance(arguments, Mapping):
        return ""
    values = (*(arguments.get(name) for name in _MAIN_ARGUMENTS), *arguments.values())
    return next((value for value in values if value and isinstance(value, str)), "")[:_DETAIL_CHARS]


def skill_at(path: str, task: Task) -> str | None:
    """The name of the staged skill whose SKILL.md is `path`, which may be relative to the trial folder."""
    try:
        wanted = _canonical(task.folder / path)
    except (OSError, ValueError):
        return None
    return next((skill.name for skill in task.skills if _canonical(skill.path) == wanted), None)


def skills_printed(command: str, output: str, skills: Sequence[StagedSkill]) -> list[str]:
    """The staged skills whose instructions a shell command showed to the model.

    The output decides, since a command can reach the file by any path or program. It must hold the `name` line and
    the first line of the body: a look at the frontmatter alone shows no more than the listing did. A search hit is
    not a load.
    """
    if _is_search(command):
        return []
    lines = output.splitlines()
    shown = {line.strip() for line in lines} | {_LINE_NUMBER.sub("", line).strip() for line in lines}
    return [skill.name for skill in skills if skill.name in output and _is_shown(skill, shown)]


@dataclass(frozen=True)
class ToolCall:
    """A tool call that has ended."""

    tool: str
    arguments: Json
    end: CallEnd
    output: str = ""


@dataclass(frozen=True)
class LoadingTools:
    """A client's names for the tools that can load a skill. Gemini CLI and OpenCode differ only in these."""

    skill: str
    read: str
    shell: str

    def events_of(self, call: ToolCall, task: Task) -> list[Event]:
        return [*self._loads(call, task)] or [Action(call.tool, main_argument(call.arguments))]

    def invoking(self, task: Task) -> str:
        """The prompt, with a sentence that asks for the skill that the task invokes. A command would leave no event."""
        if task.invoke is None:
            return task.prompt
        return f"First load the {task.invoke} skill with the {self.skill} tool, and follow it.\n\n{task.prompt}"

    def _loads(self, call: ToolCall, task: Task) -> list[Load]:
        if call.end == "failed":
            return []
        done = call.end == "done"
        if call.tool == self.skill:
            name = call.arguments.get("name")
            known = isinstance(name, str) and (done or any(skill.name == name for skill in task.skills))
            return [Load(str(name), "skill_tool" if done else "attempted")] if known else []
        names: Iterable[str | None] = ()
        if call.tool == self.read:
            names = [skill_at(str(call.arguments.get("file_path") or call.arguments.get("filePath")), task)]
        elif call.tool == self.shell:
            command = str(call.arguments.get("command"))
            names = skills_printed(command, call.output, task.skills) if done else _skills_catted(command, task)
        return [Load(name, "file_read" if done else "attempted") for name in names if name]


def _canonical(path: Path) -> str:
    return os.path.normcase(path.resolve())


def _is_search(command: str) -> bool:
    search = _SEARCHES.search(command)
    if search is None:
        return False
    before, after = command[: search.start()], _QUOTED.sub("", command[search.end() :])
    # `cat FILE | grep x` and `grep x FILE | head` are searches; `rg --files && cat FILE` is not.
    others = [*re.split(r"&&|\|\||[;\n]", before)[:-1], *re.split(r"&&|\|\||[;\n]", after)[1:]]
    return not any(_READERS.search(other) and not _SEARCHES.search(other) for other in others)


def _is_shown(skill: StagedSkill, shown: set[str]) -> bool:
    try:
        lines = skill.path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return False
    end = next((at for at, line in enumerate(lines) if at and line.rstrip() == "---"), 0)
    marks = [line for line in lines[:end] if line.startswith("name:")][:1]
    marks += [line for line in lines[end + 1 :] if line.strip()][:1]
    return bool(marks) and all(mark.strip() in shown for mark in marks)


def _skills_catted(command: str, task: Task) -> list[str | None]:
    """The skills that a refused command tried to read. It has no output, so only a plain `cat FILE` counts."""
    try:
        program, *paths = shlex.split(command)
    except ValueError:
        return []
    plain = program == "cat" and not any(mark in command for mark in "|<>;&")
    return [skill_at(path, task) for path in paths] if plain else []
