"""The gate on a skill's output cases: whether the work still passes each assertion that it passed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from optimizer.base.errors import LimitReached, MeasureError
from optimizer.clients.registry import is_client_setting
from optimizer.jobs.check.baseline import BaselineInputs, CaseBaseline, OutputBaseline
from optimizer.jobs.check.gate import NOT_FINISHED, RERUNS, BaselineGate, GateTarget, Votes, runs_in
from optimizer.jobs.check.results import Coverage, Difference
from optimizer.jobs.quality.arms import case_workloads, check_client, check_writer, measure_cases
from optimizer.jobs.quality.checks import SWITCH_ON, SWITCHED_OFF
from optimizer.jobs.quality.results import CaseResult
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.cases import NoCases, load_cases
from optimizer.queries.model import Case, CaseSet
from optimizer.scoring.confusion import vote
from optimizer.trials.measurements import Question
from optimizer.trials.plan import Workload
from optimizer.trials.settings import SetupSettings

_SHARED_SETTINGS = {*SetupSettings.model_fields} - {"catalog"} | {
    "writer",
    "writer_context",
    "timeout",
    "unconfined",
    "checkers",
}


def open_output_gate(target: GateTarget, inputs: BaselineInputs, old: OutputBaseline | None) -> "OutputGate | None":
    """None for a skill that has no output case to grade, and had none in its baseline."""
    try:
        cases = load_cases(target.skill, is_client_setting=is_client_setting)
        if not _gradable(cases):
            raise NoCases("None of its output cases has an assertion on the work.", "Add one, or leave --quality out.")
    except NoCases:
        if old:
            raise
        return None
    method = f"runs {target.settings.runs}, writer {target.settings.writer or 'the client'}"
    return OutputGate(target, inputs.for_work(target.setup, target.client, method), old, cases)


class OutputGate(BaselineGate[str]):
    """The key of a case is its hash. Each assertion gets a vote over the runs, as a query does."""

    part = "outputs"
    noun = "output cases"

    def __init__(self, target: GateTarget, inputs: BaselineInputs, old: OutputBaseline | None, cases: CaseSet) -> None:
        self._case_set = cases
        self._cases = {case.hash: case for case in _gradable(cases)}
        self._rows = {row.hash: row for row in old.cases} if old else {}
        self._results: dict[str, dict[str, CaseResult]] = {key: {} for key in self._cases}
        """Each case's result in each round."""
        passed = {key: row.passed for key, row in self._rows.items()}
        super().__init__(target, inputs, old, self._cases, self._rows, passed)
        if self.pending or not target.client.info.paid:
            check_client(target.client, self._settings(""))

    def baseline(self) -> OutputBaseline:
        rows = self._rows | {key: _row(self._results[key][""]) for key in self.pending}
        return OutputBaseline(**self._part_fields(), cases=tuple(rows[key] for key in self._cases))

    def workloads(self, *, client_is_used: bool) -> list[Workload]:
        """For the plan."""
        rest = self.may_follow(client_is_used=client_is_used)
        suspects = list(filter(self.may_regress, (*self.pending, *rest)))
        unlikely = [
            *self._workloads(rest, ""),
            *(each for round in RERUNS for each in self._workloads(suspects, round)),
        ]
        return [*self._workloads(self.pending, ""), *(replace(each, likely=0) for each in unlikely)]

    def run(self) -> None:
        try:
            super().run()
        except LimitReached as limit:
            self.target.runner.keep_limit(self.target.client, limit)
            self.error = NOT_FINISHED

    def coverage(self) -> Coverage:
        is_stopped = self.error and self.target.client.info.label in self.target.runner.stops
        unfinished, reused = len(self.pending) if is_stopped else 0, len(self.items) - len(self.pending)
        return Coverage(
            measured=len(self.pending) - unfinished, reused=reused if self.old else 0, unfinished=unfinished
        )

    def _workloads(self, keys: Sequence[str], round: str) -> list[Workload]:
        if not keys:
            return []
        target, cases = self.target, [self._cases[key] for key in keys]
        settings = self._settings(round)
        workloads = case_workloads(target.runner, target.client, settings, target.skill, self._case_set, cases, round)
        for each in workloads:
            if each.kind == "complete" and each.most:
                check_writer(each.client)
        return workloads

    def _measure(self, keys: Sequence[str], round: str) -> Mapping[str, Votes]:
        target, settings, cases = self.target, self._settings(round), [self._cases[key] for key in keys]
        check_client(target.client, settings)  # A new model can make cases run that were not pending at the start.
        results = measure_cases(target.runner, target.client, settings, target.skill, self._case_set, cases, round)
        votes = {}
        for key, result in zip(keys, results, strict=True):
            self._results[key][round] = result
            votes[key] = {Question(text, group=key): passed for text, passed in _votes(result).items()}
        return votes

    def _require_known(self) -> None:
        for result in (self._results[key][""] for key in self.pending):
            if None in _votes(result).values():
                next_step = _cause(result).replace(SWITCHED_OFF, f"{SWITCHED_OFF} {SWITCH_ON}")
                raise MeasureError(f"The output case {result.name} could not be scored.", next_step)

    def _runs_disagree(self, key: str) -> bool:
        grades = {(grade.text, grade.passed) for run in self._results[key][""].runs for grade in run.grades}
        return any((text, False) in grades for text, passed in grades if passed)

    def _difference(self, key: str) -> Difference:
        row, results = self._rows.get(key), self._results.get(key, {}).values()
        runs = [run for result in results for run in result.runs]
        rates = [run.pass_rate for run in runs if run.pass_rate is not None]
        failed = {grade.text: grade.evidence for run in runs for grade in run.grades if grade.passed is False}
        causes = dict.fromkeys(filter(None, map(_cause, results)))
        return Difference(
            query=(self._cases.get(key) or self._rows[key]).name,
            client=self.target.client.info.label,
            should_trigger=None,
            before=f"{row.pass_rate:.0%} passed" if row else "",
            after=f"{sum(rates) / len(rates):.0%} passed" if rates else "",
            changes=tuple(self.changes.values()),
            evidence=(*(f"{text}: {evidence}" for text, evidence in failed.items()), *causes),
        )

    def _settings(self, round: str) -> QualitySettings:
        """The settings of a `quality` run on this skill, with the rest of the tree as its neighbours."""
        settings = self.target.settings
        shared = settings.model_dump(include=_SHARED_SETTINGS, exclude_unset=True)
        catalog = (*settings.paths, *settings.catalog)
        return QualitySettings(skill=self.target.skill.folder, catalog=catalog, runs=runs_in(round, settings), **shared)


def _gradable(cases: CaseSet) -> list[Case]:
    """The cases with only their assertions on the `with_skill` arm, which is the one that a check runs."""
    own = (replace(c, assertions=tuple(a for a in c.assertions if a.applies_to("with_skill"))) for c in cases.cases)
    return [case for case in own if case.assertions]


def _votes(result: CaseResult) -> dict[str, bool | None]:
    """Whether each assertion passes in at least half of the runs. None where the unknown runs leave that open."""
    grades = [(grade.text, grade.passed) for run in result.runs for grade in run.grades]
    counts = {text: (grades.count((text, True)), grades.count((text, False))) for text in result.assertions}
    return {text: vote(yes, no, 0.5, max(len(result.runs) - yes - no, 0)) for text, (yes, no) in counts.items()}


def _row(result: CaseResult) -> CaseBaseline:
    passed = tuple(text for text, passed in _votes(result).items() if passed)
    rate = round(result.pass_rates["with_skill"] or 0, 3)
    return CaseBaseline(name=result.name, hash=result.hash, pass_rate=rate, passed=passed)


def _cause(result: CaseResult) -> str:
    """Why a run of this case failed, or an assertion went without a grade. Empty if none did."""
    ungraded = [grade.evidence for run in result.runs for grade in run.grades if grade.passed is None]
    return next(filter(None, [*(run.error for run in result.runs), *ungraded]), "")
