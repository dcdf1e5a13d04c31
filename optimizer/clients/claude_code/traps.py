"""What makes Claude Code skip, hide or misread a skill."""

import re

from optimizer.skills.lint.traps import Spelling, Traps


def _fails_on(value: Spelling) -> bool:
    """Whether Claude Code fails on a value that is not valid YAML.

    Its fallback reads only one unquoted line, under a top-level key that has no digit or dot.
    """
    odd_key = value.nested or re.search(r"[\d.]", value.key) is not None
    return value.wrapped or odd_key or (value.in_quotes and not value.has_json_escapes)


TRAPS = Traps(
    client="claude-code",
    product="Claude Code",
    fails_on=_fails_on,
    lists_unread_skills=True,
    ends_at_any_dashes=True,
    lists_by_folder=True,
    cuts_at=1536,
    own_fields=(
        *("when_to_use", "argument-hint", "arguments", "disable-model-invocation", "user-invocable"),
        *("disallowed-tools", "model", "effort", "context", "agent", "hooks", "paths", "shell", "version"),
    ),
    hiding_flags=("disable-model-invocation",),
    hiding_fields={"paths": "until the agent reads a file that matches"},
)
