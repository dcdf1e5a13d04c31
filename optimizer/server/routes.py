"""The routes that queue, watch and stop jobs."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, StreamingResponse
from pydantic import Field

from optimizer.base.documents import Record
from optimizer.base.limits import MAX_TREE_BYTES, read_limited
from optimizer.base.monitor import Plan
from optimizer.base.workspace import REPORT_FILE
from optimizer.clients.registry import configured_apis, default_client, installed_clis
from optimizer.server.advice import reworded
from optimizer.server.asides import as_in_history
from optimizer.server.errors import NotFound
from optimizer.server.replies import JsonReply, sandboxed_page
from optimizer.server.requests import AnyRequest
from optimizer.server.runs import Run, RunRow, run_of
from optimizer.server.service import Served, Service

_KEEP_ALIVE_SECONDS = 15

router = APIRouter(prefix="/api")


class Queued(Record):
    id: str


class RunList(Record):
    runs: tuple[RunRow, ...]


class Offer(Record):
    clients: tuple[str, ...] = Field(description="Those that can be used now. The first is the default.")
    needs_yes: bool = Field(description="Whether a request that names no client must send `yes` to spend.")
    max_trials: int
    max_cost: float | None
    allow_checkers: bool
    unconfined: bool = Field(description="Whether a request may set `unconfined`.")


@router.get("/service")
def describe_service(service: Served) -> Offer:
    """What the operator allows."""
    operator = service.settings
    return Offer(
        clients=tuple(dict.fromkeys([*operator.client, *installed_clis(), *configured_apis(), "offline"])),
        needs_yes=not operator.client and default_client() != "offline",
        max_trials=operator.max_trials,
        max_cost=operator.max_cost,
        allow_checkers=operator.allow_checkers,
        unconfined=operator.allow_unconfined,
    )


@router.post("/plan", response_model=Plan)
async def plan_run(request: AnyRequest, service: Served) -> JsonReply:
    """What this job would cost, as `--dry-run` gives it. Nothing is spent or queued."""
    await service.new_job(request.given())
    outcome = await service.planner.plan(request.given())
    return JsonReply(outcome.result, 200 if outcome.status == "done" else 422)


@router.post("/runs")
async def queue_run(request: AnyRequest, service: Served) -> Queued:
    """Queue a job. It is on disk before the reply. A full queue answers 429."""
    return Queued(id=await service.queue.add(await service.new_job(request.given())))


@router.get("/runs", response_model=RunList)
def list_runs(
    service: Served, skill: str | None = None, kind: str | None = None, limit: Annotated[int, Query(ge=1)] = 1000
) -> JsonReply:
    """Newest first, with those that the command line stored under ROOT."""
    subject = None if skill is None else service.root.relative(service.root.skill_folder(skill))
    runs = [run for run in service.runs.listed() if subject in (None, run.skill) and kind in (None, run.kind)]
    rows = as_in_history(service, runs[:limit])
    return JsonReply({"runs": [run.model_dump(include=set(RunRow.model_fields)) for run in rows]})


@router.get("/runs/{id}", response_model=Run)
async def read_run(id: str, service: Served) -> JsonReply:
    """A run's status and progress and, once it has ended, its result. A failed run's result has `error`."""
    job = service.queue.jobs.get(id)
    run = run_of(job) if job and not job.ended else await asyncio.to_thread(service.runs.with_result, id)
    return JsonReply(run.model_dump(exclude={"result"}) | {"result": run.result})


@router.post("/runs/{id}/cancel", response_model=Run)
async def cancel_run(id: str, service: Served) -> JsonReply:
    """Stop a job, keeping its trials. A running one is `cancelled` a moment later, and one that has ended stays so."""
    if id in service.queue.jobs:
        await service.queue.cancel(id)
    return await read_run(id, service)


@router.get(
    "/runs/{id}/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def watch_run(id: str, service: Served) -> StreamingResponse:
    """Server-sent events: `progress` now and after each change, then one `end`. Each has the run, with no result."""
    run = await asyncio.to_thread(service.runs.find, id)
    return StreamingResponse(_events(run, service), media_type="text/event-stream")


@router.get("/runs/{id}/report", response_class=HTMLResponse)
def read_report(id: str, service: Served) -> HTMLResponse:
    """The run's report.html, which a browser can only show sandboxed."""
    file = service.runs.folder(id) / REPORT_FILE
    if not file.exists():
        raise NotFound("This run has no report.", "Write it with `optimize-description report RUN_DIR`.")
    return sandboxed_page(read_limited(file, MAX_TREE_BYTES))


async def _events(run: Run, service: Service) -> AsyncIterator[str]:
    queue = service.queue
    while (job := queue.jobs.get(run.id)) and not job.ended:
        if queue.closed:
            return
        change = queue.next_change(run.id)
        yield _event("progress", run_of(job))
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(change.wait(), _KEEP_ALIVE_SECONDS)
    for name in ("progress", "end"):
        yield _event(name, run_of(job) if job else run)


def _event(name: str, run: Run) -> str:
    return f"event: {name}\ndata: {json.dumps(reworded(run.model_dump(exclude={'result'})))}\n\n"
