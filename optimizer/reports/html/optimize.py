"""The page of an `optimize`."""

from dataclasses import dataclass

from optimizer.jobs.optimize import ClientComparison, OptimizeResult
from optimizer.reports import verdicts
from optimizer.reports.html.chart import line_chart
from optimizer.reports.html.page import render_page
from optimizer.trials.triggers import QueryResult


@dataclass(frozen=True)
class _Row:
    side: str
    before: QueryResult
    after: QueryResult | None


def render(result: OptimizeResult) -> str:
    candidates = result.candidates
    series = {
        "Train": [each.train_score for each in candidates],
        "Held-out": [each.held_out_score for each in candidates],
        "Train, at most": [each.train_at_most if each.train_score is None else None for each in candidates],
        "Held-out, at most": [each.held_out_at_most if each.held_out_score is None else None for each in candidates],
    }
    chart = line_chart(
        ["1 (original)", *map(str, range(2, len(candidates) + 1))],
        {name: values for name, values in series.items() if any(value is not None for value in values)},
        marks={number: "The winner" for number, each in enumerate(candidates) if each.status == "winner"},
    )
    held_out = set(result.split.held_out)
    rows = [_rows(each, held_out) for each in result.results]
    return render_page("optimize.html", result=result, verdicts=verdicts, chart=chart, rows=rows)


def _rows(comparison: ClientComparison, held_out: set[str]) -> list[_Row]:
    """What still fails comes first, then what was mended."""
    after = {query.query: query for query in comparison.after.queries} if comparison.after else {}
    rows = [
        _Row("held-out" if query.query in held_out else "train", query, after.get(query.query))
        for query in comparison.before.queries
    ]
    return sorted(rows, key=lambda row: (bool((row.after or row.before).passed), bool(row.before.passed), row.side))
