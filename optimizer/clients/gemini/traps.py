"""What makes Gemini CLI skip, hide or misread a skill."""

from optimizer.skills.lint.traps import FolderSearch, ManifestRules, Traps

TRAPS = Traps(
    client="gemini",
    product="Gemini CLI",
    needs_name=True,
    bundled_skills=("antigravity-support", "skill-creator"),
    search=FolderSearch(depth=1, skips_folder=lambda name: name.startswith(".")),
    own_manifests=("gemini-extension.json",),
    manifest_rules=ManifestRules(needs=("name", "version"), refuses_bom=True),
)
