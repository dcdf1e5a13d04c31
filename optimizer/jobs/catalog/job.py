"""The `catalog` job: which skills compete, whether a client confuses them, and what would mend it."""

import time
from collections.abc import Sequence
from typing import Any

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.base.monitor import Monitor, Plan
from optimizer.base.workspace import Workspace
from optimizer.jobs.apply import apply_if_measured
from optimizer.jobs.catalog.budget import stated_budget
from optimizer.jobs.catalog.collisions import clusters, suspects, unknown_accepted, with_accepted, with_merges
from optimizer.jobs.catalog.inventory import Inventory, take_inventory
from optimizer.jobs.catalog.place import workspace_for
from optimizer.jobs.catalog.results import CatalogResult, Collision
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.export import write_queries

DRAFTS_FILE = "drafted-routes.json"


def catalog(settings: CatalogSettings, monitor: Monitor) -> CatalogResult:
    """Where a client cannot be measured, all else is stored, and is in the `MeasureError`."""
    job = _Job(settings, monitor)
    return job.with_clients() if settings.needs_client else job.screen_alone()


class _Job:
    def __init__(self, settings: CatalogSettings, monitor: Monitor) -> None:
        self.started = time.monotonic()
        self.settings, self.monitor = settings, monitor
        self.inventory: Inventory = take_inventory(settings.dirs, settings.add)
        self.workspace: Workspace = workspace_for(settings.dirs, settings.workspace)
        self.suspects = with_accepted(suspects(self.inventory), set(settings.accept))

    def screen_alone(self) -> CatalogResult:
        self.monitor.plan(Plan(job="catalog", clients=(), max_trials=0, max_writer_calls=0, max_usd=None))
        budget = self.settings.budget
        budgets = (stated_budget(self.inventory.installed, budget),) if budget else ()
        return self._store(with_merges(self.suspects, self.inventory, ()), [], budgets=budgets)

    def with_clients(self) -> CatalogResult:
        from optimizer.jobs.catalog.study import Study  # Late, so that the screen alone stays quick.
        from optimizer.trials.runner import Runner

        with Runner("catalog", self.settings, self.workspace, self.monitor) as runner:
            study = Study(self.settings, runner, self.inventory, self.suspects)
            findings = study.run()
            collisions = with_merges(study.collisions, self.inventory, study.unmended)
            result = self._store(collisions, study.notices, spend=runner.spend, **findings)
            assert result.run_dir
            if study.drafted:
                write_queries([query for _, query in study.drafted], result.run_dir / DRAFTS_FILE)
            if study.errors:
                raise MeasureError(study.errors[0].message, study.errors[0].next_step, result=result)
            return (
                apply_if_measured(result, result.verdict, self.workspace, self.monitor)
                if self.settings.apply
                else result
            )

    def _store(self, collisions: Sequence[Collision], notices: Sequence[Notice], **findings: Any) -> CatalogResult:
        inventory, settings = self.inventory, self.settings
        result = CatalogResult(
            dirs=tuple(folder.resolve() for folder in settings.dirs),
            skills=len(inventory.skills),
            entries=inventory.entries(),
            broken=inventory.broken,
            collisions=tuple(collisions),
            clusters=clusters(collisions),
            gated=settings.fail_on_collision,
            notices=(*inventory.notices, *unknown_accepted(settings.accept, inventory), *notices),
            seconds=round(time.monotonic() - self.started, 1),
            **findings,
        )
        return self.workspace.store(result)
