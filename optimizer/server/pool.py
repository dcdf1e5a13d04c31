"""The server's end of a worker process."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

from optimizer.base.errors import MeasureError
from optimizer.server.records import Outcome
from optimizer.server.worker import Order

_LONGEST_LINE = 2**28
_NICENESS = 10
# -P keeps the current folder, which may be a stranger's repository, off the import path.
_ARGUMENTS = ("-P", "-m", "optimizer.server.worker")

# Ctrl-C is for the server alone. A new session would do too, but Linux gives each its own share of the processor.
_APART: dict[str, Any]
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.IDLE_PRIORITY_CLASS}
else:
    _APART = {"process_group": 0}


class WorkerLost(MeasureError):
    def __init__(self) -> None:
        super().__init__(
            "The job's process ended before the job did. Finished trials are saved.", "Send it again to go on."
        )


class Worker:
    """Its process starts with the first order and then stays, so that later jobs find their imports done."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        if self._process is None or self._process.returncode is not None:
            pipe = subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(
                sys.executable, *_ARGUMENTS, stdin=pipe, stdout=pipe, limit=_LONGEST_LINE, **_APART
            )
            if sys.platform != "win32":
                with contextlib.suppress(OSError):
                    os.setpriority(os.PRIO_PROCESS, self._process.pid, os.nice(0) + _NICENESS)

    async def perform(self, order: Order, hear: Callable[[dict[str, Any]], None]) -> Outcome | None:
        """After `start`. The outcome, unless the worker has stored it. `hear` gets each report on the way."""
        assert self._process and self._process.stdout
        self._send(order.model_dump(mode="json"))
        async for line in self._process.stdout:
            if not line.endswith(b"\n"):
                break
            message = json.loads(line)
            if "end" in message:
                return Outcome.model_validate(message["end"]) if message["end"] else None
            hear(message)
        await self.stop()
        raise WorkerLost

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
