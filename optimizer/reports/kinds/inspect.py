"""The report of `inspect`: the description as each client's model gets it."""

from collections.abc import Iterator

from optimizer.jobs.inspect import Inspection, InspectResult
from optimizer.reports import words
from optimizer.reports.blocks import Block, Details, Notices, Paragraph, Report, Section, Span
from optimizer.reports.setup import setup_flags, where_it_ran

_STATUSES = {
    "full": Span("shown in full", "good"),
    "truncated": Span("cut short", "warn"),
    "name_only": Span("listed by name only", "bad"),
    "absent": Span("not listed", "bad"),
}


def report(result: InspectResult) -> Report:
    size, neighbours = words.count(len(result.skill.description), "character"), result.neighbours
    return Report(
        result,
        intro=[
            Paragraph(f"{result.skill.name}: {size}, with {words.count(neighbours, 'neighbour')}", "strong"),
            *where_it_ran(result.setup),
        ],
        body=_clients(result),
        conclusion=[Notices(result.notices)],
        next_step=_next_step(result),
    )


def _clients(result: InspectResult) -> Iterator[Block]:
    first_to_show: dict[str, str] = {}
    for each in result.results:
        first = first_to_show.setdefault(each.shown, each.client)
        shown = f"The same text as {first}." if each.shown and first != each.client else each.shown
        yield _client(words.client_line(each.info), _STATUSES[each.status], list(_facts(each, shown)))
    for missed in result.unchecked:
        facts = [("Cause", missed.message), ("Cure", missed.next_step)]
        yield _client(missed.client, Span("not checked", "warn"), facts)


def _client(name: str, status: Span, facts: list[tuple[str, str]]) -> Block:
    lines = [Paragraph([Span(f"{title:9}", "warn" if title == "Warning" else "soft"), text]) for title, text in facts]
    return Section("", [Details([Span(f"{name}: ", "strong"), status], lines, open=True)])


def _facts(inspection: Inspection, shown: str) -> Iterator[tuple[str, str]]:
    if shown:
        yield "Shown", shown
    listing = inspection.listing
    bare = f", {listing.name_only:,} of them by name only" if listing.name_only else ""
    yield "Listing", f"{words.count(listing.skills, 'skill')} in {words.count(listing.chars, 'character')}{bare}"
    if inspection.cause:
        yield "Cause", inspection.cause
        yield "Cure", inspection.cure
    for copy in inspection.shadowed_by:
        text = "the same description for now" if copy.same_description else "another description"
        yield "Warning", f"In daily use the copy at {copy.path} loads, not this one. It has {text}."


def _next_step(result: InspectResult) -> str:
    if any(each.status != "full" for each in result.results):
        return "Try the cure, and inspect again. No wording helps where the model does not see it."
    if any(each.shadowed_by for each in result.results):
        return "Remove the other copy, or replace it with a link to this one, so that your edits take effect."
    flags = *setup_flags(result.setup), "--client", result.results[0].client
    return f"Measure when it loads: {words.command('eval', result.skill.path, *flags)}"
