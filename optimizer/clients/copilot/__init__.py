"""GitHub Copilot CLI, and what is known of it without starting it."""

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import FolderSearch, Traps

BUDGET_VARIABLE = "SKILL_CHAR_BUDGET"


_TRAPS = Traps(
    client="copilot",
    product="Copilot CLI",
    fails_on=lambda value: True,  # It has no fallback for broken YAML.
    refuses_repeated=lambda key: True,
    strict_types={"argument-hint": str, "user-invocable": bool, "disable-model-invocation": bool},
    skips_over=1024,
    hiding_flags=("disable-model-invocation",),
    bundled_skills=("customize-cloud-agent", "github-pr-media"),
    search=FolderSearch(skips_folder=lambda name: name.startswith("."), stops_at_skills=True, declared="replaces"),
    own_manifests=("plugin.json", ".plugin/plugin.json", ".github/plugin/plugin.json"),
)
"""What makes it skip, hide or misread a skill."""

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
    traps=_TRAPS,
)
