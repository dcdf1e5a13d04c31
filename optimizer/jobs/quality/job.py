"""The `quality` job: does the skill improve the work?"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from optimizer.base.decoding import read_text
from optimizer.base.digest import digest
from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.limits import MIB
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.text import encodable
from optimizer.base.workspace import Workspace
from optimizer.clients.registry import is_client_setting
from optimizer.jobs.quality.arms import (
    ArmSetup,
    CaseRunner,
    check_client,
    check_loading,
    check_writer,
    shared_setup,
    writer_calls,
)
from optimizer.jobs.quality.checks import SWITCH_ON, SWITCHED_OFF, Checkers
from optimizer.jobs.quality.faults import EarlierFaults, Feedback, find_faults
from optimizer.jobs.quality.grading import DRAFTS_FILE, BlindJudge, drafts_document, grade, with_drafts
from optimizer.jobs.quality.iterations import (
    find_feedback,
    load_baseline,
    previous_iteration,
    publish,
    write_json,
    write_snapshot,
)
from optimizer.jobs.quality.outputs import CaseRun, file_key
from optimizer.jobs.quality.results import Arm, BlindComparison, CaseResult, QualityResult, Revision
from optimizer.jobs.quality.revising import revise, why_not_offered
from optimizer.jobs.quality.scores import (
    case_results,
    diagnose,
    difference,
    flags,
    headline_cases,
    summarize,
    summarize_apart,
    too_many_unscored,
)
from optimizer.jobs.quality.skill_creator import write_layout
from optimizer.jobs.settings import QualitySettings
from optimizer.jobs.setups import SetupUsed
from optimizer.queries.cases import load_cases
from optimizer.queries.model import CaseSet
from optimizer.skills.model import Edit
from optimizer.skills.read import load_skill
from optimizer.trials.choice import client_names
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import announce, input_notices
from optimizer.trials.runner import Runner
from optimizer.trials.snapshot import Snapshot
from optimizer.writer.revising import too_long_to_revise

_ARMS: tuple[Arm, ...] = ("with_skill", "without_skill", "automatic")


def prepare(settings: QualitySettings, monitor: Monitor) -> PreparedJob:
    job = _QualityJob(settings, monitor)
    return PreparedJob(job.run, job.plan())


class _QualityJob:
    """One run of the job. Once there is a revision, it takes the place of `skill`, and the user's own is `old`."""

    def __init__(self, settings: QualitySettings, monitor: Monitor) -> None:
        self.started = time.monotonic()
        self.settings = settings
        self.skill = skill = load_skill(settings.skill)
        self.case_set = case_set = load_cases(skill, settings.cases, is_client_setting=is_client_setting)
        self.snapshot = snapshot = Snapshot()
        # Every later step reads the copies, so an edit during the run reaches no agent, grader, hash or archive.
        self.cases = [
            replace(case, files={name: snapshot.file(file).path for name, file in case.files.items()})
            for case in case_set.cases
        ]
        self.helper_files = snapshot.helper_files(skill, (), defuse=False).path
        self.old = None if settings.baseline is None else load_baseline(settings.baseline, skill, snapshot.new_path())
        self.revision: Revision | None = None
        self.needs_drafts = settings.draft_assertions
        self.brief = _read_brief(settings)
        workspace = Workspace.beside(skill.folder, settings.workspace)
        self.feedback = self._read_feedback(workspace, monitor) if settings.revise else Feedback()
        self.earlier = self._read_earlier(workspace, monitor)
        self.compares = settings.compare or bool(self.earlier.losses)
        versions = [skill, self.old] if self.old else [skill]
        private = (*case_set.withheld, workspace.folder, *settings.output_files)
        self.shared, self.notices = shared_setup(settings, client_names(settings)[0], versions, private, snapshot)

        shared = digest(sorted(each.listing_hash for each in self.shared.skills), self.shared.fixtures_hash)
        subject = [[each.hash for each in versions], self._cases_hash(), shared, self.brief, self.feedback.remarks]
        self.runner = runner = Runner("quality", settings, workspace, monitor, subject=subject)
        self.client, self.writer = runner.clients[0], runner.writer_client(settings.writer)
        self.case_runner = CaseRunner(runner, self.client, settings, self.brief, snapshot)
        self.needs_writer = self.compares or writer_calls(self.cases, settings, arms=1) > 0
        self.notices += check_client(self.client, settings)
        if self.needs_writer:
            check_writer(self.writer)
        self.notices += self._opening_notices()
        monitor.note(f"Read {len(self.cases)} case(s) from {', '.join(map(str, case_set.sources))}.")
        announce(monitor, (), self.notices)

    def plan(self) -> Plan:
        settings, arms = self.settings, self._arms()
        trials = self.case_runner.trials(self.cases, arms)
        runs = Workload(self.client, "run", len(trials), len(trials), trials)
        if settings.revise:
            # The revision's two arms and the new runs of the present version cannot be looked up before it is written.
            known = self.case_runner.trials(self.cases, self._arms("with_skill", "without_skill"))
            total = len(known) + 3 * len(self.cases) * settings.runs
            runs = Workload(self.client, "run", total, total, known, replays=self.runner.is_resumed)
        graded_arms = len(arms) + (2 if settings.revise else 0)
        comparisons = self.compares + (settings.compare and settings.revise)
        likely, most = (
            writer_calls(self.cases, settings, graded_arms, comparisons, retries=retries) for retries in (False, True)
        )
        return self.runner.plan([runs, Workload(self.writer, "complete", likely, most, replays=True)])

    def run(self) -> QualityResult:
        """Run each case with and without the skill, grade it, and store the result as the next iteration.

        Raises `MeasureError`, with the saved result, if nothing could be scored or an arm has too few scores.
        """
        with self.runner:
            self.notices += check_loading(self.runner, self.client, self._arms("with_skill")[0].setup, self.skill)
            if self.settings.revise:
                self._revise()
            runs = self._graded(self._run_every_arm())
            cases = case_results(self.cases, runs, self._judge(runs) if self.compares else {})
            self.notices += self._closing_notices(cases, runs)
            result = self._store(self._result(cases), runs)
            if error := _nothing_scored(result) or too_many_unscored(cases, result.run_summary, result.client.label):
                raise MeasureError(error.message, error.next_step, result=result)
            return result

    def _arms(self, *names: Arm) -> list[ArmSetup]:
        """The arms with these names. By default, all."""
        arms = [ArmSetup.of(arm, self.shared, self.skill) for arm in _ARMS]
        arms += [ArmSetup.of("old_skill", self.shared, self.old)] if self.old else []
        return [each for each in arms if each.arm in names or not names]

    def _revise(self) -> None:
        """Assess the present version, whose runs the journal often has, and ask the writer for a better body."""
        settings = self.settings
        runs = self._graded(self.case_runner.run(self.cases, self._arms("with_skill", "without_skill")))
        comparisons = self._judge(runs) if settings.compare else {}
        if faults := find_faults(runs, comparisons, self.earlier, self.feedback, settings.max_turns):
            inputs = {case.name: self.case_runner.input_files(case, self.shared) for case in self.cases}
            self.old = self.skill
            self.skill, self.revision = revise(self.skill, faults, runs, inputs, self.runner, self.writer)
        else:
            message = (
                "The runs that asked for the skill failed no assertion and lost no blind comparison, and no feedback "
                "asks for a change, so nothing was revised."
            )
            next_step = "" if settings.compare else "Add --compare to look for faults that the assertions miss."
            self.notices.append(notice("nothing_to_revise", message, next_step))

    def _run_every_arm(self) -> list[CaseRun]:
        if not self.revision:
            return self.case_runner.run(self.cases, self._arms())
        # The runs that the writer saw may be old, and their failures may be bad luck. Either would flatter the
        # revision, so the present version runs again beside it.
        versions = self.case_runner.run(self.cases, self._arms("with_skill", "old_skill"), round="revision")
        return versions + self.case_runner.run(self.cases, self._arms("without_skill", "automatic"))

    def _graded(self, runs: Sequence[CaseRun]) -> list[CaseRun]:
        """Grade these runs. With `--draft-assertions`, the first runs that are graded also supply the drafts."""
        runner, settings = self.runner, self.settings
        if self.needs_drafts:
            self.cases, notices = with_drafts(self.cases, runs, runner, self.writer)
            self.notices += notices
            self.needs_drafts = False
            by_name = {case.name: case for case in self.cases}
            runs = [replace(run, case=by_name[run.case.name]) for run in runs]
        checkers = Checkers(settings.checkers, settings.checker_timeout, runner.monitor.cancelled)
        return grade(runs, runner, self.writer, checkers)

    def _judge(self, runs: Sequence[CaseRun]) -> dict[str, BlindComparison]:
        bodies: dict[Arm, str] = {"with_skill": self.skill.body, **({"old_skill": self.old.body} if self.old else {})}
        return BlindJudge(self.runner, self.writer, self.settings.dimension, bodies).compare(runs)

    def _result(self, cases: tuple[CaseResult, ...]) -> QualityResult:
        runner, settings, main = self.runner, self.settings, headline_cases(cases)
        lift = difference(main, "with_skill", "without_skill")
        automatic_lift = difference(main, "automatic", "without_skill")
        gain = difference(main, "with_skill", "old_skill")
        revision, edits = self.revision, []
        if revision and (refusal := why_not_offered(revision, cases)):
            revision = revision.model_copy(update={"warnings": (refusal, *revision.warnings)})
        elif revision and self.old:
            edits.append(Edit(path=self.old.file, part="body", before=self.old.body, after=self.skill.body))
        return QualityResult(
            skill=self.skill.summary(),
            client=runner.info(self.client),
            writer=runner.info(self.writer) if self.needs_writer else None,
            setup=SetupUsed.of(settings, self.shared),
            run_summary=summarize(main),
            lift=lift.size,
            lift_interval=lift.interval,
            lift_at_worst=lift.at_worst,
            automatic_lift=automatic_lift.size,
            automatic_lift_interval=automatic_lift.interval,
            automatic_lift_at_worst=automatic_lift.at_worst,
            gain=gain.size,
            gain_interval=gain.interval,
            gain_at_worst=gain.at_worst,
            apart=summarize_apart(cases),
            cases=cases,
            cases_hash=self._cases_hash(),
            diagnosis=diagnose(cases),
            flags=flags(cases),
            notices=tuple(self.notices),
            previous=previous_iteration(runner.workspace, self.skill.name),
            revision=revision,
            edits=tuple(edits),
            sources=self.case_set.sources,
            baseline=settings.baseline,
            brief=self.brief,
            neighbours={other.name: other.hash for other in self.shared.skills},
            fixtures_hash=self.shared.fixtures_hash,
            runs=settings.runs,
            max_turns=settings.max_turns,
            unconfined=settings.unconfined,
            spend=runner.spend,
            seconds=round(time.monotonic() - self.started, 1),
        )

    def _store(self, result: QualityResult, runs: Sequence[CaseRun]) -> QualityResult:
        def fill(folder: Path, stored: QualityResult) -> None:
            write_layout(folder, stored, runs)
            write_snapshot(replace(self.skill, folder=self.helper_files), folder)
            if drafts := drafts_document(self.cases):
                write_json(folder / DRAFTS_FILE, drafts)

        return publish(self.runner.workspace, result, fill)

    def _cases_hash(self) -> str:
        return CaseSet(tuple(self.cases), (), ()).hash

    def _read_feedback(self, workspace: Workspace, monitor: Monitor) -> Feedback:
        file = self.settings.feedback or find_feedback(workspace, self.skill.hash)
        if file is None:
            return Feedback()
        feedback = Feedback.read(file, self.skill)
        monitor.note(f"Read {sum(map(bool, feedback.remarks.values()))} remark(s) from {file}.")
        return feedback

    def _read_earlier(self, workspace: Workspace, monitor: Monitor) -> EarlierFaults:
        """Lost comparisons call for another on the same dimensions, also where `--compare` is not given."""
        if self.settings.fresh or not self.settings.revise:
            return EarlierFaults()
        earlier = EarlierFaults.read(workspace, self.skill, self.cases)
        if earlier.losses and not self.settings.compare:
            monitor.note("This version has lost blind comparisons, so its revision is compared with it too.")
            dimensions = earlier.dimensions
            self.cases = [replace(case, dimensions=dimensions.get(case.name, case.dimensions)) for case in self.cases]
        return earlier

    def _opening_notices(self) -> Iterator[Notice]:
        if self.settings.revise:
            yield from too_long_to_revise(self.writer, self.runner, self.skill)
        yield from (*self.case_set.notices, *input_notices(self.skill, (), [self.client]))
        if not self.needs_drafts and (bare := [case.name for case in self.cases if not case.assertions]):
            message = (
                f"{len(bare)} of {len(self.cases)} cases have no assertions, so their outputs are kept but not scored."
            )
            yield notice("no_assertions", message, "Write some, or pass --draft-assertions.", bare)
        if self.old and self.old.hash == self.skill.hash:
            message = "The baseline is the same as the skill, so old_skill and with_skill share their runs."
            yield Notice(code="same_baseline", message=message)

    def _closing_notices(self, cases: Sequence[CaseResult], runs: Sequence[CaseRun]) -> Iterator[Notice]:
        if drafted := sum(each.unreviewed for case in self.cases for each in case.assertions):
            message = (
                f"{drafted} assertions are unreviewed drafts. A model wrote them from these outputs, "
                "so they may be too easy to pass."
            )
            next_step = f"Review {DRAFTS_FILE} in the iteration's folder, and copy the good ones into your cases."
            yield Notice(code="unreviewed_assertions", message=message, next_step=next_step)
        if spent := [run.id for case in cases for run in case.runs if (run.turns or 0) >= self.settings.max_turns]:
            message = f"{len(spent)} run(s) reached --max-turns, so their work may have been cut short."
            yield notice("out_of_turns", message, "Raise --max-turns.", spent)
        if len({run.session.from_run for run in runs}) > 1:
            message = "Some arms reuse runs from an earlier command, so a change in the agent would count as an effect."
            reused = list(dict.fromkeys(run.arm for run in runs if run.session.from_run))
            yield notice("reused_runs", message, "If the agent may have changed, pass --fresh.", reused)
        inputs = {*self.shared.fixture_files.values()}.union(*(case.files.values() for case in self.case_set.cases))
        if changed := sorted(str(file) for file in inputs if file_key(file) != self.snapshot.file(file).hash):
            message = "Some of your input files changed during the run. Every arm got them as they were at the start."
            yield notice("originals_changed", message, "Check them, and run again to measure the new ones.", changed)


def _read_brief(settings: QualitySettings) -> str:
    file = settings.brief_file
    if file and not file.is_file():
        raise InputError(f"The brief {file} is not a file.", "Give its text, or the path of a text file.")
    from_file = read_text(file, MIB) if file else ""
    return encodable(f"{settings.brief}\n\n{from_file}").strip()


def _nothing_scored(result: QualityResult) -> MeasureError | None:
    """The error for a result that has neither a pass rate nor a blind judgement."""
    judged = any(case.comparison and case.comparison.winner for case in result.cases)
    if judged or any(run.pass_rate is not None for case in result.cases for run in case.runs):
        return None
    if failure := next((flag for flag in result.flags if flag.code == "unscored"), None):
        return MeasureError(f"No run could be scored. {failure.evidence[0]}", failure.next_step)
    if any(flag.code == "checkers_off" for flag in result.flags):
        return MeasureError(f"No run was scored. {SWITCHED_OFF} The outputs are saved.", SWITCH_ON)
    return MeasureError(
        "No run was scored, since no case has an assertion. The outputs are saved.",
        "Write assertions, or add --draft-assertions: these runs are not paid for twice.",
    )
