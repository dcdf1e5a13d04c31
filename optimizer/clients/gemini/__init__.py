"""Google's Gemini CLI, and what is known of it without starting it."""

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import FolderSearch, ManifestRules, Traps

_TRAPS = Traps(
    client="gemini",
    product="Gemini CLI",
    needs_name=True,
    bundled_skills=("antigravity-support", "skill-creator"),
    search=FolderSearch(depth=1, skips_folder=lambda name: name.startswith(".")),
    own_manifests=("gemini-extension.json",),
    manifest_rules=ManifestRules(needs=("name", "version"), refuses_bom=True),
)
"""What makes it skip, hide or misread a skill."""

FACTS = CliFacts(
    executable="gemini",
    npm_package="@google/gemini-cli",
    settings_names=(".gemini", ".agents"),
    skill_folders=(".gemini/skills", ".agents/skills"),
    plugin_manifests=("gemini-extension.json",),
    instruction_files=("GEMINI.md",),
    traps=_TRAPS,
)
