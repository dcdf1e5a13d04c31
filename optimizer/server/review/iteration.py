"""One case of a `quality` run, as a reviewer sees it."""

from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice, Record
from optimizer.base.errors import InputError
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.quality.feedback import read_feedback
from optimizer.jobs.quality.layout import ANSWER_FILE
from optimizer.jobs.quality.results import Arm, CaseResult, Grade, Judgement, QualityResult, RunResult
from optimizer.jobs.quality.tally import PREVIEW_CHARS
from optimizer.server.errors import NotFound
from optimizer.server.review.choices import CHOICES_FILE, blind_pair, read_choices
from optimizer.server.review.rendering import Rendered, render_file, render_markdown
from optimizer.server.root import Root

PREVIOUS = "previous"


class ListedFile(Record):
    name: str
    size: int
    note: str
    """Why it was not kept, if it was not."""


class Revealed(Record):
    """All that could give a run's arm away."""

    arm: Arm
    run_id: str
    error: str | None
    pass_rate: float | None
    grades: tuple[Grade, ...]
    loaded: bool
    seconds: float | None
    tokens: int | None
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


class ListedCase(Record):
    name: str
    chosen: bool


class Review(Record):
    skill: str
    iteration: int
    client: ClientInfo
    is_revision: bool
    """`with_skill` is a proposed body, and `old_skill` the user's own."""
    cases: tuple[ListedCase, ...]
    numbers: tuple[int, ...]
    prompt: str
    expected_output: str
    inputs: tuple[str, ...]
    panes: tuple[Pane, ...]
    previous: PreviousPane | None
    choice: str | None
    judgement: Judgement | None
    notices: tuple[Notice, ...]


@dataclass(frozen=True)
class Iteration:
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
        return sides | blind_pair(self.result, case, number) | ({PREVIOUS: before.runs[0]} if before else {})

    def output(self, side: str, path: str) -> Path:
        """A stored result's paths are not trusted to stay in its folder."""
        previous = self.result.previous
        folder = (
            self.folder.with_name(f"iteration-{previous.iteration}") if previous and side == PREVIOUS else self.folder
        )
        file = self.root.path(folder / path)
        if not file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"The result names a file outside its folder: {path}.", "Run `quality` again.")
        return file

    def review(self, index: int, number: int, *, blind: bool) -> Review:
        """In blind mode and before a choice, it holds nothing that depends on the arms but the outputs themselves."""
        result, case = self.result, self.case(index, number)
        choices = read_choices(self.file(CHOICES_FILE))
        choice = choices.find(case, number)
        remarks, notices = self._remarks()
        reveal = not blind or choice is not None
        runs = blind_pair(result, case, number) if blind else {r.arm: r for r in case.runs if r.number == number}
        judgements = case.comparison.judgements if case.comparison and reveal else ()
        return Review(
            skill=result.skill.name,
            iteration=result.iteration,
            client=result.client,
            is_revision=result.revision is not None,
            cases=tuple(
                ListedCase(name=each.name, chosen=any(made.case == each.name for made in choices.choices))
                for each in result.cases
            ),
            numbers=tuple(sorted({run.number for run in case.runs})),
            prompt=case.prompt,
            expected_output=case.expected_output,
            inputs=case.inputs,
            panes=tuple(
                self._pane(side, run, remarks.get(run.id, "") if reveal else None) for side, run in runs.items()
            ),
            previous=self._previous(case) if reveal else None,
            choice=choice.winner if choice else None,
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
        said = "\n".join(text for subject, text in previous.feedback.items() if before.answers_to(subject))
        pane = self._pane(PREVIOUS, before.runs[0], said)
        return PreviousPane(iteration=previous.iteration, same_case=before.hash == case.hash, pane=pane)

    def _pane(self, side: str, run: RunResult, feedback: str | None) -> Pane:
        """With `feedback` None, the arm stays hidden."""
        revealed = None
        if feedback is not None:
            facts = run.model_dump(include=set(Revealed.model_fields))
            revealed = Revealed(**facts, run_id=run.id, tokens=run.tokens, feedback=feedback)
        return Pane(
            side=side,
            failed=run.error is not None,
            answer=self._answer(side, run),
            files=tuple(ListedFile(name=each.name, size=each.size, note=each.note) for each in run.outputs),
            revealed=revealed,
        )

    def _answer(self, side: str, run: RunResult) -> Rendered:
        """The result holds only the start of a long answer."""
        if len(run.answer) > PREVIEW_CHARS:
            name, taken = ANSWER_FILE, {each.name.partition("/")[0].lower() for each in run.outputs}
            while name in taken:
                name = f"_{name}"
            if (file := self.output(side, f"{run.folder}/outputs/{name}")).is_file():
                return render_file(file)
        return render_markdown(run.answer)
