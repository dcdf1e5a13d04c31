"""The report of `eval`: how often a description loads its skill."""

from collections.abc import Iterator, Sequence

from optimizer.jobs.evaluate import ClientResult, EvalResult, Gate
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Inline,
    Items,
    Limit,
    Notices,
    Paragraph,
    Report,
    Section,
    SideBySide,
    Span,
    TableCell,
    TableColumn,
    advice,
)
from optimizer.reports.kinds import common
from optimizer.reports.setup import query_flags, setup_flags, where_it_ran
from optimizer.trials.triggers import ONE_STEP_CLIENTS, QueryResult

_CLIP = 70


def report(result: EvalResult) -> Report:
    return Report(
        result,
        title=f"{result.skill.name}: when it loads",
        intro=[
            Paragraph(result.skill.description, detail=True),
            Paragraph(_method(result), "soft", detail=True),
            *where_it_ran(result.setup),
            Items(list(map(_gate, result.gates)), detail=True),
        ],
        conclusion=_conclusion(result),
        body=[Section("Queries", _queries(result)), *common.sources_read(result.sources, detail=True)],
        spent=words.spent_lines(result.spend),
        next_step=_next_step(result),
    )


def headline(result: EvalResult) -> str:
    """The counts are those of the client on which the skill did worst."""
    return f"It {common.errors(max(result.results, key=lambda each: each.confusion.fn + each.confusion.fp))}."


def _method(result: EvalResult) -> str:
    up_to = "up to " if result.schedule == "lean" or result.partial else ""
    return (
        f"{words.queries(len(result.results[0].queries))}, {up_to}{words.count(result.runs, 'run')} each, "
        f"{words.count(len(result.neighbours), 'neighbour')}. A query triggers when at least "
        f"{words.percent(result.threshold)} of its trials load the skill{_window(result)}."
    )


def _window(result: EvalResult) -> str:
    if all(each.client.name in ONE_STEP_CLIENTS for each in result.results):
        return ""
    if result.working_turns:
        return f" within {words.count(result.window, 'working turn')}, and before the agent tries to change a file"
    return f" within {words.count(result.window, 'turn')}"


def _gate(gate: Gate) -> Block:
    if gate.passed:
        tag = Span("Gate passed", "good", "Gate passed:")
    elif gate.is_undecided:
        tag = Span("Gate undecided", "warn", "Gate UNDECIDED:")
    else:
        tag = Span("Gate failed", "bad", "Gate FAILED:")
    found = f"{gate.score} on {gate.client} is {words.percent(gate.value)}"
    line = f" {found}, and must be at least {words.percent(gate.minimum)}."
    if gate.at_worst not in (None, gate.value):
        line += f" If every query with no known outcome went wrong, it would be {words.percent(gate.at_worst)}."
    return Paragraph([tag, line])


def _conclusion(result: EvalResult) -> Iterator[Block]:
    if result.partial:
        yield Paragraph("The scores cover each query that has had a trial, with the trials that it has so far.", "soft")
    for each in result.results:
        yield Section(f"{result.skill.name} on {words.client_line(each.client)}", _scores(each))
    if result.notices:
        yield Section("Notices", [Notices(result.notices)])
    yield Notices(result.diagnosis, brief=True)
    yield Items(list(map(_gate, result.gates)), brief=True)


def _scores(measured: ClientResult) -> Iterator[Block]:
    yield Paragraph(words.evidence_line(measured.client), "soft")
    if measured.error:
        yield Paragraph(f"Not measured in full: {advice(measured.error)}", "bad")
    yield SideBySide([common.confusion(measured), [common.score_table(measured)]])
    yield Notices(measured.diagnosis, detail=True)


def _queries(result: EvalResult) -> Iterator[Block]:
    """Failures come first. One client gets a column for its evidence, and several get a column each."""
    by_query = zip(*(each.queries for each in result.results), strict=True)
    rows = sorted(by_query, key=lambda row: all(query.passed for query in row))
    columns = [TableColumn("Query", "prose", _CLIP), TableColumn("Should trigger")]
    if len(result.results) == 1:
        is_offline = not result.results[0].client.has_model
        columns += [TableColumn("Triggered", "number"), TableColumn("Evidence", "prose", _CLIP, detail=is_offline)]
    else:
        columns += [TableColumn(each.client.label, "prose") for each in result.results]
    legend = "The evidence is how the skill was seen to load, or what the agent did instead."
    if all(each.client.evidence == "local" for each in result.results):
        legend = "The evidence is the model's probability that the query calls for this skill."
    yield Paragraph(legend, "soft", detail=True)
    yield DataTable(columns, [_row(row) for row in rows], Limit(terminal=40))
    if result.schedule == "lean":
        yield Paragraph("Repeats stopped once a vote was decided, so the counts are votes and not rates.", "soft")


def _row(by_client: Sequence[QueryResult]) -> list[Inline | TableCell]:
    query = by_client[0]
    text = common.query_text(query.query, query.history, unreviewed=query.unreviewed)
    subject = text, common.yes_or_no(query.should_trigger)
    if len(by_client) > 1:
        return [*subject, *map(common.outcome_with_evidence, by_client)]
    evidence = words.evidence_of(query)
    return [*subject, common.outcome(query), Span("\n".join(evidence), "soft", brief="; ".join(evidence))]


def _next_step(result: EvalResult) -> str:
    skill = result.skill.path, *query_flags(result.selection), *setup_flags(result.setup)
    if result.partial:
        return "Run the same command again to measure the rest. Finished trials are not paid for again."
    if any(each.error or each.confusion.unknown for each in result.results):
        return "Run the same command again to measure what is unknown. Only those trials are paid for."
    if not any(each.client.paid for each in result.results):
        return f"Measure it on a real agent: {words.command('eval', *skill, '--client', 'claude-code')}"
    if cure := common.cure_before_a_search(result.diagnosis):
        return cure
    if any(notice.code in common.REWORDING_HELPS for notice in result.diagnosis):
        return f"Search for a better description: {words.command(*skill)}"
    if result.diagnosis:
        return result.diagnosis[0].next_step
    return f"Every query passed. Guard that in CI: {words.command('check', *skill, '--update-baseline')}"
