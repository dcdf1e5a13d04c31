"""OpenAI's Codex CLI, and what is known of it without starting it."""

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import FolderSearch, ManifestRules, Traps

_TRAPS = Traps(
    client="codex",
    product="Codex",
    fails_on=lambda value: value.wrapped or value.in_quotes or value.first_line.startswith("*"),
    refuses_bom=True,
    refuses_repeated=lambda key: key in ("name", "description", "metadata"),
    strict_types={"metadata": dict},
    cuts_at=1024,
    hiding_files={"agents/openai.yaml": ("policy", "allow_implicit_invocation")},
    search=FolderSearch(
        depth=6,
        skips_folder=lambda name: name.startswith(".") and name != ".system",  # That one has its bundled skills.
        skips_linked_files=True,
        skips_links_in_plugins=True,
        declared="replaces",
    ),
    own_manifests=(".codex-plugin/plugin.json",),
    manifest_rules=ManifestRules(refuses_bom=True),
)
"""What makes it skip, hide or misread a skill."""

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
    traps=_TRAPS,
)
