"""OpenCode, and what is known of it without starting it."""

import re

from optimizer.clients.facts import CliFacts
from optimizer.skills.lint.traps import FolderSearch, Spelling, Traps


def _fails_on(value: Spelling) -> bool:
    """Whether OpenCode fails on a value that is not valid YAML.

    Its fallback reads only an unquoted value that holds a colon, under a top-level key that has no hyphen.
    """
    simple_key = value.key.isidentifier() and not value.nested
    return not value.has_json_escapes and not (simple_key and re.match(r"[^'\"\[].*:", value.first_line))


_TRAPS = Traps(
    client="opencode",
    product="OpenCode",
    fails_on=_fails_on,
    refuses_repeated=lambda key: True,
    needs_name=True,
    bundled_skills=("customize-opencode",),
    search=FolderSearch(skips_folder=lambda name: name.startswith(".")),
)
"""What makes it skip, hide or misread a skill."""

FACTS = CliFacts(
    executable="opencode",
    npm_package="opencode-ai",
    settings_names=(".opencode", "opencode.json", "opencode.jsonc", ".agents", ".claude"),
    skill_folders=(".opencode/skills", ".opencode/skill", "opencode/skills", "opencode/skill"),
    instruction_files=("AGENTS.md", "CLAUDE.md", "CONTEXT.md"),
    instructions_need_project=True,
    traps=_TRAPS,
)
