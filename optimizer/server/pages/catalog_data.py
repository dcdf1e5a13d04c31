"""A catalog run's heat maps and pairs as plain data, for programs. The Catalog page gets them ready to show."""

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.catalog.results import CatalogResult, Collision, RoutedQuery, Routing
from optimizer.reports.kinds.catalog import headline
from optimizer.reports.kinds.routing import around, heat_map, summary_line
from optimizer.reports.words import evidence_line
from optimizer.server.service import Served

router = APIRouter()


class HeatCell(Record):
    row: str
    column: str
    queries: list[RoutedQuery]
    share: float
    """Of its row."""


class HeatCells(Record):
    columns: list[str]
    rows: dict[str, list[HeatCell]]
    left_out: int


class RoutingData(Record):
    client: ClientInfo
    summary: str
    heat: HeatCells
    unplaced: int
    """How many queries are in no cell, because they are unknown or have no one skill that should load."""


class PairData(Record):
    collision: Collision
    descriptions: tuple[str, ...]


class CatalogData(Record):
    headline: str
    created: str
    routing: tuple[RoutingData, ...]
    pairs: tuple[PairData, ...]
    notices: tuple[Notice, ...]


@router.get("/runs/{run_id}/catalog")
def show_catalog(service: Served, run_id: str, find: str = "") -> CatalogData:
    """With `find`, only the skills whose name holds that text, and those that they compete with."""
    result, wanted = service.open_result(run_id, CatalogResult), find.strip().casefold()
    descriptions = {entry.path: entry.description for entry in result.entries}
    return CatalogData(
        headline=headline(result),
        created=result.created,
        routing=tuple(_routing(each, wanted) for each in result.routing),
        pairs=tuple(
            PairData(collision=pair, descriptions=tuple(descriptions.get(path, "") for path in pair.paths))
            for pair in sorted(result.collisions, key=lambda pair: not pair.is_open)
            if any(wanted in name.casefold() for name in pair.skills)
        ),
        notices=result.notices,
    )


def _routing(routing: Routing, find: str) -> RoutingData:
    heat = heat_map(around(routing, find) if find else routing)
    rows = {
        row: [
            HeatCell(row=row, column=column, queries=queries, share=len(queries) / sum(map(len, cells)))
            for column, queries in zip(heat.columns, cells, strict=True)
        ]
        for row, cells in heat.rows.items()
    }
    return RoutingData(
        client=routing.client,
        summary=f"{summary_line(routing)} {evidence_line(routing.client)}",
        heat=HeatCells(columns=heat.columns, rows=rows, left_out=heat.left_out),
        unplaced=sum(not (query.expected and query.got) for query in routing.queries),
    )
