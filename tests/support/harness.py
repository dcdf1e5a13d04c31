"""Points a real client at the scripted server, through the environment and HOME, as a user would."""

import importlib
import os
import pkgutil
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from optimizer.clients.registry import open_client
from tests.support import harnesses

# Read on import, since each test's environment is built from nothing.
CLIENTS_BIN = Path(os.environ.get("REAL_CLIENTS_DIR") or Path(__file__).parents[2] / ".clients") / "node_modules/.bin"
REQUIRED = os.environ.get("REQUIRE_REAL_CLIENTS") == "1"
FULL = os.environ.get("FULL_CONFORMANCE") == "1"


@dataclass(frozen=True)
class Harness:
    name: str
    binary: str | None
    """Its name in .clients, or None where nothing needs installing."""
    model: str | None
    configure: Callable[[str, Path], Mapping[str, str]]
    """Given the server's URL and HOME, write the settings that a user would, and return their variables."""
    user_skills: str
    """Where a user installs skills, relative to HOME."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The client options that it needs to show descriptions."""
    cheap: bool = False
    """Whether its sessions cost so little that the suite always runs at full size."""
    sandboxed: bool = False
    """Whether it can confine real work on Linux, given what scripts/test installs."""
    bare_command: Sequence[str] = ()
    """How a user runs it headless, with the query on standard input."""
    bare_variables: Mapping[str, str] = field(default_factory=dict)
    project_skills: str = ".agents/skills"
    instruction_files: Sequence[str] = ("AGENTS.md",)
    plugin_manifest: str | None = None
    install_plugin: Callable[[Path, Path], Sequence[str]] = lambda plugin, home: ()
    """Given a plugin's folder and HOME, install it as a user would, and return any arguments that load it."""
    keeps_order: bool = True
    """Whether it lists one folder's skills in the same order each time."""
    listing_slack: int = 0
    """By how many characters the cut in a description may move, where the client's budget counts folders' paths."""
    least_shared: float = 0.85
    """The share of a request that two trials have in common. docs/agent-clis.md says why some have less."""

    @property
    def spec(self) -> str:
        return f"{self.name}:{self.model}" if self.model else self.name

    @property
    def flags(self) -> list[str]:
        options = [word for key, value in self.options.items() for word in ("--client-option", f"{key}={value}")]
        return ["--client", self.spec, *options]

    def require(self) -> None:
        if self.binary and not shutil.which(self.binary, path=CLIENTS_BIN):
            reason = f"{self.binary} is not installed in .clients; scripts/test installs it"
            (pytest.fail if REQUIRED else pytest.skip)(reason)

    def without_sandbox(self, reason: str) -> None:
        """Skip a test that needs a sandbox. Where real clients are required, so is the sandbox of one that has it."""
        (pytest.fail if REQUIRED and self.sandboxed else pytest.skip)(reason)

    def environment(self, url: str, home: Path) -> dict[str, str]:
        """The variables to add to a test's bare environment."""
        path = os.pathsep.join([str(CLIENTS_BIN), os.environ["PATH"]])
        return {"PATH": path, "HOME": str(home), **self.configure(url, home)}

    def connect(self, url: str, monkeypatch) -> None:
        """Set this test's environment and HOME up for the client. Skips where it is not installed."""
        self.require()
        for name, value in self.environment(url, Path.home()).items():
            monkeypatch.setenv(name, value)

    def open(self, **options):
        return open_client(self.spec, None, {**self.options, **options})


def all_harnesses() -> dict[str, Harness]:
    names = (f"{harnesses.__name__}.{module.name}" for module in pkgutil.iter_modules(harnesses.__path__))
    return {harness.name: harness for harness in (importlib.import_module(name).HARNESS for name in names)}
