"""Which queries a run spends on, and which pairs need some drafted first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice
from optimizer.jobs.catalog.collisions import Pair, suspects
from optimizer.jobs.catalog.inventory import Inventory
from optimizer.jobs.catalog.results import Collision
from optimizer.jobs.catalog.routes import Claim, Route, merge_routes
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.load import load_routes

_DRAFTED_PAIRS = 3
"""How many pairs get queries drafted for `--add` and `--fix`, where `--pairs` does not say."""


@dataclass(frozen=True)
class Scope:
    claims: tuple[Claim, ...]
    names: Collection[str]
    """The catalog's skills."""
    pairs: tuple[Pair, ...]
    """The suspects that get queries drafted, where either skill has none."""
    focus: Collection[str] | None
    """Under `--pairs`, the skills whose queries are run."""
    notices: tuple[Notice, ...] = ()
    """What was amiss in the files of `--queries`."""

    def routes(self, drafted: Sequence[Claim] = ()) -> tuple[list[Route], list[Route], list[Notice]]:
        """All of the catalog's routes, those that are run, and what was amiss with them."""
        routes, notices = merge_routes((*self.claims, *drafted), self.names)
        run = [route for route in routes if self.focus is None or route.concerns(self.focus)]
        return routes, run, [*self.notices, *notices]


def choose_scope(settings: CatalogSettings, inventory: Inventory, collisions: Sequence[Collision]) -> Scope:
    names = {skill.name for skill in inventory.installed}
    owners = [(skill.name, skill.folder) for skill in inventory.installed]
    if inventory.newcomer and inventory.replaced:
        # What the old skill's set asks of that name holds too, unless the new one's says otherwise.
        owners.insert(0, (inventory.newcomer.name, inventory.replaced.folder))
    sets = ((name, inventory.trigger_sets.get(folder)) for name, folder in owners)
    claims: list[Claim] = [(name, query) for name, found in sets if found for query in found.queries]
    notices: list[Notice] = []
    claims += [(None, query) for file in settings.queries for query in load_routes(file, notices.append)]
    count = settings.pairs or (_DRAFTED_PAIRS if settings.add or settings.fix else 0)
    pairs = _testable(collisions, inventory, settings)[:count]
    if len(pairs) < count and (settings.pairs or settings.add):
        pairs = _testable(suspects(inventory, threshold=0), inventory, settings)[:count]
    focus = {name for pair in pairs for name in pair} if settings.pairs else None
    return Scope(tuple(claims), names, tuple(pairs), focus, tuple(notices))


def _testable(collisions: Sequence[Collision], inventory: Inventory, settings: CatalogSettings) -> list[Pair]:
    installed = {skill.folder for skill in inventory.installed}
    return [
        each.skills for each in collisions if installed.issuperset(each.paths) and each.skills not in settings.accept
    ]
