"""GitHub Copilot CLI."""

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import Traps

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
    plugin_manifests=(".github/plugin/plugin.json", "plugin.json"),
    instruction_files=("AGENTS.md", ".github/copilot-instructions.md", "*.instructions.md"),
    traps=Traps(
        client="copilot",
        product="Copilot CLI",
        fails_on=lambda value: True,  # It has no fallback for broken YAML.
        refuses_repeated=lambda key: True,
        strict_types={"argument-hint": str, "user-invocable": bool, "disable-model-invocation": bool},
        skips_over=1024,
        hiding_flags=("disable-model-invocation",),
    ),
)
