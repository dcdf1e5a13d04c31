"""The configuration of one OpenCode session: what it keeps of the user's, its project, and its permissions."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from optimizer.clients.environment import DUMMY_KEY, write_system_prompt
from optimizer.clients.instructions import present
from optimizer.clients.opencode.user import AGENT, instruction_names, is_switched_off, skill_rules
from optimizer.clients.protocol import Task
from optimizer.clients.settings import SettingsTable, merged, picked, read_settings

AGENTS_FOLDER = ".opencode/agents"
"""Where agents are staged in the trial folder."""
PROJECT_CONFIGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")

_FIXED = {
    "autoupdate": False,
    "share": "disabled",
    "snapshot": False,
    "lsp": False,
    "formatter": False,
    # Without this, a refused call ends the session before the model has looked around.
    "experimental": {"continue_loop_on_deny": True},
}

# The last rule that matches wins. With nobody to ask, "ask" refuses a call, but unlike "deny" leaves the tool listed.
_PERMISSIONS: Mapping[str, Mapping[str, str]] = {
    "trigger": {"*": "ask", **dict.fromkeys(("read", "glob", "grep", "list", "todowrite", "invalid"), "allow")},
    "complete": {"*": "deny"},
    # A subagent's steps and usage never reach the trace.
    "run": {"*": "allow", **dict.fromkeys(("webfetch", "websearch", "task"), "deny")},
}
_REFUSING_SHELL = "#!/bin/sh\necho 'Permission denied: commands cannot be run here.' >&2\nexit 126\n"


def config_folder(scratch: Path) -> Path:
    """The session's own configuration folder."""
    return scratch / "config" / "opencode"


def session_config(task: Task, settings: SettingsTable) -> SettingsTable:
    """The whole configuration, for an environment variable: a provider's entry may hold a key, so no file gets it."""
    _skip_plugin_install(config_folder(task.scratch))
    if (agents := task.folder / AGENTS_FOLDER).is_dir():
        shutil.copytree(agents, config_folder(task.scratch) / "agents", dirs_exist_ok=True)
    # Were a staged agent to switch this one off, OpenCode would start another, which has the usual permissions.
    agent: SettingsTable = {"permission": _permissions(task, settings), "mode": "primary", "disable": False}
    if task.kind == "complete":
        # By reference, since OpenCode would expand `{file:…}` and `{env:…}` in the text itself.
        prompt = write_system_prompt(task, "system.md")
        agent["prompt"] = f"{{file:{prompt.as_posix()}}}"
    config = merged(settings, _FIXED, {"agent": {AGENT: agent}}, _of_project(task) if task.has_instructions else {})
    if task.kind == "trigger" and os.name == "posix":
        config["shell"] = str(_refusing_shell(task.scratch))
    return config


def capture_settings(settings: SettingsTable, endpoint: str, model: str | None) -> SettingsTable:
    """The settings with a capture server as their only provider. OpenCode picks its prompt by the model's id.

    The user's own prompt does not change the listing, and may be a file in their home, which a capture does not have.
    """
    model_id = (model or "").partition("/")[2] or "default"
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{endpoint}/v1", "apiKey": DUMMY_KEY},
        "models": {model_id: {}},
    }
    capture = {"provider": {"capture": provider}, "enabled_providers": ["capture"], "model": f"capture/{model_id}"}
    return picked(settings, ["permission"]) | capture


def _of_project(task: Task) -> SettingsTable:
    """The staged project's instructions and skills. OpenCode is told where they are, and reads none of its settings."""
    folder = task.folder
    first = present(folder, instruction_names())[:1]
    named = [path for name in PROJECT_CONFIGS for path in read_settings(folder / name).get("instructions", ())]
    instructions = [] if is_switched_off("PROJECT_CONFIG") else [*first, *named]
    inside = f"{folder}{os.sep}"
    skills = {str(skill.path).rsplit(os.sep, 2)[0] for skill in task.skills}  # `Path.parent` is slow among thousands.
    return {
        "instructions": [str(folder / name) for name in instructions],
        "skills": {"paths": sorted(path for path in skills if f"{path}{os.sep}".startswith(inside))},
    }


def _permissions(task: Task, settings: SettingsTable) -> SettingsTable:
    permissions: SettingsTable = dict(_PERMISSIONS[task.kind])
    if task.kind != "complete":
        permissions["skill"] = skill_rules(settings)
        permissions["external_directory"] = {"*": "ask", str(config_folder(task.scratch) / "skills" / "*"): "allow"}
    if task.kind == "trigger" and os.name != "posix":
        permissions["bash"] = "deny"
    return permissions


def _refusing_shell(scratch: Path) -> Path:
    """Write a shell that runs nothing. OpenCode asks no permission for a line with no command, such as `> file`."""
    shell = scratch / "bash"
    shell.write_text(_REFUSING_SHELL, encoding="utf-8")
    shell.chmod(0o700)
    return shell


def _skip_plugin_install(folder: Path) -> None:
    """Make the folder look as if it had OpenCode's plugin kit, which OpenCode would otherwise download."""
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock), encoding="utf-8")
