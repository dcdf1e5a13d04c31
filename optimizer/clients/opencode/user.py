"""The user's own OpenCode configuration: what a session keeps of it, its hash, and what is left out."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from optimizer.clients.environment import expand_home, matching
from optimizer.clients.settings import (
    SettingsTable,
    from_options,
    merged,
    nested,
    parse_settings,
    picked,
    read_settings,
    settings_hash,
    strings_in,
    value_at,
)

AGENT = "build"
OWN_SWITCHES = ("OPENCODE_ENABLE_EXA", "OPENCODE_ENABLE_PARALLEL")
"""Variables with which a user changes the tools that the model is offered."""

_PROMPT = f"agent.{AGENT}.prompt"
_AGENT_KEYS = ("model", "variant", "temperature", "top_p", "prompt", "options", "reasoningEffort")
# MCP servers, plugins, instructions and other permissions are left behind.
_KEPT = (
    *("model", "provider", "enabled_providers", "disabled_providers", "permission.skill"),
    *(f"agent.{AGENT}.{key}" for key in _AGENT_KEYS),
)
_DECIDING = (
    *("model", "agent", "permission", "provider.*.npm", "provider.*.api", "provider.*.models"),
    *("provider.*.options.baseURL", "provider.*.options.endpoint", "provider.*.options.resourceName"),
    *("*_BASE_URL", "*_RESOURCE_NAME", "OPENCODE_MODELS_*", *OWN_SWITCHES),
)
"""These decide which model answers, or how."""
_XDG_DEFAULTS = {"CONFIG": ".config", "DATA": ".local/share", "STATE": ".local/state"}
_FILE_NAMES = ("opencode.json", "opencode.jsonc")
_RELATIVE_FILE = re.compile(r"\{file:(?!~/)([^}]+)\}")
_FILE = re.compile(r"\{file:([^}]+)\}")
_VARIABLE = re.compile(r"\{env:(\w+)\}")
# Most providers' variables start with the first word of their id.
_OTHER_PREFIXES = {"amazon": "AWS", "huggingface": "HF", "sap": "AICORE"}


def xdg_folder(kind: str, home: Path) -> Path:
    """The user's XDG base folder for CONFIG, DATA or STATE."""
    return Path(os.environ.get(f"XDG_{kind}_HOME") or home / _XDG_DEFAULTS[kind])


def users_folders(home: Path) -> list[Path]:
    """The folders from which OpenCode takes the user's skills and agents. The last one wins."""
    extra = os.environ.get("OPENCODE_CONFIG_DIR")
    return [xdg_folder("CONFIG", home) / "opencode", home / ".opencode", *([Path(extra)] if extra else [])]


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
        "rules that hide tools": any(tool != "skill" for tool in _denied_tools(own)),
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
    """The client's `settings_hash`. A variable in a setting counts by its value, and a prompt's file by its text."""
    settings = users_settings({})
    # Only the model's own provider counts. Without a model, OpenCode chooses among them all.
    chosen = {"provider": {model.partition("/")[0]: _provider_entry(settings, model)}} if model else {}
    variables = matching(os.environ, ["OPENCODE_MODELS_*", *OWN_SWITCHES, *provider_variables(settings, model)])
    if isinstance(prompt := value_at(settings, _PROMPT), str):
        settings = merged(settings, nested({_PROMPT: _FILE.sub(_text_of_file, prompt)}))
    own = variables | _expanded(settings | chosen)
    allows_all = "deny" not in skill_rules(settings).values()
    return settings_hash(own, _DECIDING, [*overridden, *(["permission"] if allows_all else [])])


def usual_model(settings: SettingsTable) -> str | None:
    """The model that OpenCode starts with: the configured one, else the one last used."""
    if model := value_at(settings, f"agent.{AGENT}.model") or settings.get("model"):
        return _expanded(str(model)) or None
    match read_settings(xdg_folder("STATE", Path.home()) / "opencode" / "model.json"):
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


def _config_files() -> list[Path]:
    """The user's configuration files, in the order in which OpenCode reads them. The last one wins."""
    files = [xdg_folder("CONFIG", Path.home()) / "opencode" / name for name in ("config.json", *_FILE_NAMES)]
    if custom := os.environ.get("OPENCODE_CONFIG"):
        files.append(Path(custom))
    return [*files, *(folder / name for folder in users_folders(Path.home())[1:] for name in _FILE_NAMES)]


def _denied_tools(own: SettingsTable) -> list[str]:
    tables = (table for key in ("permission", "tools") if isinstance(table := own.get(key), dict))
    return [tool for table in tables for tool, rule in table.items() if rule in ("deny", False)]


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


def _text_of_file(reference: re.Match[str]) -> str:
    file = expand_home(reference[1])
    return file.read_text(encoding="utf-8", errors="replace").strip() if file.is_file() else reference[0]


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
