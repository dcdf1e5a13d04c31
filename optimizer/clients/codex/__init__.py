"""OpenAI's Codex CLI."""

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import Traps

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
    plugin_manifests=(".codex-plugin/plugin.json",),
    instruction_files=("AGENTS.md", "AGENTS.override.md"),
    traps=Traps(
        client="codex",
        product="Codex",
        fails_on=lambda value: value.wrapped or value.in_quotes or value.first_line.startswith("*"),
        refuses_bom=True,
        refuses_repeated=lambda key: key in ("name", "description", "metadata"),
        strict_types={"metadata": dict},
        cuts_at=1024,
        hiding_files={"agents/openai.yaml": ("policy", "allow_implicit_invocation")},
    ),
)
