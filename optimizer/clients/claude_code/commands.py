"""Defuses commands and subagents without changing how Claude Code lists them."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from optimizer.clients.parts import defused_prompts

_FRONTMATTER = re.compile(r"\A\ufeff?---[ \t]*\r?\n(.*?)^---[ \t]*\r?\n?", re.DOTALL | re.MULTILINE)
_LONGEST_FIRST_LINE = 100


def defused_commands(files: Mapping[str, Path]) -> tuple[dict[str, bytes], list[str]]:
    """As `defused_prompts`, for a project's or a user's commands, which are listed by their first line if need be."""
    texts, unread = defused_prompts(files)
    for name, text in texts.items():
        original = _first_line(files[name].read_text(encoding="utf-8", errors="replace"))
        if original and original != _first_line(text.decode()):
            texts[name] = _with_description(text.decode(), original).encode()
    return texts, unread


def _first_line(text: str) -> str:
    """What stands in for a missing description. Empty where there is a description."""
    front = _FRONTMATTER.match(text)
    if front and re.search(r"^description *:", front[1], re.MULTILINE):
        return ""
    line = text[front.end() if front else 0 :].strip().partition("\n")[0].strip()
    line = re.sub(r"^#+\s+", "", line)
    return line if len(line) <= _LONGEST_FIRST_LINE else f"{line[: _LONGEST_FIRST_LINE - 3]}..."


def _with_description(text: str, description: str) -> str:
    # An escaped dash cannot end the frontmatter early, which would make the rest of the line a command again.
    field = "description: " + json.dumps(description, ensure_ascii=False).replace("-", r"\u002d") + "\n"
    front = _FRONTMATTER.match(text)
    return f"{text[: front.start(1)]}{field}{text[front.start(1) :]}" if front else f"---\n{field}---\n{text}"
