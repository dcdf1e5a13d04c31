"""The neighbours' queries, which a winner must leave to them."""

from collections.abc import Sequence

from optimizer.base.errors import InputError
from optimizer.offline.estimate import Estimator
from optimizer.queries.load import load_trigger_set
from optimizer.queries.model import Query
from optimizer.search.probe import Probe
from optimizer.skills.model import Skill

MOST_GUARDS = 40


def neighbours_queries(neighbours: Sequence[Skill], own: Sequence[Query]) -> list[Query]:
    """What the neighbours' trigger sets claim, labelled should-not-trigger. The skill's own labels come first."""
    names = {neighbour.name for neighbour in neighbours}
    mine = {query.key: query for query in own}
    found = {query.key: query for query in own if query.expected_skill in names and not query.should_trigger}
    for neighbour in neighbours:
        try:
            claimed = [query for query in load_trigger_set(neighbour).queries if query.should_trigger]
        except InputError:
            continue  # Most neighbours have no set. The run says so where none has.
        for query in claimed:
            found.setdefault(query.key, mine.get(query.key) or query.model_copy(update={"should_trigger": False}))
    return [query for query in found.values() if not query.should_trigger]


def served_by_neighbours(probe: Probe, skill: Skill, neighbours: Sequence[Skill], own: Sequence[Query]) -> list[Query]:
    """The skill's own near misses for which, beside the original, a neighbour was seen to load."""
    negatives = [query for query in own if not query.should_trigger]
    results = [result for client in probe.clients for result in probe.results(skill.description, client, negatives)]
    names = {neighbour.name for neighbour in neighbours}
    served = {result.query for result in results if not names.isdisjoint(result.neighbours)}
    return [query for query in negatives if query.text in served]


def most_at_risk(queries: Sequence[Query], name: str, candidates: Sequence[str]) -> list[Query]:
    """Those that the offline estimate puts nearest to any candidate, where there are too many to pay for."""
    if len(queries) <= MOST_GUARDS or not candidates:
        return list(queries[:MOST_GUARDS])
    nearness = Estimator([(name, text) for text in candidates]).scores([query.text for query in queries]).max(axis=1)
    ranked = sorted(zip(nearness.tolist(), queries, strict=True), key=lambda pair: (-pair[0], pair[1].key))
    return [query for _, query in ranked[:MOST_GUARDS]]
