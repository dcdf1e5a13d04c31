"""The pass rates of some cases with the skill, on another job's runner. Nothing is stored but the journal."""

from collections.abc import Sequence

from optimizer.clients.protocol import Client
from optimizer.jobs.quality.arms import bare_stage, setups
from optimizer.jobs.quality.checker import Checkers
from optimizer.jobs.quality.grading import grade
from optimizer.jobs.quality.preflight import check_loading
from optimizer.jobs.quality.results import CaseResult
from optimizer.jobs.quality.running import Bench
from optimizer.jobs.quality.tally import tally
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.model import Case, CaseSet
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner


def measure_cases(
    runner: Runner,
    client: Client,
    settings: QualitySettings,
    skill: Skill,
    case_set: CaseSet,
    cases: Sequence[Case],
    first_repeat: int = 0,
) -> tuple[CaseResult, ...]:
    """The `with_skill` arm of `cases`, which are among `case_set`. Another `first_repeat` gives fresh runs."""
    bare, _ = bare_stage(settings, skill, None, case_set.withheld)
    if runner.lane(client).control_subject is None:
        check_loading(runner, client, bare, skill)
    runs = Bench(runner, client, settings, settings.brief).run(cases, setups(bare, skill, None)[:1], first_repeat)
    writer = runner.writer_client(settings.writer) if settings.writer else client
    checkers = Checkers(settings.checkers, settings.checker_timeout, runner.monitor.cancelled)
    return tally(cases, grade(runs, runner, writer, checkers), {})
