"""Runs jobs in order of arrival, on worker processes.

A job is on disk before it is acknowledged, and it is taken up again after a restart.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from optimizer.base.errors import Error, InputError, Interrupted, MeasureError
from optimizer.base.monitor import Plan, Progress
from optimizer.base.workspace import hide_from_git
from optimizer.server.errors import QueueFull
from optimizer.server.forms import ShownSetting
from optimizer.server.records import JobOutcome, JobRecord, Records
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings
from optimizer.server.worker import Order

_CANCEL_SECONDS = 8
"""A job that has not stopped by then, being deep in a computation, is killed."""
_MOST_NOTES = 200
_LONGEST_LINE = 2**28
_NICENESS = 10
# -P keeps the current folder, which may be a stranger's repository, off the import path.
_ARGUMENTS = ("-P", "-m", "optimizer.server.worker")

_log = logging.getLogger(__name__)


class Queue:
    """The jobs and their workers. Only the event loop changes it, but any thread may read `jobs`."""

    def __init__(self, root: Root, operator: ServeSettings) -> None:
        self._root = root
        self._operator = operator
        self._claim = _claim(root)
        self.records = Records(root)
        self.jobs = {job.id: job for job in self.records.read_jobs()}
        self.closed = False
        self._open = {job.id for job in self.jobs.values() if not job.ended}
        self._waiting: asyncio.Queue[str] = asyncio.Queue()
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()  # The last one used has its imports done.
        self._workers = [_Worker(low_priority=True) for _ in range(operator.workers)]
        self._running: dict[str, _Worker] = {}
        self._changes: dict[str, asyncio.Event] = {}
        self._writing = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        for worker in self._workers:
            self._idle.put_nowait(worker)
        for job in list(self.jobs.values()):
            if not job.ended:
                self._change(job.id, status="queued")
                self._waiting.put_nowait(job.id)
        self._tasks.add(asyncio.create_task(self._dispatch()))

    async def close(self) -> None:
        """Stop the workers. Jobs that have not ended stay on disk as they are."""
        self.closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(worker.stop() for worker in self._workers))
        for event in self._changes.values():
            event.set()
        self._claim.release()

    def equal_to(self, job: JobRecord) -> str | None:
        """The id of a job that measures the same, and is still to end."""
        going = (each for each in self.jobs.values() if not each.ended and not each.cancel_asked)
        return next((each.id for each in going if each.measures == job.measures), None)

    async def add(self, job: JobRecord) -> str:
        if len(self._open) >= self._operator.max_queue:
            raise QueueFull(f"The queue is full, at {self._operator.max_queue} jobs.", "Send it again later.")
        self._open.add(job.id)
        try:
            async with self._writing:
                await asyncio.to_thread(self.records.write_job, job)
        except BaseException:
            self._open.discard(job.id)
            raise
        self.jobs[job.id] = job
        self._waiting.put_nowait(job.id)
        return job.id

    async def cancel(self, job_id: str) -> None:
        job = self.jobs[job_id]
        if job.ended or job.cancel_asked:
            return
        self._change(job_id, cancel_asked=True)
        if worker := self._running.get(job_id):
            worker.cancel(job_id)
            asyncio.get_running_loop().call_later(_CANCEL_SECONDS, self._kill, job_id)
        await (self._end(job_id, JobOutcome.of(Interrupted())) if job.status == "queued" else self._save(job_id))

    def next_change(self, job_id: str) -> asyncio.Event:
        return self._changes.setdefault(job_id, asyncio.Event())

    async def _dispatch(self) -> None:
        while True:
            job_id = await self._waiting.get()
            worker = await self._idle.get()
            task = asyncio.create_task(self._run(job_id, worker))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _run(self, job_id: str, worker: _Worker) -> None:
        try:
            if not self.jobs[job_id].ended:
                await self._end(job_id, await self._outcome(job_id, worker))
        finally:
            self._idle.put_nowait(worker)

    async def _outcome(self, job_id: str, worker: _Worker) -> JobOutcome | None:
        """Run the job. Returns None where its outcome is already on disk."""
        job = self.jobs[job_id]
        self._change(job_id, status="running", progress=Progress(phase="Starting", done=0, total=0), notes=())
        try:
            if job.starts and await asyncio.to_thread(self.records.read_outcome, job_id) is not None:
                return None
            self._change(job_id, starts=(*job.starts, time.time()))
            await self._save(job_id)
            await worker.start()
            if self.jobs[job_id].cancel_asked:
                raise Interrupted
            self._running[job_id] = worker
            order = Order(
                operator=self._operator,
                request=job.request,
                job_id=job_id,
                earlier_starts=job.starts,
                agreed=job.agreed,
                terms=job.terms,
            )
            return await worker.perform(order, lambda message: self._hear(job_id, message))
        except _WorkerLost as error:
            return JobOutcome.of(Interrupted() if self.jobs[job_id].cancel_asked else error)
        except (Error, OSError) as error:
            return JobOutcome.of(error)
        finally:
            self._running.pop(job_id, None)

    def _hear(self, job_id: str, message: dict[str, Any]) -> None:
        if "progress" in message:
            self._change(job_id, progress=Progress(**message["progress"]))
        elif "settings" in message:
            self._change(job_id, settings=tuple(ShownSetting(**each) for each in message["settings"]))
        elif "plan" in message:
            plan = Plan(**message["plan"])
            self._change(job_id, plan=plan, clients=tuple(each.client for each in plan.clients))
        else:
            self._change(job_id, notes=(*self.jobs[job_id].notes, message["note"])[-_MOST_NOTES:])

    async def _end(self, job_id: str, given: JobOutcome | None) -> None:
        outcome = await asyncio.to_thread(self._stored, job_id, given)
        run_dir, progress = Path(outcome.result.get("run_dir") or "/"), self.jobs[job_id].progress
        total = progress.total if progress else 0
        self._change(
            job_id,
            status=outcome.status,
            progress=Progress(phase="Done", done=total, total=total) if outcome.status == "done" else progress,
            code=outcome.code,
            error=outcome.result.get("error"),
            run_dir=self._root.relative(run_dir) if set(self._root.tops) & set(run_dir.parents) else None,
        )
        self._open.discard(job_id)
        try:
            await self._save(job_id)
        except (Error, OSError) as error:
            _log.warning("Could not record the end of job %s: %s", job_id, error)

    def _stored(self, job_id: str, given: JobOutcome | None) -> JobOutcome:
        """Store the job's outcome. One that the worker has already stored is kept, even if the worker was then lost."""
        outcome = given or JobOutcome.of(_WorkerLost())
        try:
            if stored := self.records.read_outcome(job_id):
                return stored
            self.records.write_outcome(job_id, outcome)
        except (Error, OSError) as error:
            _log.warning("Could not store the outcome of job %s: %s", job_id, error)
        return outcome

    def _kill(self, job_id: str) -> None:
        if worker := self._running.get(job_id):
            worker.kill()

    def _change(self, job_id: str, **changes: Any) -> None:
        self.jobs[job_id] = self.jobs[job_id].model_copy(update=changes)
        if event := self._changes.pop(job_id, None):
            event.set()

    async def _save(self, job_id: str) -> None:
        async with self._writing:  # So that an older state never lands on a newer one.
            await asyncio.to_thread(self.records.write_job, self.jobs[job_id])


def _claim(root: Root) -> FileLock:
    """Lock ROOT against a second server. The system frees the lock when this one ends, however it ends."""
    root.state.mkdir(exist_ok=True)
    lock = FileLock(root.path(root.state / "server.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise InputError(f"Another server is serving {root.folder}.", "Use that one, or stop it first.") from error
    hide_from_git(root.state)
    return lock


class Planner:
    """Previews costs on a worker of its own, so that a preview never waits for a job."""

    def __init__(self, operator: ServeSettings) -> None:
        self._operator = operator
        self._worker = _Worker(low_priority=False)  # A person is waiting for it.
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def plan(self, request: dict[str, Any]) -> JobOutcome:
        if self._waiting >= self._operator.max_queue:
            raise QueueFull("Too many plans are being made.", "Send it again later.")
        self._waiting += 1
        try:
            async with self._turn:
                await self._worker.start()
                outcome = await self._worker.perform(Order(operator=self._operator, request=request), lambda _: None)
        finally:
            self._waiting -= 1
        assert outcome
        return outcome

    async def close(self) -> None:
        await self._worker.stop()


class _Worker:
    """The server's end of a worker process. The process stays between jobs, so that it imports only once."""

    def __init__(self, *, low_priority: bool) -> None:
        self._low_priority = low_priority
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        if self._process is None or self._process.returncode is not None:
            # A process group of its own keeps Ctrl-C for the server. A new session would do that too, but Linux
            # gives each session its own share of the processor, whatever its priority.
            apart: dict[str, Any] = {"process_group": 0}
            if sys.platform == "win32":
                priority = subprocess.IDLE_PRIORITY_CLASS if self._low_priority else 0
                apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | priority}
            pipe = subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, *_ARGUMENTS, stdin=pipe, stdout=pipe, limit=_LONGEST_LINE, **apart
            )
            if sys.platform != "win32" and self._low_priority:
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + _NICENESS)

    async def perform(self, order: Order, hear: Callable[[dict[str, Any]], None]) -> JobOutcome | None:
        """Send a started worker an order, and give `hear` each of its messages.

        Returns the outcome, or None where the worker has stored it.
        """
        assert self._process and self._process.stdout
        self._send(order.model_dump(mode="json"))
        async for line in self._process.stdout:
            if not line.endswith(b"\n"):
                break
            message = json.loads(line)
            if "end" in message:
                return JobOutcome.model_validate(message["end"]) if message["end"] else None
            hear(message)
        await self.stop()
        raise _WorkerLost

    def cancel(self, job_id: str) -> None:
        self._send(job_id)

    def kill(self) -> None:
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()

    async def stop(self) -> None:
        if process := self._process:
            self.kill()
            await process.wait()
            self._process = None

    def _send(self, message: object) -> None:
        if self._process and self._process.stdin:
            self._process.stdin.write(json.dumps(message).encode() + b"\n")


class _WorkerLost(MeasureError):
    def __init__(self) -> None:
        super().__init__(
            "The job's process ended before the job did. Finished trials are saved.", "Send it again to go on."
        )
