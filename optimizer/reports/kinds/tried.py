"""The report of `eval --query`: what loaded for each request, and what the agent did instead."""

from collections.abc import Iterator

from optimizer.jobs.trying import TriedOnClient, TriedQuery, TriedResult
from optimizer.reports import words
from optimizer.reports.blocks import Block, Details, Paragraph, Report, Section, Span
from optimizer.reports.setup import where_it_ran


def report(result: TriedResult) -> Report:
    only = None if result.skills[1:] else result.skills[0].name
    subject = only or words.count(len(result.skills), "skill")
    return Report(
        result,
        intro=where_it_ran(result.setup),
        conclusion=[
            Section(f"{subject} on {words.client_line(each.client)}", _requests(each, only)) for each in result.results
        ],
        spent=words.spent_lines(result.spend),
    )


def _requests(tried: TriedOnClient, only: str | None) -> Iterator[Block]:
    yield Paragraph(words.evidence_line(tried.client), "soft")
    for query in tried.queries:
        yield Details(["Request: ", Span(query.query, "strong")], _outcome(query, only, is_agent=tried.client.paid))


def _outcome(query: TriedQuery, only: str | None, *, is_agent: bool) -> Iterator[Block]:
    """An estimate gives every repeat the same answer, so its trials are not counted."""
    known = words.count(query.triggered + query.not_triggered, "trial")
    for name, times in query.loaded.items():
        yield Paragraph(f"{name} loaded in {times} of {known}." if is_agent else f"{name} would load.")
    if query.not_triggered and not query.triggered and (only or not query.loaded):
        subject = f"{only} {'did' if is_agent else 'would'} not load" if only else "No skill loaded"
        yield Paragraph(f"{subject} in {known}." if is_agent else f"{subject if only else 'No skill would load'}.")
    for line in query.instead if is_agent else ():
        yield Paragraph(f"Instead, the agent {'' if line.startswith(('loaded', 'said')) else 'used '}{line}", "soft")
    if query.unknown:
        yield Paragraph(f"Unknown in {words.count(query.unknown, 'trial')}: {'; '.join(query.failures)}", "warn")
