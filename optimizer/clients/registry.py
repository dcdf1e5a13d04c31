"""Finds a client by the name that `--client` and `--writer` take, and gathers the facts that each client states.

A client's code is imported only when the client is opened, so importing this module is quick.
"""

from __future__ import annotations

import difflib
import importlib
import os
import shutil
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from optimizer.base.errors import InputError
from optimizer.clients import api_agent, claude_code, codex, copilot, gemini, openai, opencode

if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import PurePath

    from optimizer.clients.facts import CliFacts
    from optimizer.clients.parts import PartsReader
    from optimizer.clients.protocol import Client
    from optimizer.clients.stores import StoreReader
    from optimizer.skills.lint.traps import Traps

_CLIS = (claude_code.FACTS, codex.FACTS, gemini.FACTS, opencode.FACTS, copilot.FACTS)
"""The first of these that is installed is the default client."""
_SETTINGS_NAMES = frozenset({".git", *(name for cli in _CLIS for name in cli.settings_names)})
"""`.git` is among them, because every client runs git, and git's settings can name programs to run."""

AGENT_CLIS = tuple(cli.name for cli in _CLIS)
_MODULES = {
    **{name: f"{name.replace('-', '_')}.client" for name in AGENT_CLIS},
    "anthropic": "anthropic",
    "openai": "openai.client",
    "local": "local.client",
    "offline": "offline",
    "command": "command",
}
NAMES = tuple(_MODULES)
ESTIMATES = frozenset({"local", "offline"})
"""The clients that are free, and show no agent's behaviour."""


def open_client(spec: str, model: str | None, options: Mapping[str, str]) -> Client:
    """Open `NAME[:MODEL]` or `command:EXECUTABLE`. A model in `spec` wins over `model`.

    Raises InputError for a wrong name or option, and MeasureError for a client that is not installed.
    """
    # Only the first colon separates: model ids and Windows paths hold more.
    name, _, rest = spec.partition(":")
    if name not in NAMES:
        close = difflib.get_close_matches(name.lower(), NAMES, n=1, cutoff=0.5)
        guess = f"Did you mean {close[0]}? " if close else ""
        choices = f"{guess}The clients are {', '.join(NAMES)}:EXECUTABLE."
        raise InputError(f"There is no client named {name!r}.", openai.how_to_reach(name, rest) or choices)
    module = importlib.import_module(f"optimizer.clients.{_MODULES[name]}")
    client: Client = module.create(rest, model, options) if name == "command" else module.create(rest or model, options)
    return client


def installed_clis() -> list[str]:
    return [cli.name for cli in _CLIS if shutil.which(cli.executable)]


def configured_apis() -> list[str]:
    """The API clients for which the user has set a key or, where a server needs none, an address."""
    return [name for name, variables in api_agent.API_CLIENTS.items() if any(map(os.environ.get, variables))]


def default_client() -> str:
    """The first agent CLI on PATH, else the Anthropic API where a key is set, else the offline estimate.

    It is never `openai`, which has no default model.
    """
    fallback = "anthropic" if "anthropic" in configured_apis() else "offline"
    return next(iter(installed_clis()), fallback)


def is_client_setting(file: PurePath) -> bool:
    """Whether some client would take settings from this file, given by its path from a project's root."""
    path = f"{file.as_posix().lower()}/"
    at_root = tuple(f"{start}/" for cli in _CLIS for start in cli.settings_paths)
    return path.startswith(at_root) or not _SETTINGS_NAMES.isdisjoint(path.split("/"))


def is_instruction_file(file: PurePath) -> bool:
    """Whether some agent CLI takes a project's instructions from a file with such a path."""
    return any(file.match(pattern) for cli in _CLIS for pattern in cli.instruction_files)


def facts_of(name: str) -> CliFacts:
    return next(cli for cli in _CLIS if cli.name == name)


def parts_reader(name: str) -> PartsReader:
    """What reads the projects, plugins and home folder of the agent CLI with this name."""
    return cast("PartsReader", importlib.import_module(f"optimizer.clients.{name.replace('-', '_')}.parts"))


def store_reader(name: str) -> StoreReader:
    """What reads the stored conversations of the agent CLI with this name."""
    return cast("StoreReader", importlib.import_module(f"optimizer.clients.{name.replace('-', '_')}.store"))


def is_skills_folder(folder: PurePath) -> bool:
    """Whether some client takes its skills from a folder with such a path."""
    return folder.as_posix().endswith(tuple(f"/{end}" for cli in _CLIS for end in cli.skill_folders))


def plugin_manifests() -> tuple[str, ...]:
    return tuple(dict.fromkeys(path for cli in _CLIS for path in cli.plugin_manifests))


def harmless_options() -> frozenset[str]:
    """The keys of `--client-option` that a project's settings file may set too."""
    return frozenset(api_agent.HARMLESS_OPTIONS).union(*(cli.harmless_options for cli in _CLIS))


def frontmatter_traps() -> tuple[Traps, ...]:
    """How each agent CLI finds and reads SKILL.md, for `lint`."""
    return tuple(replace(cli.traps, skill_folders=cli.skill_folders) for cli in _CLIS)
