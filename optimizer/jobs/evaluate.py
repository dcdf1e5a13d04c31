"""The `eval` job: measure one description on a trigger set."""

import time
from collections.abc import Sequence
from typing import Literal

from optimizer.base.documents import Notice, Record, RunDocument
from optimizer.base.errors import InputError, MeasureError
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.settings import EvalSettings
from optimizer.queries.load import load_trigger_set, require_both_labels
from optimizer.queries.model import Source
from optimizer.skills.model import Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.budget import Spend
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.measure import measure
from optimizer.trials.preflight import announce, check_listing, input_notices
from optimizer.trials.results import Scores, Seen, too_many_unknown
from optimizer.trials.runner import Runner
from optimizer.trials.settings import Schedule
from optimizer.trials.setup import Setup, set_up_skill


class ClientResult(Scores):
    client: ClientInfo
    listing: Seen | None = None
    diagnosis: tuple[Notice, ...] = ()
    error: str | None = None
    """Why this client could not be measured. Its scores then cover only the queries that it answered."""


class Gate(Record):
    client: str
    score: Literal["recall", "precision"]
    minimum: float
    value: float | None
    passed: bool


class EvalResult(RunDocument):
    kind: Literal["eval"] = "eval"
    skill: SkillSummary
    results: tuple[ClientResult, ...]
    diagnosis: tuple[Notice, ...]
    gates: tuple[Gate, ...]
    notices: tuple[Notice, ...]
    sources: tuple[Source, ...]
    neighbours: dict[str, str]
    """Each neighbour's hash, by name."""
    fixtures_hash: str
    runs: int
    threshold: float
    window: int
    schedule: Schedule
    spend: Spend
    seconds: float

    @property
    def exit_code(self) -> int:
        return 0 if all(gate.passed for gate in self.gates) else 1


def evaluate(settings: EvalSettings, monitor: Monitor) -> EvalResult:
    """Where a client cannot be measured, the others' results are stored, and are in the `MeasureError`."""
    started = time.monotonic()
    skill = _skill_under_test(settings)
    trigger_set = load_trigger_set(skill, settings.queries)
    if not settings.one_label:
        require_both_labels(trigger_set)
    queries = trigger_set.queries
    labels = [source.path for source in trigger_set.sources]
    stage, notices = set_up_skill(skill, settings.catalog, settings.fixtures, withheld=labels)
    workspace = Workspace.beside(skill.folder, settings.workspace)

    with Runner("eval", settings, workspace, monitor) as runner:
        notices += [*trigger_set.notices, *input_notices(skill, queries, runner.clients)]
        announce(monitor, trigger_set.sources, notices)
        runner.approve(len(queries) * settings.runs)
        listings = _check_listings(runner, stage, skill, notices)
        measured = measure(runner, runner.clients, stage, skill.name, queries, settings, settings.schedule)

        results, errors = [], []
        for client, listing, answers in zip(runner.clients, listings, measured, strict=True):
            error = runner.outages.get(client.info.label) or too_many_unknown(client.info.label, answers)
            errors += [error] if error else []
            results.append(
                ClientResult(
                    **dict(Scores.of(answers)),
                    client=runner.info(client),
                    listing=listing,
                    diagnosis=() if error else tuple(diagnose(skill, stage, client.info, queries, answers)),
                    error=str(error) if error else None,
                )
            )
        if all(query.passed is None for result in results for query in result.queries):
            raise errors[0]
        result = EvalResult(
            skill=skill.summary(),
            results=tuple(results),
            diagnosis=_joint_diagnosis(results),
            gates=_gates(results, settings),
            notices=tuple(notices),
            sources=trigger_set.sources,
            neighbours={other.name: other.hash for other in stage.skills if other.name != skill.name},
            fixtures_hash=stage.fixtures_hash,
            runs=settings.runs,
            threshold=settings.threshold,
            window=settings.window,
            schedule=settings.schedule,
            spend=runner.spend,
            seconds=round(time.monotonic() - started, 1),
        )
        result = workspace.store(result)
        if errors:
            raise MeasureError(errors[0].message, errors[0].next_step, result=result)
        return result


def _skill_under_test(settings: EvalSettings) -> Skill:
    skill = load_skill(settings.skill)
    if settings.description is None:
        return skill
    if not settings.description.strip():
        raise InputError("--description is empty.", "Give the text to measure, or leave the flag out.")
    return skill.with_description(settings.description.strip())


def _check_listings(runner: Runner, stage: Setup, skill: Skill, notices: list[Notice]) -> list[Seen | None]:
    listings = []
    for client in runner.clients:
        seen, found = check_listing(runner, client, stage, skill)
        listings.append(seen)
        notices += found
    return listings


def _joint_diagnosis(results: Sequence[ClientResult]) -> tuple[Notice, ...]:
    if len(results) == 1:
        return results[0].diagnosis
    return tuple(
        notice.model_copy(update={"message": f"{result.client.label}: {notice.message}"})
        for result in results
        for notice in result.diagnosis
    )


def _gates(results: Sequence[ClientResult], settings: EvalSettings) -> tuple[Gate, ...]:
    """A score that has no value does not pass."""
    return tuple(
        Gate(client=result.client.label, score=score, minimum=least, value=value, passed=(value or 0) >= least)
        for result in results
        for score, least, value in (
            ("recall", settings.min_recall, result.recall),
            ("precision", settings.min_precision, result.precision),
        )
        if least is not None
    )
