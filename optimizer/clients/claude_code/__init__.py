"""Anthropic's Claude Code, and what is known of it without starting it."""

import re

from optimizer.clients.claude_code.inline_shell import items_in, refused_commands
from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import Approval, Fields, FolderSearch, ManifestRules, Spelling, Traps

LISTING_HEADING = "The following skills are available for use with the Skill tool:"

_BUNDLED_SKILLS = (
    "batch code-review dataviz debug deep-research doctor fewer-permission-prompts init keybindings-help "
    "loop plugin-authoring run run-skill-generator security-review simplify update-config verify"
)
_BUILTIN_COMMANDS = (
    "add-dir agents auto-mode-setup autocompact branch btw clear color compact config context copy cost diff effort "
    "exit export fast feedback focus fork goal heapdump help hooks ide insights list-agents login logout mcp memory "
    "model output-style permissions plan plugin recap release-notes reload-plugins reload-skills rename resume review "
    "rewind sandbox schedule skills stats status tasks team-onboarding theme upgrade usage"
)


def _fails_on(value: Spelling) -> bool:
    """Whether Claude Code fails on a value that is not valid YAML.

    Its fallback reads only one unquoted line, under a top-level key that has no digit or dot.
    """
    odd_key = value.nested or re.search(r"[\d.]", value.key) is not None
    return value.wrapped or odd_key or (value.in_quotes and not value.has_json_escapes)


def _read_paths(value: object) -> tuple[str, ...]:
    """The patterns in `paths`, or none where each is `**`. Commas outside braces separate them."""
    patterns = tuple(_patterns_in(value))
    return patterns if any(pattern.removesuffix("/**") not in ("", "**") for pattern in patterns) else ()


def _patterns_in(value: object) -> list[str]:
    if isinstance(value, list):
        return [pattern for item in value for pattern in _patterns_in(item)]
    parts = re.findall(r"(?:\{[^{}]*\}|[^,])+", value) if isinstance(value, str) else []
    return [part.strip() for part in parts if part.strip()]


def _needing_approval(fields: Fields) -> list[str]:
    """The fields that change what the agent may do. An empty one changes nothing."""
    keys = [key for key in ("allowed-tools", "disallowed-tools") if items_in(fields.get(key))]
    hooks = fields.get("hooks")
    has_hooks = isinstance(hooks, dict) and any(each and isinstance(each, list) for each in hooks.values())
    return [*keys, "hooks"] if has_hooks else keys


TRAPS = Traps(
    client="claude-code",
    product="Claude Code",
    fails_on=_fails_on,
    lists_unread_skills=True,
    ends_at_any_dashes=True,
    lists_by_folder=True,
    cuts_at=1536,
    own_fields=(
        *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
        *("disallowed-tools", "model", "effort", "context", "agent", "background", "hooks", "paths", "shell"),
        "version",
    ),
    hiding_flags=("disable-model-invocation",),
    is_true=lambda value: str(value).strip().lower() in ("true", "yes", "on", "1", "1.0"),
    read_paths=_read_paths,
    approval=Approval(_needing_approval, headless="claude -p", how_to_give="pass --allowedTools Skill"),
    refused_commands=refused_commands,
    bundled_skills=frozenset(_BUNDLED_SKILLS.split()),
    reserved_names=("claude-api", "workflow-authoring"),
    builtin_commands=frozenset(_BUILTIN_COMMANDS.split()),
    search=FolderSearch(depth=1, declared="adds"),
    own_manifests=(".claude-plugin/plugin.json",),
    manifest_rules=ManifestRules(needs=("name",)),
)
"""What makes it skip, hide or misread a skill."""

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
