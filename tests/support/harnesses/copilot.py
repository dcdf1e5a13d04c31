import os
import shutil

from tests.support.harness import CLIENTS_BIN, Harness

# Its sandbox builds a network namespace with these. They are found on import, before PATH is emptied.
_FIREWALL = [f"{table}{part}" for table in ("iptables", "ip6tables") for part in ("", "-restore")]
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
_SANDBOX_PROGRAMS = {name: shutil.which(name, path=_PATH) for name in ("slirp4netns", "nsenter", "unshare", *_FIREWALL)}


def configure(url, home):
    programs = home / "programs"
    programs.mkdir(exist_ok=True)
    for name, found in _SANDBOX_PROGRAMS.items():
        if found and not (programs / name).exists():
            (programs / name).symlink_to(found)
    return {
        "PATH": os.pathsep.join([str(CLIENTS_BIN), os.environ["PATH"], str(programs)]),
        "COPILOT_OFFLINE": "true",
        "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
        "COPILOT_PROVIDER_API_KEY": "dummy-key",
        # Unpacked once beside the install, and not into each test's HOME.
        "COPILOT_PKG_CACHE_HOME": str(CLIENTS_BIN.parent / ".cache/copilot"),
    }


# Containers often have no tunnel device, and no package can supply one.
HARNESS = Harness(
    "copilot", "copilot", "gpt-4.1", configure, ".copilot/skills", sandboxed=os.access("/dev/net/tun", os.W_OK)
)
