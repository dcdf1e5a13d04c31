"""The measuring seam for descriptions of one skill, on real clients."""

from collections import Counter
from collections.abc import Iterable, Sequence

from optimizer.queries.model import Query
from optimizer.search.ledger import FRESH_REPEAT
from optimizer.search.seam import Ask, Case, Rules
from optimizer.trials.runner import Runner
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult


class Probe:
    """Runs what the search asks for, and keeps the sessions as evidence."""

    def __init__(self, runner: Runner, stage: Setup, skill: str, rules: Rules) -> None:
        self.clients = {client.info.label: client for client in runner.clients}
        self._runner = runner
        self._stage = stage
        self._skill = skill
        self._rules = rules
        self._stages: dict[str, Setup] = {}
        self._queries: dict[str, Query] = {}
        self._sessions: dict[tuple[str, str, str, int], list[Session]] = {}

    def cases(self, queries: Iterable[Query]) -> list[Case]:
        """Make queries known, so that the search can ask for them."""
        return [Case.of(self._queries.setdefault(query.key, query)) for query in queries]

    def text(self, case: Case) -> str:
        return self._queries[case.key].text

    def measure(self, asks: Sequence[Ask[str]], phase: str) -> list[bool | None]:
        for text in {ask.candidate for ask in asks} - self._stages.keys():
            self._stages[text] = self._stage.with_descriptions({self._skill: text})
        trials = [
            self._runner.trigger(self.clients[client], self._stages[text], self._queries[case.key], repeat, self._skill)
            for text, case, client, repeat in asks
        ]
        rights: list[bool | None] = []
        for ask, session in zip(asks, self._runner.run(trials, f"Measuring: {phase}"), strict=True):
            key = (ask.candidate, ask.case.key, ask.client, ask.repeat // FRESH_REPEAT)
            self._sessions.setdefault(key, []).append(session)
            outcome = session.outcome(self._skill)
            rights.append(None if outcome == "unknown" else (outcome == "triggered") == ask.case.should_trigger)
        return rights

    @property
    def usual_failure(self) -> str | None:
        """The most common cause of an unknown outcome."""
        failures = (session.failure for sessions in self._sessions.values() for session in sessions)
        causes = Counter(f"{failure.kind}: {failure.message.strip()}" for failure in failures if failure)
        return max(causes, key=causes.__getitem__, default=None)

    def results(self, text: str, client: str, queries: Iterable[Query], *, fresh: bool = False) -> list[QueryResult]:
        """The result of each of these queries that was tried."""
        stopped = self._rules.schedule == "lean" and not fresh
        return [
            QueryResult.of(query, sessions, self._skill, self._rules.threshold, stopped_early=stopped)
            for query in queries
            if (sessions := self._sessions.get((text, query.key, client, int(fresh))))
        ]
