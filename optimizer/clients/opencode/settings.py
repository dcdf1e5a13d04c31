"""The configuration of one OpenCode session: the user's providers, model and skill rules, and its permissions."""

import json
import os
import re
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from optimizer.clients.environment import DUMMY_KEY, matching
from optimizer.clients.listings import strings_in
from optimizer.clients.protocol import Task
from optimizer.clients.settings import (
    SettingsTable,
    from_options,
    merged,
    nested,
    parse_settings,
    picked,
    read_settings,
    settings_hash,
    value_at,
)

AGENT = "build"
AGENTS_FOLDER = ".opencode/agents"
"""Where agents are staged in the trial folder."""
PROJECT_CONFIGS = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
OWN_SWITCHES = ("OPENCODE_ENABLE_EXA", "OPENCODE_ENABLE_PARALLEL")
"""Variables with which a user changes the tools that the model is offered."""

# MCP servers, plugins, instructions and other permissions are left behind.
_KEPT = (
    *("model", "provider", "enabled_providers", "disabled_providers", "permission.skill"),
    *(
        f"agent.{AGENT}.{key}"
        for key in ("model", "variant", "temperature", "top_p", "prompt", "options", "reasoningEffort")
    ),
)
_DECIDING = (
    *("model", "agent", "permission", "provider.*.npm", "provider.*.api", "provider.*.models"),
    *("provider.*.options.baseURL", "provider.*.options.endpoint", "provider.*.options.resourceName"),
    *("*_BASE_URL", "*_RESOURCE_NAME", "OPENCODE_MODELS_*", *OWN_SWITCHES),
)
"""These decide which model answers, or how."""
_XDG_DEFAULTS = {"CONFIG": ".config", "STATE": ".local/state"}
_FILE_NAMES = ("opencode.json", "opencode.jsonc")
_RELATIVE_FILE = re.compile(r"\{file:(?!~/)([^}]+)\}")
_VARIABLE = re.compile(r"\{env:(\w+)\}")
# Most providers' variables start with the first word of their id.
_OTHER_PREFIXES = {"amazon": "AWS", "huggingface": "HF", "sap": "AICORE"}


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


def users_folder(kind: str, home: Path) -> Path:
    """The user's XDG base folder for CONFIG or STATE."""
    return Path(os.environ.get(f"XDG_{kind}_HOME") or home / _XDG_DEFAULTS[kind])


def users_folders(home: Path) -> list[Path]:
    """The folders from which OpenCode takes the user's skills and agents. The last one wins."""
    extra = os.environ.get("OPENCODE_CONFIG_DIR")
    return [users_folder("CONFIG", home) / "opencode", home / ".opencode", *([Path(extra)] if extra else [])]


def is_switched_off(*features: str) -> bool:
    """Whether the user has set one of these `OPENCODE_DISABLE_` variables."""
    return any(os.environ.get(f"OPENCODE_DISABLE_{feature}", "").lower() in ("1", "true") for feature in features)


def instruction_names() -> list[str]:
    """The names of a folder's instruction file. OpenCode reads the first that exists."""
    return ["AGENTS.md", *([] if is_switched_off("CLAUDE_CODE", "CLAUDE_CODE_PROMPT") else ["CLAUDE.md"]), "CONTEXT.md"]


def users_config() -> SettingsTable:
    """All that the user's own configuration holds."""
    layers = [_anchored(read_settings(file), file.absolute().parent) for file in _config_files()]
    return merged(*layers, parse_settings(os.environ.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT"))


def users_left_out() -> list[str]:
    """Phrases for what the user has set up that would change a session, and that a trial does not get."""
    own, folders = users_config(), users_folders(Path.home())

    def has_folder(*names: str) -> bool:
        return any((folder / name).is_dir() for folder in folders for name in names)

    claudes = [Path.home() / ".claude" / name for name in instruction_names() if name == "CLAUDE.md"]
    has = {
        "global instructions": own.get("instructions") or any(map(Path.is_file, [folders[0] / "AGENTS.md", *claudes])),
        "plugins": own.get("plugin") or has_folder("plugin", "plugins"),
        "own tools": has_folder("tool", "tools"),
        "MCP servers": own.get("mcp"),
        "default agent": own.get("default_agent") not in (None, AGENT),
        "references": own.get("references"),
    }
    return [words for words, present in has.items() if present]


def users_settings(options: Mapping[str, str]) -> SettingsTable:
    """The settings that a session keeps from the user's own files, with the client options laid over them.

    OpenCode is not given the files themselves: it would start their MCP servers, and write a `$schema` line into them.
    """
    own = users_config()
    skill_rule = nested({"permission.skill": _skill_rule(own)})
    return merged(picked(own, _KEPT), skill_rule, from_options("opencode", options, _KEPT))


def users_hash(model: str | None, overridden: Collection[str]) -> str:
    """The client's `settings_hash`. A setting that names a variable counts by the value of that variable."""
    settings = users_settings({})
    # Only the model's own provider counts. Without a model, OpenCode chooses among them all.
    chosen = {"provider": {model.partition("/")[0]: _provider_entry(settings, model)}} if model else {}
    variables = matching(os.environ, ["OPENCODE_MODELS_*", *OWN_SWITCHES, *provider_variables(settings, model)])
    own = variables | _expanded(settings | chosen)
    allows_all = "deny" not in skill_rules(settings).values()
    return settings_hash(own, _DECIDING, [*overridden, *(["permission"] if allows_all else [])])


def usual_model(settings: SettingsTable) -> str | None:
    """The model that OpenCode starts with: the configured one, else the one last used."""
    if model := value_at(settings, f"agent.{AGENT}.model") or settings.get("model"):
        return _expanded(str(model)) or None
    match read_settings(users_folder("STATE", Path.home()) / "opencode" / "model.json"):
        case {"recent": [{"providerID": provider, "modelID": model}, *_]}:
            return f"{provider}/{model}"
    return None


def provider_variables(settings: SettingsTable, model: str | None) -> list[str]:
    """Patterns for the environment variables that the settings name, or that may hold the provider's login."""
    provider = (model or "").partition("/")[0]
    entry = _provider_entry(settings, model)
    named = [*_VARIABLE.findall(json.dumps(settings)), *strings_in(value_at(entry, "env"))]
    if value_at(entry, "options.apiKey"):
        return named
    word = provider.partition("-")[0]
    return [*named, "*_API_KEY", f"{_OTHER_PREFIXES.get(word, word)}_*", "OPENCODE_AUTH_CONTENT"]


def skill_rules(settings: SettingsTable) -> dict[str, str]:
    """The action for each pattern of skill names. The last that matches wins."""
    rule = value_at(settings, "permission.skill") or "allow"
    rules = {"*": "allow", **(rule if isinstance(rule, dict) else {"*": rule})}
    # A user who is asked before a skill loads would say yes.
    return {pattern: "deny" if action == "deny" else "allow" for pattern, action in rules.items()}


def config_folder(scratch: Path) -> Path:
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
        prompt = task.scratch / "system.md"
        prompt.write_text(task.system or "Answer the user.", encoding="utf-8", errors="replace")
        agent["prompt"] = f"{{file:{prompt.as_posix()}}}"
    config = merged(settings, _FIXED, {"agent": {AGENT: agent}}, _of_project(task) if task.in_project else {})
    if task.kind == "trigger" and os.name == "posix":
        config["shell"] = str(_refusing_shell(task.scratch))
    return config


def capture_settings(settings: SettingsTable, endpoint: str, model: str | None) -> SettingsTable:
    """The settings with a capture server as their only provider. OpenCode picks its prompt by the model's id."""
    model_id = (model or "").partition("/")[2] or "default"
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{endpoint}/v1", "apiKey": DUMMY_KEY},
        "models": {model_id: {}},
    }
    capture = {"provider": {"capture": provider}, "enabled_providers": ["capture"], "model": f"capture/{model_id}"}
    return picked(settings, ["permission", f"agent.{AGENT}.prompt"]) | capture


def _of_project(task: Task) -> SettingsTable:
    """The staged project's instructions and skills. OpenCode is told where they are, and reads none of its settings."""
    folder = task.folder
    first = [name for name in instruction_names() if (folder / name).is_file()][:1]
    named = [path for name in PROJECT_CONFIGS for path in read_settings(folder / name).get("instructions", ())]
    instructions = [] if is_switched_off("PROJECT_CONFIG") else [*first, *named]
    inside = f"{folder}{os.sep}"
    skills = {str(skill.path.parent.parent) for skill in task.skills}
    return {
        "instructions": [str(folder / name) for name in instructions],
        "skills": {"paths": sorted(path for path in skills if f"{path}{os.sep}".startswith(inside))},
    }


def _config_files() -> list[Path]:
    """The user's configuration files, in the order in which OpenCode reads them. The last one wins."""
    files = [users_folder("CONFIG", Path.home()) / "opencode" / name for name in ("config.json", *_FILE_NAMES)]
    if custom := os.environ.get("OPENCODE_CONFIG"):
        files.append(Path(custom))
    return [*files, *(folder / name for folder in users_folders(Path.home())[1:] for name in _FILE_NAMES)]


def _skill_rule(own: SettingsTable) -> Any:
    for scope in (value_at(own, f"agent.{AGENT}"), own):
        if rule := value_at(scope, "permission.skill"):
            return rule
        if value_at(scope, "tools.skill") is False:
            return "deny"
        everything = value_at(scope, "permission")
        if rule := everything.get("*") if isinstance(everything, dict) else everything:
            return rule
    return "allow"


def _anchored(value: Any, folder: Path) -> Any:
    """Make each `{file:PATH}` absolute, since it is relative to the file that holds it."""

    def absolute(found: re.Match[str]) -> str:
        return f"{{file:{(folder / found[1]).as_posix()}}}"

    return _with_texts(value, lambda text: _RELATIVE_FILE.sub(absolute, text))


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


def _provider_entry(settings: SettingsTable, model: str | None) -> Any:
    entries = settings.get("provider")
    return entries.get((model or "").partition("/")[0]) if isinstance(entries, dict) else None


def _expanded(value: Any) -> Any:
    """Replace each `{env:NAME}` with the value of that variable."""
    return _with_texts(value, lambda text: _VARIABLE.sub(lambda found: os.environ.get(found[1], ""), text))


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts(item, change) for key, item in value.items()}
    return change(value) if isinstance(value, str) else value
