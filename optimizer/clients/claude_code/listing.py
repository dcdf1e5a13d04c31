"""Reads the skill listing in a request of Claude Code, and explains what it leaves out."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from optimizer.clients.claude_code import LISTING_HEADING, TRAPS
from optimizer.clients.claude_code.settings import BUDGET_VARIABLE
from optimizer.clients.listings import bullet_entries, explained_listing, status_of
from optimizer.clients.protocol import Cause, Listing, StagedSkill
from optimizer.clients.settings import SettingsTable, strings_in
from optimizer.skills.read import load_skill

_BUDGET_STEP = 1000
_MANUAL_ONLY = (
    "`disable-model-invocation` hides the skill from the model.",
    "Remove that field if the model should choose the skill.",
)
_WAITS_FOR_FILE = (
    "`paths` hides the skill until the agent has read a matching file.",
    "Remove `paths` if the description alone should load the skill.",
)
_NOT_LOADED = ("Claude Code did not load the skill.", "Run `optimize-description lint` on it.")
_NOT_LOADED_FROM_PLUGIN = (
    "Claude Code did not load the skill from its plugin.",
    "Run `claude plugin validate` on the plugin, and `optimize-description lint` on the skill.",
)
_MISREAD = (
    "Claude Code reads the frontmatter differently, and shows other text.",
    "Put `---` on the first line and quote the description; `optimize-description lint --fix` does both.",
)


def read_listing(
    request: Mapping[str, Any], skills: Sequence[StagedSkill], preferences: SettingsTable
) -> Listing | None:
    """`preferences` are those of the session that sent the request."""
    if not request.get("tools"):
        return None
    texts = strings_in([request.get("messages"), request.get("system")])
    after = next((text.partition(LISTING_HEADING)[2] for text in texts if LISTING_HEADING in text), "")
    block = _listing_part(after.lstrip("\n"), skills)
    entries = _entries(block, skills)
    bare = (skill for skill in skills if status_of(entries.get(skill.name), skill.description) == "name_only")
    needed = len(block) + sum(len(skill.description) + 2 for skill in bare)

    def cause_of(skill: StagedSkill) -> Cause:
        return _overridden(skill, preferences) or _explain(skill, entries.get(skill.name), needed, preferences)

    return explained_listing(entries, len(block), skills, cause_of)


def _listing_part(text: str, skills: Sequence[StagedSkill]) -> str:
    """The part of the text that is the listing. It ends at the first blank line that is not inside a description."""
    text = text.partition("\n</system-reminder>")[0]
    for gap in re.finditer(r"\n\n+(?!- |\n)", text):
        following = text[gap.end() :].partition("\n")[0].strip().rstrip("…")
        if not any(following in skill.description for skill in skills):
            return text[: gap.start()]
    return text


def _entries(block: str, skills: Sequence[StagedSkill]) -> dict[str, str]:
    """A loose skill is listed by its folder. A plugin's has its prefix, so its bare name is some other entry's."""
    listed = {name: skill for skill in skills if skill.plugin for name in skill.spellings if ":" in name}
    listed |= {skill.spellings[0]: skill for skill in skills}
    taken = {skill.name for skill in skills}
    shown = bullet_entries(block, [replace(skill, name=name) for name, skill in listed.items()])
    return {
        listed[name].name if name in listed else f"/{name}" if name in taken else name: text
        for name, text in shown.items()
    }


def _overridden(skill: StagedSkill, preferences: SettingsTable) -> Cause | None:
    """`skillOverrides` goes by a skill's folder, and has no effect on the skills of a plugin."""
    name = skill.path.parent.name
    value = preferences.get("skillOverrides", {}).get(name, "on")
    if skill.plugin or value == "on":
        return None
    return (
        f'`skillOverrides` in your own or the project\'s Claude Code settings sets {name} to "{value}".',
        'Remove that entry, or set it to "on".',
    )


def _explain(skill: StagedSkill, shown: str | None, needed: int, preferences: SettingsTable) -> Cause:
    if shown is None:
        return _why_absent(skill)
    if not shown:
        return _over_budget(needed, preferences)
    if not shown.endswith("…"):
        return _MISREAD
    cause, cure = f"cuts this entry at {len(shown):,} characters", "Shorten the description, and put what matters first"
    if "skillListingMaxDescChars" in preferences:
        return f"Claude Code {cause}, as `skillListingMaxDescChars` tells it to.", f"{cure}. Or raise that setting."
    return f"Claude Code {cause}.", f"{cure}."


def _why_absent(skill: StagedSkill) -> Cause:
    fields = load_skill(skill.path).fields
    if TRAPS.hiding_flag(fields):
        return _MANUAL_ONLY
    if TRAPS.hiding_patterns(fields, in_plugin=bool(skill.plugin)):
        return _WAITS_FOR_FILE
    return _NOT_LOADED_FROM_PLUGIN if skill.plugin else _NOT_LOADED


def _over_budget(needed: int, preferences: SettingsTable) -> Cause:
    budget = "Claude Code's budget for this model"
    if chars := preferences.get("env", {}).get(BUDGET_VARIABLE):
        budget = f"the budget of {chars} characters that {BUDGET_VARIABLE} sets"
    elif fraction := preferences.get("skillListingBudgetFraction"):
        budget = f"the budget that `skillListingBudgetFraction` sets, {fraction:g} of the model's context"
    enough = (needed * 11 // 10 // _BUDGET_STEP + 1) * _BUDGET_STEP
    return (
        f"The listing is over {budget}, so some skills are listed by name alone. Those that you use most, by "
        "`skillUsage` in .claude.json, keep their descriptions.",
        "Install fewer skills, shorten their descriptions, or use a model with a larger context. Or set "
        f"{BUDGET_VARIABLE}={enough} for daily use; --client-option listing_budget={enough} tries that.",
    )
