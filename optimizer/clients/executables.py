"""Finds an agent CLI, and asks for its version."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from optimizer.base.errors import MeasureError
from optimizer.clients.environment import child_environment, private_home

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


@cache
def _ask_version(executable: str, changed: int, variables: tuple[tuple[str, str], ...]) -> str | None:
    # Some clients write to HOME even for this. `changed` makes a long-running service notice an update.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        try:
            done = subprocess.run(
                [executable, "--version"],
                env=child_environment() | private_home(Path(scratch)) | dict(variables),
                cwd=scratch,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=VERSION_TIMEOUT,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MeasureError(f"{executable} does not start: {error}.", "Install it again.") from error
    found = VERSION.search(done.stdout)
    return found[0] if found else None
