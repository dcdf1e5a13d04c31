"""Google's Gemini CLI."""

from optimizer.clients.facts import CliFacts
from optimizer.clients.gemini.traps import TRAPS

FACTS = CliFacts(
    executable="gemini",
    npm_package="@google/gemini-cli",
    settings_names=(".gemini", ".agents"),
    skill_folders=(".gemini/skills", ".agents/skills"),
    plugin_manifests=("gemini-extension.json",),
    instruction_files=("GEMINI.md",),
    traps=TRAPS,
)
