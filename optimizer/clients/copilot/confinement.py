"""The sandbox in which Copilot CLI does real work."""

import os
import shutil
import sys
from pathlib import Path

from optimizer.clients.environment import missing_bubblewrap
from optimizer.clients.settings import SettingsTable

_LINUX_PACKAGES = {"bwrap": "bubblewrap", "slirp4netns": "slirp4netns", "iptables": "iptables", "nsenter": "util-linux"}
_TUNNEL = Path("/dev/net/tun")


def confined(package_cache: Path) -> SettingsTable:
    """The settings for real work. The search tools run a ripgrep from the package cache, inside the sandbox."""
    policy = {
        "filesystem": {"readonlyPaths": [str(package_cache / "pkg")]},
        "network": {"allowOutbound": False, "allowLocalNetwork": False},
    }
    limits = {"allowBypass": False, "allowDevToolAccess": False, "auth": {"git": False, "gh": False}}
    return {"sandbox": {"enabled": True, "addCurrentWorkingDirectory": True, "userPolicy": policy, **limits}}


def missing_sandbox() -> str | None:
    if sys.platform == "darwin":
        return None if shutil.which("sandbox-exec") else "Copilot CLI's sandbox needs sandbox-exec on PATH."
    if sys.platform != "linux":
        return "Copilot CLI's sandbox cannot be checked on this system. Run under WSL 2."
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
    if missing := [package for program, package in _LINUX_PACKAGES.items() if not shutil.which(program, path=path)]:
        return f"Copilot CLI's sandbox needs more programs. Install these packages: {', '.join(missing)}."
    if not os.access(_TUNNEL, os.R_OK | os.W_OK):
        return f"Copilot CLI's sandbox needs to read and write {_TUNNEL}. In a container, add --device {_TUNNEL}."
    return missing_bubblewrap("Copilot CLI")
