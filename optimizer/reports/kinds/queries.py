"""The report of `queries`: what was read from where, what the audit found, and what changed."""

from collections.abc import Iterator
from pathlib import Path

from optimizer.jobs.queries import Drafted, QueriesResult
from optimizer.reports import words
from optimizer.reports.blocks import Block, DataTable, Limit, Notices, Paragraph, Report, TableColumn
from optimizer.reports.kinds import common


def report(result: QueriesResult) -> Report:
    return Report(
        result,
        intro=_drafts(result.drafted) if result.drafted else (),
        body=_audit(result),
        conclusion=_changes(result),
        spent=words.spent_lines(result.spend),
        next_step=_next_step(result),
    )


def _drafts(drafted: Drafted) -> Iterator[Block]:
    columns = [TableColumn("Drafted query", "prose", 160), TableColumn("Should trigger"), TableColumn("Group")]
    rows = [(query.text, common.yes_or_no(query.should_trigger), query.group) for query in drafted.queries]
    yield DataTable(columns, rows, Limit(terminal=40))
    short = f" of the {drafted.asked} asked for" if len(rows) < drafted.asked else ""
    yield Paragraph(
        f"{drafted.writer} drafted {words.queries(len(rows))}{short}, into {words.short_path(drafted.path)}."
    )


def _audit(result: QueriesResult) -> Iterator[Block]:
    total, positives = len(result.queries), sum(query.should_trigger for query in result.queries)
    groups = words.count(len({query.group for query in result.queries}), "group")
    labels = f"{positives} should trigger and {total - positives} should not"
    yield Paragraph(f"{result.skill.name}: {words.queries(total)} in {groups}; {labels}", "strong")
    if unreviewed := sum(query.unreviewed for query in result.queries):
        yield Paragraph(f"Model-labelled and unreviewed: {unreviewed} of {total}.", "warn")
    if real := sum(query.real for query in result.queries):
        yield Paragraph(f"Real requests: {real} of {total}.")
    yield from common.sources_read(result.sources, detail=False)
    yield Notices(result.findings, evidence=5) if result.findings else Paragraph("The audit found no fault.", "good")


def _changes(result: QueriesResult) -> Iterator[Block]:
    if added := result.added:
        had = f" The set had the other {added.offered - added.added} already." if added.added < added.offered else ""
        said = f"Added {words.queries(added.added)} to {words.short_path(added.path)}.{had}"
        yield Paragraph(said if added.added else "Nothing was added, as the set has all those queries already.")
    if real := result.from_usage:
        yield Notices(real.notices)
        kept = f", into {words.short_path(real.path)}" if real.path else ""
        said = f"Of {words.count(real.offered, 'real request')}, you accepted {real.accepted}{kept}"
        none = "Your conversations have no new request to offer for this skill."
        yield Paragraph(f"{said}, and dropped {real.dropped}." if real.offered else none)
    if done := result.reviewed:
        yield Paragraph(f"Reviewed: {done.accepted} accepted, {done.flipped} relabelled, {done.dropped} dropped.")
    if result.exported:
        yield Paragraph(f"Exported to {words.short_path(result.exported)}.")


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
        draft = words.command("queries", skill, *named, "--draft", "10")
        return f"Add queries with the missing label, or draft some: {draft}"
    if result.from_usage and result.from_usage.accepted:
        return f"Search for a description that serves them: {words.command('optimize', skill, *named)}"
    measure = words.command("eval", skill, *named)
    return f"Fix what matters above, then measure: {measure}" if result.findings else f"Measure it: {measure}"
