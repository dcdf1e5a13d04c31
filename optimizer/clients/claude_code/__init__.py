"""Anthropic's Claude Code."""

import re

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import Spelling, Traps

LISTING_HEADING = "The following skills are available for use with the Skill tool:"


def _fails_on(value: Spelling) -> bool:
    """Whether Claude Code fails on a value that is not valid YAML.

    Its fallback reads only one unquoted line, under a top-level key that has no digit or dot.
    """
    odd_key = value.nested or re.search(r"[\d.]", value.key) is not None
    return value.wrapped or odd_key or (value.in_quotes and not value.has_json_escapes)


FACTS = CliFacts(
    executable="claude",
    npm_package="@anthropic-ai/claude-code",
    settings_names=(".claude", ".mcp.json"),
    harmless_options=("effort", "listing_budget"),
    skill_folders=(".claude/skills",),
    plugin_manifests=(".claude-plugin/plugin.json",),
    instruction_files=("CLAUDE.md", "CLAUDE.local.md", ".claude/rules/*.md"),
    instructions_need_project=True,
    traps=Traps(
        client="claude-code",
        product="Claude Code",
        fails_on=_fails_on,
        lists_unread_skills=True,
        ends_at_any_dashes=True,
        lists_by_folder=True,
        cuts_at=1536,
        own_fields=(
            *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
            *("disallowed-tools", "model", "effort", "context", "agent", "hooks", "paths", "shell", "version"),
        ),
        hiding_flags=("disable-model-invocation",),
        hiding_fields={"paths": "until the agent reads a file that matches"},
    ),
)
