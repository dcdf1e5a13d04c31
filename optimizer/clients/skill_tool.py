"""What Gemini CLI and OpenCode share: an `<available_skills>` listing, and a tool that loads a skill by name."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from optimizer.clients.events import Action, Event, Load
from optimizer.clients.listings import status_of, xml_entries
from optimizer.clients.protocol import Listing, StagedSkill, Task
from optimizer.clients.reads import skill_at, skills_printed
from optimizer.clients.traces import main_argument

CallEnd = Literal["done", "refused", "failed"]
Cause = tuple[str, str]

_LISTING = re.compile(r"^<available_skills>$.*^</available_skills>$", re.DOTALL | re.MULTILINE)
_LINT = "Run `optimize-description lint` on the skill."
_UNREADABLE = ("The client could not read the skill's frontmatter, or found no name in it.", _LINT)
_MISREAD = ("The client sets no length limit, but it reads this frontmatter differently.", _LINT)


@dataclass(frozen=True)
class Call:
    """A tool call that has ended."""

    tool: str
    arguments: Mapping[str, Any]
    end: CallEnd
    output: str = ""


@dataclass(frozen=True)
class Tools:
    """A client's names for the tools that can load a skill."""

    skill: str
    read: str
    shell: str

    def events_of(self, call: Call, task: Task) -> list[Event]:
        return [*self._loads(call, task)] or [Action(call.tool, main_argument(call.arguments))]

    def invoking(self, task: Task) -> str:
        """The prompt, with a request for the skill that the task invokes. Neither client has an event for a command."""
        if task.invoke is None:
            return task.prompt
        return f"First load the {task.invoke} skill with the {self.skill} tool, and follow it.\n\n{task.prompt}"

    def _loads(self, call: Call, task: Task) -> list[Load]:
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


def listing_in(prompt: str, skills: Sequence[StagedSkill], why_hidden: Callable[[str], Cause | None]) -> Listing:
    """The listing in a system prompt. `why_hidden` gives the setting, if any, that keeps a name out of it."""
    found = _LISTING.search(prompt)
    text = found[0] if found else ""
    entries = xml_entries(text)
    statuses = {skill.name: status_of(entries.get(skill.name), skill.description) for skill in skills}
    causes = {
        name: why_hidden(name) or _UNREADABLE if status == "absent" else _MISREAD
        for name, status in statuses.items()
        if status != "full"
    }
    return Listing(entries, len(text), causes)


def _skills_catted(command: str, task: Task) -> list[str | None]:
    """A refused command has no output to judge by, so only a plain `cat FILE` counts as an attempt."""
    try:
        program, *paths = shlex.split(command)
    except ValueError:
        return []
    plain = program == "cat" and not any(mark in command for mark in "|<>;&")
    return [skill_at(path, task) for path in paths] if plain else []
