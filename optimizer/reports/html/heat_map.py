"""A routing matrix, cut down to what a page can show, with the queries behind each cell."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from optimizer.jobs.catalog.results import RoutedQuery, Routing
from optimizer.queries.model import NO_SKILL

MOST_LABELS = 24
_OTHERS = "(other skills)"


@dataclass(frozen=True)
class Cell:
    row: str
    column: str
    queries: list[RoutedQuery]
    share: float
    """Of its row."""


@dataclass(frozen=True)
class HeatMap:
    columns: list[str]
    rows: dict[str, list[Cell]]
    left_out: int
    """Skills with queries that have no row."""


def heat_map(routing: Routing) -> HeatMap:
    """Of a large matrix, the skills in the fullest wrong cells. What they lose to any other is in one column."""
    cells: dict[tuple[str, str], list[RoutedQuery]] = defaultdict(list)
    for query in routing.queries:
        if query.expected and query.got:
            cells[query.expected, query.got].append(query)
    totals = Counter(query.expected for queries in cells.values() for query in queries)
    telling = sorted(cells, key=lambda cell: (cell[0] == cell[1], NO_SKILL in cell, -len(cells[cell]), cell))
    ranked = dict.fromkeys(name for names in (*telling, routing.labels) for name in names if name != NO_SKILL)
    shown = list(ranked)[:MOST_LABELS]
    labels = [*(shown if len(ranked) > MOST_LABELS else routing.labels[:-1]), NO_SKILL]
    for (row, column), queries in list(cells.items()):
        if row in labels and column not in labels:
            cells[row, _OTHERS] += queries
    columns = [*labels[:-1], *([_OTHERS] if any(column == _OTHERS for _, column in cells) else []), NO_SKILL]
    rows = {
        row: [Cell(row, column, cells[row, column], len(cells[row, column]) / totals[row]) for column in columns]
        for row in labels
        if totals[row]
    }
    return HeatMap(columns, rows, len(totals.keys() - rows.keys()))
