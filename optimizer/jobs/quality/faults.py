"""Gathers what shows that a skill's body did badly, from this command's runs and from earlier iterations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from optimizer.base.workspace import Workspace
from optimizer.jobs.quality.iterations import (
    iteration_of_feedback,
    iterations_of,
    read_feedback,
    stored_outputs,
    stored_steps,
)
from optimizer.jobs.quality.outputs import CaseRun
from optimizer.jobs.quality.results import (
    Arm,
    BlindComparison,
    CaseResult,
    Grade,
    Judgement,
    QualityResult,
    RunResult,
    names_case,
    run_named,
)
from optimizer.queries.model import Case
from optimizer.skills.model import Skill

_ASIDES = {
    "present": "",
    "none": "(Of the run without the skill.) ",
    "not_loaded": "(Of a run without the skill: it was installed, but the agent did not load it.) ",
    "unknown": "(Of a run in which the skill was installed, and may not have been loaded.) ",
    "older": "(Of an older version's run.) ",
    "revision": "(Of a proposed revision that was not taken, and not of the current body.) ",
}
"""By the body that a run had. The writer must not take a remark on any other for a fault of the present one."""


@dataclass(frozen=True)
class ShownRun:
    """A run as the writer is shown it, whether it is of this command or in an iteration's folder."""

    case: str
    arm: Arm
    steps: str
    answer: str
    outputs: Mapping[str, Path | None]
    failed: tuple[Grade, ...] = ()
    aside: str = ""
    """What the writer is told first, where a remark is on a run that did not have the present body."""

    @classmethod
    def of(cls, run: CaseRun) -> Self:
        answer, outputs = (run.work.answer, run.work.outputs) if run.work else ("", {})
        return cls(run.case.name, run.arm, run.transcript, answer, outputs, _failed(run.grades))

    @classmethod
    def stored(cls, case: CaseResult, run: RunResult, folder: Path) -> Self:
        return cls(case.name, run.arm, stored_steps(folder, run), *stored_outputs(folder, run), _failed(run.grades))


@dataclass(frozen=True)
class Loss:
    """A case's blind comparison, with the first pair of runs in which the skill lost."""

    comparison: BlindComparison
    judgement: Judgement
    own: ShownRun
    rival: ShownRun


@dataclass
class EarlierFaults:
    """What the iterations of this very version show, and a revision's own first runs would not."""

    losses: list[Loss] = field(default_factory=list)
    unasked: list[ShownRun] = field(default_factory=list)
    """The runs that failed an assertion after the agent had loaded the skill by itself."""
    dimensions: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """What each case was last compared on, by its name."""

    @classmethod
    def read(cls, workspace: Workspace, skill: Skill, cases: Sequence[Case]) -> Self:
        """Only the newest runs of a case count, and its newest comparison with each other arm."""
        tasks = {case.name: (case.prompt, case.history, case.inputs) for case in cases if case.kind != "negative"}
        newest: dict[str, tuple[CaseResult, Path]] = {}
        compared: dict[tuple[str, Arm], tuple[CaseResult, BlindComparison, Path]] = {}
        for folder, result in iterations_of(workspace, skill.hash):
            for case in result.cases:
                if tasks.get(case.name) == (case.prompt, case.history, case.inputs):
                    newest.setdefault(case.name, (case, folder))
                    if case.comparison:
                        compared.setdefault((case.name, case.comparison.against), (case, case.comparison, folder))
        found = cls()
        for case, comparison, folder in compared.values():
            found.dimensions.setdefault(case.name, comparison.dimensions)
            if lost := _first_lost(comparison):
                pair = {run.arm: ShownRun.stored(case, run, folder) for run in case.runs if run.number == lost.number}
                found.losses.append(Loss(comparison, lost, pair["with_skill"], pair[comparison.against]))
        hashes = {case.hash for case in cases}
        for case, folder in newest.values():
            failed = (run for run in case.runs_of("automatic") if run.loaded and _failed(run.grades))
            found.unasked += [ShownRun.stored(case, run, folder) for run in failed if case.hash in hashes]
        return found


@dataclass(frozen=True)
class Feedback:
    """The user's remarks by their subjects, and the runs that the user saw, where they are still stored."""

    remarks: Mapping[str, str] = field(default_factory=dict)
    reviewed: tuple[Path, QualityResult] | None = None
    on_untaken_revision: bool = False
    """The reviewed `with_skill` is a revision that was not applied, so `old_skill` is the present body."""

    @classmethod
    def read(cls, path: Path, skill: Skill) -> Self:
        reviewed = iteration_of_feedback(path)
        result = reviewed[1] if reviewed else None
        is_other = result and result.revision and result.skill.hash != skill.hash
        untaken = bool(result and is_other and all(edit.before == skill.body for edit in result.edits))
        return cls(read_feedback(path), reviewed, untaken)

    def complaints(self, runs: Sequence[CaseRun]) -> Iterator[tuple[str, str, ShownRun | None]]:
        """Each remark's case or else its subject, its text, and its run. `runs` stand in for those that are gone."""
        for subject, text in self.remarks.items():
            if not text:
                continue
            arm, number = run_named(subject)
            about = [run for run in runs if names_case(subject, run.case.name, run.case.id)]
            name = about[0].case.name if about else subject
            shown, loaded = self._stored(name, arm, number)
            if not shown and (alike := [run for run in about if run.arm == arm]):
                shown = ShownRun.of(next((run for run in alike if run.number == number), alike[0]))
            aside = _ASIDES[self._body_of(arm, loaded)]
            yield name, aside + text, shown and replace(shown, aside=aside)

    def _stored(self, name: str, arm: Arm, number: int | None) -> tuple[ShownRun | None, bool | None]:
        """The run that the user saw, and whether the skill loaded in it."""
        if self.reviewed:
            folder, result = self.reviewed
            for case in (case for case in result.cases if case.name == name):
                for run in (run for run in case.runs_of(arm) if run.number == (number or 1)):
                    return ShownRun.stored(case, run, folder), run.loaded
        return None, None

    def _body_of(self, arm: Arm, loaded: bool | None) -> str:
        if arm == "without_skill":
            return "none"
        if arm == "automatic" and not loaded:
            return "unknown" if loaded is None else "not_loaded"
        if self.on_untaken_revision:
            return "present" if arm == "old_skill" else "revision"
        return "older" if arm == "old_skill" else "present"


@dataclass(frozen=True)
class Faults:
    """All that a revision is to mend. It is false where there is nothing."""

    failed: Sequence[ShownRun]
    """The runs with the skill that failed an assertion, or did not finish."""
    losses: Sequence[Loss]
    complaints: Sequence[tuple[str, str]]
    """Each of the user's remarks, after its case's name or, if it has no case, its own subject."""
    criticised: Sequence[ShownRun]
    """The runs that those remarks are about."""

    def __bool__(self) -> bool:
        return bool(self.failed or self.losses or self.complaints)


def find_faults(
    runs: Sequence[CaseRun],
    comparisons: Mapping[str, BlindComparison],
    earlier: EarlierFaults,
    feedback: Feedback,
    max_turns: int,
) -> Faults:
    """The faults in graded `with_skill` runs. `runs` also has those of `without_skill`, and `comparisons` of both."""
    # These runs force the skill on a negative case. In real use the description keeps it away, whatever the body says.
    fair = [run for run in runs if run.case.kind != "negative"]
    losses = [*_losses(fair, comparisons)]
    losses += [each for each in earlier.losses if each.rival.arm == "old_skill" or each.own.case not in comparisons]
    remarks = list(feedback.complaints(runs))
    complaints, criticised = [(on, text) for on, text, _ in remarks], [run for _, _, run in remarks if run]
    return Faults([*_failed_runs(fair, max_turns), *earlier.unasked], losses, complaints, criticised)


def _failed_runs(runs: Sequence[CaseRun], max_turns: int) -> Iterator[ShownRun]:
    """Running out of time or turns counts against the skill only on a case that was finished without it."""

    def lacked(run: CaseRun) -> str:
        if failure := run.session.failure:
            return "time" if failure.kind == "timeout" else ""
        return "turns" if run.session.turns >= max_turns else ""

    finished = {run.case.name for run in runs if run.arm == "without_skill" and run.work and not lacked(run)}
    for run in (run for run in runs if run.arm == "with_skill"):
        if lacked(run) and run.case.name in finished:
            evidence = f"It ran out of {lacked(run)}, and a run without the skill did not."
            run = replace(run, grades=(*run.grades, Grade(text="Finishes", passed=False, evidence=evidence, by="code")))
        if _failed(run.grades):
            yield ShownRun.of(run)


def _losses(runs: Sequence[CaseRun], comparisons: Mapping[str, BlindComparison]) -> Iterator[Loss]:
    by_place = {(run.case.name, run.arm, run.number): run for run in runs}
    for name, comparison in comparisons.items():
        if (lost := _first_lost(comparison)) and (own := by_place.get((name, "with_skill", lost.number))):
            yield Loss(comparison, lost, ShownRun.of(own), ShownRun.of(by_place[name, comparison.against, lost.number]))


def _first_lost(comparison: BlindComparison) -> Judgement | None:
    return next((each for each in comparison.judgements if each.winner == comparison.against), None)


def _failed(grades: Sequence[Grade]) -> tuple[Grade, ...]:
    return tuple(grade for grade in grades if grade.passed is False)
