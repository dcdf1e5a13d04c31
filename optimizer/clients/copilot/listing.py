"""Reads the list of skills that Copilot CLI shows its model, and explains what it leaves out."""

import html
import re
from collections.abc import Mapping, Sequence
from typing import Any

from optimizer.clients.copilot import BUDGET_VARIABLE, FACTS
from optimizer.clients.listings import explained_listing, xml_entries
from optimizer.clients.protocol import Cause, Listing, StagedSkill, names_by_spelling
from optimizer.clients.settings import strings_in
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.read import load_skill

# The tag is also mentioned in running text, so it must start a line.
_BLOCK = re.compile(r"^<available_skills>\n(.*?)</available_skills>", re.DOTALL | re.MULTILINE)
_NAMES_ALONE = re.compile(r"^Additional skills available[^:\n]*: (.*)\s*\Z", re.MULTILINE)

_CROWDED = (
    "The catalog is over Copilot CLI's listing budget. The project's skills come first, then the others, each by "
    "name. They keep their descriptions until it is spent.",
    f"Install fewer skills, shorten the others' descriptions, or pass --client-option {BUDGET_VARIABLE}=30000. For "
    "daily use, set that as an environment variable.",
)
_TOO_LONG = (
    f"Copilot CLI skips a skill whose description is over {MAX_DESCRIPTION_CHARS:,} characters.",
    "Shorten the description.",
)
_HIDDEN = ("The skill sets disable-model-invocation: true, which hides it from the model.", "Remove that field.")
_DISABLED = ("disabledSkills in Copilot CLI's settings.json hides the skill.", "Take its name off that list.")
_SKIPPED = (
    "Copilot CLI did not load the skill.",
    "Run `optimize-description lint` on it, and fix what that finds. A plugin's manifest that has `skills` must name "
    "the skill's folder there.",
)


def listing_text(prompt: str) -> str:
    """The list in a prompt, which is empty where there is none."""
    start = prompt.find("<available_skills>\n")  # This is far quicker than the pattern's own search.
    block = _BLOCK.search(prompt, start) if start >= 0 else None
    return block[1] if block else ""


def listed_entries(listing: str) -> dict[str, str]:
    rest = _NAMES_ALONE.search(listing)
    return xml_entries(listing) | dict.fromkeys(html.unescape(rest[1]).split(", ") if rest else (), "")


def read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill], disabled: Sequence[str]) -> Listing | None:
    if not request.get("tools"):
        return None
    block = next(filter(None, map(listing_text, strings_in(dict(request)))), "")
    names = names_by_spelling(skills)
    entries = {names.get(name, name): shown for name, shown in listed_entries(block).items()}

    def cause_of(skill: StagedSkill) -> Cause:
        return _CROWDED if skill.name in entries else _why_absent(skill, disabled)

    return explained_listing(entries, len(block.strip()), skills, cause_of)


def _why_absent(skill: StagedSkill, disabled: Sequence[str]) -> Cause:
    if any(spelling in disabled for spelling in skill.spellings):
        return _DISABLED
    if len(skill.description) > MAX_DESCRIPTION_CHARS:
        return _TOO_LONG
    return _HIDDEN if is_hidden(skill) else _SKIPPED


def is_hidden(skill: StagedSkill) -> bool:
    return skill.path.is_file() and FACTS.traps.hiding_flag(load_skill(skill.path).fields) is not None
