"""The process that runs jobs, one at a time, so that they never hold up the server.

It reads an `Order` or the id of a job to cancel from each line of its input, and writes one JSON object a line: `note`,
`settings`, `plan` and `progress`, then `end`. When its input closes the server has gone, and it exits at once.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import threading
import traceback
from typing import Any, BinaryIO

from optimizer import api
from optimizer.base.documents import Document, Record
from optimizer.base.errors import Error, Interrupted, MeasureError
from optimizer.base.monitor import Monitor, Plan, Progress
from optimizer.base.text import encodable
from optimizer.base.verbose import showing_sessions
from optimizer.reports.terminal import open_console
from optimizer.server.admission import admit, capped, check_agreed, check_terms, check_writer_calls
from optimizer.server.forms import settings_of
from optimizer.server.records import JobOutcome, Records, Terms
from optimizer.server.requests import LIMITS, inline_files
from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings

_MOST_NOTE_CHARS = 2000


class Order(Record):
    """A job for a worker to run or to plan."""

    operator: ServeSettings
    request: dict[str, Any]
    job_id: str | None = None
    """The id under which the outcome is stored. Without one, only the plan is wanted."""
    earlier_starts: tuple[float, ...] = ()
    agreed: Plan | None = None
    terms: Terms | None = None


def main() -> None:
    # A service manager signals every process at once. Ending before the server would fail a job that should go on.
    signal.signal(signal.SIGTERM, lambda *_: None)
    pending: queue.SimpleQueue[_Reporter] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(*_take_pipes(), pending), daemon=True).start()
    while True:
        _finish(pending.get())


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes to the server off the standard streams, which a library may print to and a child would inherit."""
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return orders, replies


def _listen(orders: BinaryIO, replies: BinaryIO, pending: queue.SimpleQueue[_Reporter]) -> None:
    current = None
    try:
        for line in orders:
            message = json.loads(line)
            if isinstance(message, dict):
                pending.put(current := _Reporter(Order.model_validate(message), replies))
            elif current and current.order.job_id == message:
                current.cancelled.set()
    finally:
        os._exit(0)  # The journal is whole after any kill, and the reaper ends the clients.


def _finish(monitor: _Reporter) -> None:
    order, outcome = monitor.order, _outcome(monitor)
    if order.job_id:
        try:
            Records(Root(order.operator.root)).write_outcome(order.job_id, outcome)
        except (Error, OSError):
            traceback.print_exc()
        else:
            monitor.send(end=None)
            return
    monitor.send(end=outcome.model_dump())


def _outcome(monitor: _Reporter) -> JobOutcome:
    try:
        return JobOutcome.of(_perform(monitor))
    except (Error, OSError) as error:
        return JobOutcome.of(error)
    except Exception as error:
        traceback.print_exc()
        problem = f"The job met a fault in this program ({type(error).__name__}). Finished trials are saved."
        return JobOutcome.of(MeasureError(problem, "The server's output has the details. Please report it."))


def _perform(monitor: _Reporter) -> Document:
    order = monitor.order
    log = showing_sessions(open_console(stderr=True)) if order.operator.verbose else contextlib.nullcontext()
    with log, inline_files(order.request) as inline:
        root = Root(order.operator.root)
        asked = admit(order.request, inline, root, order.operator)
        settings = capped(asked, order.operator, order.earlier_starts)
        for name in (*LIMITS, "jobs"):
            if name in {*order.request, *asked.origins} and getattr(settings, name) < getattr(asked, name):
                monitor.note(f"This server lowered {name} to {getattr(settings, name):g} for each client.")
        if order.job_id:
            shown = settings_of(order.request["kind"], asked, order.request, root)
            monitor.send(settings=[each.model_dump() for each in shown])
            if order.agreed:
                check_terms(asked, order.terms)
                settings = settings.model_copy(update={"yes": True})
            return api.run(settings, monitor)
        plan = api.plan(settings, monitor)
        check_writer_calls(plan, order.operator)
        return plan


class _Reporter(Monitor):
    """Sends the server what one job has to say."""

    def __init__(self, order: Order, replies: BinaryIO) -> None:
        super().__init__()
        self.order = order
        self._replies = replies

    def send(self, **message: Any) -> None:
        try:
            self._replies.write(json.dumps(message).encode() + b"\n")
            self._replies.flush()
        except OSError:
            os._exit(0)  # The server has gone. Raised, this would be stored as the job's failure.

    def note(self, message: str) -> None:
        self.send(note=encodable(message[:_MOST_NOTE_CHARS]))

    def plan(self, plan: Plan) -> None:
        if self.cancelled.is_set():
            raise Interrupted
        check_writer_calls(plan, self.order.operator)
        if self.order.agreed and not self.order.earlier_starts:
            check_agreed(plan, self.order.agreed)
        self.send(plan=plan.model_dump(mode="json"))

    def progress(self, progress: Progress) -> None:
        self.send(progress=progress.model_dump())


if __name__ == "__main__":
    main()
