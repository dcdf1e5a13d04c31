"""OpenCode."""

from optimizer.clients.facts import CliFacts
from optimizer.clients.opencode.traps import TRAPS

FACTS = CliFacts(
    executable="opencode",
    npm_package="opencode-ai",
    settings_names=(".opencode", "opencode.json", "opencode.jsonc", ".agents", ".claude"),
    skill_folders=(".opencode/skills", ".opencode/skill", "opencode/skills", "opencode/skill"),
    instruction_files=("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
    instructions_need_project=True,
    traps=TRAPS,
)
