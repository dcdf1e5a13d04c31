"""Runs a catalog's queries, and gives the routing matrix, each skill's scores, and who takes whose queries.

One trial serves every skill, since the whole catalog is installed and every load is watched.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import fmean

from optimizer.base.errors import Error
from optimizer.clients.protocol import Client, ClientInfo
from optimizer.jobs.catalog.collisions import crossings, names_in
from optimizer.jobs.catalog.queries import Route, in_running_order
from optimizer.jobs.catalog.results import DoubleLoad, RoutedQuery, Routing, RoutingChange, SkillRouting, Take
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.model import NO_SKILL, Query, caption
from optimizer.scoring.confusion import ratio, vote
from optimizer.trials.compare import Comparison, Measured, VariantScores, compare
from optimizer.trials.measurements import Cell, Measurements, Question
from optimizer.trials.runner import Runner
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import Scores, query_results, question_for, trigger_measurements

FIT_ROUND = "fit"

_MOST_IDLE_LABELS = 100
"""In a larger catalog, a skill that has no query and took none gets no row or column."""

Routings = tuple[Routing, ...]
"""How one set-up routes, on each client. It is empty where there is no query."""


class Router:
    def __init__(self, runner: Runner, settings: CatalogSettings, names: frozenset[str]) -> None:
        self.runner = runner
        self.settings = settings
        self.names = names
        """The catalog's skills."""
        self.errors: list[Error] = []
        """Why something could not be measured. The other results still hold."""
        self._table = trigger_measurements(runner, settings, until_stopped=True)
        self.finished = self.unfinished = 0
        """The queries of the first routing that have had all their trials, and the others."""

    def route(self, setup: Setup, routes: Sequence[Route], phase: str) -> Routings:
        return self._route_all(self._table, [setup], routes, phase)[0]

    def route_both(self, before: Setup, after: Setup, routes: Sequence[Route]) -> list[Routings]:
        """Route under two set-ups in the same run, so that a change in the client cannot pass for a difference."""
        return self._route_all(self._table.round(FIT_ROUND), [before, after], routes, "Routing before and after")

    def with_alone(self, setup: Setup, routes: Sequence[Route], routings: Routings) -> Routings:
        """Add what each affected skill does with its own queries when nothing else is installed."""
        done = []
        for client, routing in zip(self.runner.clients, routings, strict=False):
            affected = names_in(crossings(routing.queries, self.names))
            rows = [
                self._alone(client, setup, own_queries(routes, row.skill), routing, row)
                if row.fn or (row.tp and row.skill in affected)
                else row
                for row in routing.by_skill
            ]
            done.append(routing.model_copy(update={"by_skill": tuple(rows)}))
        return tuple(done)

    def compare(self, before: Sequence[Routing], after: Sequence[Routing], routes: Sequence[Route]) -> Comparison:
        """Compare two routings of these queries, on all of their clients together."""
        questions = {route.query.caption: route.question(self.names) for route in routes}

        def scores(routings: Sequence[Routing]) -> VariantScores:
            return {
                (questions[each.caption], routing.client.label): Measured.of([each.passed])
                for routing in routings
                for each in routing.queries
                if each.caption in questions
            }

        return compare(scores(before), scores(after))

    def changes(self, before: Routings, after: Routings, routes: Sequence[Route]) -> tuple[RoutingChange, ...]:
        """What a change breaks and mends among these queries, on each client that was not stopped."""
        sides = zip(before, after, strict=False)
        return tuple(self._change(old, new, routes) for old, new in sides if not (old.untried or new.untried))

    def _change(self, before: Routing, after: Routing, routes: Sequence[Route]) -> RoutingChange:
        """A query that was already routed wrongly is broken too if the skill that it is for no longer loads."""
        comparison = self.compare([before], [after], routes)
        compared, broken = (set(captions(each)) for each in (comparison.compared, comparison.broken))
        broke = tuple(
            old.caption
            for old, new in zip(before.queries, after.queries, strict=True)
            if old.caption in broken or (old.caption in compared and _owners(old) - _owners(new))
        )
        mended = captions(comparison.fixed)
        return RoutingChange(before=before, after=after, broke=broke, mended=mended)

    def _route_all(
        self, table: Measurements[Setup], setups: Sequence[Setup], routes: Sequence[Route], phase: str
    ) -> list[Routings]:
        questions = [route.question(self.names) for route in routes]
        in_order = [route.question(self.names) for route in in_running_order(routes, self.settings.seed)]
        self._measure(table, [cell for question in in_order for cell in table.cells(setups, [question])], phase)
        if not self.finished + self.unfinished:
            cells = table.cells(setups[:1], questions)
            self.unfinished = len(table.unfinished.intersection(cells))
            self.finished = len(cells) - self.unfinished

        def routing(setup: Setup, client: Client) -> Routing:
            label = client.info.label
            queries = [
                routed(route, sessions, self.names, table.threshold, table.runs)
                for route, question in zip(routes, questions, strict=True)
                if (sessions := table.sessions(Cell(setup, question, label)))
            ]
            error = self._check(table, setup, questions, label)
            summary = summarise(self.runner.info(client), self.names, queries, str(error) if error else None)
            return summary.model_copy(update={"untried": len(routes) - len(queries)})

        return [tuple(routing(setup, client) for client in self.runner.clients if routes) for setup in setups]

    def _alone(
        self, client: Client, setup: Setup, own: Sequence[Query], routing: Routing, row: SkillRouting
    ) -> SkillRouting:
        name, label, table = row.skill, client.info.label, self._table
        alone, questions = setup.alone(name), [question_for(query, name) for query in own]
        self._measure(table, [Cell(alone, question, label) for question in questions], f"Measuring {name} alone")
        if self._check(table, alone, questions, label):
            return row
        results = query_results(table, alone, label, name, own, self.settings.schedule)
        missed = {query.caption for query in routing.queries if query.got and name not in query.loaded}
        passed = (caption(result.query, result.history) for result in results if result.passed)
        lost = tuple(text for text in passed if text in missed)
        return row.model_copy(update={"recall_alone": Scores.of(results).recall, "lost_to_neighbours": lost})

    def _measure(self, table: Measurements[Setup], cells: Sequence[Cell[Setup]], phase: str) -> None:
        """An estimate never varies, so it runs once."""
        paid = {client.info.label for client in self.runner.clients if client.info.paid}
        table.repeat([cell for cell in cells if cell.client not in paid], phase, times=1)
        measure = table.repeat if self.settings.schedule == "full" else table.settle
        measure([cell for cell in cells if cell.client in paid], phase)

    def _check(
        self, table: Measurements[Setup], setup: Setup, questions: Sequence[Question], client: str
    ) -> Error | None:
        """Why these trials are no measurement, if they are not. It is added to `errors`."""
        error = self.runner.stops.get(client) or table.too_many_unknown(setup, questions, client)
        if error and error not in self.errors:
            self.errors.append(error)
        return error


def captions(questions: Iterable[Question]) -> tuple[str, ...]:
    return tuple(caption(question.text, question.history) for question in questions)


def own_queries(routes: Sequence[Route], skill: str) -> list[Query]:
    """The queries that should load a skill."""
    return [route.query.model_copy(update={"should_trigger": True}) for route in routes if route.label(skill)]


def routed(
    route: Route, sessions: Sequence[Session], catalog: Collection[str], threshold: float, runs: int = 0
) -> RoutedQuery:
    """Only a session that was watched to its end shows who did not load, so every other is unknown."""
    known = [session for session in sessions if session.watched]
    unknown = len(sessions) - len(known)
    places: dict[str, list[int]] = defaultdict(list)
    for session in known:
        for place, load in enumerate(session.loads):
            places[load.skill].append(place)
    loads = {name: len(seen) for name, seen in places.items()}
    winners = [name for name, count in loads.items() if vote(count, len(known) - count, threshold, unknown, runs)]
    loaded = sorted(winners, key=lambda name: fmean(places[name]))
    passed = route.question(frozenset(catalog)).vote(sessions, runs, threshold)
    failure = next((session.failure for session in sessions if session.failure and not session.watched), None)
    return RoutedQuery(
        query=route.query.text,
        expected=route.expected,
        labels=dict(route.labels),
        got=None if passed is None else _column(route, loaded, known, threshold),
        loaded=tuple(loaded),
        loads=loads,
        trials=len(known),
        unknown=unknown,
        passed=passed,
        failure=failure.cause if failure else "",
        unreviewed=route.query.unreviewed,
        history=route.query.history,
    )


def _owners(query: RoutedQuery) -> set[str]:
    """The skills that should have loaded and did."""
    return {name for name in query.loaded if query.labels.get(name)}


def _column(route: Route, loaded: Sequence[str], known: Sequence[Session], threshold: float) -> str:
    if loaded:
        return route.expected if route.expected in loaded and route.expected else loaded[0]
    # Where rivals split the repeats among them, no one wins a vote, yet the query did not go to nobody.
    firsts = [s.loads[0].skill for s in known if s.loads and s.loads[0].skill != route.expected]
    taken = vote(len(firsts), len(known) - len(firsts), threshold)
    return Counter(firsts).most_common(1)[0][0] if taken else NO_SKILL


def summarise(
    client: ClientInfo, catalog: Collection[str], queries: Sequence[RoutedQuery], error: str | None = None
) -> Routing:
    cells = Counter((query.expected, query.got) for query in queries if query.expected and query.got)
    seen = {name for cell in cells for name in cell}
    listed = {name for name in catalog if name in seen or len(catalog) <= _MOST_IDLE_LABELS}
    labels = (*sorted(listed), *sorted(seen - listed - {NO_SKILL}), NO_SKILL)
    takes: dict[tuple[str, str], list[str]] = defaultdict(list)
    doubles: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for query in queries:
        if query.expected and query.got and query.expected not in (NO_SKILL, query.got) and query.got != NO_SKILL:
            takes[query.expected, query.got].append(query.caption)
        if len(query.loaded) > 1:
            doubles[tuple(sorted(query.loaded))].append(query.caption)
    return Routing(
        client=client,
        labels=labels,
        matrix=tuple(tuple(cells.get((row, column), 0) for column in labels) for row in labels),
        unknown=sum(query.got is None for query in queries),
        by_skill=_by_skill(queries, catalog),
        takes=tuple(
            Take(owner=owner, taker=taker, queries=tuple(texts))
            for (owner, taker), texts in sorted(takes.items(), key=lambda item: (-len(item[1]), item[0]))
        ),
        double_loads=tuple(
            DoubleLoad(skills=skills, queries=tuple(texts))
            for skills, texts in sorted(doubles.items(), key=lambda item: (-len(item[1]), item[0]))
        ),
        queries=tuple(queries),
        error=error,
    )


def _by_skill(queries: Sequence[RoutedQuery], catalog: Collection[str]) -> tuple[SkillRouting, ...]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for query in queries:
        ruled_out = {name: False for name in query.loaded if query.expected and name in catalog}
        for name, label in (ruled_out | query.labels).items():
            cell = {(True, True): "tp", (True, False): "fn", (False, True): "fp"}.get(
                (label, name in query.loaded), "tn"
            )
            counts[name]["unknown" if query.got is None else cell] += 1
    return tuple(
        SkillRouting(
            skill=name,
            **{cell: count[cell] for cell in ("tp", "fp", "fn", "unknown")},
            precision=ratio(count["tp"], count["tp"] + count["fp"]),
            recall=ratio(count["tp"], count["tp"] + count["fn"]),
        )
        for name, count in sorted(counts.items())
    )
