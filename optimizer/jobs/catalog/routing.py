"""From sessions to the routing matrix, each skill's scores, and who takes whose queries."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.catalog.results import Comparison, DoubleLoad, RoutedQuery, Routing, SkillRouting, Take
from optimizer.jobs.catalog.routes import Route
from optimizer.queries.model import NO_SKILL
from optimizer.scoring.confusion import ratio, vote
from optimizer.trials.session import Session

_MOST_IDLE_LABELS = 100
"""In a larger catalog, a skill that has no query and took none gets no row or column."""


def routed(route: Route, sessions: Sequence[Session], catalog: Collection[str], threshold: float) -> RoutedQuery:
    """Only a session that was watched to its end shows who did not load, so every other is unknown."""
    known = [session for session in sessions if session.watched]
    places: dict[str, list[int]] = defaultdict(list)
    for session in known:
        for place, load in enumerate(session.loads):
            places[load.skill].append(place)
    winners = [name for name, seen in places.items() if vote(len(seen), len(known) - len(seen), threshold)]
    loaded = sorted(winners, key=lambda name: fmean(places[name]))
    failure = next((session.failure for session in sessions if session.failure and not session.watched), None)
    return RoutedQuery(
        query=route.query.text,
        expected=route.expected,
        labels=dict(route.labels),
        got=_column(route, loaded, known, threshold) if known else None,
        loaded=tuple(loaded),
        loads={name: len(seen) for name, seen in places.items()},
        trials=len(known),
        unknown=len(sessions) - len(known),
        passed=route.is_served_by(loaded, catalog) if known else None,
        failure=f"{failure.kind}: {failure.message.strip()}" if failure else "",
        unreviewed=route.query.unreviewed,
    )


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
            takes[query.expected, query.got].append(query.query)
        if len(query.loaded) > 1:
            doubles[tuple(sorted(query.loaded))].append(query.query)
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


def compare(before: Routing, after: Routing, *, skip: str | None = None) -> Comparison:
    """A query that is unknown on either side counts for neither. Nor do those of `skip`, which was not installed."""
    broke, mended = [], []
    for old, new in zip(before.queries, after.queries, strict=True):
        if old.passed is None or new.passed is None or (skip and old.labels.get(skip)):
            continue
        lost = any(label and name in old.loaded and name not in new.loaded for name, label in old.labels.items())
        if lost or (old.passed and not new.passed):
            broke.append(old.query)
        elif new.passed and not old.passed:
            mended.append(old.query)
    return Comparison(before=before, after=after, broke=tuple(broke), mended=tuple(mended))


def crossings(queries: Sequence[RoutedQuery], catalog: Collection[str]) -> dict[tuple[str, str], list[str]]:
    """For each pair of the catalog's skills, by sorted names: one's queries that loaded the other, alone or as well."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for query in queries:
        if (owner := query.expected) and owner in catalog:
            for name in dict.fromkeys((*query.loaded, query.got or NO_SKILL)):
                if name != owner and name in catalog:
                    found[min(owner, name), max(owner, name)].append(query.query)
    return found
