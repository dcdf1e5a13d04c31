"""The environment of a client's process: what any program needs, the client's own variables, and no other secret."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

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


def child_environment(*patterns: str) -> dict[str, str]:
    """The general variables of this process, and those that match a pattern such as `ANTHROPIC_*`."""
    wanted = (*_GENERAL, *patterns)
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name.upper(), pattern.upper()) for pattern in wanted)
    }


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


def direct_to_loopback() -> dict[str, str]:
    """Variables that keep requests for a capture server away from the user's proxy."""
    return dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost")


def skip_proxy_for_loopback() -> dict[str, str]:
    """As `direct_to_loopback`, for a session that also reaches the user's service: their own exceptions stay."""
    own = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return {name: f"{own},{hosts}" if own else hosts for name, hosts in direct_to_loopback().items()}


def private_temp(scratch: Path) -> dict[str, str]:
    """Variables that move the temporary folder, which sandboxes leave writable, to `scratch/tmp`."""
    (scratch / "tmp").mkdir(exist_ok=True)
    return dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch / "tmp"))


def keep_keychain(scratch: Path) -> None:
    """macOS finds the login keychain through HOME, so link to it from the private one."""
    keychains = Path.home() / "Library" / "Keychains"
    if keychains.is_dir():
        (scratch / "home" / "Library").mkdir(parents=True, exist_ok=True)
        (scratch / "home" / "Library" / "Keychains").symlink_to(keychains)
