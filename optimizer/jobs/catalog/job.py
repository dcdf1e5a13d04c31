"""The `catalog` job: which skills compete, whether a client confuses them, and what would mend it."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.jobs.apply import apply_if_measured
from optimizer.jobs.catalog.budget import stated_budget
from optimizer.jobs.catalog.collisions import clusters, suspects, unknown_accepted, with_merges
from optimizer.jobs.catalog.inventory import take_inventory
from optimizer.jobs.catalog.pairs import named_pairs
from optimizer.jobs.catalog.results import CatalogResult, CatalogSelection, Collision, with_accepted
from optimizer.jobs.catalog.workspace import workspace_for
from optimizer.jobs.settings import CatalogSettings
from optimizer.jobs.setups import SetupUsed
from optimizer.queries.export import save_drafts

if TYPE_CHECKING:
    from optimizer.jobs.catalog.trials import CatalogTrials

DRAFTS_FILE = "drafted-routes.json"


def prepare(settings: CatalogSettings, monitor: Monitor) -> PreparedJob:
    job = _CatalogJob(settings, monitor)
    if not settings.needs_client:
        return PreparedJob(job.screen_alone, Plan.free("catalog"))
    from optimizer.jobs.catalog.trials import CatalogTrials  # Imported late, so that the screen alone stays quick.

    trials = CatalogTrials(settings, job.inventory, job.suspects, job.named, job.workspace, monitor)
    return PreparedJob(partial(job.with_clients, trials), trials.plan())


class _CatalogJob:
    def __init__(self, settings: CatalogSettings, monitor: Monitor) -> None:
        self.started = time.monotonic()
        self.settings, self.monitor = settings, monitor
        self.inventory = take_inventory(settings)
        self.workspace = workspace_for(settings.dirs or [Path()], settings.workspace)
        self.named = named_pairs(settings.pair, self.inventory)
        suspected = [each for each in suspects(self.inventory) if not self.named or each.skills in self.named]
        self.suspects = with_accepted(suspected, set(settings.accept))

    def screen_alone(self) -> CatalogResult:
        budget, inventory = self.settings.budget, self.inventory
        budgets = (stated_budget(inventory.own(inventory.installed), budget),) if budget else ()
        return self._store(
            with_merges(self.suspects, self.inventory, ()), [], budgets=budgets, setup=SetupUsed.of(self.settings)
        )

    def with_clients(self, trials: "CatalogTrials") -> CatalogResult:
        """Measure, and store the result. A limit, or a part that could not be measured, is raised with the result."""
        with trials.runner as runner:
            fields = trials.run()
            collisions = with_merges(trials.collisions, self.inventory, trials.unmended)
            result = self._store(collisions, trials.notices, spend=runner.spend, **fields)
            assert result.run_dir
            if trials.drafted:
                save_drafts([query for _, query in trials.drafted], result.run_dir / DRAFTS_FILE)
            if trials.stop:
                trials.stop.result = result
                raise trials.stop
            if errors := trials.router.errors:
                raise MeasureError(errors[0].message, errors[0].next_step, result=result)
            if self.settings.apply:
                return apply_if_measured(result, result.verdict, self.workspace, self.monitor)
            return result

    def _store(self, collisions: Sequence[Collision], notices: Sequence[Notice], **fields: Any) -> CatalogResult:
        inventory, settings = self.inventory, self.settings
        result = CatalogResult(
            dirs=tuple(folder.resolve() for folder in inventory.dirs),
            skills=len(inventory.skills),
            entries=inventory.entries(),
            broken=inventory.broken,
            collisions=tuple(collisions),
            clusters=clusters(collisions),
            gated=settings.fail_on_collision,
            selection=CatalogSelection.of(
                settings, installed=not settings.dirs, pair=self.named, accept_from_file="accept" in settings.origins
            ),
            notices=(*inventory.notices, *unknown_accepted(settings.accept, inventory), *notices),
            seconds=round(time.monotonic() - self.started, 1),
            **fields,
        )
        return self.workspace.store(result)
