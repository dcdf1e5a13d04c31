"""Reads the list of skills that Codex shows its model, and explains what it leaves out."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from optimizer.clients.codex import FACTS
from optimizer.clients.codex.plugins import staged_names
from optimizer.clients.listings import explained_listing
from optimizer.clients.protocol import Cause, Listing, StagedSkill
from optimizer.clients.settings import strings_in
from optimizer.skills.lint.loading import hiding_files
from optimizer.skills.model import MAX_DESCRIPTION_CHARS

_ENTRY = re.compile(r"^- (.+?): (?:(.*) )?\(file: .*\)$", re.MULTILINE)
_PROMISES_DESCRIPTIONS = re.compile(r"Each entry includes [^.]*\bdescription")

_OMITTED = (
    "Codex lists skills by name and path alone, unless it is told otherwise.",
    "Pass --client-option features.omit_skill_descriptions=false. For daily use, set omit_skill_descriptions = false "
    "under [features] in Codex's config.toml.",
)
_CROWDED = (
    "The catalog is over Codex's listing budget, about 2% of the model's context. It cuts the longest descriptions "
    "first, and then leaves skills out.",
    "Install fewer skills, put the key words first, or raise the budget with "
    "--client-option skills.max_context_tokens=10000.",
)
_TOO_LONG = (f"Codex cuts a description at {MAX_DESCRIPTION_CHARS:,} characters.", "Shorten the description.")
_ON_REQUEST = (
    "The skill's agents/openai.yaml sets allow_implicit_invocation: false, so Codex offers it only as $name.",
    "Remove that setting.",
)
_NO_LISTING = (
    "Codex lists no skills at all.",
    "Remove include_instructions = false under [skills] in your own or the project's .codex/config.toml.",
)
_SKIPPED = (
    "Codex did not load the skill, or [[skills.config]] in its config.toml disables it.",
    "Run `optimize-description lint` on the skill, and check that setting. A plugin's manifest that has `skills` must "
    "name the skill's folder there.",
)


def split_listing(text: str) -> tuple[str, str] | None:
    """The text before the list, and the list, if this text holds one."""
    before, heading, rest = text.partition("### Available skills\n")
    listing = f"\n{rest}".partition("\n### ")[0].partition("</skills_instructions>")[0]
    return (before, listing) if heading else None


def listed_entries(listing: str) -> dict[str, str]:
    return dict(_ENTRY.findall(listing))


def read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
    if "input" not in request:
        return None
    block = next(filter(None, map(split_listing, strings_in(request["input"]))), None)
    if block is None:
        return Listing({}, 0, {skill.name: _ON_REQUEST if _is_explicit(skill) else _NO_LISTING for skill in skills})
    introduction, listing = block
    entries = _entries(listed_entries(listing), skills)
    omitted = not any(entries.values()) and not _PROMISES_DESCRIPTIONS.search(introduction)
    return explained_listing(entries, len(listing.strip()), skills, lambda skill: _cause(skill, entries, omitted))


def _entries(listed: Mapping[str, str], skills: Sequence[StagedSkill]) -> dict[str, str]:
    """The entries by their keys in a `Listing`. A bundled skill gives its key up to a plugin's skill of that name."""
    keys = {skill.name: f"{skill.name} (bundled)" for skill in skills} | staged_names(listed, skills)
    return {keys.get(name, name): shown for name, shown in listed.items()}


def _cause(skill: StagedSkill, entries: Mapping[str, str], omitted: bool) -> Cause:
    shown = entries.get(skill.name)
    if shown is None and _is_explicit(skill):
        return _ON_REQUEST
    if shown is None:
        # Skills are left out only once every description has gone.
        return _SKIPPED if omitted or any(entries.values()) else _CROWDED
    if omitted:
        return _OMITTED
    return _TOO_LONG if len(shown) >= MAX_DESCRIPTION_CHARS else _CROWDED


def _is_explicit(skill: StagedSkill) -> bool:
    """Whether the skill's own settings let it load only when the user names it."""
    return bool(hiding_files(skill.path.parent, FACTS.traps))
