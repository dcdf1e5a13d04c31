"""Finds what has changed in a folder since it was written.

Paths here are relative to the folder and have forward slashes. The empty path is the folder itself.
"""

import contextlib
import os
import posixpath
import stat
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import ClassVar, Protocol

_LONGEST_TICK = 2.5
"""In seconds. The coarsest file systems keep time in steps of two seconds."""


class Watcher(Protocol):
    is_sure: bool
    """False where a careful edit could go unnoticed."""

    def watch(self, paths: Collection[str]) -> None:
        """Take these files, links and folders as they are now. All else that is watched must be as it was."""

    def forget(self, path: str) -> None:
        """Stop watching a path that is about to be removed."""

    def changed(self) -> set[str]:
        """The paths that were changed, removed or added. A folder stands for all that is in it."""

    def close(self) -> None: ...


class StatWatcher:
    """Looks at every path each time.

    An edit can keep a file's size and put back its time of modification, but not its time of last change (ctime).
    """

    def __init__(self, root: Path) -> None:
        self.is_sure = sys.platform != "win32"  # There, Python gives the time of creation as the ctime.
        self._root = root
        self._marks: dict[str, tuple[int, ...]] = {}

    def watch(self, paths: Collection[str]) -> None:
        statuses = {path: (self._root / path).lstat() for path in paths}
        self._marks |= {path: _mark(status) for path, status in statuses.items()}
        if statuses and self.is_sure:
            self.is_sure = self._clock_passes(max(status.st_ctime_ns for status in statuses.values()))

    def forget(self, path: str) -> None:
        self._marks.pop(path, None)

    def changed(self) -> set[str]:
        found, pending = {}, [("", str(self._root))]
        while pending:
            path, location = pending.pop()
            with contextlib.suppress(FileNotFoundError):
                found[path] = mark = _mark(status := os.lstat(location))
                if stat.S_ISDIR(status.st_mode) and mark == self._marks.get(path):
                    prefix = path and f"{path}/"
                    pending += [(prefix + entry.name, entry.path) for entry in os.scandir(location)]
        return {path for path, _ in found.items() ^ self._marks.items()}

    def close(self) -> None:
        self._marks.clear()

    def _clock_passes(self, moment: int) -> bool:
        """Wait for the file system's clock to move on, since an edit within the same tick would keep the ctime."""
        deadline = time.monotonic() + _LONGEST_TICK
        while time.monotonic() < deadline:
            os.utime(self._root)
            if self._root.stat().st_ctime_ns > moment:
                return True
            time.sleep(0.002)
        return False


def _mark(status: os.stat_result) -> tuple[int, ...]:
    """A folder's size and times move whenever something is added to it, so they say nothing of the folder itself."""
    if stat.S_ISDIR(status.st_mode):
        return status.st_ino, status.st_mode, status.st_uid, status.st_gid
    return status.st_ino, status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class KernelWatcher:
    """Has Linux report each change (inotify), so that the cost does not grow with the folder.

    The kernel queues a report before the call that made the change returns, so there is nothing to wait for. Each file
    has a watch of its own, since its folder hears nothing of a write through a hard link. Raises OSError where it
    cannot watch.
    """

    is_sure = True
    _all: ClassVar[dict[int, Collection[str]]] = {}
    """What each open watcher of this process watches."""

    def __init__(self, root: Path) -> None:
        if sys.platform != "linux":
            raise OSError("Only Linux has inotify.")
        from inotify_simple import INotify, flags, masks

        _stay_within("max_user_instances", len(self._all) + 1)
        self._root = root
        self._reports = INotify()
        self._mask = masks.ALL_EVENTS & ~(flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE) | flags.DONT_FOLLOW
        self._paths: dict[int, str] = {}
        self._watches: dict[str, int] = {}
        self._all[id(self)] = self._watches

    def watch(self, paths: Collection[str]) -> None:
        if paths:
            _stay_within("max_user_watches", sum(map(len, self._all.copy().values())) + len(paths))
        for path in paths:
            self._watches[path] = number = self._reports.add_watch(self._root / path, self._mask)
            self._paths[number] = path
        self._reports.read(timeout=0)  # These are our own writes.

    def forget(self, path: str) -> None:
        if number := self._watches.pop(path, None):
            self._paths.pop(number, None)
            with contextlib.suppress(OSError):  # A watch ends by itself when its file is deleted.
                self._reports.rm_watch(number)

    def changed(self) -> set[str]:
        reports = self._reports.read(timeout=0)
        if any(report.wd < 0 for report in reports):  # The queue was full, and the kernel dropped reports.
            return {""}
        watched = ((self._paths[report.wd], report.name) for report in reports if report.wd in self._paths)
        return {posixpath.join(path, name) if name else path for path, name in watched}

    def close(self) -> None:
        self._all.pop(id(self), None)
        self._reports.close()


def _stay_within(limit: str, wanted: int) -> None:
    """The kernel's limits are shared with the user's editor and with the clients, so leave half to them."""
    if wanted > int(Path("/proc/sys/fs/inotify", limit).read_text(encoding="ascii")) // 2:
        raise OSError(f"More than half of inotify's {limit} would be in use.")
