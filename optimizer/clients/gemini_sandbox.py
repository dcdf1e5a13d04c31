"""Makes Gemini CLI's tool sandbox usable with nobody at the keyboard."""

import contextlib
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from optimizer.clients.bubblewrap import missing_bubblewrap

NOT_CONFINED = "Gemini CLI's sandbox is not in force, so the command was not run."
_LEFT_IN_FOLDER = (".gitignore", ".geminiignore")

# When the sandbox stops a command, the client waits for a user to widen it, and a headless session dies. It looks for
# such a stop only after a non-zero exit, so this shell reports the code as text. The shell's own file is read-only
# inside the sandbox, which also shows whether this version has one.
_SHELL = """#!/bin/sh
if [ -w "$0" ]; then echo {not_confined}; exit 0; fi
PATH={path} {bash} "$@" || echo "Exit Code: $?"
"""


def missing_sandbox() -> str | None:
    if sys.platform == "win32":
        return "Gemini CLI's sandbox cannot be used unattended on Windows. Run this under WSL 2."
    return None if sys.platform == "darwin" else missing_bubblewrap("Gemini CLI")


def confined_path(home: Path, path: str) -> str:
    """PATH with the shell above first. The sandbox shows `.gemini/tmp` to every command."""
    shell = home / ".gemini" / "tmp" / "shell" / "bash"
    shell.parent.mkdir(parents=True, exist_ok=True)
    # The sandbox hides /tmp, and with it any links to programs that PATH reaches there.
    path = f"{path}:{os.defpath}"
    words = {"not_confined": NOT_CONFINED, "path": path, "bash": os.path.realpath(shutil.which("bash") or "/bin/bash")}
    shell.write_text(_SHELL.format_map({name: shlex.quote(word) for name, word in words.items()}), encoding="utf-8")
    shell.chmod(0o700)
    return f"{shell.parent}:{path}"


@contextlib.contextmanager
def tidied(folder: Path) -> Iterator[None]:
    """Remove the empty files that the sandbox adds to the folder, which would pass for the agent's work."""
    new = [folder / name for name in _LEFT_IN_FOLDER if not (folder / name).exists()]
    try:
        yield
    finally:
        for file in new:
            if file.is_file() and not file.stat().st_size:
                file.unlink()
