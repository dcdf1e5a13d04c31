"""The routes of output review."""

import threading
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import Field

from optimizer.base.documents import Record
from optimizer.base.errors import InputError
from optimizer.jobs.quality.feedback import FEEDBACK_FILE, read_feedback, save_feedback
from optimizer.jobs.quality.results import QualityResult
from optimizer.jobs.quality.work import read_text
from optimizer.server.context import Served
from optimizer.server.errors import NotFound
from optimizer.server.replies import sandboxed_page
from optimizer.server.requests import Body
from optimizer.server.review.choices import CHOICES_FILE, blind_pair, save_choice
from optimizer.server.review.iteration import Iteration, Review
from optimizer.server.review.rendering import Rendered, render_file
from optimizer.server.review.subjects import open_result

router = APIRouter(prefix="/runs/{run_id}")

_saving = threading.Lock()


class Place(Body):
    case: int = Field(0, ge=0)
    """The case's place in the result."""
    number: int = Field(1, ge=1)
    """Which of its repeats."""


class Viewing(Place):
    blind: bool = False


class Choosing(Place):
    side: Literal["A", "B", "tie"]


class OutputPlace(Place):
    """It names no path, since a path holds the arm."""

    side: str
    file: int = Field(ge=0)


class Remarks(Body):
    remarks: dict[str, str]
    """By run id. Those on other runs are kept."""
    complete: bool = False


class SavedFeedback(Record):
    file: str


def _iteration(service: Served, run_id: str) -> Iteration:
    return Iteration(service.root, service.runs.folder(run_id), open_result(service, run_id, QualityResult))


Reviewed = Annotated[Iteration, Depends(_iteration)]


def _output(iteration: Reviewed, place: Annotated[OutputPlace, Query()]) -> Path:
    run = iteration.sides(iteration.case(place.case, place.number), place.number).get(place.side)
    path = run.outputs[place.file].path if run and place.file < len(run.outputs) else None
    if path is None or not (file := iteration.output(place.side, path)).is_file():
        raise NotFound("This file is not in the run's folder.", "Restore the folder, or run `quality` again.")
    return file


Output = Annotated[Path, Depends(_output)]


@router.get("/review")
def show_review(iteration: Reviewed, viewing: Annotated[Viewing, Query()]) -> Review:
    return iteration.review(viewing.case, viewing.number, blind=viewing.blind)


@router.put("/choice")
def choose(iteration: Reviewed, choosing: Choosing) -> Review:
    """Save a blind choice, unless this pair has one, and reveal the pair."""
    case = iteration.case(choosing.case, choosing.number)
    pair = blind_pair(iteration.result, case, choosing.number)
    save_choice(iteration.file(CHOICES_FILE), case, choosing.number, pair, choosing.side)
    return iteration.review(choosing.case, choosing.number, blind=True)


@router.put("/feedback")
def give_feedback(iteration: Reviewed, given: Remarks) -> SavedFeedback:
    """A feedback file that cannot be read is not replaced."""
    if not given.remarks.keys() <= {run.id for case in iteration.result.cases for run in case.runs}:
        raise InputError("The feedback names a run that this iteration lacks.", "Reload the page.")
    file = iteration.file(FEEDBACK_FILE)
    with _saving:
        save_feedback(iteration.folder, read_feedback(iteration.folder) | given.remarks, complete=given.complete)
    return SavedFeedback(file=iteration.root.relative(file))


@router.get("/output")
def show_output(file: Output) -> Rendered:
    return render_file(file)


@router.get("/output/page", response_class=HTMLResponse)
def show_output_page(file: Output) -> Response:
    """An HTML output, for a sandboxed frame."""
    return sandboxed_page(read_text(file) or "")


@router.get("/output/download", response_class=FileResponse)
def download_output(file: Output) -> Response:
    return FileResponse(file, media_type="application/octet-stream", filename=file.name)
