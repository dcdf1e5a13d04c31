"""Tells what an agent's tool call amounts to: the load of a skill, or some other action.

An agent loads a skill with its skill tool, or by reading the staged SKILL.md with a file tool or a shell command.
"""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from optimizer.clients.events import Action, Event, Load
from optimizer.clients.protocol import StagedSkill, Task
from optimizer.clients.shell import is_search, writes_file
from optimizer.clients.traces import Json
from optimizer.skills.model import SKILL_FILE

_MAIN_ARGUMENTS = ("command", "cmd", "file_path", "filePath", "pattern", "path", "dir_path", "url", "query", "skill")
_SUBAGENT_ARGUMENTS = ("subagent_type", "agent_type", "agent_name")
_DETAIL_CHARS = 200
_PATH_ARGUMENT = re.compile(r'"(?:file|notebook)_path"\s*:\s*("(?:[^"\\]|\\.)*")')
_PATH_WITHIN_CHARS = 500
_SLASH_COMMAND = re.compile(r"/(\S+)\s*")
_LINE_NUMBER = re.compile(r"^\s*\d+(?:\t|→|: ?|\. ?|\| ?)")

CallEnd = Literal["done", "refused", "failed"]


def path_in_unfinished(arguments: str) -> str | None:
    """The file that a call names, once that much of its JSON arguments has been streamed."""
    found = _PATH_ARGUMENT.search(arguments, 0, _PATH_WITHIN_CHARS)
    if found is None:
        return "a file" if len(arguments) > _PATH_WITHIN_CHARS else None
    return str(json.loads(found[1]))


def skill_at(path: str, task: Task) -> str | None:
    """The name of the staged skill whose SKILL.md is `path`, which may be relative to the trial folder."""
    try:
        wanted = _canonical(task.folder / path)
    except (OSError, ValueError):
        return None
    folder, file = Path(wanted).parent.name, Path(wanted).name
    if file.lower() != "skill.md":
        return None
    # Resolving a path is slow, so it is done only for the skills whose folder has the right name.
    ending = f"{os.sep}{folder}{os.sep}{file}"
    alike = (skill for skill in task.skills if os.path.normcase(skill.path).endswith(ending))
    return next((skill.name for skill in alike if _canonical(skill.path) == wanted), None)


def skills_printed(command: str, output: str, skills: Sequence[StagedSkill]) -> list[str]:
    """The staged skills whose instructions a shell command showed to the model.

    The output decides, since a command can reach the file by any path or program. It must hold the `name` line and
    the first line of the body: a look at the frontmatter alone shows no more than the listing did. A search hit is
    not a load.
    """
    if "---" not in output or is_search(command):
        return []
    lines = output.splitlines()
    shown = {line.strip() for line in lines} | {_LINE_NUMBER.sub("", line).strip() for line in lines}
    names = "\n".join(line for line in shown if line.startswith("name:")) or f"{command}\n{output}"
    printed = [skill for skill in skills if skill.name.rpartition(":")[2] in names and _is_shown(skill, shown)]
    # Two plugins' skills of one name can begin alike, and then only the command tells them apart.
    asked_for = {skill.stated_name for skill in printed if skill.plugin and skill.plugin in command}
    return [
        skill.name
        for skill in printed
        if skill.stated_name not in asked_for or (skill.plugin and skill.plugin in command)
    ]


@dataclass(frozen=True)
class ToolKinds:
    """A client's names for its tools, by the kind of action. Any other tool is work."""

    write: Collection[str] = ()
    delegate: Collection[str] = ()
    prepare: Collection[str] = ()
    shell: Collection[str] = ()
    """These are work, or a write where the command is an obvious one."""
    default_subagent: str = ""
    """The subagent that gets the task where a call names none."""

    def action(self, tool: str, arguments: object) -> Action:
        """The action of a call. Its detail is the argument that best tells a reader what the agent did."""
        given = arguments if isinstance(arguments, Mapping) else ()
        detail = _argument(arguments, (*_MAIN_ARGUMENTS, *given))[:_DETAIL_CHARS]
        if tool in self.delegate:
            return Action(tool, _argument(arguments, _SUBAGENT_ARGUMENTS) or self.default_subagent or tool, "delegate")
        if tool in self.write or (tool in self.shell and writes_file(_argument(arguments, ("command", "cmd")))):
            return Action(tool, detail, "write")
        return Action(tool, detail, "prepare" if tool in self.prepare else "work")

    def early_action(self, tool: str, arguments: object) -> Action | None:
        """The action of a call that has only begun, if it is a write or a delegation and cannot turn out a load.

        A write ends a trial, so a reader gives it only once the calls before it have ended: one may be a load.
        """
        action = self.action(tool, arguments)
        may_load = tool in self.shell and "SKILL.md" in str(arguments)
        return action if action.kind in ("write", "delegate") and not may_load else None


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
    kinds: ToolKinds = ToolKinds()

    def events_of(self, call: ToolCall, task: Task) -> list[Event]:
        return [*self._loads(call, task)] or [self.kinds.action(call.tool, call.arguments)]

    def prompt_for(self, task: Task) -> str:
        """The prompt, with a sentence that asks for the skill that the task invokes or that its `/name` stands for.

        A headless session would take that command as plain text, or leave no event for it.
        """
        name, prompt = task.invoke, task.prompt
        if name is None and (command := _SLASH_COMMAND.match(prompt)) and command[1] in task.skill_names:
            name, prompt = task.skill_names[command[1]], prompt[command.end() :]
        if name is None:
            return prompt
        name = next((skill.stated_name for skill in task.skills if skill.name == name), name)
        return "\n\n".join(
            filter(None, (f"First load the {name} skill with the {self.skill} tool, and follow it.", prompt))
        )

    def _loads(self, call: ToolCall, task: Task) -> list[Load]:
        if call.end == "failed":
            return []
        done = call.end == "done"
        if call.tool == self.skill:
            name = call.arguments.get("name")
            if not isinstance(name, str) or not (done or name in task.skill_names):
                return []
            return [Load(task.skill_names.get(name, name), "skill_tool" if done else "attempted")]
        names: Iterable[str | None] = ()
        if call.tool == self.read:
            names = [skill_at(str(call.arguments.get("file_path") or call.arguments.get("filePath")), task)]
        elif call.tool == self.shell:
            command = str(call.arguments.get("command"))
            names = skills_printed(command, call.output, task.skills) if done else _skills_catted(command, task)
        return [Load(name, "file_read" if done else "attempted") for name in names if name]


def loading_from(folder: str, call: ToolCall, task: Task) -> ToolCall:
    """A call of the skill tool, made to name the staged skill in the `folder` that the client says it loaded.

    That tells skills of one name apart, for a client that puts no plugin's name in front.
    """
    name = skill_at(f"{folder}/{SKILL_FILE}", task)
    return replace(call, arguments={"name": name}) if name else call


def _argument(arguments: object, names: Iterable[str]) -> str:
    """The first of these arguments that is a text."""
    values = map(arguments.get, names) if isinstance(arguments, Mapping) else ()
    return next((value for value in values if value and isinstance(value, str)), "")


def _canonical(path: Path) -> str:
    return os.path.normcase(path.resolve())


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
