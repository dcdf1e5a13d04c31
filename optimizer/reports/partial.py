"""How every report says that its run stopped early."""

from dataclasses import replace
from itertools import chain
from typing import TypeVar

from optimizer.base.documents import Document, Partial, RunDocument
from optimizer.reports import words
from optimizer.reports.blocks import Paragraph, Report, advice

D = TypeVar("D", bound=Document)


def partial_line(partial: Partial) -> str:
    total = partial.finished + partial.unfinished
    planned = words.queries(total) if partial.counts == "queries" else words.count(total, "skill")
    finished = f"This result is partial: the run finished {partial.finished:,} of {planned}."
    return f"{finished} {advice(partial.cause)}".rstrip()


def beside_error(result: D, message: str) -> D:
    """The result to show beside an error. It does not repeat why it stopped, where the error's message says so."""
    if isinstance(result, RunDocument) and result.partial and result.partial.cause in message:
        return result.model_copy(update={"partial": result.partial.model_copy(update={"cause": ""})})
    return result


def marked_if_partial(report: Report) -> Report:
    """The same report, whose title and conclusion say so if its result is partial."""
    result = report.result
    if not isinstance(result, RunDocument) or result.partial is None:
        return report
    conclusion = chain([Paragraph(partial_line(result.partial), "warn")], report.conclusion)
    return replace(report, title=f"Partial result. {report.title}", conclusion=conclusion)
