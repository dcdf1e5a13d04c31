"""Every settled session, appended before it is used. Resume and cache are the same look-up."""

import contextlib
import json
import math
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

from optimizer.base.documents import Record
from optimizer.base.storage import NewerFormat
from optimizer.base.workspace import Workspace
from optimizer.trials.session import Session

JOURNAL_FILE = "journal.jsonl"
FORMAT_VERSION = 1


class Entry(Record):
    """One line. With no session, it marks the end of its run."""

    format_version: int = FORMAT_VERSION
    run: str
    time: float
    key: str = ""
    client: str = ""
    kind: str = ""
    session: Session | None = None


class Journal:
    """Safe to share among threads, and its file among processes.

    A run that was stopped is taken up by the next with the same `command`. So `fresh` ignores what other runs
    recorded, but not its own earlier part. `max_age`, in days, likewise ignores older sessions.
    """

    def __init__(self, folder: Path, command: str, *, fresh: bool, max_age: float | None = None) -> None:
        self._file = folder / JOURNAL_FILE
        self._lock = threading.Lock()
        self._writable = False
        self._failure: OSError | None = None
        self.damaged_lines = 0
        self.entries = self._read()
        ended = {entry.run for entry in self.entries if entry.session is None}
        latest = next((entry.run for entry in reversed(self.entries) if entry.run.startswith(command)), None)
        self._started = latest is not None and latest not in ended
        self.run = latest if latest and self._started else f"{command}-{secrets.token_hex(4)}"
        oldest = math.inf if fresh else 0 if max_age is None else time.time() - max_age * 86_400
        self._by_key = {entry.key: entry for entry in self.entries if entry.time > oldest or entry.run == self.run}

    def find(self, key: str, max_age: float | None = None) -> Session | None:
        entry = self._by_key.get(key)
        if entry is None or (max_age is not None and time.time() - entry.time > max_age):
            return None
        return entry.session

    def require_writable(self) -> None:
        """Raises `OSError` where a session could not be kept, so that none is paid for in vain."""
        if self._failure:
            raise self._failure
        if not self._writable:
            Workspace(self._file.parent).create()
            with self._naming_the_file():
                with tempfile.TemporaryFile(dir=self._file.parent) as probe:
                    probe.write(b"\n")
                if self._file.exists():
                    self._file.open("ab").close()
            self._writable = True

    def record(self, key: str, client: str, kind: str, session: Session) -> None:
        entry = Entry(run=self.run, time=time.time(), key=key, client=client, kind=kind, session=session)
        self._append(entry)
        self._by_key[key] = entry
        self._started = True

    def end_run(self) -> None:
        if self._started:
            self._append(Entry(run=self.run, time=time.time()))

    def _append(self, entry: Entry) -> None:
        line = json.dumps(entry.model_dump(), separators=(",", ":")).encode() + b"\n"
        Workspace(self._file.parent).create()
        lock = FileLock(self._file.with_suffix(".lock"))
        with self._naming_the_file(), self._lock, lock, self._file.open("a+b") as stream:
            if stream.tell():
                stream.seek(-1, os.SEEK_END)
                if stream.read(1) != b"\n":  # A kill or a full disk tore the last line.
                    line = b"\n" + line
            stream.write(line)
            stream.flush()
            os.fsync(stream.fileno())

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = OSError(error.errno, error.strerror, str(self._file))
            raise self._failure from error

    def _read(self) -> list[Entry]:
        if not self._file.exists():
            return []
        entries = []
        with self._file.open("rb") as stream:
            for line in stream:
                try:
                    data = json.loads(line)
                    if data["format_version"] > FORMAT_VERSION:
                        raise NewerFormat(self._file, data["format_version"])
                    entries.append(Entry.model_validate(data))
                except (ValueError, LookupError, TypeError):
                    self.damaged_lines += 1
        return entries
