"""The routes of a run's page: its settings, its proposed change, its next step and its report."""

from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from optimizer import api
from optimizer.base.documents import Record, RunDocument
from optimizer.jobs.apply import ApplyResult, ApplyScope, apply_scope
from optimizer.jobs.batch.results import BatchResult
from optimizer.jobs.report import read_run
from optimizer.reports.blocks import REWORDING, advice
from optimizer.reports.html import HtmlElement, drawn
from optimizer.reports.kinds import batch
from optimizer.reports.kinds.apply import OUTCOMES
from optimizer.reports.kinds.common import Change, word_diff
from optimizer.reports.partial import beside_error, marked_if_partial
from optimizer.reports.render import next_step_of, to_html, verdict_lines
from optimizer.server.advice import Button, buttons_for, in_app_words
from optimizer.server.forms import ShownSetting, shown_settings
from optimizer.server.replies import sandboxed_page
from optimizer.server.requests import Body, inline_paths
from optimizer.server.runs import EditState, edit_state, edits_of
from optimizer.server.service import R, Served, Service
from optimizer.skills.model import Edit, Part

router = APIRouter()
_RECORDED = {"runs", "threshold", "schedule", "holdout", "seed", "max_chars", "max_turns"}
"""The keys of a result that mean what the setting of that name does."""


class RunSettings(Record):
    settings: tuple[ShownSetting, ...]
    request: dict[str, Any] | None
    """What starts it again. None for a run that was not queued here, whose result records only some settings."""


@router.get("/runs/{run_id}/settings")
def show_settings(service: Served, run_id: str) -> RunSettings:
    if job := service.queue.jobs.get(run_id):
        # The record of an earlier release has only the request.
        shown = job.settings or shown_settings(
            job.request["kind"], job.request | inline_paths(job.request, Path()), service.root
        )
        return RunSettings(settings=shown, request={"settings_file": False} | job.request)
    run, result = service.runs.find(run_id), read_run(service.runs.folder(run_id))
    first = result.runs[0] if isinstance(result, BatchResult) and result.runs else result
    values = {name: value for name, value in first if name in _RECORDED} | dict(getattr(first, "setup", ()))
    values |= dict(getattr(result, "selection", ())) | ({"client": run.clients} if run.clients else {})
    return RunSettings(settings=shown_settings(run.job or run.kind, values, service.root), request=None)


class ShownEdit(Record):
    file: str
    part: Part
    pieces: tuple[tuple[Change, str], ...]
    after: str
    state: EditState


class Changes(Record):
    grounds: tuple[str, ...]
    """The verdict, in the report's words."""
    edits: tuple[ShownEdit, ...]
    can_undo: bool
    next_step: str
    buttons: tuple[Button, ...]
    """For the runs that the next step suggests."""


class Direction(Body):
    undo: bool = False


class ShownApply(ApplyResult):
    outcome: str


@router.get("/runs/{run_id}/changes")
def show_changes(service: Served, run_id: str) -> Changes:
    result = _result(service, run_id, RunDocument)
    found = _confined(service, service.runs.folder(run_id))
    edits = tuple(_shown(service, edit, found.files[edit.path]) for edit in edits_of(result))
    states = {edit.state for edit in edits}
    step = next_step_of(result.model_copy(update={"applied": states == {"applied"}}))
    # Advice to apply or undo holds only while the page has that button.
    is_open = "overtaken" not in states and (states != {"applied"} or (found.can_undo and hasattr(result, "applied")))
    return Changes(
        grounds=tuple(map(advice, verdict_lines(result))),
        edits=edits,
        can_undo=found.can_undo,
        next_step=advice(step) if is_open else "",
        buttons=tuple(buttons_for(step, service.root, service.request_of(run_id))) if is_open else (),
    )


@router.get("/runs/{run_id}/page", response_class=HTMLResponse)
def show_report(service: Served, run_id: str) -> HTMLResponse:
    """The report with its advice in the app's words, sandboxed. The page around it has the next step."""
    return sandboxed_page(to_html(_result(service, run_id, RunDocument), next_step=False))


@router.get("/runs/{run_id}/batch")
def show_batch(service: Served, run_id: str) -> HtmlElement:
    """A batch's report, in which each skill links to its own run."""
    result = _result(service, run_id, BatchResult)
    inside = [row.run_dir for row in result.skills if row.run_dir and service.root.folder in row.run_dir.parents]
    report = batch.report(result, {each: f"/run?{urlencode({'id': service.runs.id_of(each)})}" for each in inside})
    return drawn([*marked_if_partial(report).conclusion, *report.body])


def _result(service: Service, run_id: str, model: type[R]) -> R:
    """Read a result for the page that shows its error. If the app cannot start it again, later advice says so."""
    job = service.queue.jobs.get(run_id)
    if not job and REWORDING.get() is in_app_words:
        REWORDING.set(partial(in_app_words, can_repeat=False))
    return beside_error(service.open_result(run_id, model), job.error["message"] if job and job.error else "")


@router.post("/runs/{run_id}/apply")
def apply_changes(service: Served, run_id: str, direction: Direction) -> ShownApply:
    """As the `apply` command: all of the run's edits or none."""
    run_dir = service.runs.folder(run_id)
    _confined(service, run_dir)
    result = api.apply(run_dir, undo=direction.undo)
    return ShownApply(**dict(result), outcome=OUTCOMES[result.status])


def _confined(service: Service, run_dir: Path) -> ApplyScope:
    """Check that the files which a run would change are inside ROOT. A stored result may name a skill anywhere."""
    found = apply_scope(run_dir)
    for file in found.files.values():
        service.root.path(file)
        service.root.path(file.resolve())  # A link followed by `..` leads elsewhere than its spelling says.
    return found


def _shown(service: Service, edit: Edit, file: Path) -> ShownEdit:
    return ShownEdit(
        file=service.root.relative(service.root.path(file)),
        part=edit.part,
        pieces=tuple(word_diff(edit.before, edit.after)),
        after=edit.after,
        state=edit_state(edit, file),
    )
