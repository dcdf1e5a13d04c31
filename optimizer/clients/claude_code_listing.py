"""Reads Claude Code's skill listing from a request, and explains what is missing from it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from optimizer.clients.claude_code_user import BUDGET_VARIABLE
from optimizer.clients.listings import bullet_entries, status_of, strings_in
from optimizer.clients.protocol import Listing, StagedSkill
from optimizer.skills.read import load_skill

HEADING = "The following skills are available for use with the Skill tool:"

_BUDGET_STEP = 1000
_HIDING_FIELDS = {
    "disable-model-invocation": (
        "`disable-model-invocation` hides the skill from the model.",
        "Remove that field if the model should choose the skill.",
    ),
    "paths": (
        "`paths` hides the skill until the agent has read a matching file.",
        "Remove `paths` if the description alone should load the skill.",
    ),
}
_NOT_LOADED = ("Claude Code did not load the skill.", "Run `optimize-description lint` on it.")
_MISREAD = (
    "Claude Code reads the frontmatter differently, and shows other text.",
    "Put `---` on the first line and quote the description; `optimize-description lint --fix` does both.",
)


def read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
    if not request.get("tools"):
        return None
    texts = strings_in([request.get("messages"), request.get("system")])
    after = next((text.partition(HEADING)[2] for text in texts if HEADING in text), "")
    block = _listing_part(after.lstrip("\n"), skills)
    real_names = {skill.path.parent.name: skill.name for skill in skills}
    entries = {real_names.get(name, name): shown for name, shown in bullet_entries(block, skills).items()}
    statuses = {skill: status_of(entries.get(skill.name), skill.description) for skill in skills}
    needed = len(block) + sum(len(skill.description) + 2 for skill in skills if statuses[skill] == "name_only")
    causes = {
        skill.name: _explain(skill, entries.get(skill.name), needed) for skill in skills if statuses[skill] != "full"
    }
    return Listing(entries, len(block), causes)


def _listing_part(text: str, skills: Sequence[StagedSkill]) -> str:
    """The listing ends at the first blank line that is not inside a description."""
    text = text.partition("\n</system-reminder>")[0]
    for gap in re.finditer(r"\n\n+(?!- |\n)", text):
        following = text[gap.end() :].partition("\n")[0].strip().rstrip("…")
        if not any(following in skill.description for skill in skills):
            return text[: gap.start()]
    return text


def _explain(skill: StagedSkill, shown: str | None, needed: int) -> tuple[str, str]:
    if shown is None:
        fields = load_skill(skill.path).fields
        return next((why for field, why in _HIDING_FIELDS.items() if fields.get(field)), _NOT_LOADED)
    if not shown:
        budget = (needed * 11 // 10 // _BUDGET_STEP + 1) * _BUDGET_STEP
        return (
            "The listing is over Claude Code's budget for this model, so some skills are listed by name alone.",
            "Install fewer skills, shorten their descriptions, or use a model with a larger context. Or set "
            f"{BUDGET_VARIABLE}={budget} for daily use; --client-option listing_budget={budget} tries that.",
        )
    if shown.endswith("…"):
        return (
            f"Claude Code cuts this entry at {len(shown):,} characters.",
            "Shorten the description, and put what matters first.",
        )
    return _MISREAD
