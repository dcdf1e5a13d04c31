"""Finds a client by the name that `--client` and `--writer` take."""

import difflib
import importlib
import os
import shutil
from collections.abc import Mapping

from optimizer.base.errors import InputError
from optimizer.clients.protocol import Client

EXECUTABLES = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini": "gemini",
    "opencode": "opencode",
    "copilot": "copilot",
}
AGENT_CLIS = tuple(EXECUTABLES)
NAMES = (*AGENT_CLIS, "anthropic", "offline", "command")


def open_client(spec: str, model: str | None, options: Mapping[str, str]) -> Client:
    """Open `NAME[:MODEL]` or `command:EXECUTABLE`. A model in `spec` wins over `model`.

    Raises InputError for a wrong name or option, and MeasureError for a client that is not installed.
    """
    # Only the first colon separates: model ids and Windows paths hold more.
    name, _, rest = spec.partition(":")
    if name not in NAMES:
        close = difflib.get_close_matches(name.lower(), NAMES, n=1, cutoff=0.5)
        guess = f"Did you mean {close[0]}? " if close else ""
        raise InputError(
            f"There is no client named {name!r}.", f"{guess}The clients are {', '.join(NAMES)}:EXECUTABLE."
        )
    module = importlib.import_module(f"optimizer.clients.{name.replace('-', '_')}")
    client: Client = module.create(rest, model, options) if name == "command" else module.create(rest or model, options)
    return client


def installed_clis() -> list[str]:
    return [name for name, executable in EXECUTABLES.items() if shutil.which(executable)]


def default_client() -> str:
    """The first agent CLI on PATH, else the Anthropic API where a key is set, else the offline estimate."""
    fallback = "anthropic" if os.environ.get("ANTHROPIC_API_KEY") else "offline"
    return next(iter(installed_clis()), fallback)
