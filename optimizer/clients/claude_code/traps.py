"""What makes Claude Code skip, hide or misread a skill."""

import re

from optimizer.skills.lint.traps import Spelling, Traps


def _fails_on(value: Spelling) -> bool:
    """Whether Claude Code fails on a value that is not valid YAML.

    Its fallback reads only one unquoted line, under a top-level key that has no digit or dot.
    """
    odd_key = value.nested or re.search(r"[\d.]", value.key) is not None
    return value.wrapped or odd_key or (value.in_quotes and not value.has_json_escapes)


def _read_paths(value: object) -> tuple[str, ...]:
    """The patterns in `paths`, or none where each is `**`. Commas outside braces separate them."""
    patterns = tuple(_patterns_in(value))
    return patterns if any(pattern.removesuffix("/**") not in ("", "**") for pattern in patterns) else ()


def _patterns_in(value: object) -> list[str]:
    if isinstance(value, list):
        return [pattern for item in value for pattern in _patterns_in(item)]
    parts = re.findall(r"(?:\{[^{}]*\}|[^,])+", value) if isinstance(value, str) else []
    return [part.strip() for part in parts if part.strip()]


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
    is_true=lambda value: str(value).strip().lower() in ("true", "yes", "on", "1", "1.0"),
    read_paths=_read_paths,
)
