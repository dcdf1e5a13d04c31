"""Finds an agent CLI, and asks for its version."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from optimizer.base.errors import MeasureError
from optimizer.clients.environment import child_environment, private_home, private_temp

VERSION = re.compile(r"\d+\.\d+\.\d+(?:-[\w.]*\w)?")
VERSION_TIMEOUT = 60


def find_executable(name: str, package: str) -> str:
    """The absolute path of `name` on PATH, `name.cmd` on Windows included. `package` is its name on npm."""
    found = shutil.which(name)
    if found is None:
        raise MeasureError(
            f"`{name}` is not installed, or not on PATH.",
            f"Install it with `npm install -g {package}`, or choose another --client.",
        )
    return str(Path(found).absolute())


def read_version(executable: str, variables: Mapping[str, str] | None = None) -> str | None:
    """The version that `--version` prints with these extra variables. None where it prints none."""
    changed = Path(executable).stat().st_mtime_ns
    return _ask_version(executable, changed, tuple((variables or {}).items()))


def run_apart(argv: Sequence[str], variables: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
    """Run a client's short command with no login, in a HOME of its own: some write there even for `--version`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            return subprocess.run(
                argv,
                env=child_environment() | private_home(Path(scratch)) | private_temp(Path(scratch)) | dict(variables),
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=VERSION_TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MeasureError(f"{argv[0]} does not start: {error}.", "Install it again.") from error


@cache
def _ask_version(executable: str, changed: int, variables: tuple[tuple[str, str], ...]) -> str | None:
    # `changed` makes a long-running service notice an update.
    found = VERSION.search(run_apart([executable, "--version"], dict(variables)).stdout)
    return found[0] if found else None
