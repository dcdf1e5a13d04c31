"""What a trial keeps of the user's own Claude Code set-up: the login, the model and the listing's budget.

`--setting-sources project` hides the user's skills, plugins and hooks, and these with them, so they are passed on.
"""

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from optimizer.clients.environment import child_environment

BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"

_LOGIN_VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_CERT_STORE"),
    *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "AWS_*", "GOOGLE_*", "GCLOUD_PROJECT", "CLOUD_ML_REGION"),
    *("CLOUDSDK_*", "VERTEX_*", "AZURE_*", "*_PROXY", "NODE_EXTRA_CA_CERTS"),
)
# These choose the model and its window, or let the client start at all. None is a secret or a service.
_PLAIN_VARIABLES = (
    *("ANTHROPIC_DEFAULT_*_MODEL", "CLAUDE_CODE_DISABLE_1M_CONTEXT", "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS"),
    *("CLAUDE_CODE_GIT_BASH_PATH", "CLAUDE_CODE_USE_POWERSHELL_TOOL"),
)
_LOGIN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASS", "HEADERS")


@dataclass(frozen=True)
class UserSetup:
    model: str | None
    budget: str | None
    plain_variables: Mapping[str, str]
    login_variables: Mapping[str, str] = field(repr=False)
    login_settings: Mapping[str, str] = field(repr=False)
    """Commands that fetch a credential, such as `apiKeyHelper`."""

    @property
    def has_key(self) -> bool:
        """Whether the login works without the user's configuration folder."""
        return any(self.login_variables.get(name) for name in _KEYS)

    @property
    def secret_names(self) -> list[str]:
        return [name for name in self.login_variables if any(word in name for word in _SECRET_WORDS)]


def config_folder(home: Path) -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")


def read_user_setup() -> UserSetup:
    settings = _read_object(config_folder(Path.home()) / "settings.json")
    declared = settings.get("env")
    variables = child_environment(*_LOGIN_VARIABLES, *_PLAIN_VARIABLES, BUDGET_VARIABLE)
    variables |= {name: str(value) for name, value in declared.items()} if isinstance(declared, dict) else {}
    texts = {key: value for key, value in settings.items() if isinstance(value, str)}
    return UserSetup(
        model=variables.get("ANTHROPIC_MODEL") or texts.get("model"),
        budget=variables.get(BUDGET_VARIABLE),
        plain_variables=_matching(variables, _PLAIN_VARIABLES),
        login_variables=_matching(variables, _LOGIN_VARIABLES),
        login_settings={key: texts[key] for key in _LOGIN_SETTINGS if key in texts},
    )


def forget_session(session: str) -> None:
    """Remove what a killed session left in the user's folder, and nothing that does not carry its id."""
    folder = config_folder(Path.home())
    with contextlib.suppress(OSError):
        (folder / "session-env" / session).rmdir()
    for record in folder.glob("sessions/*.json"):
        if _read_object(record).get("sessionId") == session:
            for file in record.parent.glob(f"{record.stem}.*"):
                with contextlib.suppress(OSError):
                    file.unlink()


def _matching(variables: Mapping[str, str], patterns: tuple[str, ...]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if any(fnmatchcase(name, each) for each in patterns)}


def _read_object(file: Path) -> dict[str, Any]:
    """Claude Code ignores a settings file that it cannot read, and so does this."""
    try:
        settings = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}
