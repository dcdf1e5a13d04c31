"""Ends a client's whole process tree, even after this program itself was killed.

Every client gets a marker in its environment. Run as a module, this waits for its parent to go, then ends the marked
processes and removes the trial folders that are left.
"""

import contextlib
import os
import shutil
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

import psutil

MARKER = "OD_SESSION"


def end_processes(candidates: Iterable[int], marker: str, leader: int | None = None) -> bool:
    """Kill the candidates that carry the marker or are in the leader's session, and their descendants.

    Returns whether any was found. One may have forked meanwhile, so call it until none is.
    """
    ours: dict[int, psutil.Process] = {}
    children: dict[int, list[psutil.Process]] = {}
    for pid in candidates:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() == psutil.STATUS_ZOMBIE:
                continue
            children.setdefault(process.ppid(), []).append(process)
            if _led_by(pid, leader) or process.environ().get(MARKER, "").startswith(marker):
                ours[pid] = process
    pending = list(ours)
    while pending:
        for child in children.pop(pending.pop(), ()):
            ours[child.pid] = child
            pending.append(child.pid)
    for process in ours.values():
        with contextlib.suppress(psutil.Error):
            process.kill()
    return bool(ours)


def _led_by(pid: int, leader: int | None) -> bool:
    return pid == leader or (sys.platform != "win32" and os.getsid(pid) == leader)


def remove_folder(folder: Path) -> None:
    """Remove a trial's folder, including what the agent made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        return
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            if not path.is_symlink():
                with contextlib.suppress(OSError):
                    path.chmod(stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)


def _clean_up_after_parent(prefix: Path) -> None:
    sys.stdin.read()
    folders = list(prefix.parent.glob(f"{prefix.name}*"))
    for _ in range(5 if folders else 0):
        if not end_processes(psutil.pids(), prefix.name):
            break
    for folder in folders:
        remove_folder(folder)


if __name__ == "__main__":
    _clean_up_after_parent(Path(sys.argv[1]))
