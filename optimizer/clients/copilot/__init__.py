"""GitHub Copilot CLI."""

from optimizer.clients.copilot.traps import TRAPS
from optimizer.clients.facts import CliFacts

BUDGET_VARIABLE = "SKILL_CHAR_BUDGET"

FACTS = CliFacts(
    executable="copilot",
    npm_package="@github/copilot",
    settings_names=(".copilot", ".agents", ".claude", ".mcp.json"),
    settings_paths=tuple(
        f".github/{name}" for name in ("skills", "hooks", "agents", "copilot", "extensions", "mcp.json", "lsp.json")
    ),
    harmless_options=(BUDGET_VARIABLE,),
    skill_folders=(".github/skills", ".copilot/skills"),
    personal_skills="copilot/skills",
    plugin_manifests=(".plugin/plugin.json", "plugin.json", ".github/plugin/plugin.json", ".claude-plugin/plugin.json"),
    instruction_files=(
        *("AGENTS.md", "CLAUDE.md", "GEMINI.md"),
        *(".github/copilot-instructions.md", "*.instructions.md", ".claude/rules/*.md"),
    ),
    instructions_need_project=True,
    traps=TRAPS,
)
