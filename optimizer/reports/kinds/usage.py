"""The report of `usage`: how often each skill loaded, what it missed, and what the unused ones cost."""

from collections.abc import Iterator, Sequence

from optimizer.base.text import clip
from optimizer.jobs.usage.results import CALLED_NEXT, SHOWN_WORDS, Miss, Period, SkillUsage, UsageResult, local_time
from optimizer.reports import words
from optimizer.reports.blocks import Block, DataTable, Notices, Paragraph, Report, Section, Span, TableColumn

_UNREAD = {
    "torn_line": ("torn line", ""),
    "unknown_record": ("unknown record", ""),
    "unreadable_store": ("store that is in use or unreadable", "stores that are in use or unreadable"),
}
_MISSES_AMONG_MANY = 2
_MOST_SECTIONS = 8
_MOST_NAMES = 30


def report(result: UsageResult) -> Report:
    missing = [row for row in result.skills if row.misses]
    missing.sort(key=lambda row: list(row.miss_counts.values()), reverse=True)
    changed = [row for row in result.skills if row.periods]
    return Report(
        result,
        intro=[Paragraph(_totals(result), "strong"), *_counts(result)],
        body=[
            *(Section(f"Misses of {row.name}", _misses(row, result)) for row in missing[:_MOST_SECTIONS]),
            *(Section(f"{row.name}, before and after each change", _periods(row.periods)) for row in changed),
            Notices(result.notices),
        ],
        conclusion=[Paragraph(line) for line in _remarks(result)],
        next_step=_next_step(missing[0]) if missing else "",
    )


def _totals(result: UsageResult) -> str:
    each = ", ".join(f"{client} {count:,}" for client, count in result.conversations.items() if count)
    where = words.count(sum(result.conversations.values()), "conversation") + (f" ({each})" if each else "")
    since = f", from {local_time(result.first_request)[:10]} on" if result.first_request else ""
    return f"{words.count(result.requests, 'request')} in {where}{since}."


def _counts(result: UsageResult) -> Iterator[Block]:
    titles = "By the agent", "By hand", "Misses", "Suspected", "Tokens"
    columns = [TableColumn("Skill"), *(TableColumn(title, "number") for title in titles), TableColumn("Last used")]
    rows = [
        (
            row.name,
            *(f"{n:,}" for n in (row.automatic, row.explicit, *row.miss_counts.values(), row.listing_tokens)),
            local_time(row.last_used) if row.last_used else "never",
        )
        for row in result.skills
        if row.last_used or any(row.miss_counts.values()) or len(result.skills) == 1
    ]
    if rows:
        yield DataTable(columns, rows)
        yield Paragraph("Tokens are what the skill's entry adds to every conversation, estimated by length.", "soft")


def _misses(row: SkillUsage, result: UsageResult) -> Iterator[Block]:
    shown = row.misses if len(result.skills) == 1 else row.misses[:_MISSES_AMONG_MANY]
    if row.manual_only:
        yield Paragraph("  Its frontmatter keeps it from the model, so it loads only by hand.", "warn")
    for miss in shown:
        yield Paragraph(["  ", Span(f'"{clip(miss.query, 200)}"', "strong")])
        yield Paragraph(f"    {_evidence(miss, result.estimate)}")
        if miss.shown:
            yield Paragraph(f"    {SHOWN_WORDS[miss.shown]}", "soft" if miss.shown == "full" else "warn")
    if left_out := sum(row.miss_counts.values()) - len(shown):
        how = words.command("usage", row.name, "--misses", str(left_out + len(shown)))
        yield Paragraph(f"  and {left_out:,} more. For all of them: {how}", "soft")


def _evidence(miss: Miss, estimate: str) -> str:
    when = f"{local_time(miss.time)} on {miss.client}"
    if miss.score is None:
        return f"{when}. {CALLED_NEXT}"
    return f"{when}. Only a suspicion: nothing loaded, and the {estimate} gives it {miss.score:.2f}."


def _periods(periods: Sequence[Period]) -> Iterator[Block]:
    titles = "Requests", "By the agent", "Per 100 requests", "By hand", "Agent's share"
    rows = [
        (
            f"{each.change} {local_time(each.start)}" if each.start else "before",
            f"{each.requests:,}",
            f"{each.automatic:,}",
            f"{100 * each.automatic / each.requests:.1f}" if each.requests else "n/a",
            f"{each.explicit:,}",
            words.percent(each.automatic / loads if (loads := each.automatic + each.explicit) else None),
        )
        for each in periods
    ]
    yield DataTable([TableColumn("Description"), *(TableColumn(title, "number") for title in titles)], rows)
    yield Paragraph("This is no proof: your work, the model and your other skills changed too.", "soft")


def _remarks(result: UsageResult) -> Iterator[str]:
    read = {client for client, count in result.conversations.items() if count}
    unused = [row for row in result.skills if not row.last_used] if read else []
    # A skill has had no chance where none of the clients that have it held a conversation.
    untried = [row for row in unused if row.clients and read.isdisjoint(row.clients)]
    if never := sorted((row for row in unused if row not in untried), key=lambda row: -row.listing_tokens):
        cost = words.count(sum(row.listing_tokens for row in never), "token")
        names = words.some([row.name for row in never], _MOST_NAMES)
        yield f"Never used in these conversations, at about {cost} in each: {names}."
    if untried:
        yield f"Installed only for clients with no conversation here: {words.some([row.name for row in untried])}."
    if others := [f"{name} ({count:,})" for name, count in result.other_skills.items()]:
        yield f"Also loaded, and built in or not installed here: {words.some(others)}."
    if unread := [words.count(count, *_UNREAD[kind]) for kind, count in result.unread.items()]:
        yield f"Passed over: {', '.join(unread)}."


def _next_step(worst: SkillUsage) -> str:
    strongest = worst.misses[0]
    if strongest.shown in ("absent", "name_only") and not worst.manual_only:
        inspect = words.command("inspect", worst.path, "--installed", "--client", strongest.client)
        return f"No wording helps while the description is not shown. See whether it is now: {inspect}"
    return f"Turn the misses into test queries: {words.command('queries', worst.path, '--from-usage')}"
