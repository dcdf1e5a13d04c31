"""Runs `optimize` or `eval` on several skills, one after another and worst first, within one plan and one budget."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, cast

from optimizer.base.digest import digest
from optimizer.base.documents import Notice, Partial, notice
from optimizer.base.errors import Error, InputError, Interrupted, LimitReached, from_os_error
from optimizer.base.monitor import Monitor, Plan, PreparedJob, Progress
from optimizer.base.storage import write_document
from optimizer.base.workspace import REPORT_FILE, RESULT_FILE, Workspace
from optimizer.clients.local.client import LocalClient
from optimizer.jobs.apply import LEFT_OUT, apply_if_measured
from optimizer.jobs.batch.inputs import BatchContext, SharedInputs
from optimizer.jobs.batch.joint_check import JointCheck, JointResult
from optimizer.jobs.batch.results import BatchResult, Failure, LeftOut, RowStatus, SkillRow, SkillRun
from optimizer.jobs.batch.resuming import Bookmark
from optimizer.jobs.batch.skills import named_skills, skill_workspaces
from optimizer.jobs.catalog.workspace import workspace_for
from optimizer.jobs.evaluate import EvalJob
from optimizer.jobs.optimize.job import OptimizeJob
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.jobs.settings import EvalSettings, OptimizeSettings, StatusSettings
from optimizer.jobs.setups import QueryChoice
from optimizer.jobs.status.ranking import worst_first
from optimizer.queries.load import NoTriggerSet
from optimizer.queries.sample import sample_queries
from optimizer.skills.model import Skill, folder_of
from optimizer.skills.read import absolute
from optimizer.trials.budget import ReportsNoCost, Spend
from optimizer.trials.runner import Runner
from optimizer.writer.query_drafts import USUAL_COUNT

_MOST_UNANSWERED = 3
"""A client that fails on this many skills in a row is taken to be down. On fewer, the fault may be the skills' own."""


def prepare(settings: EvalSettings | OptimizeSettings, monitor: Monitor) -> PreparedJob:
    settings.refuse_flags_for_one_skill()
    batch = _Batch(settings, monitor)
    return PreparedJob(batch.run, batch.plan())


@dataclass
class _Member:
    """One skill of the batch, and how far it has got."""

    name: str
    folder: Path
    job: EvalJob | OptimizeJob | None = None
    run: SkillRun | None = None
    error: Error | None = None

    @property
    def is_pending(self) -> bool:
        return not (self.run or self.error)


class _Unattended(Monitor):
    """What a skill's job talks to. It answers no question, so that nothing waits for a person in the night.

    It is silent until the first skill starts. The batch sums up what the jobs have to say before that.
    """

    def __init__(self, outer: Monitor) -> None:
        self.cancelled = outer.cancelled
        self.place = ""
        self._outer = outer

    def note(self, message: str) -> None:
        if self.place:
            self._outer.note(message)

    def progress(self, progress: Progress) -> None:
        self._outer.progress(progress.model_copy(update={"phase": f"[{self.place}] {progress.phase}"}))


class _Batch:
    def __init__(self, settings: EvalSettings | OptimizeSettings, monitor: Monitor) -> None:
        self.started = time.monotonic()
        self.settings, self.monitor, self.unattended = settings, monitor, _Unattended(monitor)
        self.kind: Literal["eval", "optimize"] = "eval" if isinstance(settings, EvalSettings) else "optimize"
        found = named_skills(settings)
        workspace = workspace_for(settings.paths, settings.workspace or settings.batch_workspace)
        self.runner = Runner(self.kind, settings, workspace, monitor, decides=self.kind == "optimize")
        if isinstance(settings, OptimizeSettings):
            self.runner.writer_client(settings.writer)
        self.bookmark = Bookmark(workspace, self.runner.command)
        workspaces = skill_workspaces(found.skills, settings.workspace)
        self.inputs = SharedInputs(found.skills, settings, self.runner, workspaces.values())
        self.members = [_unreadable(each.path, each.message) for each in found.broken]
        self.members += [self._prepared(skill, workspaces[skill.folder]) for skill in self._in_order(found.skills)]
        self.check = JointCheck(found.skills, settings, self.inputs) if isinstance(settings, OptimizeSettings) else None
        self.notices = [*found.notices, *self.inputs.sets.notices, *self._measured_apart()]
        for line in self._announcement():
            monitor.note(line)

    def plan(self) -> Plan:
        jobs = [each.job for each in self.members if each.job and not each.error]
        pending = [each.job.runner for each in self.members if each.job and each.is_pending]
        own = {job.skill.folder: _query_keys(job) for job in jobs}
        drafts = max((job.drafts for job in jobs if isinstance(job, OptimizeJob)), default=0)
        return self.runner.plan(self.check.workloads(own, drafts) if self.check else (), pending)

    def run(self) -> BatchResult:
        """Raises the error that stopped the batch, if one did, with the partial result."""
        runner = self.runner
        try:
            with runner:
                runner.workspace.create()
                for client in runner.clients:
                    if isinstance(client, LocalClient):
                        runner.local(client).fetch()  # This may ask, so it comes before the first skill.
                self._run_skills()
                outcome = self._check_together(self.check) if self.check else None
        except Error as stop:
            stop.result = partial = runner.workspace.store(self._result(None, stop))
            stop.spend = partial.spend
            raise
        result = runner.workspace.store(self._result(outcome, None))
        self.bookmark.remove()
        if isinstance(self.settings, OptimizeSettings) and self.settings.apply and result.edits:
            return apply_if_measured(result, "likely", runner.workspace, self.monitor)
        return result

    def _in_order(self, skills: Sequence[Skill]) -> list[Skill]:
        shared = {name: getattr(self.settings, name) for name in ("paths", "queries", "workspace", "client", "within")}
        ranked = worst_first(skills, StatusSettings(**shared))
        last = {folder: place for place, folder in enumerate(self.bookmark.unanswered, 1)}
        return sorted(ranked, key=lambda skill: last.get(skill.folder, 0))

    def _prepared(self, skill: Skill, workspace: Workspace) -> _Member:
        member = _Member(skill.name, skill.folder)
        own = {"skill": skill.folder, "more": (), "queries": self.inputs.queries, "workspace": workspace.folder}
        settings = self.settings.model_copy(update=own | ({"apply": False} if self.kind == "optimize" else {}))
        context = BatchContext(settings, self.unattended, self.inputs)
        try:
            if isinstance(settings, EvalSettings):
                member.job = EvalJob(settings, self.unattended, context)
            else:
                member.job = job = OptimizeJob(settings, self.unattended, context)
                if not job.queries and not job.drafter:  # Alone it would get a starter file, which is no use here.
                    next_step = "Write one in its evals/ folder, or name a model with --writer to have one drafted."
                    raise NoTriggerSet("It has no trigger set, and there is no model to draft one.", next_step)
            member.run = self.bookmark.finished_run(self._inputs_hash(member.job))
            member.job.plan()  # Its runner keeps the workloads, for the batch's plan.
        except (InputError, OSError) as error:
            member.error = from_os_error(error) if isinstance(error, OSError) else error
        return member

    def _inputs_hash(self, job: EvalJob | OptimizeJob) -> str:
        """A hash of all that a skill's result rests on."""
        queries = [query.model_dump_json() for query in self.inputs.queries_of(job.skill)]
        clients = [(client.info.model_dump(), job.setup.hash_for(client)) for client in job.runner.clients]
        return digest(str(job.skill.folder), job.skill.hash, clients, queries)

    def _run_skills(self) -> None:
        """Raises what would stop every later skill too: a limit, an interruption, or a client that is down."""
        unanswered = 0
        members = [each for each in self.members if not each.error]
        for number, member in enumerate(members, 1):
            if not (member.job and member.is_pending):
                continue
            self.unattended.place = f"{number} of {len(members)}"
            self.monitor.note(f"Skill {self.unattended.place}: {member.name}")
            self._run_skill(member, member.job)
            if (error := member.error) is None:
                unanswered = 0
                continue
            supervisors = member.job.runner.supervisors
            if isinstance(error, LimitReached | Interrupted | ReportsNoCost) or any(s.is_barred for s in supervisors):
                raise error
            if any(each.outage or each.last_failure for each in supervisors):
                self.bookmark.note_unanswered(member.folder)
                if (unanswered := unanswered + 1) == _MOST_UNANSWERED:
                    raise error
            self.monitor.note(f"Warning: {member.name} failed, and the batch goes on. {error.message}")

    def _run_skill(self, member: _Member, job: EvalJob | OptimizeJob) -> None:
        job.started = time.monotonic()
        try:
            member.run = run = job.run()
        except Error as error:
            member.run, member.error = cast("SkillRun | None", error.result), error
            return
        except OSError as error:
            member.error = from_os_error(error)
            return
        # A search that a limit cut short is replayed from its journal, which --fresh would not allow.
        if self.settings.fresh or all(each.code != "remedy_unmeasured" for each in run.notices):
            self.bookmark.note_finished(self._inputs_hash(job), run)

    def _winners(self) -> dict[Path, OptimizeResult]:
        runs = {each.folder: each.run for each in self.members if isinstance(each.run, OptimizeResult)}
        return {folder: run for folder, run in runs.items() if run.verdict in ("confirmed", "likely")}

    def _check_together(self, check: JointCheck) -> JointResult:
        if winners := self._winners():
            self.monitor.note("Checking that the winners hold together.")
        outcome = check.run(winners)
        for member in self.members:
            if member.run and (why := outcome.left_out.get(member.folder)):
                member.run = _with_notice(member.run, _left_out_notice(member.name, why))
        return outcome

    def _result(self, outcome: JointResult | None, stop: Error | None) -> BatchResult:
        left_out = outcome.left_out if outcome else {}
        rows = [
            SkillRow(
                name=each.name,
                path=each.folder,
                status=self._status(each, stop),
                run_dir=each.run.run_dir if each.run else None,
                error=Failure.of(each.error) if each.error else None,
                left_out=left_out.get(each.folder),
            )
            for each in self.members
        ]
        left = sum(row.status in ("stopped", "not_started") for row in rows)
        edits = (edit for folder, run in self._winners().items() if folder not in left_out for edit in run.edits)
        return BatchResult(
            job=self.kind,
            paths=tuple(map(absolute, self.settings.paths)),
            selection=QueryChoice.of(self.settings),
            skills=tuple(rows),
            runs=tuple(each.run for each in self.members if each.run),
            edits=tuple(edits) if outcome else None,
            checked=outcome.checked if outcome else {},
            left_out=tuple(self._left_out(rows)),
            notices=(*self.notices, *(outcome.notices if outcome else ())),
            partial=stop
            and Partial(
                cause=stop.message,
                exit_code=stop.exit_code,
                finished=sum(row.status in ("done", "failed") for row in rows),
                unfinished=left,
                counts="skills",
            ),
            spend=Spend.of_all([*(each.job.runner.spend for each in self.members if each.job), self.runner.spend]),
            seconds=round(time.monotonic() - self.started, 1),
        )

    def _status(self, member: _Member, stop: Error | None) -> RowStatus:
        if isinstance(member.error, NoTriggerSet):  # Its queries may be in a central file that cannot be read.
            return "failed" if any(each.code == "queries_unread" for each in self.notices) else "no_queries"
        if member.error:
            return "stopped" if member.error is stop else "failed"
        return "done" if member.run else "not_started"

    def _left_out(self, rows: Sequence[SkillRow]) -> Iterator[Notice]:
        yield from (_left_out_notice(row.name, row.left_out) for row in rows if row.left_out)
        if drafts := sum(isinstance(each.run, OptimizeResult) and each.run.verdict == "draft" for each in self.members):
            message = f"Only an estimate has seen {drafts} of the new descriptions, so `apply` leaves those out."
            yield notice("drafts_left_out", message, "To take one, apply its own run.")

    def _measured_apart(self) -> Iterator[Notice]:
        jobs = [each.job for each in self.members if each.job]
        if self.settings.siblings and self.inputs.are_apart([job.skill for job in jobs]):
            yield Notice(
                code="measured_apart",
                message="No plugin or client's folder holds all these skills, so they are not measured side by side. "
                "`check` and `catalog` do install them together, and their results may differ.",
                next_step="To measure each beside the others, pass their folder as --catalog too.",
            )

    def _announcement(self) -> Iterator[str]:
        """What was read and what is amiss, with each kind of warning once."""
        jobs = [each.job for each in self.members if each.job and each.is_pending]
        sets = [job.trigger_set for job in jobs if job.trigger_set]
        if sets:
            queries = len({query.key for each in sets for query in each.queries})
            yield f"Read {queries:,} different queries for {len(sets)} of the {len(self.members)} skills."
        if skipped := {(each.path, row.row) for found in sets for each in found.sources for row in each.skipped}:
            yield f"Skipped {len(skipped):,} of the rows. `optimize-description queries SKILL` lists them."
        if drafting := len(jobs) - len(sets):
            yield f"For {drafting} of the skills, the writer will first draft {USUAL_COUNT} queries into evals/."
        if done := sum(bool(each.run) for each in self.members):
            yield f"Going on with a batch that was stopped. It had finished {done} of the skills."
        warnings: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for member in self.members:
            if member.error:
                warnings[member.error.next_step].append((member.name, f"It is left out. {member.error}"))
        for job in jobs:
            of_queries = job.queries.notices if isinstance(job, OptimizeJob) and job.queries else ()
            for code, found in {each.code: each for each in (*job.notices, *of_queries)}.items():
                warnings[code].append((job.skill.name, f"{found.message} {found.next_step}".strip()))
        for (name, warning), *others in warnings.values():
            yield f"Warning for {name}{f' and {len(others)} more' if others else ''}: {warning}"
        yield from (f"{each.message} {each.next_step}".strip() for each in self.notices)


def _left_out_notice(name: str, why: LeftOut) -> Notice:
    next_step = "Search for that skill again beside the others, once they are applied."
    return notice(LEFT_OUT, f"The winner for {name} is left out of its batch. {why.reason}", next_step, why.queries)


def _with_notice(run: SkillRun, added: Notice) -> SkillRun:
    """Add to a skill's stored run, so that its own report, `apply` and `status` know it too."""
    run = run.model_copy(update={"notices": (*run.notices, added)})
    assert run.run_dir
    write_document(run.run_dir / RESULT_FILE, run)
    (run.run_dir / REPORT_FILE).unlink(missing_ok=True)  # It is drawn again with the batch's.
    return run


def _unreadable(path: Path, message: str) -> _Member:
    folder = folder_of(path)
    return _Member(folder.name, folder, error=InputError(message))


def _query_keys(job: EvalJob | OptimizeJob) -> list[str]:
    """A set that is still to be drafted gets stand-ins."""
    if job.trigger_set:
        return [query.key for query in sample_queries(job.trigger_set.queries, job.settings.sample, job.settings.seed)]
    return [f"{job.skill.folder} {number}" for number in range(USUAL_COUNT)]
