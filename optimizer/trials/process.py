"""A client's process: portable pipes, a deadline, and a clean end."""

import atexit
import contextlib
import functools
import os
import queue
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath
from typing import IO, Any

import psutil

from optimizer.clients.protocol import Launch
from optimizer.trials import reaper

_POLL_SECONDS = 0.1
_LONGEST_LINE = 64 * 2**20
_STDERR_KEPT = 4000
_GUARDED_NAME = re.compile(r"tmp[0-9a-f]{8}[a-z0-9_]{8}")
"""The prefix from `_guarded_prefix`, and the eight characters that `mkdtemp` adds."""

# In its own group a child misses the terminal's Ctrl-C, and so cannot mistake it for the end of a healthy session.
_OWN_GROUP: dict[str, Any]
if sys.platform == "win32":
    _OWN_GROUP = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP = {"start_new_session": True}

_reaper_lock = threading.Lock()


def new_guarded_folder() -> Path:
    """A new temporary folder. It goes, with the processes started for it, when this program ends or is killed."""
    with _reaper_lock:
        prefix = _guarded_prefix(_temporary_root())
    return Path(tempfile.mkdtemp(prefix=prefix.name, dir=prefix.parent))


@contextlib.contextmanager
def guarded_folder() -> Iterator[Path]:
    """A guarded folder that goes at the end of the block."""
    folder = new_guarded_folder()
    try:
        yield folder
    finally:
        reaper.remove(folder)


def is_guarded(path: PurePath) -> bool:
    """Whether a path is, or once was, in such a folder. Every trial runs in one."""
    return any(map(_GUARDED_NAME.fullmatch, path.parts))


def _temporary_root() -> Path:
    """Clients look for skills and instructions in parent folders, so stay out of the user's home where possible."""
    usual = Path(tempfile.gettempdir()).resolve()
    shared = Path("/tmp")
    if usual.is_relative_to(Path.home().resolve()) and sys.platform != "win32" and os.access(shared, os.W_OK):
        return shared.resolve()
    return usual


@functools.cache
def _guarded_prefix(root: Path) -> Path:
    prefix = root / f"tmp{secrets.token_hex(4)}"
    watcher = subprocess.Popen(
        [sys.executable, "-P", reaper.__file__, str(prefix)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        **_OWN_GROUP,
    )
    atexit.register(watcher.communicate)
    return prefix


class Child:
    """The `Process` that clients read. `guard` comes from `guarded_folder`; `expired` says when to stop waiting."""

    def __init__(
        self,
        launch: Launch,
        folder: Path,
        guard: Path,
        expired: Callable[[], bool],
        on_line: Callable[[], None] = lambda: None,
    ) -> None:
        self._marker = f"{guard.name}-{secrets.token_hex(4)}"
        self._guard = guard
        self._expired = expired
        self._on_line = on_line
        self._is_stuck = launch.is_stuck
        self._stderr_file = guard / f"{self._marker}.stderr"
        self._lines: queue.Queue[bytes] = queue.Queue(maxsize=256)
        self._closed = self._has_ended = False
        self._ending = threading.Lock()
        self._older = set(psutil.pids())
        with self._stderr_file.open("wb") as stderr:
            self._process = subprocess.Popen(
                list(launch.argv),
                cwd=folder,
                env={**launch.env, "PWD": str(folder), reaper.MARKER: self._marker},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                **_OWN_GROUP,
            )
        threading.Thread(target=_feed, args=(self._process.stdin, launch.stdin), daemon=True).start()
        threading.Thread(target=self._drain, args=(self._process.stdout,), daemon=True).start()

    def lines(self) -> Iterator[str]:
        while not (self._closed or self._expired()):
            try:
                line = self._lines.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self._closed:
                    return
                # Once it has exited, a background child may still be holding the pipe open.
                if self._process.poll() is not None or (self._is_stuck and self._is_stuck(self.stderr)):
                    self._end_tree()
                continue
            if not line:
                return
            self._on_line()
            yield line.decode("utf-8", errors="replace").rstrip("\r\n")

    def wait(self) -> int:
        while not self._expired():
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self._process.wait(_POLL_SECONDS)
        self.close()
        return self._process.returncode

    @property
    def stderr(self) -> str:
        with self._stderr_file.open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - _STDERR_KEPT, 0))
            return stream.read().decode("utf-8", errors="replace").strip()

    def close(self) -> None:
        """Kill at once: given a polite signal, a client may send, and be billed for, one more request."""
        if not self._closed:
            self._closed = True
            self._end_tree()
            self._process.wait()

    def _end_tree(self) -> None:
        """A client may read on a thread of its own, which must not go on to end the next trial in this folder."""
        with self._ending:
            if not self._has_ended:
                self._kill_all()
                self._has_ended = True

    def _kill_all(self) -> None:
        leader = self._process.pid
        if sys.platform != "win32" and self._process.returncode is None:
            # Frozen, it sends nothing more, and its children can still be traced to it.
            with contextlib.suppress(OSError):
                os.killpg(leader, signal.SIGSTOP)
        for _ in range(50):
            if not reaper.end_processes(set(psutil.pids()) - self._older, self._marker, leader, self._guard):
                break
            time.sleep(0.01)
        self._process.kill()

    def _drain(self, stdout: IO[bytes]) -> None:
        with stdout:
            while not self._closed:
                line = stdout.readline(_LONGEST_LINE)
                while not self._closed:
                    with contextlib.suppress(queue.Full):
                        self._lines.put(line, timeout=_POLL_SECONDS)
                        break
                if not line:
                    return


def _feed(stdin: IO[bytes], text: str) -> None:
    with contextlib.suppress(OSError), stdin:
        stdin.write(text.encode("utf-8", errors="replace"))
