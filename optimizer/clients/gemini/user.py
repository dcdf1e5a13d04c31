"""The user's own Gemini CLI settings: those that a session keeps, their hash, and what is left out."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from optimizer.clients.environment import matching
from optimizer.clients.settings import (
    SettingsTable,
    from_options,
    merged,
    nested,
    picked,
    read_settings,
    read_variables,
    settings_hash,
    strings_in,
    value_at,
)

SETTINGS_FILE = ".gemini/settings.json"
VARIABLE_FILES = (".gemini/.env", ".env")
ATTEMPTS = "general.maxAttempts"
BY_KEY = "gemini-api-key"

# The settings that decide who answers and what the model is offered. Hooks and MCP servers are not among them.
_KEPT = (
    *("security.auth", "billing", "model", "modelConfigs", "skills", "tools.core", "tools.exclude"),
    *(ATTEMPTS, "general.plan", "general.topicUpdateNarration", "useWriteTodos"),
    *("context.fileName", "context.importFormat", "context.includeDirectoryTree"),
    *("context.fileFiltering.respectGitIgnore", "context.fileFiltering.respectGeminiIgnore"),
    *("agents.overrides", "experimental.enableAgents", "experimental.taskTracker"),
)
_DECIDING_VARIABLES = ("GEMINI_MODEL", "GOOGLE_*_BASE_URL", "GOOGLE_GENAI_*", "CODE_ASSIST_ENDPOINT")
_OTHER_LOGIN_SWITCHES = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")


def users_home(home: Path) -> Path:
    """The folder that holds the user's `.gemini`."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or home)


def users_settings(options: Mapping[str, str]) -> SettingsTable:
    """The settings that a session keeps from the user's own file, with the client options laid over them."""
    defaults: SettingsTable = {}
    if os.environ.get("GEMINI_API_KEY") and "true" not in map(os.environ.get, _OTHER_LOGIN_SWITCHES):
        # Left to guess, the client refuses a key that comes with GOOGLE_GEMINI_BASE_URL.
        defaults |= nested({"security.auth.selectedType": BY_KEY})
    settings = merged(defaults, _own_settings(), from_options("gemini", options, _KEPT))
    return picked(settings, _KEPT)  # Drops what an option set to null.


def users_hash(overridden: Collection[str]) -> str:
    """The client's `settings_hash`. Gemini CLI reads the first `.env` file that it finds, and the environment wins."""
    files = (users_home(Path.home()) / name for name in VARIABLE_FILES)
    variables = next((read_variables(file) for file in files if file.is_file()), {}) | dict(os.environ)
    own = matching(variables, _DECIDING_VARIABLES) | _own_settings()
    return settings_hash(own, ["*"], [ATTEMPTS, *overridden])


def users_left_out() -> list[str]:
    """Phrases for what the user has set up that would change a session, and that a trial does not get."""
    folder = users_home(Path.home()) / ".gemini"
    own = read_settings(folder / "settings.json")
    instructions = ["GEMINI.md", *strings_in(value_at(own, "context.fileName"))]
    has = {
        "global instructions": any((folder / name).is_file() for name in instructions),
        "project memory": any(folder.glob("tmp/*/memory/*.md")),
        "own system prompt": os.environ.get("GEMINI_SYSTEM_MD", "0").lower() not in ("", "0", "false"),
        "hooks": own.get("hooks"),
        "MCP servers": own.get("mcpServers"),
        "policies": any(folder.glob("policies/*.toml")) or own.get("policyPaths"),
        "approval mode": value_at(own, "general.defaultApprovalMode") not in (None, "default"),
        "extra folders": value_at(own, "context.includeDirectories"),
    }
    return [words for words, present in has.items() if present]


def _own_settings() -> SettingsTable:
    return picked(read_settings(users_home(Path.home()) / SETTINGS_FILE), _KEPT)
