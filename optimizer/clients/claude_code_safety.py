"""The settings that make a Claude Code session harmless, or confine it."""

import os
import shutil
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.clients.bubblewrap import missing_bubblewrap
from optimizer.clients.claude_code_user import UserSetup, config_folder
from optimizer.clients.protocol import StagedSkill, Task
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
_BESIDE_PROGRAMS = ("bin", "lib", "libexec", "versions", "installs", "pyvenv.cfg", "share/uv/python")


def session_settings(task: Task, user: UserSetup, new_tools: Collection[str]) -> dict[str, Any]:
    """An `ask` rule refuses a tool, since nobody is there to answer, and leaves it in the model's tool list.

    One wrongly typed value makes Claude Code drop all of these silently, so none comes from the user unchecked.
    """
    refused = _ACTING | set(new_tools) | (set() if task.kind == "run" else _FOR_REAL_WORK)
    permissions = {"ask": sorted(refused), "blockReadsOutsideWorkingDirectories": not task.unconfined}
    settings: dict[str, Any] = {"disableAllHooks": True, "permissions": permissions}
    if task.kind != "run":
        return settings | {"disableSkillShellExecution": True}
    permissions["allow"] = ["Skill", "Bash", *(["PowerShell"] if task.unconfined else [])]
    return settings if task.unconfined else settings | {"sandbox": _sandbox(user)}


def _sandbox(user: UserSetup) -> dict[str, Any]:
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": []},
        "filesystem": {"denyRead": [str(config_folder(Path.home()) / "skills")], "allowRead": _programs_in_home()},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in user.secret_names]},
    }


def _programs_in_home() -> list[str]:
    """The sandbox hides HOME, and with it a Python or Node that a skill's scripts need."""
    home = Path.home()
    on_path = [folder for folder in map(Path, os.get_exec_path()) if home in folder.parents]
    beside = [folder.parent / name for folder in on_path for name in _BESIDE_PROGRAMS]
    return [str(path) for path in dict.fromkeys(on_path + beside) if path.exists()]


def withdraw_grants(staged: StagedSkill) -> None:
    """Take `allowed-tools` out of a staged copy. The sandbox holds only the shell: a granted Write goes anywhere."""
    skill = load_skill(staged.path)
    if not _GRANTS.isdisjoint(skill.fields):
        fields = {key: value for key, value in skill.fields.items() if key not in _GRANTS}
        staged.path.write_bytes(staged_text(replace(skill, fields=fields), defuse=False).encode())


def missing_sandbox() -> str | None:
    if sys.platform == "darwin":
        return None
    if sys.platform == "win32":
        return "Claude Code has no sandbox on Windows. Run this under WSL 2."
    if not shutil.which("socat"):
        return "Claude Code's sandbox needs bubblewrap and socat. Install them, as with `apt install bubblewrap socat`."
    return missing_bubblewrap("Claude Code")
