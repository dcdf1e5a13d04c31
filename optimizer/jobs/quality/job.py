"""The `quality` job: does the skill improve the work?"""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.limits import MIB, read_limited
from optimizer.base.monitor import Monitor
from optimizer.base.text import decode_input, encodable
from optimizer.base.workspace import Workspace
from optimizer.clients.registry import is_client_setting
from optimizer.jobs.quality.checks import Checkers
from optimizer.jobs.quality.grading import DRAFTS_FILE, BlindJudge, drafts_document, grade, with_drafts
from optimizer.jobs.quality.iterations import (
    find_feedback,
    open_baseline,
    previous_iteration,
    publish,
    read_feedback,
    write_json,
    write_layout,
    write_snapshot,
)
from optimizer.jobs.quality.measure import (
    ArmSetup,
    CaseRunner,
    bare_stage,
    case_notices,
    check_client,
    check_loading,
    check_writer,
    setups,
    writer_calls,
)
from optimizer.jobs.quality.outputs import CaseRun
from optimizer.jobs.quality.results import Arm, BlindComparison, CaseResult, QualityResult, Revision
from optimizer.jobs.quality.revising import revise
from optimizer.jobs.quality.scores import diagnose, difference, flags, headline_cases, summarize, summarize_apart, tally
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.cases import load_cases
from optimizer.queries.model import Case, CaseSet
from optimizer.skills.model import Edit, Skill
from optimizer.skills.read import load_skill
from optimizer.trials.preflight import announce, input_notices
from optimizer.trials.runner import Runner


def quality(settings: QualitySettings, monitor: Monitor) -> QualityResult:
    """Where no run could be scored, the iteration is stored all the same, and is in the `MeasureError`."""
    skill = load_skill(settings.skill)
    case_set = load_cases(skill, settings.cases, is_client_setting=is_client_setting)
    workspace = Workspace.beside(skill.folder, settings.workspace)
    with open_baseline(settings.baseline, skill) as old, Runner("quality", settings, workspace, monitor) as runner:
        study = _Study(settings, runner, case_set, skill, old)
        study.prepare()
        if settings.revise:
            study.revise()
        result = study.measure()
        if not any(case.comparison and case.comparison.winner for case in result.cases):
            _require_a_score(result)
        return result


class _Study:
    """One invocation. A revision takes the place of `skill`, which becomes `old`."""

    def __init__(
        self, settings: QualitySettings, runner: Runner, case_set: CaseSet, skill: Skill, old: Skill | None
    ) -> None:
        self._started = time.monotonic()
        self._settings = settings
        self._runner = runner
        self._case_set = case_set
        self._cases: Sequence[Case] = case_set.cases
        self._skill, self._old = skill, old
        self._brief = _read_brief(settings)
        self._bench = CaseRunner(runner, runner.clients[0], settings, self._brief)
        self._bare, self._notices = bare_stage(settings, skill, old, case_set.withheld)
        self._arms = 4 if old or settings.revise else 3
        self._writer_calls = writer_calls(self._cases, settings, self._arms)
        self._writer = runner.writer_client(settings.writer)
        self._remarks = self._read_feedback() if settings.revise else {}
        self._revision: Revision | None = None
        self._undrafted = settings.draft_assertions

    def prepare(self) -> None:
        runner, settings = self._runner, self._settings
        self._notices += check_client(runner.clients[0], settings)
        if self._writer_calls:
            check_writer(self._writer)
        self._notices += [*self._case_set.notices, *input_notices(self._skill, (), runner.clients)]
        self._notices += case_notices(self._cases, drafting=settings.draft_assertions)
        if self._old and self._old.hash == self._skill.hash:
            message = "The baseline is the same as the skill, so old_skill and with_skill share their runs."
            self._notices.append(Notice(code="same_baseline", message=message))
        runner.monitor.note(f"Read {len(self._cases)} case(s) from {', '.join(map(str, self._case_set.sources))}.")
        announce(runner.monitor, (), self._notices)
        runner.approve(len(self._cases) * self._arms * settings.runs, self._writer, self._writer_calls, kind="run")
        self._notices += check_loading(runner, runner.clients[0], self._bare, self._skill)

    def revise(self) -> None:
        """Measure the present version, which the journal often has, and take the writer's revision of it."""
        runs = self._graded(setups(self._bare, self._skill, None)[:1])
        revised = revise(self._skill, runs, self._remarks, self._runner, self._writer)
        if revised:
            self._old = self._skill
            self._skill, self._revision = revised
        else:
            message = "No assertion failed with the skill and no feedback asks for a change, so nothing was revised."
            self._notices.append(Notice(code="nothing_to_revise", message=message))

    def measure(self) -> QualityResult:
        runs = self._graded(setups(self._bare, self._skill, self._old))
        result = self._result(tally(self._cases, runs, self._compare(runs) if self._settings.compare else {}))

        def fill(folder: Path, stored: QualityResult) -> None:
            write_layout(folder, stored, runs)
            write_snapshot(self._skill, folder)
            if drafts := drafts_document(self._cases):
                write_json(folder / DRAFTS_FILE, drafts)

        return publish(self._runner.workspace, result, fill)

    def _graded(self, arms: Sequence[ArmSetup]) -> list[CaseRun]:
        runner, settings = self._runner, self._settings
        runs = self._bench.run(self._cases, arms)
        if self._undrafted:
            self._cases, notices = with_drafts(self._cases, runs, runner, self._writer)
            self._notices += notices
            self._undrafted = False
            by_name = {case.name: case for case in self._cases}
            runs = [replace(run, case=by_name[run.case.name]) for run in runs]
        checkers = Checkers(settings.checkers, settings.checker_timeout, runner.monitor.cancelled)
        return grade(runs, runner, self._writer, checkers)

    def _compare(self, runs: Sequence[CaseRun]) -> dict[str, BlindComparison]:
        skills: dict[Arm, Skill] = {"with_skill": self._skill, **({"old_skill": self._old} if self._old else {})}
        return BlindJudge(self._runner, self._writer, self._settings.dimension, skills).compare(runs)

    def _read_feedback(self) -> dict[str, str]:
        file = self._settings.feedback or find_feedback(self._runner.workspace, self._skill.hash)
        if file is None:
            return {}
        remarks = read_feedback(file)
        self._runner.monitor.note(f"Read {sum(map(bool, remarks.values()))} remark(s) from {file}.")
        return remarks

    def _result(self, cases: tuple[CaseResult, ...]) -> QualityResult:
        runner, settings, main = self._runner, self._settings, headline_cases(cases)
        lift, lift_interval = difference(main, "with_skill", "without_skill")
        automatic_lift, automatic_lift_interval = difference(main, "automatic", "without_skill")
        gain, gain_interval = difference(main, "with_skill", "old_skill")
        revised = self._old if self._revision else None
        return QualityResult(
            skill=self._skill.summary(),
            client=runner.info(runner.clients[0]),
            writer=runner.info(self._writer) if self._writer_calls else None,
            run_summary=summarize(main),
            lift=lift,
            lift_interval=lift_interval,
            automatic_lift=automatic_lift,
            automatic_lift_interval=automatic_lift_interval,
            gain=gain,
            gain_interval=gain_interval,
            apart=summarize_apart(cases),
            cases=cases,
            cases_hash=CaseSet(tuple(self._cases), (), ()).hash,
            diagnosis=diagnose(cases),
            flags=flags(cases),
            notices=(*self._notices, *self._closing_notices(cases)),
            previous=previous_iteration(runner.workspace, self._skill.name),
            revision=self._revision,
            edits=(Edit(path=revised.file, part="body", before=revised.body, after=self._skill.body),)
            if revised
            else (),
            sources=self._case_set.sources,
            baseline=settings.baseline,
            brief=self._brief,
            neighbours={other.name: other.hash for other in self._bare.skills},
            fixtures_hash=self._bare.fixtures_hash,
            runs=settings.runs,
            max_turns=settings.max_turns,
            unconfined=settings.unconfined,
            spend=runner.spend,
            seconds=round(time.monotonic() - self._started, 1),
        )

    def _closing_notices(self, cases: Sequence[CaseResult]) -> list[Notice]:
        notices = []
        if drafted := sum(each.unreviewed for case in self._cases for each in case.assertions):
            message = (
                f"{drafted} assertions are a model's unreviewed drafts. Drafted from outputs, they may favour them."
            )
            next_step = f"Review {DRAFTS_FILE} in the iteration's folder, and copy the good ones into your cases."
            notices.append(Notice(code="unreviewed_assertions", message=message, next_step=next_step))
        if spent := [run.id for case in cases for run in case.runs if (run.turns or 0) >= self._settings.max_turns]:
            message = f"{len(spent)} run(s) reached --max-turns, so their work may have been cut short."
            notices.append(notice("out_of_turns", message, "Raise it.", spent))
        if changed := self._bench.changed_originals():
            message = "Your own input files changed during the run, so the arms may not have had the same inputs."
            notices.append(notice("originals_changed", message, "Check them, and run again.", list(map(str, changed))))
        return notices


def _read_brief(settings: QualitySettings) -> str:
    file = settings.brief_file
    if file and not file.is_file():
        raise InputError(f"The brief {file} is not a file.", "Give its text, or the path of a text file.")
    from_file = decode_input(read_limited(file, MIB), file).text if file else ""
    return encodable(f"{settings.brief}\n\n{from_file}").strip()


def _require_a_score(result: QualityResult) -> None:
    if any(run.pass_rate is not None for case in result.cases for run in case.runs):
        return
    if failure := next((flag for flag in result.flags if flag.code == "unscored"), None):
        raise MeasureError(f"No run could be scored. {failure.evidence[0]}", failure.next_step, result=result)
    raise MeasureError(
        "No run was scored, since no case has an assertion. The outputs are saved.",
        "Write assertions, or add --draft-assertions: these runs are not paid for twice.",
        result=result,
    )
