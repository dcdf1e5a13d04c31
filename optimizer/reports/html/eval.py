"""The page of an `eval`."""

from optimizer.jobs.evaluate import EvalResult
from optimizer.reports.advice import after_eval
from optimizer.reports.html.page import render_page


def render(result: EvalResult) -> str:
    grid = list(zip(*(each.queries for each in result.results), strict=True))
    return render_page("eval.html", result=result, grid=grid, next_step=after_eval(result))
