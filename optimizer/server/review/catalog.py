"""A catalog run, cut down to what its page shows."""

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.catalog.results import CatalogResult, Collision, Routing
from optimizer.queries.model import NO_SKILL
from optimizer.reports import catalog_words, words
from optimizer.reports.html.heat_map import HeatMap, heat_map
from optimizer.server.context import Served
from optimizer.server.review.subjects import open_result

router = APIRouter()


class ShownRouting(Record):
    client: ClientInfo
    summary: str
    heat: HeatMap
    unplaced: int
    """Queries in no cell: unknown, or with no one skill that should load."""


class ShownPair(Record):
    collision: Collision
    descriptions: tuple[str, ...]


class ShownCatalog(Record):
    headline: str
    created: str
    routing: tuple[ShownRouting, ...]
    pairs: tuple[ShownPair, ...]
    notices: tuple[Notice, ...]


@router.get("/runs/{run_id}/catalog")
def show_catalog(service: Served, run_id: str, find: str = "") -> ShownCatalog:
    """With `find`, only the skills whose name holds that text, and those that they compete with."""
    result = open_result(service, run_id, CatalogResult)
    wanted = find.strip().casefold()
    descriptions = {entry.path: entry.description for entry in result.entries}
    return ShownCatalog(
        headline=catalog_words.headline(result),
        created=result.created,
        routing=tuple(
            ShownRouting(
                client=routing.client,
                summary=f"{catalog_words.routing_line(routing)} {words.evidence_line(routing.client)}",
                heat=heat_map(_around(routing, wanted) if wanted else routing),
                unplaced=sum(not (query.expected and query.got) for query in routing.queries),
            )
            for routing in result.routing
        ),
        pairs=tuple(
            ShownPair(collision=pair, descriptions=tuple(descriptions.get(path, "") for path in pair.paths))
            for pair in sorted(result.collisions, key=lambda pair: not pair.is_open)
            if any(wanted in name.casefold() for name in pair.skills)
        ),
        notices=result.notices,
    )


def _around(routing: Routing, wanted: str) -> Routing:
    """The whole row of each skill that matches, or that loses a query to one that does."""
    matching = {label for label in routing.labels if wanted in label.casefold()}
    rows = {query.expected for query in routing.queries if query.expected in matching or query.got in matching}
    queries = tuple(query for query in routing.queries if query.expected in rows)
    named = {name for query in queries for name in (query.expected, query.got)} | {NO_SKILL}
    labels = tuple(label for label in routing.labels if label in named)
    return routing.model_copy(update={"queries": queries, "labels": labels})
