"""The settings and the result of `history`."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Notice, Record, RunDocument, Settings
from optimizer.clients.protocol import ClientInfo
from optimizer.trials.results import QueryResult

Change = Literal["broke", "fixed", "relabelled", "new", "removed", "unknown", "same"]


class HistorySettings(Settings):
    skill: Path
    workspace: Path | None = None
    compare: tuple[str, str] | None = None
    """Two runs, each by its number in the history, its name or its folder."""


class Point(Record):
    """One client's result in one run."""

    number: int
    """The run's place in the history, from 1."""
    run_dir: Path
    kind: str
    created: str
    client: ClientInfo
    recall: float | None
    precision: float | None
    pass_rate: float | None
    """The share of queries that passed or, for `quality`, of assertions with the skill."""
    unknown: int
    tokens: int | None
    seconds: float
    changes: tuple[str, ...]
    """What differs from the point before it in its series or, for the first there, from the last run of its kind."""


class Series(Record):
    """The points that can be drawn as one line: one client, on one set of queries or cases."""

    client: str
    measures: Literal["queries", "cases"]
    size: int
    set_hash: str
    points: tuple[Point, ...]


class QueryChange(Record):
    query: str
    change: Change
    before: QueryResult | None
    after: QueryResult | None


class Comparison(Record):
    before: Point
    after: Point
    changes: tuple[str, ...]
    queries: tuple[QueryChange, ...]


class HistoryResult(RunDocument):
    kind: Literal["history"] = "history"
    skill: str
    path: Path
    series: tuple[Series, ...]
    comparisons: tuple[Comparison, ...]
    """One for each client of the two runs that `compare` names."""
    notices: tuple[Notice, ...]
