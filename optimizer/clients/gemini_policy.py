"""Which tools Gemini CLI offers and runs, for each kind of task."""

import json
from collections.abc import Mapping, Sequence

from optimizer.clients.protocol import Task
from optimizer.clients.skill_tool import Tools

Rule = Mapping[str, str | bool | list[str]]

TOOLS = Tools(skill="activate_skill", read="read_file", shell="run_shell_command")

_HARMLESS = [TOOLS.skill, TOOLS.read, "list_directory", "glob", "grep_search", "update_topic", "write_todos"]
_WORKING = [*_HARMLESS, "write_file", "replace", "list_background_processes", "read_background_output"]
_TOP_PRIORITY = 999

_DENY_ALL: Rule = {"toolName": "*", "decision": "deny"}
# A rule with a pattern spares commands the client's own vetting, which would ask a user who is not there.
_ANY_COMMAND: Rule = {
    "toolName": TOOLS.shell,
    "argsPattern": ".",
    "decision": "allow",
    "allowRedirection": True,
    "allowCommandSubstitution": True,
}

# The first rule that matches wins.
_RULES: Mapping[str, Sequence[Rule]] = {
    "trigger": (
        {"toolName": _HARMLESS, "decision": "allow"},
        {"toolName": TOOLS.shell, "commandPrefix": ["ls", "pwd"], "decision": "allow"},
        # A tool that is always denied leaves the request. This rule, which no call matches, keeps them all listed.
        {"toolName": "*", "argsPattern": "^never$", "decision": "allow"},
        _DENY_ALL,
    ),
    "complete": (_DENY_ALL,),
    "run": (
        # With this argument a command asks to leave the sandbox.
        {"toolName": TOOLS.shell, "argsPattern": '"additional_permissions":', "decision": "deny"},
        _ANY_COMMAND,
        {"toolName": _WORKING, "decision": "allow"},
        _DENY_ALL,
    ),
}


def policy_for(task: Task) -> str:
    """The text of a file for `--policy`."""
    ranked = ({**rule, "priority": _TOP_PRIORITY - rank} for rank, rule in enumerate(_RULES[task.kind]))
    # These values are written alike in JSON and TOML.
    tables = (["[[rule]]", *(f"{key} = {json.dumps(value)}" for key, value in rule.items())] for rule in ranked)
    return "".join(f"{line}\n" for table in tables for line in table)
