"""The report of `history`: a skill's scores over time, or two of its runs side by side."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from optimizer.jobs.history import HistoryPoint, HistoryResult, QueryChange, RunComparison, Series
from optimizer.jobs.stored_scores import Aside, Staleness
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Details,
    Inline,
    Items,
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
_ASIDES: Mapping[Aside, str] = {
    "tried": "a description that was only tried",
    "unapplied": "a revision that is not applied",
    "sample": "a sample of the queries",
    "other_set": "not the skill's own {measures}",
    "stopped": "stopped part-way",
}


def report(result: HistoryResult) -> Report:
    legend = "Each client and each set of queries has its own chart. A dashed line marks a change."
    return Report(
        result,
        title=f"{result.skill}: history",
        intro=[Paragraph(legend, "soft", detail=True)],
        conclusion=[*map(_latest, result.latest), Notices(result.notices)],
        body=_body(result),
        next_step=_next_step(result),
    )


def figures(recall: float | None, precision: float | None) -> dict[str, str]:
    return {"recall": words.percent(recall), "precision": words.percent(precision)}


def pass_figure(pass_rate: float | None) -> dict[str, str]:
    return {"of assertions pass": words.percent(pass_rate)}


def changed_since(stale: Sequence[Staleness]) -> str:
    """Why a score is out of date, in a few words. Empty where it is not."""
    return " and ".join("skill" if each == "body" else each for each in stale) + " changed since" if stale else ""


def _latest(point: HistoryPoint) -> Paragraph:
    shown = figures(point.recall, point.precision) if point.measures == "queries" else pass_figure(point.pass_rate)
    scores = ", ".join(f"{value} {name}" for name, value in shown.items())
    stale: Inline = [" It is out of date: ", Span(changed_since(point.stale), "warn"), "."] if point.stale else ""
    return Paragraph([f"Latest on {point.client.label}, from run {point.number}: {scores}.", stale])


def _body(result: HistoryResult) -> Iterator[Block]:
    for comparison in result.comparisons:
        before, after = (f"{each.number} on {each.client.label}" for each in (comparison.before, comparison.after))
        yield Section(f"Run {before} → run {after}", _comparison(comparison))
    for title, blocks in history_parts(result, {}, costs=True):
        yield Section(title, blocks, detail=bool(result.comparisons))
    if not result.series:
        yield Paragraph(f"{result.skill} has no {'score of its own' if result.others else 'stored run'} yet.")


def history_parts(
    result: HistoryResult, links: Mapping[Path, str], *, costs: bool = False
) -> Iterator[tuple[str, Iterable[Block]]]:
    """Each part with its title, for a report and the app alike. `links` leads from a run's folder to its page."""
    for series in result.series:
        size = words.queries(series.size) if series.measures == "queries" else words.count(series.size, "case")
        yield f"On {series.client}, {size}", _series(series, _cost_charts(series.points) if costs else (), links)
    if steps := list(_steps(result)):
        yield "What changed", [Items(steps, Limit(terminal=3, page=50), fold_after=3)]
    if result.others:
        yield "Runs that do not count as the skill's score", [_other_runs(result.others, links)]


def _steps(result: HistoryResult) -> Iterator[Block]:
    """Each change of the description, and each run in which queries flipped, the newest first."""
    points = sorted((each for series in result.series for each in series.points), key=lambda each: -each.number)
    texts = {point.number: point.description for point in points}
    if points and result.description not in ("", *(point.description for point in result.latest)):
        yield Details(
            f"Since run {points[0].number}, not measured", [_diff(points[0].description, result.description)], open=True
        )
    for point in points:
        blocks: list[Block] = []
        if point.since and "description" in point.changes:
            blocks.append(_diff(texts[point.since], point.description))
        if point.flipped:
            blocks.append(_query_table(point.flipped, Limit(terminal=10)))
        if blocks:
            changed = f"changed {', '.join(point.changes)}" if point.changes else "nothing that is recorded changed"
            yield Details(
                f"Run {point.since} → run {point.number} on {point.client.label}: {changed}", blocks, open=True
            )


def _diff(before: str, after: str) -> Paragraph:
    """A terminal may have no colour, so there the changes have the brackets of `git diff --word-diff`."""
    marks = {"del": "[-{}-]", "ins": "{{+{}+}}"}
    return Paragraph(
        [
            text
            if change == "same"
            else Span(text, change, marks[change].format(text.rstrip()) + " " * text.endswith(" "))
            for change, text in common.word_diff(before, after)
        ]
    )


def _other_runs(points: Sequence[HistoryPoint], links: Mapping[Path, str]) -> DataTable:
    rows = [
        [
            *_run_row(point, links)[:6],
            f"{point.client.label}: {_ASIDES[point.aside].format(measures=point.measures)}",
        ]
        for point in reversed(points)
        if point.aside
    ]
    columns = [*(TableColumn(title, "number") for title in _RUN_COLUMNS[:6]), TableColumn("Why not", "prose")]
    return DataTable(columns, rows, Limit(terminal=15))


def _comparison(comparison: RunComparison) -> Iterator[Block]:
    for line in dict.fromkeys(words.evidence_line(each.client) for each in (comparison.before, comparison.after)):
        yield Paragraph(line, "soft")
    yield Paragraph(f"Changed: {', '.join(comparison.changes) or 'nothing that is recorded'}.")
    if "description" in comparison.changes:
        yield _diff(comparison.before.description, comparison.after.description)
    counts = Counter(each.change for each in comparison.queries)
    yield Paragraph(f"Queries: {', '.join(f'{number} {change}' for change, number in counts.items())}.")
    if changed := [each for each in comparison.queries if each.change != "same"]:
        yield _query_table(changed)
    if same := [each for each in comparison.queries if each.change == "same"]:
        yield Details(f"{words.queries(len(same))} with the same outcome", [_query_table(same)], detail=True)


def _query_table(queries: Sequence[QueryChange], limit: Limit | None = None) -> DataTable:
    rows = [
        (
            common.query_text(each.query, each.history),
            "" if each.change == "same" else Span(each.change, _TONES.get(each.change, "warn")),
            *(common.outcome(query) if query else "" for query in (each.before, each.after)),
        )
        for each in queries
    ]
    columns = [TableColumn("Query", "prose", 70), *(TableColumn(t, "number") for t in ("Change", "Before", "After"))]
    return DataTable(columns, rows, limit or Limit())


def _series(series: Series, more_charts: Iterable[Block], links: Mapping[Path, str]) -> Iterator[Block]:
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
    rows = [_run_row(point, links) for point in reversed(points)]
    yield DataTable(columns, rows, Limit(terminal=15))


def _run_row(point: HistoryPoint, links: Mapping[Path, str]) -> list[Inline]:
    unknown = Span(f"{point.unknown} unknown", "warn", f"({point.unknown} unknown)")
    return [
        str(point.number),
        Span(words.moment(point.created), link=links.get(point.run_dir, "")),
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
    if len(runs) < 2 or result.comparisons or all(point.stale for point in result.latest):
        return f"Measure it as it is now: {words.command('eval', result.path)}"
    return f"Compare two runs: {words.command('history', result.path, '--compare', *map(str, runs[-2:]))}"
