"""The `history` job: a skill's results over time, and any two runs side by side."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.catalog.place import workspace_for
from optimizer.regression.history_models import (
    Change,
    Comparison,
    HistoryResult,
    HistorySettings,
    Point,
    QueryChange,
    Series,
)
from optimizer.regression.measurements import Measurement, read_measurements
from optimizer.skills.load import load_skill
from optimizer.trials.results import QueryResult

_TREE_LEVELS = 4


def history(settings: HistorySettings, monitor: Monitor) -> HistoryResult:
    """It is stored in the workspace's `history` folder, in place of the one before."""
    result = read_history(settings)
    workspace = Workspace.beside(result.path, settings.workspace)
    return workspace.store(result, workspace.folder / "history") if result.series else result


def read_history(settings: HistorySettings) -> HistoryResult:
    """The history, with nothing written."""
    skill = load_skill(settings.skill)
    measurements, notices = read_measurements(_workspaces(skill.folder, settings.workspace), skill.name)
    runs = _Runs(measurements)
    return HistoryResult(
        skill=skill.name,
        path=skill.folder,
        series=runs.series(),
        comparisons=runs.compare(*settings.compare) if settings.compare else (),
        notices=tuple(notices),
    )


def _workspaces(folder: Path, chosen: Path | None) -> list[Workspace]:
    """The skill's own, and those where a `check` of a tree above it is stored."""
    trees = () if chosen else folder.parents[:-1][:_TREE_LEVELS]
    return [Workspace.beside(folder, chosen), *(workspace_for([tree]) for tree in trees)]


class _Runs:
    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._all = measurements
        self._numbers = {folder: n for n, folder in enumerate(dict.fromkeys(m.run_dir for m in measurements), 1)}
        together = Counter((each.run_dir, each.client.name) for each in measurements)
        # A new model is a change along a client's line, unless two of its models were run side by side.
        self._by_model = {"command"} | {name for (_, name), count in together.items() if count > 1}

    def series(self) -> tuple[Series, ...]:
        lines: dict[tuple[str, str], list[Measurement]] = {}
        points: dict[tuple[str, str], list[Point]] = {}
        for index, each in enumerate(self._all):
            key = self._client(each), each.set_hash
            alike = (m for m in self._all[:index] if m.measures == each.measures and m.run_dir != each.run_dir)
            earlier = lines.get(key) or list(alike)
            points.setdefault(key, []).append(self._point(each, each.changes_since(earlier[-1]) if earlier else ()))
            lines.setdefault(key, []).append(each)
        return tuple(
            Series(client=key[0], set_hash=key[1], measures=first.measures, size=first.size, points=tuple(points[key]))
            for key, (first, *_) in lines.items()
        )

    def compare(self, first: str, second: str) -> tuple[Comparison, ...]:
        """Client by client, or across clients where the runs share none."""
        every = [(before, after) for before in self._find(first) for after in self._find(second)]
        pairs = [(before, after) for before, after in every if self._client(before) == self._client(after)]
        return tuple(
            Comparison(
                before=self._point(before, ()),
                after=self._point(after, ()),
                changes=after.changes_since(before),
                queries=_query_changes(before.queries, after.queries),
            )
            for before, after in pairs or every
        )

    def _client(self, measurement: Measurement) -> str:
        return measurement.client.label if measurement.client.name in self._by_model else measurement.client.name

    def _find(self, name: str) -> list[Measurement]:
        found = [m for m in self._all if name == str(self._numbers[m.run_dir]) or Path(name).name == m.run_dir.name]
        if not found:
            raise InputError(f"The history has no run {name}.", "Run `history` without --compare to see their numbers.")
        if not found[0].queries:
            raise InputError(
                f"Run {name} has no queries to compare.", "Its own report compares it with the one before."
            )
        return found

    def _point(self, measurement: Measurement, changes: tuple[str, ...]) -> Point:
        return Point(
            number=self._numbers[measurement.run_dir],
            run_dir=measurement.run_dir,
            kind=measurement.run.kind,
            created=measurement.run.created,
            client=measurement.client,
            recall=measurement.recall,
            precision=measurement.precision,
            pass_rate=measurement.pass_rate,
            unknown=measurement.unknown,
            tokens=measurement.tokens,
            seconds=measurement.seconds,
            changes=changes,
        )


def _query_changes(before: Sequence[QueryResult], after: Sequence[QueryResult]) -> tuple[QueryChange, ...]:
    old, new = ({query.query: query for query in queries} for queries in (before, after))
    changes = (
        QueryChange(query=text, change=_change(old.get(text), new.get(text)), before=old.get(text), after=new.get(text))
        for text in old | new
    )
    return tuple(sorted(changes, key=lambda each: get_args(Change).index(each.change)))


def _change(before: QueryResult | None, after: QueryResult | None) -> Change:
    if before is None or after is None:
        return "removed" if before else "new"
    if before.should_trigger != after.should_trigger:
        return "relabelled"
    if before.passed is None or after.passed is None:
        return "unknown"
    return "same" if before.passed == after.passed else "fixed" if after.passed else "broke"
