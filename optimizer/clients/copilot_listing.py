"""What Copilot CLI shows the model of each skill, and why."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

from optimizer.clients.listings import status_of, strings_in, xml_entries
from optimizer.clients.protocol import Listing, StagedSkill
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.read import load_skill

BUDGET_VARIABLE = "SKILL_CHAR_BUDGET"

# The tag is also mentioned in running text, so it must start a line.
_BLOCK = re.compile(r"^<available_skills>\n(.*?)</available_skills>", re.DOTALL | re.MULTILINE)
_NAMES_ALONE = re.compile(r"^Additional skills available[^:\n]*: (.*)\s*\Z", re.MULTILINE)

_CROWDED = (
    "The catalog is over Copilot CLI's listing budget. Skills keep their descriptions in the order of their names "
    "until it is spent.",
    f"Install fewer skills, shorten the others' descriptions, or pass --client-option {BUDGET_VARIABLE}=30000. For "
    "daily use, set that as an environment variable.",
)
_TOO_LONG = (
    f"Copilot CLI skips a skill whose description is over {MAX_DESCRIPTION_CHARS:,} characters.",
    "Shorten the description.",
)
_HIDDEN = ("The skill sets disable-model-invocation: true, which hides it from the model.", "Remove that field.")
_SKIPPED = ("Copilot CLI did not load the skill.", "Run `optimize-description lint` on it, and mend what that finds.")


def read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
    if not request.get("tools"):
        return None
    block = next((found[1] for found in map(_BLOCK.search, strings_in(dict(request))) if found), "")
    rest = _NAMES_ALONE.search(block)
    entries = xml_entries(block) | dict.fromkeys(html.unescape(rest[1]).split(", ") if rest else (), "")
    causes = {
        skill.name: _CROWDED if skill.name in entries else _why_absent(skill)
        for skill in skills
        if status_of(entries.get(skill.name), skill.description) != "full"
    }
    return Listing(entries, len(block.strip()), causes)


def _why_absent(skill: StagedSkill) -> tuple[str, str]:
    if len(skill.description) > MAX_DESCRIPTION_CHARS:
        return _TOO_LONG
    hidden = skill.path.is_file() and load_skill(skill.path).fields.get("disable-model-invocation") is True
    return _HIDDEN if hidden else _SKIPPED
