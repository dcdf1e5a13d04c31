"""Words a task's prompt as Claude Code takes it."""

import json
import re

from optimizer.clients.claude_code.traps import TRAPS
from optimizer.clients.protocol import StagedSkill, Task
from optimizer.skills.read import load_skill

_PLUGIN_COMMAND = re.compile(r"[^:]+:[A-Za-z0-9_-]+")


def prompt_line(task: Task) -> str:
    """The line of standard input. Claude Code reads a file that it mentions before the first request."""
    mentions = " ".join(f'@"{name}"' for name in task.opened)
    text = f"{_prompt(task)}\n\n{mentions}" if mentions else _prompt(task)
    return json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n"


def _command_name(skill: StagedSkill) -> str:
    """A skill goes by its folder, but for one that is a plugin's root or that a manifest names by itself."""
    if not skill.plugin or skill.path.parents[1].name == "skills":
        return skill.spellings[0]
    return next(name for name in skill.spellings[1:] if _PLUGIN_COMMAND.fullmatch(name))


def _prompt(task: Task) -> str:
    if invoked := task.invoked:
        name = _command_name(invoked)
        if TRAPS.is_on(load_skill(invoked.path).fields, "user-invocable", default=True):
            return f"/{name} {task.prompt}"
        return f"Use the {name} skill.\n\n{task.prompt}"
    if task.prompt.startswith("/") and task.prompt.split()[0][1:] not in task.skill_names:
        # A built-in such as /config would act with no model turn. After a space it is plain text.
        return f" {task.prompt}"
    return task.prompt
