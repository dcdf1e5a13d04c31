"""The part of the user's OpenCode set-up that a session keeps: providers, model and skill permissions."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from optimizer.clients.json_settings import (
    Settings,
    from_options,
    merged,
    nested,
    parse_settings,
    picked,
    read_settings,
    value_at,
)
from optimizer.clients.listings import strings_in

AGENT = "build"
# MCP servers, plugins, instructions and other permissions are left behind.
_KEPT = (
    *("model", "provider", "enabled_providers", "disabled_providers", "permission.skill"),
    *(f"agent.{AGENT}.{key}" for key in ("model", "variant", "temperature", "top_p")),
)
_XDG_DEFAULTS = {"CONFIG": ".config", "STATE": ".local/state"}
_FILE_NAMES = ("opencode.json", "opencode.jsonc")
_RELATIVE_FILE = re.compile(r"\{file:(?!~/)([^}]+)\}")
_VARIABLE = re.compile(r"\{env:(\w+)\}")
# Most providers' variables start with the first word of their id.
_OTHER_PREFIXES = {"amazon": "AWS", "huggingface": "HF", "sap": "AICORE"}


def users_folder(kind: str, home: Path) -> Path:
    """The user's XDG base folder for CONFIG or STATE."""
    return Path(os.environ.get(f"XDG_{kind}_HOME") or home / _XDG_DEFAULTS[kind])


def users_settings(options: Mapping[str, str]) -> Settings:
    """What the user's own files say, with the options over them.

    OpenCode is not given the files themselves: it would start their MCP servers, and write a `$schema` line into them.
    """
    layers = [_anchored(read_settings(file), file.absolute().parent) for file in _config_files()]
    own = merged(*layers, parse_settings(os.environ.get("OPENCODE_CONFIG_CONTENT", ""), "OPENCODE_CONFIG_CONTENT"))
    skill_rule = nested({"permission.skill": _skill_rule(own)})
    return merged(picked(own, _KEPT), skill_rule, from_options("opencode", options, _KEPT))


def usual_model(settings: Settings) -> str | None:
    """The model that OpenCode starts with: the configured one, else the one last used."""
    if model := value_at(settings, f"agent.{AGENT}.model") or settings.get("model"):
        return _VARIABLE.sub(lambda found: os.environ.get(found[1], ""), str(model)) or None
    match read_settings(users_folder("STATE", Path.home()) / "opencode" / "model.json"):
        case {"recent": [{"providerID": provider, "modelID": model}, *_]}:
            return f"{provider}/{model}"
    return None


def provider_variables(settings: Settings, model: str | None) -> list[str]:
    """Patterns for the environment variables that the settings name, or that may hold the provider's login."""
    provider = (model or "").partition("/")[0]
    entries = settings.get("provider")
    entry = entries.get(provider) if isinstance(entries, dict) else None
    named = [*_VARIABLE.findall(json.dumps(settings)), *strings_in(value_at(entry, "env"))]
    if value_at(entry, "options.apiKey"):
        return named
    word = provider.partition("-")[0]
    return [*named, "*_API_KEY", f"{_OTHER_PREFIXES.get(word, word)}_*", "OPENCODE_AUTH_CONTENT"]


def skill_rules(settings: Settings) -> dict[str, str]:
    """The action for each pattern of skill names. The last that matches wins."""
    rule = value_at(settings, "permission.skill") or "allow"
    rules = {"*": "allow", **(rule if isinstance(rule, dict) else {"*": rule})}
    # A user who is asked before a skill loads would say yes.
    return {pattern: "deny" if action == "deny" else "allow" for pattern, action in rules.items()}


def _config_files() -> list[Path]:
    """In OpenCode's order, the winner last."""
    files = [users_folder("CONFIG", Path.home()) / "opencode" / name for name in ("config.json", *_FILE_NAMES)]
    if custom := os.environ.get("OPENCODE_CONFIG"):
        files.append(Path(custom))
    folders = filter(None, (str(Path.home() / ".opencode"), os.environ.get("OPENCODE_CONFIG_DIR")))
    return [*files, *(Path(folder, name) for folder in folders for name in _FILE_NAMES)]


def _skill_rule(own: Settings) -> Any:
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
    if isinstance(value, dict):
        return {key: _anchored(item, folder) for key, item in value.items()}
    if isinstance(value, str):
        return _RELATIVE_FILE.sub(lambda found: f"{{file:{(folder / found[1]).as_posix()}}}", value)
    return value
