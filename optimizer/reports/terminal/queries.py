"""The summary of `queries`: what was read from where, what changed, and the audit."""

from pathlib import Path

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.queries import Drafted, QueriesResult
from optimizer.queries.model import Source
from optimizer.reports import words
from optimizer.reports.terminal.common import print_notices, table

_MOST_DRAFTS = 40
_MOST_EVIDENCE = 5


def render(result: QueriesResult, console: Console) -> None:
    if result.drafted:
        _print_drafts(result.drafted, console)
    _print_totals(result, console)
    for source in result.sources:
        _print_source(source, console)
    console.print()
    for finding in result.findings:
        print_notices(console, [finding])
        for evidence in finding.evidence[:_MOST_EVIDENCE]:
            console.print(f"  - {clip(evidence, 160)}")
        if (more := len(finding.evidence) - _MOST_EVIDENCE) > 0:
            console.print(f"  and {more} more, in --json", style="dim")
    if not result.findings:
        console.print("The audit found nothing amiss.", style="green")
    console.print()
    if done := result.reviewed:
        console.print(f"Reviewed: {done.accepted} accepted, {done.flipped} relabelled, {done.dropped} dropped.")
    if result.exported:
        console.print(f"Exported to {words.short_path(result.exported)}.")
    if result.spend and result.spend.writer_calls:
        console.print(f"Spent: {words.spend_line(result.spend)}.")
    console.print(Text.assemble(("Next: ", "bold"), _next_step(result)))


def _print_drafts(drafted: Drafted, console: Console) -> None:
    grid = table("Drafted query", "Should", "Group")
    for query in drafted.queries[:_MOST_DRAFTS]:
        grid.add_row(clip(query.text, 160), "yes" if query.should_trigger else "no", query.group)
    console.print(grid)
    made = words.count(len(drafted.queries), "query", "queries")
    short = f" of the {drafted.asked} asked for" if len(drafted.queries) < drafted.asked else ""
    console.print(f"\n{drafted.writer} drafted {made}{short}, into {words.short_path(drafted.path)}.\n")


def _print_totals(result: QueriesResult, console: Console) -> None:
    total, positives = len(result.queries), sum(query.should_trigger for query in result.queries)
    groups = words.count(len({query.group for query in result.queries}), "group")
    console.print(
        f"{result.skill.name}: {words.count(total, 'query', 'queries')} in {groups}; "
        f"{positives} should trigger and {total - positives} should not",
        style="bold",
    )
    if unreviewed := sum(query.unreviewed for query in result.queries):
        console.print(f"Model-labelled and unreviewed: {unreviewed} of {total}.", style="yellow")


def _print_source(source: Source, console: Console) -> None:
    counts = f"{source.positives} should, {source.negatives} should not"
    console.print(f"Read {words.short_path(source.path)} ({source.shape}): {counts}")
    for skipped in source.skipped:
        console.print(f"  Skipped {skipped.row}: {clip(skipped.reason, 160)}", style="yellow")


def _next_step(result: QueriesResult) -> str:
    skill = result.skill.path
    named: list[str | Path] = [word for file in result.named_files for word in ("--queries", file)]
    review = words.command("queries", skill, *named, "--review")
    unreviewed = any(query.unreviewed for query in result.queries)
    if result.drafted and result.drafted.for_confirm:
        confirm = words.command("optimize", skill, "--confirm", result.drafted.path)
        return f"Check the labels with `{review}`, then run `{confirm}`." if unreviewed else f"Run `{confirm}`."
    if unreviewed:
        return f"Check the model's labels: {review}"
    if len({query.should_trigger for query in result.queries}) < 2:
        return f"Add the missing label, or draft it: {words.command('queries', skill, *named, '--draft', '10')}"
    measure = words.command("eval", skill, *named)
    return f"Mend what matters above, then measure: {measure}" if result.findings else f"Measure it: {measure}"
