"""Finds an agent CLI and prepares the environment of its process.

A client gets the variables that any program needs and those of its own login. It gets no other secret.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from optimizer.base.errors import MeasureError
from optimizer.clients.facts import CliFacts
from optimizer.clients.protocol import Task

DUMMY_KEY = "not-a-real-key"
"""What a client sends to a capture server in place of the user's login."""

_GENERAL = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "TZ", "TMPDIR", "XDG_*"),
    # Keychains, which hold some logins.
    *("DBUS_SESSION_BUS_ADDRESS", "SECURITYSESSIONID", "__CF_USER_TEXT_ENCODING"),
    # Company networks.
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_*", "NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA"),
    # Version managers, whose shims start the client.
    *("NVM_*", "VOLTA_HOME", "ASDF_*", "MISE_*", "FNM_*"),
    # Windows.
    *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERNAME", "USERPROFILE"),
    *("HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES*"),
)

_VERSION = re.compile(r"\d+\.\d+\.\d+(?:-[\w.]*\w)?")
_VERSION_SECONDS = 60

_BUBBLEWRAP_PROBE = ("--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
_BUBBLEWRAP_SECONDS = 20


def find_executable(cli: CliFacts) -> str:
    """The absolute path of the CLI's program on PATH. On Windows that may be a `.cmd` file."""
    found = shutil.which(cli.executable)
    if found is None:
        raise MeasureError(
            f"`{cli.executable}` is not installed, or not on PATH.",
            f"Install it with `npm install -g {cli.npm_package}`, or choose another --client.",
        )
    return str(Path(found).absolute())


def read_version(executable: str, variables: Mapping[str, str] | None = None) -> str | None:
    """The version that `--version` prints with these extra variables. None where it prints none."""
    changed = Path(executable).stat().st_mtime_ns
    return _ask_version(executable, changed, tuple((variables or {}).items()))


def version_numbers(version: str | None) -> tuple[int, ...]:
    """A version in a form that can be compared. An unknown one comes before all others."""
    return tuple(map(int, re.findall(r"\d+", version or "")))


@cache
def _ask_version(executable: str, changed: int, variables: tuple[tuple[str, str], ...]) -> str | None:
    # `changed` is part of the cache's key, so that a long-running service notices an update.
    found = _VERSION.search(run_apart([executable, "--version"], dict(variables)).stdout)
    return found[0] if found else None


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
                timeout=_VERSION_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise MeasureError(f"{argv[0]} does not start: {error}.", "Install it again.") from error


def missing_bubblewrap(product: str) -> str | None:
    """Why bubblewrap cannot confine this product's commands here, and what to do about it. None if it can."""
    executable = shutil.which("bwrap")
    if executable is None:
        return f"{product}'s sandbox needs bubblewrap. Install it, as with `apt install bubblewrap`."
    try:
        subprocess.run([executable, *_BUBBLEWRAP_PROBE], capture_output=True, timeout=_BUBBLEWRAP_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return f"bubblewrap, which {product}'s sandbox needs, cannot start here. Allow unprivileged user namespaces."
    return None


def child_environment(*patterns: str) -> dict[str, str]:
    """The general variables of this process, and those that match a pattern such as `ANTHROPIC_*`."""
    return matching(os.environ, (*_GENERAL, *patterns))


def matching(variables: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """The variables whose names match one of the patterns, in upper or lower case."""
    wanted = [pattern.upper() for pattern in patterns]
    return {name: value for name, value in variables.items() if any(fnmatchcase(name.upper(), each) for each in wanted)}


def expand_home(path: str | Path) -> Path:
    """The path with its `~` spelled out. Unlike `Path.expanduser`, it does not raise for an unknown user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def private_home(scratch: Path) -> dict[str, str]:
    """Variables that move HOME, and the folders under it, to `scratch/home`, which is created."""
    home = scratch / "home"
    home.mkdir(exist_ok=True)
    return {
        "HOME": str(home),
        "USERPROFILE": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_DATA_HOME": str(home / ".local" / "share"),
        "XDG_STATE_HOME": str(home / ".local" / "state"),
        "XDG_CACHE_HOME": str(home / ".cache"),
    }


def private_temp(scratch: Path) -> dict[str, str]:
    """Variables that move the temporary folder, which sandboxes leave writable, to `scratch/tmp`."""
    (scratch / "tmp").mkdir(exist_ok=True)
    return dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch / "tmp"))


def write_system_prompt(task: Task, name: str) -> Path:
    """Write a `complete` task's system prompt to a file of this name in its scratch folder, and return the file."""
    (task.scratch / name).write_text(task.system or "Answer the user.", encoding="utf-8", errors="replace")
    return task.scratch / name


def keep_keychain(scratch: Path) -> None:
    """macOS finds the login keychain through HOME, so link to it from the private one."""
    link_to(Path.home() / "Library" / "Keychains", scratch / "home" / "Library" / "Keychains")


def link_to(target: Path, link: Path) -> None:
    """Make one of the user's files or folders appear in a private home, if it exists. Nothing is copied."""
    if not target.exists() or link.exists():
        return
    link.parent.mkdir(parents=True, exist_ok=True)
    try:
        link.symlink_to(target.absolute())
    except OSError:  # Windows lets few users make symbolic links.
        if not target.is_file():
            raise
        link.hardlink_to(target)


def direct_to_loopback() -> dict[str, str]:
    """Variables that keep requests for a capture server away from the user's proxy."""
    return dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")


def skip_proxy_for_loopback() -> dict[str, str]:
    """Like `direct_to_loopback`, but keeps the user's own exceptions, for a session that also reaches their service."""
    own = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {name: f"{own},{hosts}" if own else hosts for name, hosts in direct_to_loopback().items()}
