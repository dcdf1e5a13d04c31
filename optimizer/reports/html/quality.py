"""The page of a `quality` run."""

from optimizer.jobs.quality.results import QualityResult
from optimizer.reports import quality_words
from optimizer.reports.html.page import render_page


def render(result: QualityResult) -> str:
    earlier = {case.name: case for case in result.previous.cases} if result.previous else {}
    return render_page("quality.html", result=result, wording=quality_words, earlier=earlier)
