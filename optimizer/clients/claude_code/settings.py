"""What a session keeps of the user's Claude Code set-up, and the settings that make it harmless or confine it.

`--setting-sources project` hides the user's skills, plugins and hooks. It also hides their login, model and listing
budget, so those are read here and passed on.
"""

import contextlib
import json
import os
import shutil
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from optimizer.clients.environment import child_environment, matching, missing_bubblewrap
from optimizer.clients.protocol import StagedSkill, Task
from optimizer.clients.settings import settings_hash
from optimizer.skills.copy import staged_text
from optimizer.skills.read import load_skill

BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"

_LOGIN_VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_CERT_STORE"),
    *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "AWS_*", "GOOGLE_*", "GCLOUD_PROJECT", "CLOUD_ML_REGION"),
    *("CLOUDSDK_*", "VERTEX_*", "AZURE_*", "*_PROXY", "NODE_EXTRA_CA_CERTS"),
)
# These choose the model and its window, or let the client start at all. None is a secret or a service.
_PLAIN_VARIABLES = (
    *("ANTHROPIC_DEFAULT_*_MODEL", "CLAUDE_CODE_DISABLE_1M_CONTEXT", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"),
    *("CLAUDE_CODE_GIT_BASH_PATH", "CLAUDE_CODE_USE_POWERSHELL_TOOL"),
)
_DECIDING = (
    *("model", "ANTHROPIC_*MODEL*", "ANTHROPIC_*BASE_URL", "ANTHROPIC_BETAS", "ANTHROPIC_FOUNDRY_RESOURCE"),
    *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_DISABLE_*"),
)
"""Of all that is passed on, these decide which model answers, or how."""
_LOGIN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASS", "HEADERS")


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


@dataclass(frozen=True)
class ClaudeCodeUser:
    model: str | None
    budget: str | None
    plain_variables: Mapping[str, str]
    login_variables: Mapping[str, str] = field(repr=False)
    login_settings: Mapping[str, str] = field(repr=False)
    """Commands that fetch a credential, such as `apiKeyHelper`."""

    def hash(self, *, model_named: bool) -> str:
        """The client's `settings_hash`. The user's usual model does not count when the run names another."""
        own = {**self.plain_variables, **self.login_variables, "model": self.model or ""}
        return settings_hash(own, _DECIDING, ("model", "ANTHROPIC_MODEL") if model_named else ())

    @property
    def has_key(self) -> bool:
        """Whether the login works without the user's configuration folder."""
        return any(self.login_variables.get(name) for name in _KEYS)

    @property
    def secret_names(self) -> list[str]:
        return [name for name in self.login_variables if any(word in name for word in _SECRET_WORDS)]


def read_user_setup() -> ClaudeCodeUser:
    settings = _read_object(config_folder(Path.home()) / "settings.json")
    declared = settings.get("env")
    variables = child_environment(*_LOGIN_VARIABLES, *_PLAIN_VARIABLES, BUDGET_VARIABLE)
    variables |= {name: str(value) for name, value in declared.items()} if isinstance(declared, dict) else {}
    texts = {key: value for key, value in settings.items() if isinstance(value, str)}
    return ClaudeCodeUser(
        model=variables.get("ANTHROPIC_MODEL") or texts.get("model"),
        budget=variables.get(BUDGET_VARIABLE),
        plain_variables=matching(variables, _PLAIN_VARIABLES),
        login_variables=matching(variables, _LOGIN_VARIABLES),
        login_settings={key: texts[key] for key in _LOGIN_SETTINGS if key in texts},
    )


def config_folder(home: Path) -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")


def forget_session(session: str) -> None:
    """Remove what a killed session left in the user's folder, and nothing that does not carry its id."""
    folder = config_folder(Path.home())
    with contextlib.suppress(OSError):
        (folder / "session-env" / session).rmdir()
    for record in folder.glob("sessions/*.json"):
        if _read_object(record).get("sessionId") == session:
            for file in record.parent.glob(f"{record.stem}.*"):
                with contextlib.suppress(OSError):
                    file.unlink()


def session_settings(task: Task, user: ClaudeCodeUser, new_tools: Collection[str]) -> dict[str, Any]:
    """The settings file of one session.

    An `ask` rule refuses a tool, since nobody is there to answer, but leaves it in the model's tool list. One value of
    the wrong type makes Claude Code drop the whole file silently, so nothing here comes from the user unchecked.
    """
    refused = _ACTING | set(new_tools) | (set() if task.kind == "run" else _FOR_REAL_WORK)
    permissions = {"ask": sorted(refused), "blockReadsOutsideWorkingDirectories": not task.unconfined}
    settings: dict[str, Any] = {"disableAllHooks": True, "permissions": permissions}
    if task.kind != "run":
        return settings | {"disableSkillShellExecution": True}
    permissions["allow"] = ["Skill", "Bash", *(["PowerShell"] if task.unconfined else [])]
    return settings if task.unconfined else settings | {"sandbox": _sandbox(user)}


def withdraw_grants(staged: StagedSkill) -> None:
    """Take `allowed-tools` out of a staged copy. The sandbox confines only the shell, and not a granted Write."""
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


def _read_object(file: Path) -> dict[str, Any]:
    """The JSON object in a file. A file that cannot be read counts as empty, as it does for Claude Code."""
    try:
        settings = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def _sandbox(user: ClaudeCodeUser) -> dict[str, Any]:
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "allowUnsandboxedCommands": False,
        "network": {"allowedDomains": []},
        "filesystem": {"denyRead": [str(config_folder(Path.home()) / "skills")], "allowRead": _programs_in_home()},
        "credentials": {"envVars": [{"name": name, "mode": "deny"} for name in user.secret_names]},
    }


def _programs_in_home() -> list[str]:
    """The folders in HOME that hold programs. The sandbox would hide them, and a skill's scripts may need them."""
    home = Path.home()
    on_path = [folder for folder in map(Path, os.get_exec_path()) if home in folder.parents]
    beside = [folder.parent / name for folder in on_path for name in _BESIDE_PROGRAMS]
    return [str(path) for path in dict.fromkeys(on_path + beside) if path.exists()]
