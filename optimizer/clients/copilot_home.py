"""A private COPILOT_HOME that keeps the user's model settings and login, and none of their skills, hooks or consents.

Copilot replaces a linked config.json with a copy, and that file may hold a token, so it is never linked.
"""

import json
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from optimizer.clients.copilot_listing import BUDGET_VARIABLE
from optimizer.clients.json_settings import Settings, from_options, merged, picked, read_settings
from optimizer.clients.options import number

_KEPT = ("model", "effortLevel", "contextTier", "autoTier", "dynamicRetrieval", "experimental", "stream")
_ACCOUNT = ("lastLoggedInUser.host", "lastLoggedInUser.login")
_FIXED = {"disableAllHooks": True, "memory": False, "continueOnAutoMode": False, "ide": {"autoConnect": False}}


def own_folder(home: Path) -> Path:
    return Path(os.environ.get("COPILOT_HOME") or home / ".copilot").absolute()


@dataclass(frozen=True)
class UserHome:
    folder: Path
    settings: Settings
    account: Settings
    """The host and name under which the system keychain holds the token."""
    proxy: str | None
    budget: float | None

    @classmethod
    def read(cls, options: Mapping[str, str]) -> "UserHome":
        chosen = from_options("copilot", options, (*_KEPT, BUDGET_VARIABLE))
        folder = own_folder(Path.home())
        # Older versions keep the settings in config.json too.
        own = merged(read_settings(folder / "config.json"), read_settings(folder / "settings.json"))
        settings = picked(merged(own, chosen), _KEPT)
        return cls(folder, settings, picked(own, _ACCOUNT), own.get("proxyUrl"), number(options, BUDGET_VARIABLE))

    @property
    def model(self) -> str | None:
        return str(self.settings["model"]) if "model" in self.settings else None

    def install(self, scratch: Path, settings: Settings) -> dict[str, str]:
        """Write the private home, with these settings added, and return the variables that select it."""
        home = scratch / "copilot"
        home.mkdir()
        (home / "settings.json").write_text(json.dumps(merged(self.settings, _FIXED, settings)), encoding="utf-8")
        budget = {} if self.budget is None else {BUDGET_VARIABLE: str(int(self.budget))}
        return {"COPILOT_HOME": str(home), **budget}

    def lend_login(self, scratch: Path) -> dict[str, str]:
        """Tell the installed home where the user's logins are. The variables returned yield to the user's own."""
        if user := self.account.get("lastLoggedInUser"):
            state = {"lastLoggedInUser": user, "loggedInUsers": [user]}
            (scratch / "copilot" / "config.json").write_text(json.dumps(state), encoding="utf-8")
        variables = {"GH_CONFIG_DIR": str(_gh_folder())}
        providers = Path(os.environ.get("COPILOT_PROVIDERS_CONFIG") or self.folder / "providers.json")
        if providers.is_file():
            variables["COPILOT_PROVIDERS_CONFIG"] = str(providers.absolute())
        if self.proxy and not any(name.upper() in ("HTTP_PROXY", "HTTPS_PROXY") for name in os.environ):
            variables |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), str(self.proxy))
        return variables


def _gh_folder() -> Path:
    """Where the GitHub CLI keeps its login, which is Copilot's last resort."""
    if chosen := os.environ.get("GH_CONFIG_DIR"):
        return Path(chosen)
    if config := os.environ.get("XDG_CONFIG_HOME"):
        return Path(config) / "gh"
    if sys.platform == "win32" and (roaming := os.environ.get("APPDATA")):
        return Path(roaming) / "GitHub CLI"
    return Path.home() / ".config" / "gh"
