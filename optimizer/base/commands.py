"""Writes paths and commands of this program so that the user can paste them."""

import os
import shlex
import subprocess
from pathlib import Path


def short_path(path: Path) -> str:
    """Relative to the current folder, where it is under it."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command(*words: str | Path) -> str:
    """A command of this program, quoted so that it can be pasted into the user's shell."""
    argv = ["optimize-description", *(short_path(word) if isinstance(word, Path) else word for word in words)]
    return subprocess.list2cmdline(argv) if os.name == "nt" else shlex.join(argv)
