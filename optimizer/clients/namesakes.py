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


def listing_by_place(
    prompt: str, skills: Sequence[StagedSkill], why_hidden: Callable[[StagedSkill], Cause | None]
) -> Listing:
    """The `<available_skills>` listing in a prompt, with each staged skill under its name in the set-up."""
    by_path = {str(skill.path): skill for skill in skills}
    by_name = {skill.name: skill for skill in skills}
    stated = Counter(skill.stated_name for skill in skills)

    def renamed(entry: re.Match[str]) -> str:
        skill = by_path.get(html.unescape(entry["path"]))
        return f"<name>{skill.name}{entry['rest']}" if skill and skill.name != skill.stated_name else entry[0]

    def cause(name: str) -> Cause | None:
        return why_hidden(by_name[name]) or (_DISPLACED if stated[by_name[name].stated_name] > 1 else None)

    return listing_in(_ENTRY.sub(renamed, prompt), skills, cause)


def loading_from(folder: str, call: ToolCall, task: Task) -> ToolCall:
    """A call of the skill tool, made to name the staged skill in the `folder` that the client says it loaded."""
    name = skill_at(f"{folder}/{SKILL_FILE}", task)
    return replace(call, arguments={"name": name}) if name else call
