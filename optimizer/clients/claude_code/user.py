"""What a session keeps of the user's Claude Code set-up.

A session has a configuration folder of its own, so it sees none of the user's skills, plugins and hooks, and changes
none of their records. Their login, preferences and counts of skill use are read here and passed on.
"""

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optimizer.base.digest import digest
from optimizer.clients.claude_code import FACTS
from optimizer.clients.claude_code.settings import (
    BUDGET_VARIABLE,
    EFFORT_VARIABLE,
    PREFERRED_VARIABLES,
    SettingsFile,
    read_object,
    read_settings_file,
    users_folder,
)
from optimizer.clients.environment import DUMMY_KEY, child_environment, matching, version_numbers
from optimizer.clients.parts import skills_in
from optimizer.clients.protocol import Task
from optimizer.clients.settings import SettingsTable, picked, settings_hash, table_at

_LOGIN_FOLDER = "CLAUDE_SECURESTORAGE_CONFIG_DIR"
_FIRST_WITH_LOGIN_FOLDER = (2, 1, 280)
"""The oldest version that is known to take its login from another folder than its configuration."""
_ATTRIBUTION = "CLAUDE_CODE_ATTRIBUTION_HEADER"

_LOGIN_VARIABLES = (
    *("ANTHROPIC_*", "CLAUDE_CODE_OAUTH_TOKEN", "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_CLIENT_*", "CLAUDE_CODE_CERT_STORE"),
    *("CLAUDE_CODE_USE_*", "CLAUDE_CODE_SKIP_*_AUTH", "AWS_*", "GOOGLE_*", "GCLOUD_PROJECT", "CLOUD_ML_REGION"),
    *("CLOUDSDK_*", "VERTEX_*", "AZURE_*", "*_PROXY", "NODE_EXTRA_CA_CERTS", _LOGIN_FOLDER, _ATTRIBUTION),
)
# These let the client start at all. None is a secret or a service.
_PLAIN_VARIABLES = (
    *("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", "CLAUDE_CODE_GIT_BASH_PATH", "CLAUDE_CODE_USE_POWERSHELL_TOOL"),
    *PREFERRED_VARIABLES,
)
_DECIDING = (
    *("model", "preferences", "ANTHROPIC_*MODEL*", "ANTHROPIC_*BASE_URL", "ANTHROPIC_BETAS"),
    *("ANTHROPIC_FOUNDRY_RESOURCE", "CLAUDE_CODE_USE_*", "CLAUDE_CODE_DISABLE_*", *PREFERRED_VARIABLES),
)
"""Of all that is passed on, these decide which model answers, or how."""
_USUAL = {
    "disableBundledSkills": False,
    "disableWorkflows": False,
    "includeGitInstructions": True,
    "outputStyle": "default",
}
"""A preference with such a value gives the model what it would get without it."""
_LOGIN_SETTINGS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
_API_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_CLOUDS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
_SECRET_WORDS = ("KEY", "TOKEN", "SECRET", "PASS", "HEADERS")
_ACCOUNT_RECORDS = ("userID", "oauthAccount", "modelAccessCache", "orgModelDefaultCache")
"""What Claude Code has noted of the account, and would otherwise ask for in each session. None is a credential."""

_OWN_FILES = {"CLAUDE.md": "CLAUDE.md", "rules/**/*.md": "rules", "projects/*/memory/*.md": "auto memory"}
_SHARED_FOLDER_NOTE = (
    "This login works only in your own Claude Code folder, so each load adds to the counts that decide which skills "
    "keep their descriptions. To avoid that, set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN."
)


@dataclass(frozen=True)
class ClaudeCodeUser:
    """Read once, so that every session of a run gets the same."""

    file: SettingsFile
    plain_variables: Mapping[str, str]
    login_variables: Mapping[str, str] = field(repr=False)
    records: Mapping[str, Any] = field(repr=False)
    """What a session keeps of `.claude.json`."""
    styles: Mapping[str, bytes] = field(repr=False)
    """The user's own output styles, by file name."""
    skill_folders: frozenset[str] = field(repr=False)
    """The names of the user's own skills."""
    has_console_key: bool
    """A Console login keeps its key in `.claude.json`, which is the file that also counts the use of skills."""
    has_stored_login: bool
    left_out: tuple[str, ...]

    @property
    def model(self) -> str | None:
        return self.plain_variables.get("ANTHROPIC_MODEL") or self.file.preferences.get("model")

    @property
    def budget(self) -> str | None:
        return self.plain_variables.get(BUDGET_VARIABLE)

    @property
    def login_settings(self) -> SettingsTable:
        """Commands that fetch a credential, such as `apiKeyHelper`."""
        return {key: value for key in _LOGIN_SETTINGS if isinstance(value := self.file.content.get(key), str)}

    @property
    def secret_names(self) -> list[str]:
        return [name for name in self.login_variables if any(word in name for word in _SECRET_WORDS)]

    def hash(self, *, model_named: bool, effort_named: bool) -> str:
        """The client's `settings_hash`. What the run names does not count, and nor does the budget, which is an option.

        The counts of skill use are left out too. They change daily, and the listing check reports what they do.
        """
        skipped = ("env", "model", *(["effortLevel"] if effort_named else []))
        changed = {key: value for key, value in self.file.preferences.items() if value not in ({}, [], _USUAL.get(key))}
        others = {key: value for key, value in changed.items() if key not in skipped}
        if "outputStyle" in others:
            others["styles"] = {name: text.hex() for name, text in self.styles.items()}
        own = {**self.plain_variables, **self.login_variables, "model": self.model or ""}
        own["preferences"] = digest(others) if others else ""
        named = [*(("model", "ANTHROPIC_MODEL") if model_named else ()), *([EFFORT_VARIABLE] if effort_named else [])]
        return settings_hash(own, _DECIDING, (BUDGET_VARIABLE, *named))

    @property
    def uses_stored_login(self) -> bool:
        return self.has_stored_login and not self._has_login_of_its_own

    def notes(self, version: str | None) -> tuple[str, ...]:
        notes = FACTS.left_out_notes(self.left_out)
        if self.file.fault:
            notes.append(f"Claude Code ignores your settings.json, since {self.file.fault}, and so do trials.")
        return (*notes, *([_SHARED_FOLDER_NOTE] if self.needs_users_folder(version) else []))

    def needs_users_folder(self, version: str | None) -> bool:
        """Whether the login works only with the user's own configuration folder."""
        if self._has_login_of_its_own:
            return False
        return self.has_console_key or version_numbers(version) < _FIRST_WITH_LOGIN_FOLDER

    def login(self) -> dict[str, str]:
        """The variables that give a session the user's login. Claude Code reads and renews it where it is stored."""
        variables = {_LOGIN_FOLDER: os.environ.get("CLAUDE_CONFIG_DIR", "")}
        if self._pays_by_use and any(map(self.login_variables.get, ("ANTHROPIC_BASE_URL", *_CLOUDS))):
            # The first line of the system prompt varies with the query, and only Anthropic's own API caches past it.
            variables[_ATTRIBUTION] = "0"
        return variables | dict(self.login_variables)

    def dummy_login(self, plan: str) -> dict[str, str]:
        """A worthless login of the user's kind. The bundled skills and the default model depend on its plan."""
        if self._pays_by_use or not (plan or self.login_variables.get(_TOKEN)):
            return {"ANTHROPIC_API_KEY": DUMMY_KEY}
        return {_TOKEN: DUMMY_KEY, "CLAUDE_CODE_SUBSCRIPTION_TYPE": plan}

    def write_folder(self, folder: Path, task: Task) -> None:
        """Make a session's own configuration folder."""
        (folder / "output-styles").mkdir(parents=True, exist_ok=True)
        (folder / ".claude.json").write_text(json.dumps(self.records))
        for name, text in self.styles.items():
            (folder / "output-styles" / name).write_bytes(text)
        if task.in_project and task.kind == "trigger":
            self._put_own_skills_first(folder / "skills", task)

    def _put_own_skills_first(self, folder: Path, task: Task) -> None:
        """The user's skills are listed before a project's, and so are the first to keep their descriptions.

        All are staged in the project. Claude Code lists one that it finds twice where it found it first.
        """
        folder.mkdir(exist_ok=True)
        for staged in (skill.path.parent for skill in task.skills if not skill.plugin):
            if staged.name in self.skill_folders:
                with contextlib.suppress(OSError):  # Windows lets few users make links.
                    (folder / staged.name).symlink_to(staged, target_is_directory=True)

    @property
    def _has_login_of_its_own(self) -> bool:
        """Whether a variable or a helper gives a login, which Claude Code takes before a stored one."""
        return self._pays_by_use or bool(self.login_variables.get(_TOKEN))

    @property
    def _pays_by_use(self) -> bool:
        return any(map(self.login_variables.get, (*_API_KEYS, *_CLOUDS))) or "apiKeyHelper" in self.login_settings


def read_user_setup() -> ClaudeCodeUser:
    folder = users_folder(Path.home())
    file = read_settings_file(folder / "settings.json")
    variables = child_environment(*_LOGIN_VARIABLES, *_PLAIN_VARIABLES) | file.variables
    records = read_object(Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json")
    has_console_key = "primaryApiKey" in records
    places = (records, *(table_at(records, "projects", project) for project in table_at(records, "projects")))
    has_servers = any(place.get("mcpServers") for place in places)
    own_files = [words for pattern, words in _OWN_FILES.items() if any(folder.glob(pattern))]
    return ClaudeCodeUser(
        file=file,
        plain_variables=matching(variables, _PLAIN_VARIABLES),
        login_variables=matching(variables, _LOGIN_VARIABLES),
        records=picked(records, ("skillUsage", *_ACCOUNT_RECORDS)),
        styles={style.name: style.read_bytes() for style in folder.glob("output-styles/*.md") if style.is_file()},
        skill_folders=frozenset(skill.name for skill in skills_in([folder / "skills"])),
        has_console_key=has_console_key,
        has_stored_login=not has_console_key and ("oauthAccount" in records or (folder / ".credentials.json").exists()),
        left_out=(*own_files, *file.left_out.values(), *(["MCP servers"] if has_servers else [])),
    )


def forget_session(session: str) -> None:
    """Remove what a killed session left in the user's folder, and nothing that does not carry its id."""
    folder = users_folder(Path.home())
    with contextlib.suppress(OSError):
        (folder / "session-env" / session).rmdir()
    for record in folder.glob("sessions/*.json"):
        if read_object(record).get("sessionId") == session:
            for file in record.parent.glob(f"{record.stem}.*"):
                with contextlib.suppress(OSError):
                    file.unlink()
