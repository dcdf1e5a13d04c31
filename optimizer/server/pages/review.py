"""The routes of the Review page, where a person reads the outputs of a `quality` run and gives feedback.

In a blind review two outputs are shown as A and B, and `choices.json` keeps which one was chosen.
"""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse, HTMLResponse
from pydantic import Field

from optimizer.base.digest import digest
from optimizer.base.documents import Document, Notice, Record
from optimizer.base.errors import InputError
from optimizer.base.storage import read_document, write_document
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.quality.iterations import FEEDBACK_FILE, answer_path, read_feedback, save_feedback
from optimizer.jobs.quality.outputs import read_text
from optimizer.jobs.quality.results import (
    Arm,
    CaseResult,
    Grade,
    Judgement,
    QualityResult,
    RunResult,
    Winner,
    names_case,
)
from optimizer.jobs.quality.scores import PREVIEW_CHARS
from optimizer.reports.blocks import Paragraph
from optimizer.reports.html import HtmlElement, drawn
from optimizer.reports.kinds.common import query_text
from optimizer.reports.kinds.quality import arm_names, blind_progress, earlier_feedback, grades, run_facts
from optimizer.server.errors import NotFound
from optimizer.server.pages.rendering import Rendered, render_file, render_markdown
from optimizer.server.replies import sandboxed_page
from optimizer.server.requests import Body
from optimizer.server.root import Root
from optimizer.server.service import Served

router = APIRouter(prefix="/runs/{run_id}")
_saving = threading.Lock()
PREVIOUS = "previous"
CHOICES_FILE = "choices.json"


class BlindChoice(Record):
    case: str
    number: int
    winner: Winner
    shown: tuple[Arm, ...]
    """The arms that were A and B."""
    timestamp: str


class BlindChoices(Document):
    kind: Literal["choices"] = "choices"
    choices: tuple[BlindChoice, ...] = ()

    def winners(self) -> dict[tuple[str, int], str]:
        """By the case's name and the repeat."""
        return {(each.case, each.number): each.winner for each in self.choices}


class ListedFile(Record):
    name: str
    size: int
    note: str
    """Why it was not kept, if it was not."""


class Revealed(Record):
    """The facts about a run that could show a blind reviewer which arm it belongs to."""

    arm: Arm
    run_id: str
    error: str | None
    pass_rate: float | None
    grades: tuple[Grade, ...]
    loaded: bool
    seconds: float | None
    tokens: int | None
    facts: str
    drawn_grades: HtmlElement
    feedback: str


class Pane(Record):
    side: str
    """An arm, `previous`, or in blind mode `A` or `B`."""
    failed: bool
    answer: Rendered
    files: tuple[ListedFile, ...]
    revealed: Revealed | None


class PreviousPane(Record):
    iteration: int
    same_case: bool
    pane: Pane
    feedback: HtmlElement


class ListedCase(Record):
    name: str
    chosen: bool


class ListedRepeat(ListedCase):
    case: int
    number: int


class CaseReview(Record):
    skill: str
    iteration: int
    client: ClientInfo
    is_revision: bool
    """`with_skill` is a proposed body, and `old_skill` is the user's own."""
    cases: tuple[ListedCase, ...]
    numbers: tuple[int, ...]
    """The repeats of this case."""
    arm_names: dict[str, str]
    """Empty until the arms are revealed."""
    repeats: tuple[ListedRepeat, ...]
    """Every repeat of every case. In a blind review, each is one pair."""
    progress: str
    """How many pairs have no blind choice yet or, once all have, the total."""
    prompt: str
    drawn_prompt: HtmlElement
    """With its earlier turns."""
    expected_output: str
    inputs: tuple[str, ...]
    panes: tuple[Pane, ...]
    previous: PreviousPane | None
    choice: str | None
    judgement: Judgement | None
    notices: tuple[Notice, ...]


class CasePlace(Body):
    case: int = Field(0, ge=0)
    """The case's place in the result."""
    number: int = Field(1, ge=1)
    """Which of its repeats."""


class Viewing(CasePlace):
    blind: bool = False


class Choosing(CasePlace):
    side: Literal["A", "B", "tie"]


class OutputPlace(CasePlace):
    """An output file, by its number. Its path would give the arm away."""

    side: str
    file: int = Field(ge=0)


class Remarks(Body):
    remarks: dict[str, str]
    """The remarks by run id. Earlier remarks on other runs are kept."""
    complete: bool = False


class SavedFeedback(Record):
    file: str


@dataclass(frozen=True)
class ReviewedIteration:
    """A stored `quality` run, with the files beside it."""

    root: Root
    folder: Path
    result: QualityResult

    def file(self, name: str) -> Path:
        return self.root.path(self.folder / name)

    def case(self, index: int, number: int) -> CaseResult:
        if index >= len(self.result.cases) or all(run.number != number for run in self.result.cases[index].runs):
            raise NotFound("This run has no such case or repeat.", "Open its review from the run's page.")
        return self.result.cases[index]

    def sides(self, case: CaseResult, number: int) -> dict[str, RunResult]:
        """Each run that a review of this case can show, by every name of its pane."""
        sides: dict[str, RunResult] = {run.arm: run for run in case.runs if run.number == number}
        before = self._previous_case(case)
        return sides | _blind_pair(self.result, case, number) | ({PREVIOUS: before.runs[0]} if before else {})

    def output(self, side: str, path: str) -> Path:
        """The file of an output. A stored result's paths are not trusted to stay in its folder."""
        previous = self.result.previous
        folder = (
            self.folder.with_name(f"iteration-{previous.iteration}") if previous and side == PREVIOUS else self.folder
        )
        file = self.root.path(folder / path)
        if not file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The result names a file outside its folder: {path}.", "Run `quality`.")
        return file

    def review(self, index: int, number: int, *, blind: bool) -> CaseReview:
        """One repeat of a case. Until a blind choice is made, only the outputs themselves depend on the arms."""
        result, case = self.result, self.case(index, number)
        winners = read_choices(self.file(CHOICES_FILE)).winners()
        choice = winners.get((case.name, number))
        repeats = tuple(
            ListedRepeat(case=place, number=run.number, name=each.name, chosen=(each.name, run.number) in winners)
            for place, each in enumerate(result.cases)
            for run in each.runs_of("with_skill")
        )
        chosen = {name for name, _ in winners}
        made = [winners.get((each.name, each.number)) for each in repeats]
        remarks, notices = self._remarks()
        reveal = not blind or choice is not None
        runs = _blind_pair(result, case, number) if blind else {r.arm: r for r in case.runs if r.number == number}
        judgements = case.comparison.judgements if case.comparison and reveal else ()
        return CaseReview(
            skill=result.skill.name,
            iteration=result.iteration,
            client=result.client,
            is_revision=result.revision is not None,
            cases=tuple(ListedCase(name=each.name, chosen=each.name in chosen) for each in result.cases),
            numbers=tuple(sorted({run.number for run in case.runs})),
            arm_names=dict(arm_names(result)) if reveal else {},
            repeats=repeats,
            progress=blind_progress(result, made),
            prompt=case.prompt,
            drawn_prompt=drawn([Paragraph(query_text(case.prompt, case.history))]),
            expected_output=case.expected_output,
            inputs=case.inputs,
            panes=tuple(
                self._pane(side, run, remarks.get(run.id, "") if reveal else None) for side, run in runs.items()
            ),
            previous=self._previous(case) if reveal else None,
            choice=choice,
            judgement=next((each for each in judgements if each.number == number), None),
            notices=notices if reveal else (),
        )

    def _remarks(self) -> tuple[dict[str, str], tuple[Notice, ...]]:
        try:
            return read_feedback(self.folder), ()
        except InputError as error:
            return {}, (Notice(code="feedback_unreadable", message=error.message, next_step=error.next_step),)

    def _previous_case(self, case: CaseResult) -> CaseResult | None:
        cases = self.result.previous.cases if self.result.previous else ()
        return next((each for each in cases if each.name == case.name and each.runs), None)

    def _previous(self, case: CaseResult) -> PreviousPane | None:
        previous, before = self.result.previous, self._previous_case(case)
        if previous is None or before is None:
            return None
        said = (text for subject, text in previous.feedback.items() if names_case(subject, before.name, before.id))
        return PreviousPane(
            iteration=previous.iteration,
            same_case=before.hash == case.hash,
            pane=self._pane(PREVIOUS, before.runs[0], "\n".join(said)),
            feedback=drawn(earlier_feedback(previous, before)),
        )

    def _pane(self, side: str, run: RunResult, feedback: str | None) -> Pane:
        """One run's pane. If `feedback` is None, its arm stays hidden."""
        revealed = None
        if feedback is not None:
            revealed = Revealed(
                **run.model_dump(include=set(Revealed.model_fields)),
                run_id=run.id,
                tokens=run.tokens,
                facts=run_facts(run),
                drawn_grades=drawn(grades(run)),
                feedback=feedback,
            )
        return Pane(
            side=side,
            failed=run.error is not None,
            answer=self._answer(side, run),
            files=tuple(ListedFile(name=each.name, size=each.size, note=each.note) for each in run.outputs),
            revealed=revealed,
        )

    def _answer(self, side: str, run: RunResult) -> Rendered:
        """The final answer. A long one is read from its file, since the result holds only its start."""
        if len(run.answer) > PREVIEW_CHARS and (file := self.output(side, answer_path(run))).is_file():
            return render_file(file)
        return render_markdown(run.answer)


def _blind_pair(result: QualityResult, case: CaseResult, number: int) -> dict[str, RunResult]:
    """The skill's run and its baseline's, as A and B. Each pair has an order of its own, which never changes."""
    runs = [run for run in case.runs if run.number == number and run.arm in ("with_skill", result.rival)]
    return dict(zip("AB", sorted(runs, key=lambda run: digest(result.created, run.id)), strict=False))


def read_choices(file: Path) -> BlindChoices:
    return read_document(file, BlindChoices) if file.exists() else BlindChoices()


def _save_choice(file: Path, case: CaseResult, number: int, pair: dict[str, RunResult], side: str) -> None:
    """Save a choice. The first one for a pair stands, since a later one is no longer blind."""
    with _saving:
        saved = read_choices(file)
        if (case.name, number) in saved.winners():
            return
        choice = BlindChoice(
            case=case.name,
            number=number,
            winner=pair[side].arm if side in pair else "tie",
            shown=tuple(run.arm for run in pair.values()),
            timestamp=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        write_document(file, BlindChoices(choices=(*saved.choices, choice)))


def _iteration(service: Served, run_id: str) -> ReviewedIteration:
    return ReviewedIteration(service.root, service.runs.folder(run_id), service.open_result(run_id, QualityResult))


IterationInReview = Annotated[ReviewedIteration, Depends(_iteration)]


def _output(iteration: IterationInReview, place: Annotated[OutputPlace, Query()]) -> Path:
    run = iteration.sides(iteration.case(place.case, place.number), place.number).get(place.side)
    path = run.outputs[place.file].path if run and place.file < len(run.outputs) else None
    if path is None or not (file := iteration.output(place.side, path)).is_file():
        raise NotFound("This file is not in the run's folder.", "Restore the folder, or run `quality`.")
    return file


Output = Annotated[Path, Depends(_output)]


@router.get("/review")
def show_review(iteration: IterationInReview, viewing: Annotated[Viewing, Query()]) -> CaseReview:
    return iteration.review(viewing.case, viewing.number, blind=viewing.blind)


@router.put("/choice")
def choose(iteration: IterationInReview, choosing: Choosing) -> CaseReview:
    """Save a blind choice, unless this pair has one, and reveal the pair."""
    case = iteration.case(choosing.case, choosing.number)
    pair = _blind_pair(iteration.result, case, choosing.number)
    _save_choice(iteration.file(CHOICES_FILE), case, choosing.number, pair, choosing.side)
    return iteration.review(choosing.case, choosing.number, blind=True)


@router.put("/feedback")
def give_feedback(iteration: IterationInReview, given: Remarks) -> SavedFeedback:
    """Save the reviewer's remarks. A feedback file that cannot be read is not replaced."""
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
