"""The configuration of one OpenCode session: what it keeps of the user's, and the permissions of its task."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from optimizer.clients.environment import DUMMY_KEY
from optimizer.clients.json_settings import Settings, merged, picked
from optimizer.clients.opencode_user import AGENT, skill_rules
from optimizer.clients.protocol import Task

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
    return scratch / "config" / "opencode"


def session_config(task: Task, settings: Settings) -> Settings:
    """The whole configuration, for an environment variable: a provider's entry may hold a key, so no file gets it."""
    _skip_plugin_install(config_folder(task.scratch))
    agent: Settings = {"permission": _permissions(task, settings)}
    if task.kind == "complete":
        # By reference, since OpenCode would expand `{file:…}` and `{env:…}` in the text itself.
        prompt = task.scratch / "system.md"
        prompt.write_text(task.system or "Answer the user.", encoding="utf-8", errors="replace")
        agent["prompt"] = f"{{file:{prompt.as_posix()}}}"
    config = merged(settings, _FIXED, {"agent": {AGENT: agent}})
    if task.kind == "trigger" and os.name == "posix":
        config["shell"] = str(_refusing_shell(task.scratch))
    return config


def capture_settings(settings: Settings, endpoint: str, model: str | None) -> Settings:
    """The settings with a capture server for their only provider. OpenCode picks its prompt by the model's id."""
    model_id = (model or "").partition("/")[2] or "default"
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{endpoint}/v1", "apiKey": DUMMY_KEY},
        "models": {model_id: {}},
    }
    capture = {"provider": {"capture": provider}, "enabled_providers": ["capture"], "model": f"capture/{model_id}"}
    return picked(settings, ["permission"]) | capture


def _permissions(task: Task, settings: Settings) -> Settings:
    permissions: Settings = dict(_PERMISSIONS[task.kind])
    if task.kind != "complete":
        permissions["skill"] = skill_rules(settings)
        permissions["external_directory"] = {"*": "ask", str(config_folder(task.scratch) / "skills" / "*"): "allow"}
    if task.kind == "trigger" and os.name != "posix":
        permissions["bash"] = "deny"
    return permissions


def _refusing_shell(scratch: Path) -> Path:
    """OpenCode asks no permission for a line in which it finds no command, such as `> file`."""
    shell = scratch / "bash"
    shell.write_text(_REFUSING_SHELL, encoding="utf-8")
    shell.chmod(0o700)
    return shell


def _skip_plugin_install(folder: Path) -> None:
    """OpenCode downloads its plugin kit into any configuration folder that seems to lack it."""
    (folder / "node_modules").mkdir(parents=True, exist_ok=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock), encoding="utf-8")
