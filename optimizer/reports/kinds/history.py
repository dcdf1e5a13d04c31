"""The report of `history`: a skill's scores over time, or two of its runs side by side."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from optimizer.jobs.history import HistoryPoint, HistoryResult, QueryChange, RunComparison, Series
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Details,
    Inline,
    Limit,
    LineChart,
    Notices,
    Paragraph,
    Report,
    Section,
    Span,
    TableColumn,
    Tone,
)
from optimizer.reports.kinds import common

_TONES: Mapping[str, Tone] = {"broke": "bad", "fixed": "good"}
_RUN_COLUMNS = ("Run", "When (UTC)", "Job", "Recall", "Precision", "Passed", "Tokens", "Time")


def report(result: HistoryResult) -> Report:
    legend = "Each client and each set of queries has its own chart. A dashed line marks a change."
    return Report(
        result,
        title=f"{result.skill}: history",
        intro=[Paragraph(legend, "soft", detail=True)],
        conclusion=[Notices(result.notices)],
        body=_body(result),
        next_step=_next_step(result),
    )


def _body(result: HistoryResult) -> Iterator[Block]:
    for comparison in result.comparisons:
        before, after = (f"{each.number} on {each.client.label}" for each in (comparison.before, comparison.after))
        yield Section(f"Run {before} → run {after}", _comparison(comparison))
    for series in result.series:
        blocks = series_blocks(series, _cost_charts(series.points), {})
        yield Section(f"{result.skill} on {series_title(series)}", blocks, detail=bool(result.comparisons))
    if not result.series:
        yield Paragraph(f"{result.skill} has no stored run yet.")


def _comparison(comparison: RunComparison) -> Iterator[Block]:
    for line in dict.fromkeys(words.evidence_line(each.client) for each in (comparison.before, comparison.after)):
        yield Paragraph(line, "soft")
    yield Paragraph(f"Changed: {', '.join(comparison.changes) or 'nothing that is recorded'}.")
    counts = Counter(each.change for each in comparison.queries)
    yield Paragraph(f"Queries: {', '.join(f'{number} {change}' for change, number in counts.items())}.")
    if changed := [each for each in comparison.queries if each.change != "same"]:
        yield _query_table(changed)
    if same := [each for each in comparison.queries if each.change == "same"]:
        yield Details(f"{words.queries(len(same))} with the same outcome", [_query_table(same)], detail=True)


def _query_table(queries: Sequence[QueryChange]) -> DataTable:
    rows = [
        (
            common.query_text(each.query, each.history),
            "" if each.change == "same" else Span(each.change, _TONES.get(each.change, "warn")),
            *(common.outcome(query) if query else "" for query in (each.before, each.after)),
        )
        for each in queries
    ]
    columns = [TableColumn("Query", "prose", 70), *(TableColumn(t, "number") for t in ("Change", "Before", "After"))]
    return DataTable(columns, rows)


def series_title(series: Series) -> str:
    size = words.queries(series.size) if series.measures == "queries" else words.count(series.size, "case")
    return f"{series.client}, {size}"


def series_blocks(series: Series, more_charts: Iterable[Block], links: Mapping[Path, str]) -> Iterator[Block]:
    """One client's runs on one set, in a report and in the app alike. `links` leads from a run's folder to its page."""
    points = series.points
    yield Paragraph(words.evidence_line(points[-1].client), "soft")
    scores = {
        "Recall": [point.recall for point in points],
        "Precision": [point.precision for point in points],
        "Pass rate": [point.pass_rate for point in points],
    }
    measured = {name: values for name, values in scores.items() if any(value is not None for value in values)}
    if len(points) > 1:
        yield LineChart("Scores by run", _labels(points), measured, _marks(points), words.percent)
        yield from more_charts
    columns = [*(TableColumn(title, "number") for title in _RUN_COLUMNS), TableColumn("Changed")]
    rows = [_run_row(point, links.get(point.run_dir, "")) for point in reversed(points)]
    yield DataTable(columns, rows, Limit(terminal=15))


def _run_row(point: HistoryPoint, link: str) -> list[Inline]:
    unknown = Span(f"{point.unknown} unknown", "warn", f"({point.unknown} unknown)")
    return [
        str(point.number),
        Span(words.moment(point.created), link=link),
        point.kind,
        words.percent(point.recall),
        words.percent(point.precision),
        [words.percent(point.pass_rate), [" ", unknown] if point.unknown else ""],
        f"{point.tokens:,}" if point.tokens else "n/a",
        f"{point.seconds:g} s",
        ", ".join(point.changes),
    ]


def _labels(points: Sequence[HistoryPoint]) -> list[str]:
    return [f"run {point.number}" for point in points]


def _marks(points: Sequence[HistoryPoint]) -> dict[int, str]:
    return {place: f"Changed: {', '.join(point.changes)}" for place, point in enumerate(points) if point.changes}


def _cost_charts(points: Sequence[HistoryPoint]) -> Iterator[Block]:
    labels, marks = _labels(points), _marks(points)
    costs: dict[str, list[float | None]] = {
        "Tokens paid for": [point.tokens for point in points],
        "Seconds": [point.seconds for point in points],
    }
    for name, values in costs.items():
        if highest := max(value or 0 for value in values):
            yield LineChart(f"{name} by run", labels, {name: values}, marks, _rounded, highest, detail=True)


def _rounded(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.3g}M"
    return f"{value / 1000:.3g}k" if value >= 1000 else f"{value:.3g}"


def _next_step(result: HistoryResult) -> str:
    runs = sorted({point.number for series in result.series for point in series.points if series.measures == "queries"})
    if len(runs) < 2 or result.comparisons:
        return f"Measure it as it is now: {words.command('eval', result.path)}"
    return f"Compare two runs: {words.command('history', result.path, '--compare', *map(str, runs[-2:]))}"
