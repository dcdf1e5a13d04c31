"""The settings of a user or a project that change what the model gets, and that can neither act nor send data away."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, OnErrorOmit, ValidationError
from pydantic.alias_generators import to_camel

from optimizer.clients.environment import matching
from optimizer.clients.settings import SettingsTable, strings_in, table_at

BUDGET_VARIABLE = "SLASH_COMMAND_TOOL_CHAR_BUDGET"
EFFORT_VARIABLE = "CLAUDE_CODE_EFFORT_LEVEL"

PREFERRED_VARIABLES = (
    *("ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_MODEL", "ANTHROPIC_DEFAULT_*_MODEL", EFFORT_VARIABLE),
    *("MAX_THINKING_TOKENS", "CLAUDE_CODE_DISABLE_THINKING", "CLAUDE_CODE_DISABLE_ADAPTIVE_THINKING"),
    *("CLAUDE_CODE_DISABLE_1M_CONTEXT", "CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
    *(BUDGET_VARIABLE, "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS", "CLAUDE_CODE_DISABLE_CLAUDE_*_SKILL"),
    *("ENABLE_TOOL_SEARCH", "CLAUDE_CODE_DISABLE_WORKFLOWS", "CLAUDE_CODE_DISABLE_CRON"),
    *("CLAUDE_CODE_DISABLE_EXPLORE_PLAN_AGENTS", "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS"),
)
PROJECT_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
"""A later file wins, and both win over the user's."""
PROJECT_ROOT = "<project>"
"""Stands for the project's folder in a staged `claudeMdExcludes`, whose patterns match absolute paths."""

Effort = Literal["low", "medium", "high", "xhigh", "max"]
EFFORTS = get_args(Effort)
# Claude Code passes over an effort that it does not know, and keeps the rest of the file.
_KnownEffort = Annotated[Effort | None, BeforeValidator(lambda value: value if value in EFFORTS else None)]

_LEFT_OUT = {"hooks": "hooks", "permissions": "permission rules", "agent": "choice of a main agent"}
_AGENTS_MD_PLUGIN = "agents-md@builtin"
"""The built-in plugin whose option says when AGENTS.md is read."""


class _Effort(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, protected_namespaces=())

    effort_level: _KnownEffort = None
    max_effort_level: _KnownEffort = None


class _Preferences(_Effort):
    """The keys that a session keeps, with the values that Claude Code takes for each."""

    model: str | None = None
    model_overrides: dict[str, str] | None = None
    model_settings: dict[str, OnErrorOmit[_Effort]] | None = None
    always_thinking_enabled: bool | None = None
    skill_listing_budget_fraction: float | None = Field(None, gt=0, le=1)
    skill_listing_max_desc_chars: float | None = Field(None, gt=0, multiple_of=1)
    skill_overrides: dict[str, Literal["on", "name-only", "user-invocable-only", "off"]] | None = None
    disable_bundled_skills: bool | None = None
    disable_workflows: bool | None = None
    include_git_instructions: bool | None = None
    claude_md_excludes: list[str] | None = None
    language: str | None = None
    output_style: str | None = None


@dataclass(frozen=True)
class SettingsFile:
    """One settings.json. Claude Code ignores all of a file that has one bad value, and so such a file is empty here."""

    content: Mapping[str, Any] = field(default_factory=dict, repr=False)
    preferences: SettingsTable = field(default_factory=dict)
    fault: str = ""
    """Why it is ignored, such as "it is not a JSON object"."""

    @property
    def variables(self) -> dict[str, str]:
        return {name: str(value) for name, value in table_at(self.content, "env").items()}

    @property
    def left_out(self) -> dict[str, str]:
        """The words for each thing in it that would change a session and is not kept, by its key."""
        return {key: words for key, words in _LEFT_OUT.items() if self.content.get(key)}


def read_settings_file(file: Path) -> SettingsFile:
    content = _parsed(file)
    if content is None:
        return SettingsFile(fault="it is not a JSON object" if file.is_file() and file.stat().st_size else "")
    try:
        preferences = _Preferences.model_validate(content).model_dump(by_alias=True, exclude_none=True)
    except ValidationError as error:
        return SettingsFile(fault=f"its {error.errors()[0]['loc'][0]} is not valid")
    if variables := matching(SettingsFile(content).variables, PREFERRED_VARIABLES):
        preferences["env"] = variables
    for plugin in table_at(content, "pluginConfigs"):
        choice = table_at(content, "pluginConfigs", plugin, "options").get("instructionFiles")
        if plugin.endswith(_AGENTS_MD_PLUGIN) and isinstance(choice, str):
            preferences["pluginConfigs"] = {plugin: {"options": {"instructionFiles": choice}}}
    return SettingsFile(content, preferences)


def ignores_agents_md(files: Iterable[SettingsFile]) -> bool:
    """Whether these settings, of which the last wins, have Claude Code read CLAUDE.md alone."""
    choices = [choice for file in files for choice in strings_in(file.preferences.get("pluginConfigs"))]
    return choices[-1:] == ["claude-md"]


def users_folder(home: Path) -> Path:
    """The user's own configuration folder."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or home / ".claude")


def read_object(file: Path) -> dict[str, Any]:
    """The JSON object in a file. A file that cannot be read counts as empty, as it does for Claude Code."""
    return _parsed(file) or {}


def _parsed(file: Path) -> dict[str, Any] | None:
    try:
        content = json.loads(file.read_bytes()) if file.is_file() else None
    except (OSError, ValueError, RecursionError):
        return None
    return content if isinstance(content, dict) else None
