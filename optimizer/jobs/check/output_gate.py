"""One skill's output cases on one client, against its baseline."""

from collections.abc import Sequence
from dataclasses import replace

from optimizer.clients.protocol import Client
from optimizer.clients.registry import is_client_setting
from optimizer.jobs.check.baseline import CaseBaseline, Outputs
from optimizer.jobs.check.gate import Findings, Heading, Standing, now
from optimizer.jobs.check.inputs import Inputs
from optimizer.jobs.check.results import Difference
from optimizer.jobs.check.suspects import FEWEST_RERUN_TRIALS, RERUNS, rerun_suspects
from optimizer.jobs.quality.measure import (
    check_client,
    check_writer,
    measure_cases,
    writer_calls,
)
from optimizer.jobs.quality.results import CaseResult
from optimizer.jobs.settings import CheckSettings, QualitySettings
from optimizer.queries.cases import NoCases, load_cases
from optimizer.queries.model import Case, CaseSet
from optimizer.scoring.confusion import vote
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup

_SHARED_SETTINGS = {"fixtures", "writer", "runs", "timeout", "unconfined", "checkers"}


def open_output_gate(
    settings: CheckSettings, client: Client, skill: Skill, inputs: Inputs, old: Outputs | None
) -> "OutputGate | None":
    """None for a skill that has no output case to grade, and had none."""
    try:
        cases = load_cases(skill, is_client_setting=is_client_setting)
        if not _gradable(cases):
            raise NoCases("None of its output cases has an assertion on the work.", "Add one, or leave --quality out.")
    except NoCases:
        if old:
            raise
        return None
    graded = inputs.model_copy(update={"method": f"runs {settings.runs}, writer {settings.writer or 'the client'}"})
    return OutputGate(settings, client, skill, cases, graded, old)


class OutputGate:
    """Each assertion gets a vote over the runs, as a query does. A case regresses when it loses one that it passed."""

    part = "outputs"

    def __init__(
        self, settings: CheckSettings, client: Client, skill: Skill, cases: CaseSet, inputs: Inputs, old: Outputs | None
    ) -> None:
        self._client, self._skill, self._case_set, self._inputs, self._old = client, skill, cases, inputs, old
        self._updating = settings.update_baseline
        shared = settings.model_dump(include=_SHARED_SETTINGS, exclude_unset=True)
        self._settings = QualitySettings(skill=skill.folder, catalog=(*settings.paths, *settings.catalog), **shared)
        self._rerun_settings = self._settings.model_copy(update={"runs": max(settings.runs, FEWEST_RERUN_TRIALS)})
        self._cases = _gradable(cases)
        self._known = {each.hash: each for each in old.cases} if old else {}
        self._results: dict[str, CaseResult] = {}
        self.has_baseline = old is not None
        self.standing = Standing.of(old, inputs, settings)
        self._all_stale = self.standing.expired or bool(self.standing.changes)
        wanted = self._cases if self.has_baseline or self._updating else []
        self._pending = [case for case in wanted if self._all_stale or case.hash not in self._known]

        suspects = [] if self._updating else [case for case in self._pending if case.hash in self._known]
        self.most_trials = len(self._pending) * settings.runs + len(suspects) * RERUNS * self._rerun_settings.runs
        self.most_writer_calls = writer_calls(self._pending, self._settings, arms=1)
        self.most_writer_calls += writer_calls(suspects, self._rerun_settings, arms=RERUNS)
        if self._pending or not client.info.paid:
            check_client(client, self._settings)

    def run(self, runner: Runner, stage: Setup) -> Findings:
        found = Findings(
            measured=len(self._pending), reused=(len(self._cases) - len(self._pending)) * self.has_baseline
        )
        gone = self._known.keys() - {case.hash for case in self._cases}
        found.differences["removed"] = [self._difference(self._known[key].name, key, []) for key in sorted(gone)]
        if not self._pending:
            return found
        if self.most_writer_calls and self._settings.writer:
            check_writer(runner.writer_client(self._settings.writer))
        results = self._measure(runner, self._settings, self._pending, "")
        self._results = {result.hash: result for result in results}
        if unscored := [result for result in results if None in _votes(result).values()]:
            found.error = f"The output case {unscored[0].name} could not be scored. {_cause(unscored[0])}"
        else:
            self._compare(runner, found)
        return found

    def baseline(self) -> Outputs:
        rows = (_row(self._results[c.hash]) if c.hash in self._results else self._known[c.hash] for c in self._cases)
        measured = self._old.measured if self._old and not self._all_stale else now()
        return Outputs(measured=measured, inputs=self._inputs, cases=tuple(rows))

    def _compare(self, runner: Runner, found: Findings) -> None:
        suspects, lost = [], []
        for case in self._pending:
            result = self._results[case.hash]
            heading = self._heading(result)
            if heading == "accepted" and not self._updating:
                suspects.append(case)
                lost.append(self._lost(result))
            elif heading:
                found.differences[heading].append(self._difference(case.name, case.hash, [result]))

        def again(numbers: Sequence[int], attempt: int) -> Sequence[CaseResult]:
            return self._measure(runner, self._rerun_settings, [suspects[n] for n in numbers], f"rerun {attempt}")

        def recovered(number: int, result: CaseResult) -> bool | None:
            if any(_votes(result)[text] is None for text in lost[number]):
                found.error = f"The output case {result.name} failed, and could not be scored again. {_cause(result)}"
                return None
            lost[number] &= self._lost(result)
            return not lost[number]

        for case, rerun in zip(suspects, rerun_suspects(len(suspects), again, recovered), strict=True):
            results = [self._results[case.hash], *rerun.results]
            found.differences[rerun.finding].append(self._difference(case.name, case.hash, results))

    def _measure(
        self, runner: Runner, settings: QualitySettings, cases: Sequence[Case], round: str
    ) -> Sequence[CaseResult]:
        return measure_cases(runner, self._client, settings, self._skill, self._case_set, cases, round)

    def _heading(self, result: CaseResult) -> Heading | None:
        known = self._known.get(result.hash)
        if known is None:
            return "added" if self.has_baseline else None
        if self._lost(result):
            return "accepted"
        if len({(grade.text, grade.passed) for run in result.runs for grade in run.grades}) > len(_votes(result)):
            return "flaky"
        return "fixed" if set(_row(result).passed) - set(known.passed) else None

    def _lost(self, result: CaseResult) -> set[str]:
        known = self._known.get(result.hash)
        return {text for text, passed in _votes(result).items() if known and passed is False and text in known.passed}

    def _difference(self, name: str, key: str, results: Sequence[CaseResult]) -> Difference:
        known, runs = self._known.get(key), [run for result in results for run in result.runs]
        rates = [run.pass_rate for run in runs if run.pass_rate is not None]
        failed = {grade.text: grade.evidence for run in runs for grade in run.grades if grade.passed is False}
        return Difference(
            query=name,
            client=self._client.info.label,
            should_trigger=None,
            before=f"{known.pass_rate:.0%} passed" if known else "",
            after=f"{sum(rates) / len(rates):.0%} passed" if rates else "",
            changes=self.standing.words,
            evidence=tuple(f"{text}: {evidence}" for text, evidence in failed.items()),
        )


def _gradable(cases: CaseSet) -> list[Case]:
    """With only the assertions that the gate's one arm can answer."""
    own = (replace(c, assertions=tuple(a for a in c.assertions if a.applies_to("with_skill"))) for c in cases.cases)
    return [case for case in own if case.assertions]


def _votes(result: CaseResult) -> dict[str, bool | None]:
    grades = [(grade.text, grade.passed) for run in result.runs for grade in run.grades]
    return {text: vote(grades.count((text, True)), grades.count((text, False)), 0.5) for text in result.assertions}


def _row(result: CaseResult) -> CaseBaseline:
    passed = tuple(text for text, passed in _votes(result).items() if passed)
    rate = round(result.pass_rates["with_skill"] or 0, 3)
    return CaseBaseline(name=result.name, hash=result.hash, pass_rate=rate, passed=passed)


def _cause(result: CaseResult) -> str:
    causes = [run.error for run in result.runs] + [
        g.evidence for run in result.runs for g in run.grades if g.passed is None
    ]
    return next(filter(None, causes), "")
