"""The measuring seam for descriptions of several skills, judged by routing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from optimizer.jobs.catalog.results import RoutedQuery
from optimizer.jobs.catalog.router import Router
from optimizer.jobs.catalog.routes import Route
from optimizer.jobs.catalog.routing import routed
from optimizer.queries.model import Query
from optimizer.search.seam import Ask, Case
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup

Changes = tuple[tuple[str, str], ...]
"""A candidate: the new description of each skill that has one, in order of name."""

_OWNER = ":owner"


class RoutingProbe:
    """Runs what the search asks for. Every case weighs the same, so a score is the share that is routed rightly."""

    def __init__(self, router: Router, stage: Setup, routes: Iterable[Route]) -> None:
        self.clients = {client.info.label: client for client in router.runner.clients}
        self._router = router
        self._stages: dict[Changes, Setup] = {(): stage}
        self._routes = {route.query.key: route for route in routes}
        self._sessions: dict[tuple[Changes, str, str], dict[int, Session]] = defaultdict(dict)

    def cases(self, queries: Iterable[Query]) -> list[Case]:
        return [Case(query.key, query.group or query.key, True) for query in queries]

    def owner_cases(self, routes: Iterable[Route]) -> list[Case]:
        """Cases that ask only whether the right skill loaded. They share their trials with the queries' other cases.

        A query that two skills already load is wrong before and after, and only these notice if its owner loses it.
        """
        return [Case(route.query.key + _OWNER, route.query.key, True) for route in routes if route.wanted]

    def route_of(self, case: Case) -> Route:
        return self._routes[case.key.removesuffix(_OWNER)]

    def stage(self, changes: Changes) -> Setup:
        if changes not in self._stages:
            self._stages[changes] = self._stages[()].with_descriptions(dict(changes))
        return self._stages[changes]

    def measure(self, asks: Sequence[Ask[Changes]], phase: str) -> list[bool | None]:
        runner = self._router.runner
        trials = [
            runner.trigger(self.clients[client], self.stage(changes), self.route_of(case).query, repeat, None)
            for changes, case, client, repeat in asks
        ]
        rights = []
        for ask, session in zip(asks, runner.run(trials, f"Measuring: {phase}"), strict=True):
            route = self.route_of(ask.case)
            self._sessions[ask.candidate, route.query.key, ask.client][ask.repeat] = session
            rivals = () if ask.case.key.endswith(_OWNER) else self._router.names
            rights.append(
                route.is_served_by([load.skill for load in session.loads], rivals) if session.watched else None
            )
        return rights

    def seen(self, changes: Changes, case: Case) -> RoutedQuery:
        """How a query was routed. With several clients, on one where it went wrong."""
        route, router = self.route_of(case), self._router
        sessions = (list(self._sessions[changes, route.query.key, client].values()) for client in self.clients)
        results = [routed(route, each, router.names, router.settings.threshold) for each in sessions]
        return min(results, key=lambda result: (result.passed is None, bool(result.passed)))
