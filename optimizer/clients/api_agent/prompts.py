"""What the agent tells its model. Nothing in it names the trial folder, so trials share one cached prefix."""

import contextlib
from pathlib import Path

from optimizer.clients.api_agent import tools
from optimizer.clients.api_agent.wire import ModelRequest
from optimizer.clients.claude_code import LISTING_HEADING
from optimizer.clients.instructions import present
from optimizer.clients.protocol import Task

GO_ON = "Your reply was cut off at its limit of tokens. Go on from there, in smaller steps."

_INSTRUCTION_FILES = ("CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.md")
_SYSTEM = (
    "You are an assistant working in the user's project folder. Carry out their request, using your tools where they "
    "help. Nobody can answer questions, so make reasonable assumptions."
)


def opening(task: Task) -> ModelRequest:
    """The conversation up to the model's first turn."""
    prompt = task.prompt
    if task.invoke:
        prompt = f"Follow this skill.\n\n{tools.skill_text(task, task.invoke)}\n\nThe task:\n\n{prompt}"
    earlier = [{"role": message.role, "content": message.content} for message in task.history]
    return ModelRequest(_system(task), tools.definitions(task), [*earlier, {"role": "user", "content": prompt}])


def instruction_files(folder: Path) -> list[str]:
    """The one that is read last comes first."""
    return present(folder, reversed(_INSTRUCTION_FILES)) or ["AGENTS.md"]


def _system(task: Task) -> list[str]:
    """The instructions come before the listing, which differs from one description to the next."""
    if task.kind == "complete":
        return [task.system] if task.system else []
    listing = "\n".join(f"- {skill.name}: {skill.description}" for skill in task.skills)
    skills = [f"{LISTING_HEADING}\n\n{listing}"] if listing else []
    instructions = _instructions(task) if task.has_instructions else []
    parts = [[_SYSTEM, *instructions], skills] if instructions else [[_SYSTEM, *skills]]
    return ["\n\n".join(texts) for texts in parts if texts]


def _instructions(task: Task) -> list[str]:
    """Each text once, since one of these files is often a link to another."""
    names_by_text: dict[str, str] = {}
    for name in _INSTRUCTION_FILES if task.in_project else instruction_files(task.folder)[:1]:
        with contextlib.suppress(tools.RefusedToolCall):
            names_by_text.setdefault(tools.read(task, name), name)
    return [f"The project's instructions, from {name}:\n\n{text}" for text, name in names_by_text.items()]
