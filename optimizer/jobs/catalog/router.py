"""Runs a catalog's queries. One trial serves every skill."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.results import Routing, SkillRouting
from optimizer.jobs.catalog.routes import Route
from optimizer.jobs.catalog.routing import crossings, routed, summarise
from optimizer.jobs.settings import CatalogSettings
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE, decided_vote
from optimizer.trials.measure import measure
from optimizer.trials.runner import Runner
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import Scores


@dataclass(frozen=True)
class Router:
    runner: Runner
    settings: CatalogSettings
    names: Collection[str]
    """The catalog's skills."""
    routes: Sequence[Route]
    errors: list[MeasureError] = field(default_factory=list)
    """Why a client could not be measured. The others' results still hold."""

    def route(self, stage: Setup, phase: str) -> tuple[Routing, ...]:
        """One routing for each client. None at all where there is no query."""
        if not self.routes:
            return ()
        clients, runs = self.runner.clients, self.settings.runs
        sessions: dict[tuple[int, int], list[Session]] = {
            (c, r): [] for c in range(len(clients)) for r in range(len(self.routes))
        }
        for repeat in range(runs):
            asks = [(c, r) for (c, r), seen in sessions.items() if not self._is_decided(clients[c], seen)]
            trials = [self.runner.trigger(clients[c], stage, self.routes[r].query, repeat, None) for c, r in asks]
            for ask, session in zip(asks, self.runner.run(trials, phase, partial=True), strict=True):
                sessions[ask].append(session)
        return tuple(
            self._routing(client, [sessions[c, r] for r in range(len(self.routes))]) for c, client in enumerate(clients)
        )

    def with_alone(self, stage: Setup, routings: Sequence[Routing]) -> tuple[Routing, ...]:
        """Add what each affected skill does with its own queries when nothing else is installed."""
        done = []
        for client, routing in zip(self.runner.clients, routings, strict=False):
            affected = {name for pair in crossings(routing.queries, self.names) for name in pair}
            rows = [
                self._alone(client, stage, routing, row) if row.fn or (row.tp and row.skill in affected) else row
                for row in routing.by_skill
            ]
            done.append(routing.model_copy(update={"by_skill": tuple(rows)}))
            if (outage := self.runner.outages.get(client.info.label)) and outage not in self.errors:
                self.errors.append(outage)
        return tuple(done)

    def _alone(self, client: Client, stage: Setup, routing: Routing, row: SkillRouting) -> SkillRouting:
        name, settings = row.skill, self.settings
        single = replace(stage, skills=tuple(skill for skill in stage.skills if skill.name == name))
        own = [route.query.model_copy(update={"should_trigger": True}) for route in self.routes if route.label(name)]
        [results] = measure(self.runner, [client], single, name, own, settings, settings.schedule)
        missed = {query.query for query in routing.queries if query.got and name not in query.loaded}
        lost = tuple(result.query for result in results if result.passed and result.query in missed)
        return row.model_copy(update={"recall_alone": Scores.of(results).recall, "lost_to_neighbours": lost})

    def _is_decided(self, client: Client, sessions: Sequence[Session]) -> bool:
        """Whether more repeats could change no skill's vote. The offline estimate never varies."""
        if not sessions or not client.info.paid:
            return bool(sessions)
        known = [session for session in sessions if session.watched]
        runs = self.settings.runs - (len(sessions) - len(known))
        counts = {0, *Counter(load.skill for session in known for load in session.loads).values()}
        votes = (decided_vote(count, len(known) - count, runs, self.settings.threshold) for count in counts)
        return self.settings.schedule == "lean" and None not in votes

    def _routing(self, client: Client, sessions: Sequence[Sequence[Session]]) -> Routing:
        queries = [
            routed(route, seen, self.names, self.settings.threshold)
            for route, seen in zip(self.routes, sessions, strict=True)
        ]
        failures = [query.failure for query in queries if query.got is None]
        error = self.runner.outages.get(client.info.label)
        if not error and len(failures) > MAX_UNKNOWN_SHARE * len(queries):
            cause = Counter(failures).most_common(1)[0][0]
            error = MeasureError(
                f"{client.info.label} gave no known outcome for {len(failures)} of {len(queries)} queries ({cause}).",
                "Mend the cause and run the same command again. Only the missing trials are paid for.",
            )
        self.errors.extend([error] if error else [])
        return summarise(self.runner.info(client), self.names, queries, str(error) if error else None)
