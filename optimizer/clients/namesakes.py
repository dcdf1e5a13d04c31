"""Tells skills of one name apart, for a client that puts no plugin's name in front and keeps only one of them.

Such a client says where the skill that it kept lies, both in its listing and when the skill loads.
"""

import html
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from optimizer.clients.listings import Cause, listing_in
from optimizer.clients.protocol import Listing, StagedSkill, Task
from optimizer.clients.traces import ToolCall, skill_at
from optimizer.skills.model import SKILL_FILE

_ENTRY = re.compile(r"<name>[^<]*(?P<rest></name>.*?<location>(?P<path>[^<]*)</location>)", re.DOTALL)
_DISPLACED = (
    "Another installed skill has the same name, and the client lists only one of them.",
    "Rename one of the two skills.",
)


def listing_by_place(prompt: str, skills: Sequence[StagedSkill], why_hidden: Callable[[str], Cause | None]) -> Listing:
    """The `<available_skills>` listing in a prompt, with each staged skill under its name in the set-up."""
    names = {str(skill.path): skill.name for skill in skills}
    own_names = Counter(own_name(skill.name) for skill in skills)

    def renamed(entry: re.Match[str]) -> str:
        name = names.get(html.unescape(entry["path"]), "")
        return f"<name>{name}{entry['rest']}" if name != own_name(name) else entry[0]

    def cause(name: str) -> Cause | None:
        return why_hidden(own_name(name)) or (_DISPLACED if own_names[own_name(name)] > 1 else None)

    return listing_in(_ENTRY.sub(renamed, prompt), skills, cause)


def loading_from(folder: str, call: ToolCall, task: Task) -> ToolCall:
    """A call of the skill tool, made to name the staged skill in the `folder` that the client says it loaded."""
    name = skill_at(f"{folder}/{SKILL_FILE}", task)
    return replace(call, arguments={"name": name}) if name else call


def invoking_by_own_name(task: Task) -> Task:
    """The task, with the skill that it invokes named as the client knows it."""
    return replace(task, invoke=own_name(task.invoke)) if task.invoke else task


def own_name(name: str) -> str:
    """A skill's name without the plugin's name that a set-up may have put in front."""
    return name.rpartition(":")[2]
