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


def end_processes(
    candidates: Iterable[int], marker: str, leader: int | None = None, folder: Path | None = None
) -> bool:
    """Kill the candidates that are a client's, and their descendants.

    One is a client's if it carries the marker, is in the leader's session, or is a daemon in the folder.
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
            if (
                _led_by(pid, leader)
                or process.environ().get(MARKER, "").startswith(marker)
                or _is_daemon_in(folder, process)
            ):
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


def _is_daemon_in(folder: Path | None, process: psutil.Process) -> bool:
    """A server may leave its session and overwrite its environment, and then go on to write into the next trial.

    A process with a terminal is the user's own, looking at a trial.
    """
    if folder is None or sys.platform == "win32":
        return False
    return Path(process.cwd()).is_relative_to(folder) and process.terminal() is None


def is_real_folder(path: Path) -> bool:
    """Whether this is a folder, and not a link to one."""
    return not path.is_symlink() and path.is_dir()


def remove(path: Path) -> bool:
    """Remove a file, link or folder, including what the agent made read-only, and say whether it is gone.

    No link is followed.
    """
    with contextlib.suppress(OSError, RecursionError):
        if not is_real_folder(path):
            path.unlink(missing_ok=True)
            return True
        shutil.rmtree(path, ignore_errors=True)
        if path.exists():
            _unlock(path)
            shutil.rmtree(path, ignore_errors=True)
        return not path.exists()
    return False


def _unlock(path: Path) -> None:
    """A file may be a hard link to one of the user's, so its mode is changed only on Windows, where it has to be."""
    with contextlib.suppress(OSError):
        if is_real_folder(path):
            path.chmod(stat.S_IRWXU)
            for child in path.iterdir():
                _unlock(child)
        elif sys.platform == "win32" and not path.is_symlink():
            path.chmod(stat.S_IRWXU)


def _clean_up_after_parent(prefix: Path) -> None:
    sys.stdin.read()
    folders = list(prefix.parent.glob(f"{prefix.name}*"))
    for _ in range(5 if folders else 0):
        if not end_processes(psutil.pids(), prefix.name):
            break
    for folder in folders:
        remove(folder)


if __name__ == "__main__":
    _clean_up_after_parent(Path(sys.argv[1]))
