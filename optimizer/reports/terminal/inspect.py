"""The summary of an `inspect`."""

from rich.console import Console
from rich.text import Text

from optimizer.jobs.inspect import Inspection, InspectResult
from optimizer.reports import words
from optimizer.reports.terminal.common import print_notices

_STATUSES = {
    "full": ("shown in full", "green"),
    "truncated": ("cut short", "yellow"),
    "name_only": ("listed by name only", "red"),
    "absent": ("not listed", "red"),
}


def render(result: InspectResult, console: Console) -> None:
    size = words.count(len(result.skill.description), "character")
    console.print(f"{result.skill.name}: {size}, with {words.count(result.neighbours, 'neighbour')}", style="bold")
    printed: dict[str, str] = {}
    for each in result.results:
        console.print()
        console.print(Text.assemble((f"{words.client_line(each.info)}: ", "bold"), _STATUSES[each.status]))
        if each.shown:
            first = printed.setdefault(each.shown, each.client)
            _line(console, "Shown", each.shown if first == each.client else f"The same text as {first}.")
        _print_details(console, each)
    for missed in result.unchecked:
        console.print()
        console.print(Text.assemble((f"{missed.client}: ", "bold"), ("not checked", "yellow")))
        _line(console, "Cause", missed.message)
        _line(console, "Cure", missed.next_step)
    if result.notices:
        console.print()
        print_notices(console, result.notices)
    console.print()
    console.print(Text.assemble(("Next: ", "bold"), _next_step(result)))


def _print_details(console: Console, each: Inspection) -> None:
    listing = each.listing
    bare = f", {listing.name_only:,} of them by name only" if listing.name_only else ""
    _line(
        console, "Listing", f"{words.count(listing.skills, 'skill')} in {words.count(listing.chars, 'character')}{bare}"
    )
    if each.cause:
        _line(console, "Cause", each.cause)
        _line(console, "Cure", each.cure)
    for copy in each.shadowed_by:
        text = "the same description for now" if copy.same_description else "another description"
        _line(console, "Warning", f"In daily use the copy at {copy.path} loads, not this one. It has {text}.", "yellow")


def _line(console: Console, title: str, text: str, style: str = "dim") -> None:
    console.print(Text.assemble((f"  {title:9}", style), text.replace("\n", "\n" + " " * 11)))


def _next_step(result: InspectResult) -> str:
    if any(each.status != "full" for each in result.results):
        return "Try the cure, and inspect again. No wording helps where the model does not see it."
    if any(each.shadowed_by for each in result.results):
        return "Remove the other copy, or replace it with a link to this one, so that your edits take effect."
    return f"Measure when it loads: {words.command('eval', result.skill.path, '--client', result.results[0].client)}"
