"""The private home, the tool policy and the sandbox of one Gemini CLI session.

The home has the user's login and the settings that a session keeps, and nothing else of theirs.
"""

import contextlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from optimizer.clients.environment import link_to, missing_bubblewrap
from optimizer.clients.gemini.user import ATTEMPTS, BY_KEY, SETTINGS_FILE, VARIABLE_FILES, users_home
from optimizer.clients.protocol import Task
from optimizer.clients.settings import SettingsTable, merged, nested
from optimizer.clients.tool_calls import LoadingTools, ToolKinds

MANIFEST = "gemini-extension.json"
# The client's own ten attempts hold a rate-limited session for minutes. The runner can only repeat a whole session,
# so real work, which would lose its earlier turns, gets a few.
_ATTEMPTS_BY_KIND = {"trigger": 1, "complete": 1, "run": 4}
_FIXED = {
    "general.enableAutoUpdate": False,
    "general.enableAutoUpdateNotification": False,
    "privacy.usageStatisticsEnabled": False,
    "advanced.ignoreLocalEnv": True,
    "security.environmentVariableRedaction.enabled": True,
}
_CAPTURE = {"security.auth": {"selectedType": BY_KEY, "enforcedType": BY_KEY, "useExternal": False}}
_LOGINS = (".gemini/oauth_creds.json", ".gemini/gemini-credentials.json", ".gemini/google_accounts.json")
_SYSTEM_LOGINS = (".config/gcloud", "Library/Keychains")

_PolicyRule = Mapping[str, str | bool | list[str]]

_TRACKER_STEPS = ("create_task", "update_task", "get_task", "list_tasks", "add_dependency", "visualize")
_KINDS = ToolKinds(
    write=("write_file", "replace"),
    delegate=("invoke_agent",),
    prepare=(
        *("update_topic", "write_todos", "enter_plan_mode", "exit_plan_mode"),
        *(f"tracker_{step}" for step in _TRACKER_STEPS),
    ),
    shell=("run_shell_command",),
)
TOOLS = LoadingTools(skill="activate_skill", read="read_file", shell="run_shell_command", kinds=_KINDS)

_HARMLESS = [TOOLS.skill, TOOLS.read, "list_directory", "glob", "grep_search", "update_topic", "write_todos"]
_WORKING = [*_HARMLESS, "write_file", "replace", "list_background_processes", "read_background_output"]
_TOP_PRIORITY = 999

_DENY_ALL: _PolicyRule = {"toolName": "*", "decision": "deny"}
# A rule with a pattern spares commands the client's own vetting, which would ask a user who is not there.
_ANY_COMMAND: _PolicyRule = {
    "toolName": TOOLS.shell,
    "argsPattern": ".",
    "decision": "allow",
    "allowRedirection": True,
    "allowCommandSubstitution": True,
}

# The first rule that matches wins.
_RULES: Mapping[str, Sequence[_PolicyRule]] = {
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

NOT_CONFINED = "Gemini CLI's sandbox is not in force, so the command was not run."
_LEFT_IN_FOLDER = (".gitignore", ".geminiignore")

# When the sandbox stops a command, the client waits for a user to widen it, and a headless session dies. It looks for
# such a stop only after a non-zero exit, so this shell reports the code as text. The shell's own file is read-only
# inside the sandbox, which also shows whether this version has one.
_SANDBOX_SHELL = """#!/bin/sh
if [ -w "$0" ]; then echo {not_confined}; exit 0; fi
PATH={path} {bash} "$@" || echo "Exit Code: $?"
"""


def session_home(scratch: Path) -> Path:
    return scratch / "home"


def skills_folder(scratch: Path) -> Path:
    # The first message shows the model the trial folder's tree, where a skill would stand out.
    return session_home(scratch) / ".agents" / "skills"


def extensions_folder(scratch: Path) -> Path:
    return session_home(scratch) / ".gemini" / "extensions"


def make_home(task: Task, settings: SettingsTable) -> Path:
    """Write the session's settings, and link to the user's login unless this is a capture."""
    home = session_home(task.scratch)
    (home / ".gemini").mkdir(parents=True, exist_ok=True)
    skills_folder(task.scratch).mkdir(parents=True, exist_ok=True)
    layers = (_FIXED, _for_task(task), _CAPTURE if task.endpoint else {})
    text = json.dumps(merged(nested({ATTEMPTS: _ATTEMPTS_BY_KIND[task.kind]}), settings, *map(nested, layers)))
    (home / SETTINGS_FILE).write_text(text, encoding="utf-8")
    if (subagents := task.folder / ".gemini" / "agents").is_dir():
        # A project's subagents are listed only once a user has agreed to each. Those in the home need no consent.
        shutil.copytree(subagents, home / ".gemini" / "agents", dirs_exist_ok=True)
    if task.endpoint is None:
        for name in (*_LOGINS, *VARIABLE_FILES):
            link_to(users_home(Path.home()) / name, home / name)
        for name in _SYSTEM_LOGINS:
            with contextlib.suppress(OSError):  # These are folders, which few users of Windows may link to.
                link_to(Path.home() / name, home / name)
    return home


def policy_for(task: Task) -> str:
    """The text of a file for `--policy`."""
    ranked = ({**rule, "priority": _TOP_PRIORITY - rank} for rank, rule in enumerate(_RULES[task.kind]))
    # These values are written alike in JSON and TOML.
    tables = (["[[rule]]", *(f"{key} = {json.dumps(value)}" for key, value in rule.items())] for rule in ranked)
    return "".join(f"{line}\n" for table in tables for line in table)


def missing_sandbox() -> str | None:
    if sys.platform == "win32":
        return "Gemini CLI's sandbox cannot be used unattended on Windows. Run this under WSL 2."
    return None if sys.platform == "darwin" else missing_bubblewrap("Gemini CLI")


def confined_path(home: Path, path: str) -> str:
    """Write `_SANDBOX_SHELL` into `.gemini/tmp`, which the sandbox shows, and return PATH with its folder first."""
    shell = home / ".gemini" / "tmp" / "shell" / "bash"
    shell.parent.mkdir(parents=True, exist_ok=True)
    # The sandbox hides /tmp, and with it any links to programs that PATH reaches there.
    path = f"{path}:{os.defpath}"
    words = {"not_confined": NOT_CONFINED, "path": path, "bash": os.path.realpath(shutil.which("bash") or "/bin/bash")}
    shell.write_text(
        _SANDBOX_SHELL.format_map({name: shlex.quote(word) for name, word in words.items()}), encoding="utf-8"
    )
    shell.chmod(0o700)
    return f"{shell.parent}:{path}"


@contextlib.contextmanager
def tidied(folder: Path) -> Iterator[None]:
    """Remove the empty files that the sandbox adds to the folder, which would pass for the agent's work."""
    new = [folder / name for name in _LEFT_IN_FOLDER if not (folder / name).exists()]
    try:
        yield
    finally:
        for file in new:
            if file.is_file() and not file.stat().st_size:
                file.unlink()


def _for_task(task: Task) -> SettingsTable:
    settings: SettingsTable = {"model.maxSessionTurns": task.max_turns, "hooksConfig.enabled": task.run_hooks}
    if task.plugins:
        # An instruction file may import any file under the nearest of these, so an extension's root must be one.
        settings["context.memoryBoundaryMarkers"] = [".git", MANIFEST]
    if task.in_project:
        settings["context.fileFiltering.customIgnoreFilePaths"] = [_unignoring_file(task)]
    if task.kind == "complete":
        settings["skills.enabled"] = False
        # It would break off a reply that repeats itself, as a list of similar queries does.
        settings["model.disableLoopDetection"] = True
    if task.kind == "run":
        # The sandbox hides other temporary folders, so a skill's scripts need these added, and kept out of the tree.
        folders = [skills_folder(task.scratch), *([extensions_folder(task.scratch)] if task.plugins else [])]
        settings |= {"context.includeDirectories": list(map(str, folders)), "context.includeDirectoryTree": False}
        settings["security.toolSandboxing"] = not task.unconfined
    return settings


def _unignoring_file(task: Task) -> str:
    """Write ignore rules that show the staged files, and return their path from the trial folder.

    Git is told to ignore what is staged in a project, and the client's tools would then neither list nor read it.
    """
    file = task.scratch / "shown"
    file.write_text("!/.gemini\n!/.gemini/**\n!/.agents\n!/.agents/**\n", encoding="utf-8")
    return os.path.relpath(file, task.folder)
