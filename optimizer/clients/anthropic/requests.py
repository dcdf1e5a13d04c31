"""What the `anthropic` client sends. Nothing in it names the trial folder, so trials share one cached prefix."""

import contextlib
from collections.abc import Sequence
from typing import Any

from optimizer.clients.anthropic import tools
from optimizer.clients.claude_code import LISTING_HEADING
from optimizer.clients.protocol import Task

Turn = dict[str, Any]
"""One entry of a request's `messages`."""

INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")

_SYSTEM = (
    "You are an assistant working in the user's project folder. Carry out their request, using your tools where they "
    "help. Nobody can answer questions, so make reasonable assumptions."
)
_CACHED = {"cache_control": {"type": "ephemeral"}}


def opening(task: Task) -> list[Turn]:
    """The conversation up to the model's first turn."""
    prompt = task.prompt
    if task.invoke:
        prompt = f"Follow this skill.\n\n{tools.skill_text(task, task.invoke)}\n\nThe task:\n\n{prompt}"
    earlier = [{"role": message.role, "content": message.content} for message in task.history]
    return [*earlier, {"role": "user", "content": prompt}]


def system_and_tools(task: Task) -> dict[str, Any]:
    """The instructions come before the listing, which differs from one description to the next."""
    if task.kind == "complete":
        return {"system": [_cached(task.system)]} if task.system else {}
    listing = "\n".join(f"- {skill.name}: {skill.description}" for skill in task.skills)
    skills = [f"{LISTING_HEADING}\n\n{listing}"] if listing else []
    instructions = _instructions(task) if task.in_project else []
    blocks = [[_SYSTEM, *instructions], skills] if instructions else [[_SYSTEM, *skills]]
    return {"system": [_cached("\n\n".join(texts)) for texts in blocks if texts], "tools": tools.definitions(task)}


def with_cache_mark(messages: Sequence[Turn]) -> list[Turn]:
    """Ask for a conversation to be cached up to its end. A lone query is too short to gain by it."""
    *earlier, last = messages
    if not earlier or last["role"] != "user":
        return list(messages)
    content = last["content"]
    blocks = [_cached(content)] if isinstance(content, str) else [*content[:-1], content[-1] | _CACHED]
    return [*earlier, last | {"content": blocks}]


def _instructions(task: Task) -> list[str]:
    """Each text once, since one of these files is often a link to another."""
    names_by_text: dict[str, str] = {}
    for name in INSTRUCTION_FILES:
        with contextlib.suppress(tools.RefusedToolCall):
            names_by_text.setdefault(tools.read(task, name), name)
    return [f"The project's instructions, from {name}:\n\n{text}" for text, name in names_by_text.items()]


def _cached(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text, **_CACHED}
