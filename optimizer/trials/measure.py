"""Measure one wording of a skill on a list of queries."""

from collections.abc import Sequence

from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import Client
from optimizer.queries.model import Query
from optimizer.scoring.confusion import decided_vote
from optimizer.trials.runner import Runner
from optimizer.trials.session import Session
from optimizer.trials.settings import Schedule, TrialSettings
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult


def measure(
    runner: Runner,
    clients: Sequence[Client],
    stage: Setup,
    skill: str,
    queries: Sequence[Query],
    settings: TrialSettings,
    schedule: Schedule = "full",
    first_repeat: int = 0,
) -> list[list[QueryResult]]:
    """Each client's result for each query. An outage leaves its queries unknown, and is in `runner.outages`."""
    sessions: dict[tuple[int, int], list[Session]] = {
        (client, query): [] for client in range(len(clients)) for query in range(len(queries))
    }
    # One repeat of every query comes before the next, so a run that is stopped has seen as many as it could.
    rounds = [range(settings.runs)] if schedule == "full" else [range(n, n + 1) for n in range(settings.runs)]
    for repeats in rounds:
        still_open = [pair for pair, found in sessions.items() if not _decided(found, skill, settings)]
        asks = [(pair, repeat) for repeat in repeats for pair in still_open]
        trials = [
            runner.trigger(clients[c], stage, queries[q], first_repeat + repeat, until=skill) for (c, q), repeat in asks
        ]
        for (pair, _), session in zip(asks, runner.run(trials, f"Measuring {skill}", partial=True), strict=True):
            sessions[pair].append(session)
    return [
        [
            QueryResult.of(query, sessions[c, q], skill, settings.threshold, stopped_early=schedule == "lean")
            for q, query in enumerate(queries)
        ]
        for c in range(len(clients))
    ]


def _decided(sessions: Sequence[Session], skill: str, settings: TrialSettings) -> bool:
    outcomes = [session.outcome(skill) for session in sessions]
    counts = outcomes.count("triggered"), outcomes.count("not_triggered")
    return decided_vote(*counts, settings.runs - outcomes.count("unknown"), settings.threshold) is not None


def too_many_unknown(client: str, queries: Sequence[QueryResult]) -> MeasureError | None:
    unknown = [query for query in queries if query.passed is None]
    if len(unknown) <= 0.2 * len(queries):
        return None
    cause = next((failure for query in unknown for failure in query.failures), "")
    return MeasureError(f"{client} gave no known outcome for {len(unknown)} of {len(queries)} queries ({cause}).")
