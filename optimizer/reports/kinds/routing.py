"""The part of a catalog's report that shows where a client sent each query, with its heat map."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from optimizer.base.text import clip
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.catalog.results import RoutedQuery, Routing, RoutingChange, SkillRouting
from optimizer.queries.model import NO_SKILL
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Details,
    Heading,
    HeatGrid,
    HeatSquare,
    Inline,
    Items,
    Limit,
    Paragraph,
    Section,
    SideBySide,
    Span,
    TableColumn,
    Tone,
)
from optimizer.reports.kinds import common

MOST_LABELS = 24
_OTHERS = "(other skills)"
_MOST_QUERIES = 50
_GROUPS = Limit(terminal=10, page=20)


@dataclass(frozen=True)
class HeatMap:
    """A routing matrix, cut down to what a page can show, with the queries behind each cell."""

    columns: list[str]
    rows: dict[str, list[list[RoutedQuery]]]
    left_out: int
    """Skills with queries that have no row."""


def section(routing: Routing, *, find: str = "", most_queries: int | None = _MOST_QUERIES) -> Section:
    """One client's routing, in a report and in the app alike.

    With `find`, it has only a heat map: of the skills whose name holds that text, and those that lose queries to them.
    """
    blocks = _found(routing, find, most_queries) if find else _routing(routing, most_queries)
    evidence = Paragraph(words.evidence_line(routing.client), "soft")
    return Section(f"Routing on {words.client_line(routing.client)}", [evidence, *blocks])


def summary_line(routing: Routing) -> str:
    known = [query for query in routing.queries if query.passed is not None]
    parts = [
        f"{sum(bool(query.passed) for query in known):,} of {words.queries(len(known))} routed rightly",
        f"{sum(len(each.queries) for each in routing.takes):,} taken by another skill",
        words.count(sum(len(each.queries) for each in routing.double_loads), "double load"),
    ]
    if routing.unknown:
        parts.append(f"{routing.unknown:,} unknown and not scored")
    if routing.untried:
        parts.append(f"{routing.untried:,} not run")
    return ", ".join(parts) + "."


def comparison_line(comparison: RoutingChange) -> str:
    return f"{comparison.after.where}, it {words.fixes_and_breaks(len(comparison.mended), len(comparison.broke))}."


def before_and_after(comparisons: Sequence[RoutingChange]) -> Iterator[Block]:
    """Each client's heat map on both sides of a change, and the queries that the change breaks and fixes."""
    for each in comparisons:
        if len(comparisons) > 1:
            yield Heading(each.after.client.label, detail=True)
        sides = {"Before": each.before, "After": each.after}
        columns = ([Heading(name), Paragraph(summary_line(side), "soft"), *_map(side)] for name, side in sides.items())
        yield SideBySide(columns, detail=True)
        broken, fixed = _both_sides(each, each.broke), _both_sides(each, each.mended)
        lines = [
            Paragraph(f"It breaks: {clip(old.caption, 70)}  ({_loaded(old)} → {_loaded(new)})") for old, new in broken
        ]
        yield Items(lines, Limit(terminal=10), bullets=True, brief=True)
        client = each.after.client
        for title, pairs in (("It breaks", broken), ("It fixes", fixed)):
            if pairs:
                rows = [(old.caption, _expected(new), _loads(old, client), _loads(new, client)) for old, new in pairs]
                titles = [TableColumn("Query", "prose"), *map(TableColumn, ("Expected", "Before", "After"))]
                yield Heading(title, detail=True)
                yield DataTable(titles, rows, Limit(page=_MOST_QUERIES), detail=True)


def heat_map(routing: Routing) -> HeatMap:
    """A large matrix keeps the skills of the fullest wrong cells. What they lose to any other goes in one column."""
    cells: dict[tuple[str, str], list[RoutedQuery]] = defaultdict(list)
    for query in routing.queries:
        if query.expected and query.got:
            cells[query.expected, query.got].append(query)
    owners = {row for row, _ in cells}
    telling = sorted(cells, key=lambda cell: (cell[0] == cell[1], NO_SKILL in cell, -len(cells[cell]), cell))
    ranked = dict.fromkeys(name for names in (*telling, routing.labels) for name in names if name != NO_SKILL)
    shown = list(ranked)[:MOST_LABELS]
    labels = [*(shown if len(ranked) > MOST_LABELS else routing.labels[:-1]), NO_SKILL]
    for (row, column), queries in list(cells.items()):
        if row in labels and column not in labels:
            cells[row, _OTHERS] += queries
    columns = [*labels[:-1], *([_OTHERS] if any(column == _OTHERS for _, column in cells) else []), NO_SKILL]
    rows = {row: [cells[row, column] for column in columns] for row in labels if row in owners}
    return HeatMap(columns, rows, len(owners - rows.keys()))


def _heat_grid(heat: HeatMap, client: ClientInfo, most_queries: int | None) -> HeatGrid:
    def square(row: str, column: str, queries: Sequence[RoutedQuery]) -> HeatSquare:
        tone: Tone = "good" if row == column else "warn" if column == NO_SKILL else "bad"
        title, share = f"Expected {row}, loaded {column}", len(queries) / sum(map(len, heat.rows[row]))
        label = f"{title}: {words.queries(len(queries))}"
        return HeatSquare(len(queries), share, tone, title, label, _routed(queries, client, most_queries))

    rows = {row: list(map(partial(square, row), heat.columns, cells)) for row, cells in heat.rows.items()}
    return HeatGrid(("Expected", "Loaded"), heat.columns, rows)


def around(routing: Routing, find: str) -> Routing:
    """The whole row of each skill whose name holds that text, or that loses a query to such a skill."""
    matching = {label for label in routing.labels if find.casefold() in label.casefold()}
    rows = {query.expected for query in routing.queries if query.expected in matching or query.got in matching}
    queries = tuple(query for query in routing.queries if query.expected in rows)
    named = {name for query in queries for name in (query.expected, query.got)} | {NO_SKILL}
    labels = tuple(label for label in routing.labels if label in named)
    return routing.model_copy(update={"queries": queries, "labels": labels})


def _found(routing: Routing, find: str, most_queries: int | None) -> list[Block]:
    return list(_map(around(routing, find), most_queries)) or [Paragraph("No such skill has a query.", "soft")]


def _routing(routing: Routing, most_queries: int | None) -> Iterator[Block]:
    if routing.error:
        yield Paragraph(f"Not measured in full: {routing.error}", "bad", detail=True)
    if routing.unknown == len(routing.queries):
        yield Paragraph(
            f"Not measured: none of the {words.queries(routing.unknown + routing.untried)} has a known outcome."
        )
    else:
        yield Paragraph([summary_line(routing), Span(" A cell opens its queries.", "soft", brief="")])
        yield from _map(routing, most_queries)
        yield from _against_the_matrix(routing)
        yield SideBySide([_by_skill(routing), _rivalries(routing)])
    outside = {
        "Wrong, outside the matrix": [each for each in routing.queries if not each.expected and each.passed is False],
        "Unknown": [each for each in routing.queries if each.passed is None],
    }
    for title, queries in outside.items():
        if queries:
            listed = _routed(queries, routing.client, most_queries, with_labels=True)
            yield Details(f"{title}: {words.queries(len(queries))}", listed, detail=True)


def _map(routing: Routing, most_queries: int | None = _MOST_QUERIES) -> Iterator[Block]:
    heat = heat_map(routing)
    if heat.rows:
        yield _heat_grid(heat, routing.client, most_queries)
    if heat.left_out:
        rest = f"The other {heat.left_out:,} are in result.json, and the app finds any of them by name."
        yield Paragraph(f"These are the skills that are most confused. {rest}", "soft", detail=True)


def _against_the_matrix(routing: Routing) -> Iterator[Block]:
    """Why the matrix has other totals than the summary, where it has."""
    known = [query for query in routing.queries if query.passed is not None]
    if outside := sum(not query.expected for query in known):
        reason = f"The labels of the other {outside:,} do not say which skill is right, if any."
        yield Paragraph(f"The matrix has {words.queries(len(known) - outside)}. {reason}", "soft")
    if doubled := sum(query.expected == query.got and not query.passed for query in known):
        wrong = words.queries(doubled)
        yield Paragraph(f"Its diagonal includes {wrong} for which some other skill did not do as labelled.", "soft")


def _badness(skill: SkillRouting) -> tuple[float, int]:
    """One minus F1, and then the count of mistakes."""
    mistakes = skill.fn + skill.fp
    return mistakes / (2 * skill.tp + mistakes or 1), mistakes


def _by_skill(routing: Routing) -> Iterator[Block]:
    alone = any(each.recall_alone is not None for each in routing.by_skill)
    titles = ["Precision", "Recall", "Missed", "False", *(["Recall alone", "Lost to neighbours"] if alone else [])]
    rows = []
    for each in sorted(routing.by_skill, key=_badness, reverse=True):
        row = [each.skill, words.percent(each.precision), words.percent(each.recall), str(each.fn), str(each.fp)]
        if each.recall_alone is not None:
            row += [words.percent(each.recall_alone), str(len(each.lost_to_neighbours))]
        elif alone:
            row += ["", ""]
        rows.append(row)
    yield Heading("By skill, worst first", detail=True)
    yield DataTable([TableColumn(title) for title in ("Skill", *titles)], rows, Limit(terminal=10, page=30))


def _rivalries(routing: Routing) -> Iterator[Block]:
    def group(opening: str, queries: Sequence[str], ending: str = "") -> Block:
        return Details(f"{opening} {words.queries(len(queries))}{ending}.", [common.bullets(queries, 20)])

    takes = [group(f"{each.taker} takes", each.queries, f" from {each.owner}") for each in routing.takes]
    yield Heading("Who takes whose queries", detail=True)
    yield Items(takes, _GROUPS) if takes else Paragraph("No skill takes another's.", "soft", detail=True)
    doubles = [group(f"{_together(each.skills)} load together for", each.queries) for each in routing.double_loads]
    yield Heading("Double loads", detail=True)
    yield Items(doubles, _GROUPS) if doubles else Paragraph("No query loads two skills.", "soft", detail=True)
    if losers := [each for each in routing.by_skill if each.lost_to_neighbours]:
        losses = [group(f"{each.skill} loads for", each.lost_to_neighbours, " only when alone") for each in losers]
        yield Heading("What the neighbours cost", detail=True)
        yield Items(losses, _GROUPS, detail=True)


def _together(skills: Sequence[str]) -> str:
    return words.some(skills, 4) if len(skills) > 4 else " + ".join(skills)


def _routed(
    queries: Sequence[RoutedQuery], client: ClientInfo, most: int | None, *, with_labels: bool = False
) -> Iterator[Block]:
    """Each query, with what loaded for it. Outside the matrix no row says what should have, so the labels do."""
    items = []
    for query in queries:
        expected = f"Expected {_expected(query)}. " if with_labels else ""
        text = common.query_text(query.query, query.history, unreviewed=query.unreviewed)
        items.append(Paragraph([text, "\n", Span(expected, "soft"), _loads(query, client)]))
    yield Items(items, Limit(page=most), bullets=True)


def _expected(query: RoutedQuery) -> str:
    return query.expected or ", ".join(name if label else f"not {name}" for name, label in query.labels.items())


def _loads(query: RoutedQuery, client: ClientInfo) -> Inline:
    if not query.trials:
        known = ""
    elif not client.paid:
        known = f"By the {client.estimate}, {' and '.join(query.loads) or 'no skill'} would load"
    elif query.loads:
        known = "; ".join(f"{name} loaded in {times} of {query.trials}" for name, times in query.loads.items())
    else:
        known = f"No skill loaded in {words.count(query.trials, 'trial')}"
    unknown: Inline = [" ", Span(f"{query.unknown} unknown", "warn"), f" {query.failure}"] if query.unknown else []
    return [Span(known, "soft"), unknown]


def _loaded(query: RoutedQuery) -> str:
    return " + ".join(query.loaded) or NO_SKILL


def _both_sides(comparison: RoutingChange, texts: Sequence[str]) -> list[tuple[RoutedQuery, RoutedQuery]]:
    wanted = set(texts)
    after = {query.caption: query for query in comparison.after.queries if query.caption in wanted}
    return [(old, after[old.caption]) for old in comparison.before.queries if old.caption in after]
