"""The pass rates of some cases with the skill, on another job's runner. Nothing is stored but the journal."""

from collections.abc import Sequence

from optimizer.clients.protocol import Client
from optimizer.jobs.quality.arms import bare_stage, setups
from optimizer.jobs.quality.checker import Checkers
from optimizer.jobs.quality.grading import grade
from optimizer.jobs.quality.preflight import check_loading, writer_calls
from optimizer.jobs.quality.results import CaseResult
from optimizer.jobs.quality.running import Bench
from optimizer.jobs.quality.tally import tally
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.model import Case, CaseSet
from optimizer.skills.model import Skill
from optimizer.trials.plan import Workload
from optimizer.trials.runner import Runner


def measure_cases(
    runner: Runner,
    client: Client,
    settings: QualitySettings,
    skill: Skill,
    case_set: CaseSet,
    cases: Sequence[Case],
    round: str = "",
) -> tuple[CaseResult, ...]:
    """The `with_skill` arm of `cases`, which are among `case_set`. A named `round` has runs of its own."""
    bare, _ = bare_stage(settings, skill, None, case_set.withheld)
    if runner.supervisor(client).control_subject is None:
        check_loading(runner, client, bare, skill)
    runs = Bench(runner, client, settings, settings.brief).run(cases, setups(bare, skill, None)[:1], round)
    writer = runner.writer_client(settings.writer) if settings.writer else client
    checkers = Checkers(settings.checkers, settings.checker_timeout, runner.monitor.cancelled)
    return tally(cases, grade(runs, runner, writer, checkers), {})


def case_workloads(
    runner: Runner,
    client: Client,
    settings: QualitySettings,
    skill: Skill,
    case_set: CaseSet,
    cases: Sequence[Case],
    round: str = "",
) -> list[Workload]:
    """For the plan: the runs and the writer calls of `measure_cases`. A named round is possible, but not likely."""
    writer = runner.writer_client(settings.writer) if settings.writer else client
    runs, calls = len(cases) * settings.runs, writer_calls(cases, settings, arms=1)
    return [
        Workload(client, "run", 0 if round else runs, runs),
        Workload(writer, "complete", 0 if round else calls, calls),
    ]
