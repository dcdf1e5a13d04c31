"""A task and its work, as text for the writer. Nothing here names an arm or a skill."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from optimizer.base.digest import digest
from optimizer.clients.events import Action
from optimizer.jobs.quality.work import Work, read_text

OUTPUT_CHARS = 60_000
INPUT_CHARS = 20_000
_MOST_FILES = 40
_SKILL_FOLDER = re.compile(r"""[^\s"'=]*\bskills[/\\]+[^/\\\s"']+""")
_ON_A_SKILL = re.compile(r"\A\w*skill|skill\.md|\.\w+[/\\]+skills\b", re.IGNORECASE)


def show_inputs(work: Work) -> str:
    return _sections(_texts(work.inputs, INPUT_CHARS), INPUT_CHARS) or "None."


def show_output(work: Work, chars: int = OUTPUT_CHARS, steps: str = "") -> str:
    return _sections(output_parts(work, chars, steps), chars)


def blind_steps(actions: Sequence[Action]) -> str:
    """The tool calls, without those that find or load a skill. A skill's own files show as if in the trial folder."""
    lines = (f"{action.tool}: {_SKILL_FOLDER.sub('.', action.detail)}" for action in actions)
    return "\n".join(line for line in lines if not _ON_A_SKILL.search(line))


def output_parts(work: Work, chars: int = OUTPUT_CHARS, steps: str = "") -> list[tuple[str, str]]:
    """Each part's title and text. The summary gives a grader something to quote about what was not done."""
    summary = [
        f"Files written: {', '.join(list(work.outputs)[: 5 * _MOST_FILES]) or 'none'}.",
        f"Input files changed or removed: {', '.join(work.collected.changed_inputs[:_MOST_FILES]) or 'none'}.",
    ]
    calls = [("tool calls", steps)] if steps else []
    return [("final answer", work.answer), ("summary", "\n".join(summary)), *calls, *_texts(work.outputs, chars)]


def _texts(files: Mapping[str, Path | None], chars: int) -> list[tuple[str, str]]:
    parts = []
    for name in sorted(files, key=lambda name: (name.count("/"), name))[:_MOST_FILES]:
        file = files[name]
        text = read_text(file, chars + 1) if file else "(not kept)"
        parts.append((f"file {name}", "(a binary file, not shown)" if text is None else text))
    return parts


def _sections(parts: Sequence[tuple[str, str]], chars: int) -> str:
    """Short parts stay whole, and long ones share the rest. No text can forge a heading: each holds its hash."""
    mark, shown = digest(list(parts))[:8], {}
    for done, (title, text) in enumerate(sorted(parts, key=lambda part: len(part[1]))):
        share = chars // (len(parts) - done)
        shown[title] = text if len(text) <= share else f"{text[:share]}\n=== {mark} the rest is cut ==="
        chars -= min(len(text), share)
    return "\n".join(f"=== {mark} {title} ===\n{shown[title]}" for title, _ in parts)
