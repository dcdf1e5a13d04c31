"""OpenAI's Codex CLI."""

from optimizer.clients.codex.traps import TRAPS
from optimizer.clients.facts import CliFacts

FACTS = CliFacts(
    executable="codex",
    npm_package="@openai/codex",
    settings_names=(".codex", ".agents"),
    harmless_options=(
        "model_reasoning_effort",
        "model_context_window",
        "features.omit_skill_descriptions",
        "skills.max_context_tokens",
    ),
    skill_folders=(".codex/skills", ".agents/skills"),
    personal_skills="home/.agents/skills",
    plugin_manifests=(
        "plugin.json",
        ".codex-plugin/plugin.json",
        ".claude-plugin/plugin.json",
        ".cursor-plugin/plugin.json",
    ),
    instruction_files=("AGENTS.md", "AGENTS.override.md"),
    traps=TRAPS,
)
