"""Divides a catalog's queries into train and held-out, so that each skill has some on both sides."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from optimizer.base.errors import InputError
from optimizer.jobs.catalog.routes import Route
from optimizer.queries.grouping import AUTO_PREFIX, group_queries
from optimizer.queries.model import Query
from optimizer.queries.split import Split
from optimizer.search.usage import Usage


def split_routes(routes: Sequence[Route], skills: Collection[str], usage: Usage, holdout: float, seed: int) -> Split:
    """The strata are the queries of each of `skills`, those of other skills, and those that are for no skill.

    A split balances two labels, so each stratum in turn is one label and those already placed are the other. A stratum
    that is too small goes to train. Raises `InputError` where no two can be split.
    """
    # Paraphrases were grouped within each file. Here they are found across files too.
    loose = [
        r.query.model_copy(update={"group": ""}) if r.query.group.startswith(AUTO_PREFIX) else r.query for r in routes
    ]
    queries = group_queries(loose)
    strata: dict[str | bool, list[Query]] = defaultdict(list)
    for route, query in zip(routes, queries, strict=True):
        strata[route.expected if route.expected and route.expected in skills else bool(route.wanted)].append(query)
    placed, *rest = sorted(strata.values(), key=lambda stratum: -len({query.group for query in stratum}))
    held_out: set[str] = set()
    for stratum in rest:
        labelled = [
            query.model_copy(update={"should_trigger": label})
            for label, part in ((False, placed), (True, stratum))
            for query in part
        ]
        try:
            split = usage.split(labelled, holdout, seed)
        except InputError:
            continue
        usage.keep_sides(split, holdout, seed)
        placed, held_out = placed + stratum, {query.group for query in split.held_out}
    if not held_out:
        raise InputError(
            "The colliding skills have too few distinct queries to keep some of them from the writer.",
            "Give each at least four, or draft them with `optimize-description queries SKILL --draft 20`.",
        )
    held_out |= {query.group for query in queries if query.side == "held_out"}
    whole = Split(
        train=tuple(query for query in queries if query.group not in held_out),
        held_out=tuple(query for query in queries if query.group in held_out),
    )
    usage.keep_sides(whole, holdout, seed)
    return whole
