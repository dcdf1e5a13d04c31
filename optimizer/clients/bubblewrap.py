"""Checks for bubblewrap, on which clients build their Linux sandboxes."""

import shutil
import subprocess

_PROBE = ("--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "true")
_PROBE_SECONDS = 20


def missing_bubblewrap(product: str) -> str | None:
    """Why bubblewrap cannot confine this product's commands here, with the cure. None where it can."""
    executable = shutil.which("bwrap")
    if executable is None:
        return f"{product}'s sandbox needs bubblewrap. Install it, as with `apt install bubblewrap`."
    try:
        subprocess.run([executable, *_PROBE], capture_output=True, timeout=_PROBE_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return f"bubblewrap, which {product}'s sandbox needs, cannot start here. Allow unprivileged user namespaces."
    return None
