"""The `check` job: lint, then compare each skill with its committed baseline."""

import time
from collections.abc import Sequence

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.jobs.catalog.place import workspace_for
from optimizer.jobs.check.results import CheckResult, require_measured
from optimizer.jobs.check.skill_gate import SkillGate
from optimizer.jobs.check.tree import Tree, read_tree
from optimizer.jobs.settings import CheckSettings
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup


def check(settings: CheckSettings, monitor: Monitor) -> CheckResult:
    """A skill that could not be measured raises `MeasureError`, which holds the stored result of them all."""
    started = time.monotonic()
    tree = read_tree(settings, monitor)
    skills = [SkillGate(settings, tree, folder) for folder in tree.chosen]
    stage = Setup(tuple(tree.installed.values()), settings.fixtures, withheld=settings.queries)

    with Runner("check", settings, _workspace(settings, tree), monitor, max_age=settings.max_age) as runner:
        _approve(runner, skills, stage, settings.writer)
        checks = tuple(each.run(runner, stage) for each in skills)
        result = CheckResult(
            skills=checks,
            unaffected=tree.unaffected,
            shard=tree.shard,
            catalog={name: skill.hash for name, skill in tree.installed.items()},
            fixtures_hash=stage.fixtures_hash,
            strict=settings.strict,
            runs=settings.runs,
            threshold=settings.threshold,
            window=settings.window,
            notices=tuple(tree.notices),
            spend=runner.spend,
            seconds=round(time.monotonic() - started, 1),
        )
        result = runner.workspace.store(result)
        require_measured(result)
        if settings.update_baseline and checks and not tree.shard and not any(each.clients for each in checks):
            next_step = (
                "Add a trigger set under evals/, or draft one with `optimize-description queries SKILL --draft 20`."
            )
            raise InputError("No skill has anything to measure, so no baseline was written.", next_step, result=result)
        return result


def _approve(runner: Runner, skills: Sequence[SkillGate], stage: Setup, writer: str | None) -> None:
    for skill in skills:
        skill.plan(runner, stage)
    by_client = [[gate for skill in skills for gate in skill.gates.get(each.info.label, ())] for each in runner.clients]
    calls = sum(gate.most_writer_calls for gates in by_client for gate in gates)
    trials = max(sum(gate.most_trials for gate in gates) for gates in by_client)
    runner.approve(trials, runner.writer_client(writer) if calls else None, calls)


def _workspace(settings: CheckSettings, tree: Tree) -> Workspace:
    """One skill's own, so that its history has the run."""
    only = next(iter(tree.skills)) if len(tree.skills) == 1 else None
    return Workspace.beside(only, settings.workspace) if only else workspace_for(settings.paths, settings.workspace)
