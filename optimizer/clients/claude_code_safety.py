"""The settings that make a Claude Code session harmless, or confine it."""

import shutil
import subprocess
import sys
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from optimizer.clients.claude_code_user import UserSetup, config_folder
from optimizer.clients.protocol import StagedSkill, Task
from optimizer.skills.copying import staged_text
from optimizer.skills.load import load_skill

# `dontAsk` mode lets the shells run only commands that read.
_HARMLESS = frozenset(
    {"Skill", "Read", "Glob", "Grep", "Bash", "PowerShell", "ToolSearch", "CronList", "ReportFindings", "TaskStop"}
)
_FILE_WRITERS = frozenset({"Write", "Edit", "NotebookEdit"})
_ACTING = frozenset(
    {"Agent", "Task", "Workflow", "Monitor", "SendMessage", "ListAgents", "EnterWorktree", "ExitWorktree"}
    | {"WebFetch", "WebSearch", "CronCreate", "CronDelete", "ScheduleWakeup", "RemoteTrigger", "PushNotification"}
)
KNOWN_TOOLS = _HARMLESS | _FILE_WRITERS | _ACTING

_GRANTS = frozenset({"allowed-tools", "allowed_tools", "allowedTools"})
_PROBE_SECONDS = 20


def session_settings(task: Task, user: UserSetup, new_tools: Collection[str]) -> dict[str, Any]:
    """An `ask` rule refuses a tool, since nobody is there to answer, and leaves it in the model's tool list.

    One wrongly typed value makes Claude Code drop all of these silently, so none comes from the user unchecked.
    """
    refused = _ACTING | set(new_tools) | (set() if task.kind == "run" else _FILE_WRITERS)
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
        "filesystem": {"denyRead": [str(config_folder(Path.home()) / "skills")]},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in user.secret_names]},
    }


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
    bubblewrap = shutil.which("bwrap")
    if not bubblewrap or not shutil.which("socat"):
        return "Claude Code's sandbox needs bubblewrap and socat. Install them, as with `apt install bubblewrap socat`."
    probe = [bubblewrap, "--unshare-user", "--unshare-net", "--ro-bind", "/", "/", "true"]
    try:
        subprocess.run(probe, capture_output=True, timeout=_PROBE_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return "bubblewrap, which Claude Code's sandbox needs, cannot start here. Allow unprivileged user namespaces."
    return None
