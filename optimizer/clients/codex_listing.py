"""What Codex shows the model of each skill, and why."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from optimizer.clients.listings import status_of, strings_in
from optimizer.clients.protocol import Listing, StagedSkill
from optimizer.skills.model import MAX_DESCRIPTION_CHARS

_BLOCK = re.compile(r"^(.*?)### Available skills\n(.*?)(?:^### |</skills_instructions>|\Z)", re.DOTALL | re.MULTILINE)
_ENTRY = re.compile(r"^- (.+?): (?:(.*) )?\(file: .*\)$", re.MULTILINE)
_PROMISES_DESCRIPTIONS = re.compile(r"Each entry includes [^.]*\bdescription")
_EXPLICIT_ONLY = re.compile(r"^\s*allow_implicit_invocation:\s*false\b", re.MULTILINE | re.IGNORECASE)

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
    "Remove include_instructions = false under [skills] in Codex's config.toml.",
)
_SKIPPED = (
    "Codex did not load the skill, or [[skills.config]] in its config.toml disables it.",
    "Run `optimize-description lint` on the skill, and check that setting.",
)


def read_listing(request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
    if "input" not in request:
        return None
    blocks = (_BLOCK.search(text) for text in strings_in(request["input"]) if "### Available skills\n" in text)
    block = next(filter(None, blocks), None)
    if block is None:
        return Listing({}, 0, {skill.name: _ON_REQUEST if _is_explicit(skill) else _NO_LISTING for skill in skills})
    entries = dict(_ENTRY.findall(block[2]))
    omitted = not any(entries.values()) and not _PROMISES_DESCRIPTIONS.search(block[1])
    causes = {
        skill.name: _cause(skill, entries, omitted)
        for skill in skills
        if status_of(entries.get(skill.name), skill.description) != "full"
    }
    return Listing(entries, len(block[2].strip()), causes)


def _cause(skill: StagedSkill, entries: Mapping[str, str], omitted: bool) -> tuple[str, str]:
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
    policy = skill.path.parent / "agents" / "openai.yaml"
    return policy.is_file() and bool(_EXPLICIT_ONLY.search(policy.read_text(encoding="utf-8", errors="replace")))
