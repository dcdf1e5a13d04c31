"""How every report says that its run stopped early."""

from dataclasses import replace
from itertools import chain

from optimizer.base.documents import Partial, RunDocument
from optimizer.reports import words
from optimizer.reports.blocks import Paragraph, Report, advice


def partial_line(partial: Partial) -> str:
    total = partial.finished + partial.unfinished
    planned = words.queries(total) if partial.counts == "queries" else words.count(total, "skill")
    return f"This result is partial: the run finished {partial.finished:,} of {planned}. {advice(partial.cause)}"


def marked_if_partial(report: Report) -> Report:
    """The same report, whose title and conclusion say so if its result is partial."""
    result = report.result
    if not isinstance(result, RunDocument) or result.partial is None:
        return report
    conclusion = chain([Paragraph(partial_line(result.partial), "warn")], report.conclusion)
    return replace(report, title=f"Partial result. {report.title}", conclusion=conclusion)
