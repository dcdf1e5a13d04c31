"""The `eval` job: measure one description on a trigger set."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

from optimizer.base.documents import NOT_EMPTY, Notice, Record
from optimizer.base.errors import InputError, LimitReached, MeasureError
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import Client, ClientInfo
from optimizer.jobs.context import JobContext
from optimizer.jobs.settings import EvalSettings
from optimizer.jobs.setups import MeasuredRun, QueryChoice, method_fields
from optimizer.queries.load import require_both_labels
from optimizer.queries.model import Source
from optimizer.queries.sample import balanced_order, sample_set
from optimizer.scoring.confusion import Confusion
from optimizer.skills.model import Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.diagnosis import diagnose, joint_diagnosis
from optimizer.trials.preflight import Seen, announce, check_listing, input_notices
from optimizer.trials.settings import Schedule
from optimizer.trials.triggers import (
    QueryResult,
    Scores,
    query_results,
    question_for,
    trigger_measurements,
    trigger_workload,
)
from optimizer.trials.window import Window

GatedScore = Literal["recall", "precision"]


class ClientResult(Scores):
    queries: Annotated[tuple[QueryResult, ...], NOT_EMPTY]
    client: ClientInfo
    listing: Seen | None = None
    diagnosis: tuple[Notice, ...] = ()
    error: str | None = None
    """Why this client could not be measured. Its scores then cover only the queries that it answered."""


class Gate(Record):
    """One `--min-recall` or `--min-precision`, on one client."""

    client: str
    score: GatedScore
    minimum: float
    value: float | None
    at_worst: float | None = None
    """The score had every query with no known outcome gone wrong. This is what must reach the minimum."""
    passed: bool

    @property
    def is_undecided(self) -> bool:
        return not self.passed and (self.value or 0) >= self.minimum


class EvalResult(MeasuredRun):
    kind: Literal["eval"] = "eval"
    skill: SkillSummary
    only_tried: bool | None = None
    """The description came from `--description`, and was not the one in SKILL.md. The first release does not say."""
    results: Annotated[tuple[ClientResult, ...], NOT_EMPTY]
    diagnosis: tuple[Notice, ...]
    gates: tuple[Gate, ...]
    notices: tuple[Notice, ...]
    sources: tuple[Source, ...]
    neighbours: dict[str, str]
    """Each neighbour's hash, by name."""
    selection: QueryChoice = QueryChoice()
    schedule: Schedule

    @property
    def exit_code(self) -> int:
        return self.partial.exit_code if self.partial else int(not all(gate.passed for gate in self.gates))


def prepare(settings: EvalSettings, monitor: Monitor) -> PreparedJob:
    job = EvalJob(settings, monitor, JobContext(settings, monitor))
    return PreparedJob(job.run, job.plan())


class EvalJob:
    def __init__(self, settings: EvalSettings, monitor: Monitor, context: JobContext) -> None:
        self.started = time.monotonic()
        self.settings = settings
        self.skill = skill = skill_under_test(settings)
        self.trigger_set = trigger_set = sample_set(context.trigger_set(skill), settings.sample, settings.seed)
        if not settings.one_label:
            require_both_labels(trigger_set)
        self.only_tried = skill.source is not None and skill.source.description != skill.description
        in_order = balanced_order(trigger_set.queries, settings.seed)  # A run that stops early has both labels.
        self.questions = [question_for(query, skill.name) for query in in_order]
        workspace = Workspace.beside(skill.folder, settings.workspace)
        self.runner = context.runner("eval", workspace, skill.hash)
        withheld = (*(source.path for source in trigger_set.sources), *self.runner.withheld)
        self.setup, self.notices = context.assemble(skill, withheld)
        self.notices += [*trigger_set.notices, *input_notices(skill, trigger_set.queries, self.runner.clients)]
        self.table = trigger_measurements(self.runner, settings, partial=True)
        announce(monitor, trigger_set.sources, self.notices)

    def plan(self) -> Plan:
        settings = self.settings
        return self.runner.plan(
            trigger_workload(settings, client, self.setup, self.questions, settings.schedule)
            for client in self.runner.clients
        )

    def run(self) -> EvalResult:
        """Measure, and store the result. A limit, or a client or a gate that is left open, is raised with it."""
        runner, table = self.runner, self.table
        with runner:
            listings = [check_listing(runner, client, self.setup, self.skill) for client in runner.clients]
            self.notices += [notice for _, notices in listings for notice in notices]
            try:
                self._measure()
            except LimitReached as limit:
                limit.result = self._so_far(limit, [seen for seen, _ in listings])
                raise

            errors = {label: error for label in table.clients if (error := self._why_unmeasured(label))}
            if errors and all(passed is None for passed in table.votes.values()):
                raise next(iter(errors.values()))
            results = [
                self._client_result(client, seen, errors.get(client.info.label))
                for client, (seen, _) in zip(runner.clients, listings, strict=True)
            ]
            result = runner.workspace.store(self._result(results))
            if error := next(iter(errors.values()), None) or _undecided_gate(result.gates):
                raise MeasureError(error.message, error.next_step, result=result)
            return result

    def _measure(self) -> None:
        measure = self.table.repeat if self.settings.schedule == "full" else self.table.settle
        measure(self.table.cells([self.setup], self.questions), f"Measuring {self.skill.name}")

    def _so_far(self, limit: LimitReached, listings: Sequence[Seen | None]) -> EvalResult | None:
        """Store the trials that were run before a limit, as a partial result. It judges no gate."""
        runner = self.runner
        for client in runner.clients:
            runner.keep_limit(client, limit)
        self.table = table = trigger_measurements(runner, self.settings, until_stopped=True)
        self._measure()
        tried = {cell.client for cell in table.votes}
        seen = zip(runner.clients, listings, strict=True)
        results = [self._client_result(client, each, None) for client, each in seen if client.info.label in tried]
        unfinished = len(table.unfinished)
        partial = runner.partial(len(self.questions) * len(table.clients) - unfinished, unfinished)
        if not (results and partial):
            return None
        return runner.workspace.store(self._result(results).model_copy(update={"partial": partial, "gates": ()}))

    def _why_unmeasured(self, client: str) -> MeasureError | None:
        return self.runner.outages.get(client) or self.table.too_many_unknown(self.setup, self.questions, client)

    def _client_result(self, client: Client, listing: Seen | None, error: MeasureError | None) -> ClientResult:
        skill, queries = self.skill, self.trigger_set.queries
        results = query_results(self.table, self.setup, client.info.label, skill.name, queries, self.settings.schedule)
        window = Window.of(self.settings.window, client)
        return ClientResult(
            **dict(Scores.of(results)),
            client=self.runner.info(client),
            listing=listing,
            diagnosis=() if error else tuple(diagnose(skill, self.setup, client.info, queries, results, window=window)),
            error=str(error) if error else None,
        )

    def _result(self, results: Sequence[ClientResult]) -> EvalResult:
        settings = self.settings
        return EvalResult(
            skill=self.skill.summary(),
            only_tried=self.only_tried,
            results=tuple(results),
            diagnosis=joint_diagnosis({result.client.label: result.diagnosis for result in results}),
            gates=tuple(gate for result in results for gate in _gates(result, settings)),
            notices=tuple(self.notices),
            sources=self.trigger_set.sources,
            neighbours={other.name: other.hash for other in self.setup.neighbours_of(self.skill.name)},
            runs=settings.runs,
            **method_fields(settings, self.setup),
            selection=QueryChoice.of(settings),
            schedule=settings.schedule,
            spend=self.runner.spend,
            seconds=round(time.monotonic() - self.started, 1),
        )


def skill_under_test(settings: EvalSettings) -> Skill:
    skill = load_skill(settings.skill)
    if settings.description is None:
        return skill
    if not settings.description.strip():
        raise InputError("--description is empty.", "Give the text to measure, or leave the flag out.")
    return skill.with_description(settings.description.strip())


def _gates(result: ClientResult, settings: EvalSettings) -> list[Gate]:
    """A gate is judged as if every unknown query had gone wrong. A score that has no value does not pass."""
    worst = Confusion.of(
        replace(query.vote, triggered=not query.should_trigger) if query.passed is None else query.vote
        for query in result.queries
    )
    scores: dict[GatedScore, tuple[float | None, float | None, float | None]] = {
        "recall": (settings.min_recall, result.recall, worst.recall),
        "precision": (settings.min_precision, result.precision, worst.precision),
    }
    return [
        Gate(
            client=result.client.label,
            score=score,
            minimum=least,
            value=value,
            at_worst=low,
            passed=min(low or 0, value or 0) >= least,
        )
        for score, (least, value, low) in scores.items()
        if least is not None
    ]


def _undecided_gate(gates: Sequence[Gate]) -> MeasureError | None:
    """The error for gates that only the unknown queries keep from passing. A gate that plainly fails decides alone."""
    failed = [gate for gate in gates if not gate.passed]
    if not failed or not all(gate.is_undecided for gate in failed):
        return None
    gate = failed[0]
    return MeasureError(
        f"The {gate.score} on {gate.client} is {gate.value:.0%}, but the queries with no known outcome could bring it "
        f"down to {gate.at_worst:.0%}, under the minimum of {gate.minimum:.0%}.",
        "Fix the cause of the failed trials and run the same command again.",
    )
