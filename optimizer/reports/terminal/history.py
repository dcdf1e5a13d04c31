"""A skill's results over time."""

from collections import Counter

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.history import Comparison, HistoryResult, Series
from optimizer.reports import words
from optimizer.reports.terminal.common import print_ending, print_notices, table
from optimizer.trials.triggers import QueryResult

_BARS = "▁▂▃▄▅▆▇█"
_MOST_ROWS = 15
_MOST_BARS = 60
_STYLES = {"broke": "red", "fixed": "green"}


def render(result: HistoryResult, console: Console) -> None:
    for comparison in result.comparisons:
        _print_comparison(comparison, console)
    for series in () if result.comparisons else result.series:
        _print_series(result.skill, series, console)
    print_notices(console, result.notices)
    numbers = sorted(
        {point.number for series in result.series for point in series.points if series.measures == "queries"}
    )
    if not result.series:
        console.print(f"{result.skill} has no stored run yet.")
    if len(numbers) < 2 or result.comparisons:
        next_step = f"Measure it as it is now: {words.command('eval', result.path)}"
    else:
        next_step = f"Compare two runs: {words.command('history', result.path, '--compare', *map(str, numbers[-2:]))}"
    print_ending(console, result, None, next_step)


def _print_series(skill: str, series: Series, console: Console) -> None:
    console.print(f"{skill} on {series.client}, {series.size} {series.measures}", style="bold")
    console.print(words.evidence_line(series.points[-1].client), style="dim")
    rows = table("Run", "When (UTC)", "Job", "Recall", "Precision", "Passed", "Tokens", "Time", "Changed")
    for point in series.points[-_MOST_ROWS:]:
        rows.add_row(
            str(point.number),
            words.moment(point.created),
            point.kind,
            words.percent(point.recall),
            words.percent(point.precision),
            words.percent(point.pass_rate) + (f" +{point.unknown} unknown" if point.unknown else ""),
            f"{point.tokens:,}" if point.tokens else "n/a",
            f"{point.seconds:g} s",
            Text(", ".join(point.changes), "yellow"),
        )
    console.print(rows)
    for name in ("recall", "precision", "pass_rate") if len(series.points) > 1 else ():
        values = [getattr(point, name) for point in series.points[-_MOST_BARS:]]
        bars = "".join(" " if value is None else _BARS[round(value * (len(_BARS) - 1))] for value in values)
        if bars.strip():
            console.print(f"{name.replace('_', ' ').capitalize():10} {bars}")
    console.print()


def _print_comparison(comparison: Comparison, console: Console) -> None:
    before, after = comparison.before, comparison.after
    console.print(
        f"Run {before.number} on {before.client.label} → run {after.number} on {after.client.label}", style="bold"
    )
    for line in dict.fromkeys(words.evidence_line(point.client) for point in (before, after)):
        console.print(line, style="dim")
    console.print(f"Changed: {', '.join(comparison.changes) or 'nothing that is recorded'}.")
    rows = table("Query", "Change", "Before", "After")
    for each in comparison.queries:
        if each.change != "same":
            change = Text(each.change, _STYLES.get(each.change, ""))
            rows.add_row(clip(each.query, 70), change, _cell(each.before), _cell(each.after))
    if rows.row_count:
        console.print(rows)
    counts = Counter(each.change for each in comparison.queries)
    console.print(", ".join(f"{number} {change}" for change, number in counts.items()) + ".\n")


def _cell(query: QueryResult | None) -> str:
    return f"{words.tally(query)} {words.outcome_word(query)}" if query else ""
