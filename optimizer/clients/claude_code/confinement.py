"""The settings that make a session harmless, or that confine its work."""

import os
import re
import shutil
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.clients.claude_code import FACTS
from optimizer.clients.claude_code.settings import users_folder
from optimizer.clients.environment import missing_bubblewrap
from optimizer.clients.protocol import Task
from optimizer.skills.copy import staged_text
from optimizer.skills.read import load_skill

# `dontAsk` mode lets the shells run only commands that read.
_HARMLESS = frozenset(
    {"Skill", "Read", "Glob", "Grep", "Bash", "PowerShell", "ToolSearch", "ReportFindings"}
    | {"CronList", "TaskGet", "TaskList", "TaskStop"}
)
_FOR_REAL_WORK = frozenset({"Write", "Edit", "NotebookEdit", "TaskCreate", "TaskUpdate"})
_ACTING = frozenset(
    {"Agent", "Task", "Workflow", "Monitor", "SendMessage", "ListAgents", "EnterWorktree", "ExitWorktree"}
    | {"WebFetch", "WebSearch", "CronCreate", "CronDelete", "ScheduleWakeup", "RemoteTrigger", "PushNotification"}
)
KNOWN_TOOLS = _HARMLESS | _FOR_REAL_WORK | _ACTING

_GRANTS = frozenset({"allowed-tools", "allowed_tools", "allowedTools"})
_NOT_IN_REAL_WORK = frozenset({"hooks", "model", "effort"})
_BESIDE_PROGRAMS = ("bin", "lib", "libexec", "versions", "installs", "pyvenv.cfg", "share/uv/python")


def confining_settings(task: Task, secret_names: Collection[str], new_tools: Collection[str]) -> dict[str, Any]:
    """An `ask` rule refuses a tool, since nobody is there to answer, but leaves it in the model's tool list."""
    refused = _ACTING | set(new_tools) | (set() if task.kind == "run" else _FOR_REAL_WORK)
    permissions = {"ask": sorted(refused), "blockReadsOutsideWorkingDirectories": not task.unconfined}
    settings: dict[str, Any] = {"disableAllHooks": not task.run_hooks, "permissions": permissions}
    if task.kind != "run":
        return settings | {"disableSkillShellExecution": True}
    permissions["allow"] = ["Skill", "Bash", *(["PowerShell"] if task.unconfined else [])]
    # A user would let the agent read a plugin's files when it asks.
    permissions["additionalDirectories"] = [str(plugin.root) for plugin in task.plugins]
    return settings if task.unconfined else settings | {"sandbox": _sandbox(secret_names)}


def instructions_above(folder: Path) -> list[str]:
    """Patterns for the instruction files in a folder's parents. Claude Code reads those even outside a repository."""
    parents = {parent.as_posix().rstrip("/") for path in (folder, folder.resolve()) for parent in path.parents}
    literal = sorted(re.sub(r"[][(){}*?!+@|]", r"\\\g<0>", parent) for parent in parents)
    return [f"{parent}/{name}" for parent in literal for name in (*FACTS.instruction_files, ".claude/**")]


def ready_skills_for_work(task: Task) -> None:
    """Take out of the staged skills what real work must not obey.

    A skill's `model` or `effort` would make the runs with it differ from those without it in more than the skill. The
    sandbox confines only the shell, and not a Write that `allowed-tools` grants. Hooks run outside it.
    """
    unwanted = _NOT_IN_REAL_WORK if task.unconfined else _NOT_IN_REAL_WORK | _GRANTS
    for staged in task.skills:
        text = staged.path.read_text(encoding="utf-8")
        # Parsing thousands of skills is slow. A backslash could spell a key in escapes.
        if not any(word in text for word in (*unwanted, "\\")):
            continue
        skill = load_skill(staged.path)
        if not unwanted.isdisjoint(skill.fields):
            fields = {key: value for key, value in skill.fields.items() if key not in unwanted}
            staged.path.write_bytes(staged_text(replace(skill, fields=fields), defuse=False).encode())


def missing_sandbox() -> str | None:
    if sys.platform == "darwin":
        return None
    if sys.platform == "win32":
        return "Claude Code has no sandbox on Windows. Run this under WSL 2."
    if not shutil.which("socat"):
        return "Claude Code's sandbox needs bubblewrap and socat. Install them, as with `apt install bubblewrap socat`."
    return missing_bubblewrap("Claude Code")


def _sandbox(secret_names: Collection[str]) -> dict[str, Any]:
    hidden = [str(users_folder(Path.home()) / name) for name in ("skills", "plugins", ".credentials.json")]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": []},
        "filesystem": {"denyRead": hidden, "allowRead": _programs_in_home()},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in secret_names]},
    }


def _programs_in_home() -> list[str]:
    """The folders in HOME that hold programs. The sandbox would hide them, and a skill's scripts may need them."""
    home = Path.home()
    on_path = [folder for folder in map(Path, os.get_exec_path()) if home in folder.parents]
    beside = [folder.parent / name for folder in on_path for name in _BESIDE_PROGRAMS]
    return [str(path) for path in dict.fromkeys(on_path + beside) if path.exists()]
