"""The page of a `history`."""

from optimizer.jobs.history import HistoryResult, Series
from optimizer.reports.html.chart import Chart, line_chart
from optimizer.reports.html.page import render_page


def render(result: HistoryResult) -> str:
    return render_page("history.html", result=result, charts=_charts)


def _charts(series: Series) -> dict[str, Chart]:
    points = series.points
    labels = [f"run {point.number}" for point in points]
    marks = {index: f"Changed: {', '.join(point.changes)}" for index, point in enumerate(points) if point.changes}
    scores = {
        "Recall": [point.recall for point in points],
        "Precision": [point.precision for point in points],
        "Pass rate": [point.pass_rate for point in points],
    }
    measured = {name: values for name, values in scores.items() if any(value is not None for value in values)}
    charts = {"Scores": line_chart(labels, measured, marks=marks)}
    costs: dict[str, list[float | None]] = {
        "Tokens paid for": [point.tokens for point in points],
        "Seconds": [point.seconds for point in points],
    }
    for name, values in costs.items():
        if highest := max(value or 0 for value in values):
            charts[name] = line_chart(labels, {name: values}, marks=marks, highest=highest, word=_rounded)
    return charts


def _rounded(value: float) -> str:
    return f"{value / 1000:.3g}k" if 1000 <= value < 1e6 else f"{value / 1e6:.3g}M" if value >= 1e6 else f"{value:.3g}"
