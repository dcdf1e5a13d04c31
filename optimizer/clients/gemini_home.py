"""A private home for one Gemini CLI session, with the user's login and model settings and nothing else of theirs."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from optimizer.clients.json_settings import Settings, from_options, merged, nested, picked, read_settings
from optimizer.clients.protocol import Task

# The settings that decide who answers and what the model is offered. Hooks and MCP servers are not among them.
_KEPT = (
    *("security.auth", "billing", "model", "modelConfigs", "skills", "tools.core", "tools.exclude"),
    *("general.maxAttempts", "general.plan", "general.topicUpdateNarration", "useWriteTodos"),
)
_DEFAULTS = {
    # The runner retries. The client's own ten attempts hold a rate-limited session for minutes.
    "general.maxAttempts": 1,
}
_FIXED = {
    "general.enableAutoUpdate": False,
    "general.enableAutoUpdateNotification": False,
    "privacy.usageStatisticsEnabled": False,
    "hooksConfig.enabled": False,
    "advanced.ignoreLocalEnv": True,
    "security.environmentVariableRedaction.enabled": True,
}
_BY_KEY = "gemini-api-key"
_CAPTURE = {"security.auth": {"selectedType": _BY_KEY, "enforcedType": _BY_KEY, "useExternal": False}}
_OTHER_LOGIN_SWITCHES = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI")
_LOGINS = (".gemini/oauth_creds.json", ".gemini/gemini-credentials.json", ".gemini/google_accounts.json")
_VARIABLE_FILES = (".gemini/.env", ".env")
_SYSTEM_LOGINS = (".config/gcloud", "Library/Keychains")


def users_home(home: Path) -> Path:
    """The folder that holds the user's `.gemini`."""
    return Path(os.environ.get("GEMINI_CLI_HOME") or home)


def users_settings(options: Mapping[str, str]) -> Settings:
    """What the user's own file says, with the options over it."""
    own = read_settings(users_home(Path.home()) / ".gemini" / "settings.json")
    defaults = nested(_DEFAULTS)
    if os.environ.get("GEMINI_API_KEY") and "true" not in map(os.environ.get, _OTHER_LOGIN_SWITCHES):
        # Left to guess, the client refuses a key that comes with GOOGLE_GEMINI_BASE_URL.
        defaults |= nested({"security.auth.selectedType": _BY_KEY})
    settings = merged(defaults, picked(own, _KEPT), from_options("gemini", options, _KEPT))
    return picked(settings, _KEPT)  # Drops what an option set to null.


def home_in(scratch: Path) -> Path:
    return scratch / "home"


def skills_in(scratch: Path) -> Path:
    # The first message shows the model the trial folder's tree, where a skill would stand out.
    return home_in(scratch) / ".agents" / "skills"


def make_home(task: Task, settings: Settings) -> Path:
    """Write the session's settings, and link to the user's login unless this is a capture."""
    home = home_in(task.scratch)
    (home / ".gemini").mkdir(parents=True, exist_ok=True)
    skills_in(task.scratch).mkdir(parents=True, exist_ok=True)
    layers = (_FIXED, _for_task(task), _CAPTURE if task.endpoint else {})
    text = json.dumps(merged(settings, *map(nested, layers)))
    (home / ".gemini" / "settings.json").write_text(text, encoding="utf-8")
    if task.endpoint is None:
        for name in (*_LOGINS, *_VARIABLE_FILES):
            _link(home / name, users_home(Path.home()) / name)
        for name in _SYSTEM_LOGINS:
            _link(home / name, Path.home() / name)
    return home


def _for_task(task: Task) -> Settings:
    settings: Settings = {"model.maxSessionTurns": task.max_turns}
    if task.kind == "complete":
        settings["skills.enabled"] = False
        # It would break off a reply that repeats itself, as a list of similar queries does.
        settings["model.disableLoopDetection"] = True
    if task.kind == "run":
        # The sandbox hides other temporary folders, so a skill's scripts need this one added, and kept out of the tree.
        settings["context"] = {"includeDirectories": [str(skills_in(task.scratch))], "includeDirectoryTree": False}
        settings["security.toolSandboxing"] = not task.unconfined
    return settings


def _link(link: Path, target: Path) -> None:
    if not target.exists():
        return
    link.parent.mkdir(exist_ok=True)
    try:
        link.symlink_to(target.absolute())
    except OSError:
        # Windows lets few users make symbolic links.
        if target.is_file():
            link.hardlink_to(target)
