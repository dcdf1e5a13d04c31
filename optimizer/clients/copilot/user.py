"""The user's own Copilot CLI set-up, and the private COPILOT_HOME that a session gets in its place.

That keeps the user's model settings and login, and none of their skills, hooks or consents. Copilot replaces a linked
config.json with a copy, and that file may hold a token, so it is never linked.
"""

import json
import os
import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from optimizer.clients.copilot import BUDGET_VARIABLE
from optimizer.clients.environment import matching
from optimizer.clients.settings import SettingsTable, from_options, merged, number, picked, read_settings, settings_hash

PROJECT_HOOKS = ".github/hooks/hooks.json"
"""The one file in a trial's folder that holds the project's hooks."""

_KEPT = (
    *("model", "effortLevel", "contextTier", "autoTier", "stream"),
    *("disabledSkills", "dynamicRetrieval", "experimental", "subagents"),
)
_DECIDING_VARIABLES = (
    *("COPILOT_MODEL", "COPILOT_PROVIDER_*", "COPILOT_AUTO_TIER", "COPILOT_OFFLINE", "COPILOT_GH_HOST", "GH_HOST"),
    BUDGET_VARIABLE,
)
_ACCOUNT = ("lastLoggedInUser.host", "lastLoggedInUser.login")
_FIXED = {"disableAllHooks": True, "memory": False, "continueOnAutoMode": False, "ide": {"autoConnect": False}}


@dataclass(frozen=True)
class CopilotUser:
    folder: Path
    settings: SettingsTable
    account: SettingsTable
    """The host and name under which the system keychain holds the token."""
    proxy: str | None
    budget: float | None
    left_out: tuple[str, ...]
    """What the user has set up for every session, and a trial does not get."""

    @classmethod
    def read(cls, options: Mapping[str, str]) -> "CopilotUser":
        chosen = from_options("copilot", options, (*_KEPT, BUDGET_VARIABLE))
        folder = users_folder(Path.home())
        own = users_settings(folder)
        settings = picked(merged(own, chosen), _KEPT)
        budget = number(options, BUDGET_VARIABLE)
        return cls(folder, settings, picked(own, _ACCOUNT), own.get("proxyUrl"), budget, _left_out(folder, own))

    @property
    def model(self) -> str | None:
        return str(self.settings["model"]) if "model" in self.settings else None

    def hash(self, overridden: Collection[str]) -> str:
        """The client's `settings_hash`, over the kept settings, the provider's variables and the file of providers."""
        own = self.settings | matching(os.environ, _DECIDING_VARIABLES) | {"providers": read_settings(self._providers)}
        return settings_hash(own, ["*"], [*overridden, *([] if own.get("disabledSkills") else ["disabledSkills"])])

    @property
    def _providers(self) -> Path:
        return Path(os.environ.get("COPILOT_PROVIDERS_CONFIG") or self.folder / "providers.json")

    def install(self, scratch: Path, settings: SettingsTable) -> dict[str, str]:
        """Write the private home, with these settings added, and return the variables that select it."""
        home = scratch / "copilot"
        home.mkdir(exist_ok=True)  # The user's own skills are staged in it.
        (home / "settings.json").write_text(json.dumps(merged(self.settings, _FIXED, settings)), encoding="utf-8")
        budget = {} if self.budget is None else {BUDGET_VARIABLE: str(int(self.budget))}
        return {"COPILOT_HOME": str(home), **budget}

    def lend_login(self, scratch: Path) -> dict[str, str]:
        """Tell the installed home where the user's logins are. The user's own variables win over those returned."""
        if user := self.account.get("lastLoggedInUser"):
            state = {"lastLoggedInUser": user, "loggedInUsers": [user]}
            (scratch / "copilot" / "config.json").write_text(json.dumps(state), encoding="utf-8")
        variables = {"GH_CONFIG_DIR": str(_gh_folder())}
        if self._providers.is_file():
            variables["COPILOT_PROVIDERS_CONFIG"] = str(self._providers.absolute())
        if self.proxy and not any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY") for name in os.environ):
            variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), str(self.proxy))
        return variables


def users_folder(home: Path) -> Path:
    return Path(os.environ.get("COPILOT_HOME") or home / ".copilot").absolute()


def users_settings(folder: Path) -> SettingsTable:
    """All of the user's settings. config.json has the installed plugins and, in older versions, the rest too."""
    return merged(read_settings(folder / "config.json"), read_settings(folder / "settings.json"))


def _left_out(folder: Path, own: SettingsTable) -> tuple[str, ...]:
    instructions = (*folder.glob("copilot-instructions.md"), *folder.glob("instructions/**/*.md"))
    has = {
        "global instructions": instructions or os.environ.get("COPILOT_CUSTOM_INSTRUCTIONS_DIRS"),
        "hooks": own.get("hooks") or any(folder.glob("hooks/*.json")),
        "MCP servers": (folder / "mcp-config.json").is_file(),
        "language servers": (folder / "lsp-config.json").is_file(),
        "extensions": any(folder.glob("extensions/*")),
        "ignoredSkillsLocations (for the skills under test)": own.get("ignoredSkillsLocations"),
    }
    return tuple(name for name, found in has.items() if found)


def _gh_folder() -> Path:
    """Where the GitHub CLI keeps its login, which is Copilot's last resort."""
    if chosen := os.environ.get("GH_CONFIG_DIR"):
        return Path(chosen)
    if config := os.environ.get("XDG_CONFIG_HOME"):
        return Path(config) / "gh"
    if sys.platform == "win32" and (roaming := os.environ.get("APPDATA")):
        return Path(roaming) / "GitHub CLI"
    return Path.home() / ".config" / "gh"
