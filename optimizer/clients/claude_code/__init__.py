"""Anthropic's Claude Code."""

from optimizer.clients.claude_code.traps import TRAPS
from optimizer.clients.facts import CliFacts

LISTING_HEADING = "The following skills are available for use with the Skill tool:"


FACTS = CliFacts(
    executable="claude",
    npm_package="@anthropic-ai/claude-code",
    settings_names=(".claude", ".mcp.json"),
    harmless_options=("effort", "listing_budget"),
    skill_folders=(".claude/skills",),
    plugin_manifests=(".claude-plugin/plugin.json",),
    instruction_files=("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/rules/*.md"),
    instructions_need_project=True,
    traps=TRAPS,
)
