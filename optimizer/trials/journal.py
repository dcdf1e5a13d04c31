"""The journal: every paid session, written down before it is used, so that none is paid for twice."""

import contextlib
import json
import math
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from optimizer.base.documents import Record
from optimizer.base.errors import Interrupted
from optimizer.base.monitor import Monitor
from optimizer.base.storage import NewerFormat
from optimizer.base.workspace import Workspace
from optimizer.trials.session import Session
from optimizer.trials.trial import Trial

JOURNAL_FILE = "journal.jsonl"
FORMAT_VERSION = 1

RESUMABLE_HOURS = 20
"""How long after its start a stopped run can be resumed. It is under a day, so a nightly job always starts anew."""

COPIED_KIND = "copied"
"""The kind of a line whose session another skill's job paid for, in the same command."""

_POLL_SECONDS = 0.2


class JournalEntry(Record):
    """One line of the journal. A line with no session marks the end of its run."""

    format_version: int = FORMAT_VERSION
    run: str
    time: float
    key: str = ""
    """Empty for a session that failed, which is kept only for its cost."""
    client: str = ""
    kind: str = ""
    session: Session | None = None
    contents: dict[str, str] | None = None
    """The hash of each skill that the session may have read. None in a line that has a `Trial.older_key`."""


class Journal:
    """One workspace's journal, as one run uses it. Threads can share it, and processes can share its file.

    A *run* is one command from its start to its end, however often it is stopped on the way. `command` is a hash of
    what was asked, by which a run that was stopped is found again. `fresh` ignores what other runs recorded, and
    `max_age` what they recorded more than that many days ago.
    """

    def __init__(self, folder: Path, command: str, *, fresh: bool, max_age: float | None = None) -> None:
        self._file = folder / JOURNAL_FILE
        self._command = command
        self._oldest = math.inf if fresh else 0 if max_age is None else time.time() - max_age * 86_400
        self._opened = time.time()
        self._writing = threading.Lock()
        self._running = FileLock(folder / "locks" / f"{command}.lock", thread_local=False)
        self._writable = False
        self._failure: OSError | None = None
        self._read()
        self._choose_run()

    def begin_run(self, monitor: Monitor) -> None:
        """Wait for any equal command that is running now, and take up its sessions, so that they are paid for once."""
        Workspace(self._file.parent).create()
        waited = False
        while not self._running.is_locked:
            try:
                self._running.acquire(timeout=_POLL_SECONDS if waited else 0)
            except Timeout:
                if monitor.cancelled.is_set():
                    raise Interrupted from None
                if not waited:
                    monitor.note("The same command is already running here. Waiting for it, so as not to pay twice.")
                waited = True
        if self._size != self._size_now():
            self._read()
        self._choose_run()

    def leave_run(self, *, ended: bool) -> None:
        """A run that has not ended is resumed by the next equal command."""
        try:
            if ended and any(entry.run == self.run for entry in self.entries):
                self._append(JournalEntry(run=self.run, time=time.time()))
        finally:
            self._running.release()

    def find(self, trial: Trial) -> Session | None:
        """The newest session that answers a trial."""
        answers = self._answers(trial)
        return self._session(answers[-1]) if answers else None

    def find_recent(self, trial: Trial) -> Session | None:
        """As `find`, but only a session so recent that it could belong to the present run."""
        answers = self._answers(trial)
        return answers[-1].session if answers and time.time() - answers[-1].time < RESUMABLE_HOURS * 3600 else None

    def find_in_one_run(self, trials: Sequence[Trial], *, own_only: bool) -> list[Session | None]:
        """The sessions of an earlier run that answers every one of these trials. Else those that this run has."""
        by_run = [{entry.run: entry for entry in self._answers(trial)} for trial in trials]
        whole = [run for run in by_run[0] if all(run in answers for answers in by_run)]
        run = self.run if own_only or self.run in whole or not whole else whole[-1]
        return [self._session(answers[run]) if run in answers else None for answers in by_run]

    def find_control(self, key: str, max_seconds: float) -> Session | None:
        """A control that this run passed recently."""
        entries = (each for each in self._by_key.get(key, ()) if time.time() - each.time <= max_seconds)
        return next((entry.session for entry in entries if entry.run == self.run), None)

    def model_of(self, client: str) -> str | None:
        """The model that answered this client's latest control."""
        return self._latest_models.get(client)

    def replayed_keys(self, client: str, kind: str) -> set[str]:
        """The keys of what the last equal command paid for, where this run can use those sessions.

        There are none if a session of that command failed. It may be answered now, and lead the run another way.
        """
        last = [entry for entry in self.entries if entry.run == self._last_run and entry.session]
        if not all(entry.key for entry in last):
            return set()
        return {each.key for each in last if (each.client, each.kind) == (client, kind) and self._is_current(each)}

    def record(
        self, key: str, client: str, kind: str, session: Session, contents: Mapping[str, str] | None = None
    ) -> None:
        entry = JournalEntry(
            run=self.run, time=time.time(), key=key, client=client, kind=kind, session=session, contents=contents or {}
        )
        self._append(entry)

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

    def _choose_run(self) -> None:
        """Go on with the last run of this command if it was stopped recently, or if it ran while this one started."""
        prefix = f"{self._command}-"
        self._last_run = next((entry.run for entry in reversed(self.entries) if entry.run.startswith(prefix)), None)
        last = [entry for entry in self.entries if entry.run == self._last_run]
        recent = bool(last) and time.time() - last[0].time < RESUMABLE_HOURS * 3600
        self.resumed = recent and last[-1].session is not None
        joined = recent and last[-1].time >= self._opened
        self.run = last[0].run if self.resumed or joined else prefix + secrets.token_hex(4)
        self.earlier_parts = last if self.resumed or joined else []
        """What this run recorded before this invocation."""

    def _answers(self, trial: Trial) -> list[JournalEntry]:
        old = self._by_key.get(trial.older_key or "", []) if self._has_older_keys else []
        return [
            entry
            for entry in (*old, *self._by_key.get(trial.key, ()))
            if entry.session and self._is_current(entry) and trial.is_answered_by(entry.session, entry.contents or {})
        ]

    def _is_current(self, entry: JournalEntry) -> bool:
        """Whether an entry is recent enough, and comes from the model that the client uses now."""
        if entry.time < self._model_changes.get((entry.run, entry.client), 0):
            return False
        then, now = self._models.get((entry.run, entry.client)), self._latest_models.get(entry.client)
        return entry.run == self.run or (entry.time > self._oldest and then in (None, now))

    def _session(self, entry: JournalEntry) -> Session:
        assert entry.session
        return entry.session if entry.run == self.run else entry.session.model_copy(update={"from_run": entry.run})

    def _read(self) -> None:
        self.entries: list[JournalEntry] = []
        self.damaged_lines = 0
        self._by_key: dict[str, list[JournalEntry]] = {}
        self._models: dict[tuple[str, str], str] = {}
        self._latest_models: dict[str, str] = {}
        self._model_changes: dict[tuple[str, str], float] = {}
        """When a resumed run met another model than it began with, by run and client."""
        self._has_older_keys = False
        self._size = self._size_now()
        if not self._size:
            return
        with self._file.open("rb") as stream:
            for line in stream:
                try:
                    data = json.loads(line)
                    if data["format_version"] > FORMAT_VERSION:
                        raise NewerFormat(self._file, data["format_version"])
                    self._index(JournalEntry.model_validate(data))
                except (ValueError, LookupError, TypeError):
                    self.damaged_lines += 1

    def _index(self, entry: JournalEntry) -> None:
        self.entries.append(entry)
        self._has_older_keys |= bool(entry.key) and entry.contents is None
        if entry.key:
            self._by_key.setdefault(entry.key, []).append(entry)
            if entry.kind == "control" and entry.session and entry.session.model:
                if self._models.get((entry.run, entry.client)) not in (None, entry.session.model):
                    self._model_changes[entry.run, entry.client] = entry.time
                self._models[entry.run, entry.client] = self._latest_models[entry.client] = entry.session.model

    def _append(self, entry: JournalEntry) -> None:
        line = json.dumps(entry.model_dump(), separators=(",", ":")).encode() + b"\n"
        Workspace(self._file.parent).create()
        lock = FileLock(self._file.with_suffix(".lock"))
        with self._naming_the_file(), self._writing, lock, self._file.open("a+b") as stream:
            if stream.tell():
                stream.seek(-1, os.SEEK_END)
                if stream.read(1) != b"\n":  # A kill or a full disk tore the last line.
                    line = b"\n" + line
            stream.write(line)
            stream.flush()
            os.fsync(stream.fileno())
            self._index(entry)

    def _size_now(self) -> int:
        return self._file.stat().st_size if self._file.exists() else 0

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._failure = OSError(error.errno, error.strerror, str(self._file))
            raise self._failure from error
