"""Choose a few of a skill's queries, and order queries so that a run which stops early has some of everything."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TypeVar

from optimizer.base.digest import digest
from optimizer.base.documents import Notice, notice
from optimizer.queries.model import Query, TriggerSet

T = TypeVar("T")


def in_turn(lists: Iterable[Sequence[T]]) -> list[T]:
    """The first item of each list, then the second of each, and so on. No item may be None."""
    return [item for turn in zip_longest(*lists) for item in turn if item is not None]


def round_the_skills(sets: Iterable[Sequence[Query]], seed: int = 0) -> list[Query]:
    """The queries of several skills, with one of each skill in turn. A query that several have comes once."""
    first: dict[str, Query] = {}
    for query in in_turn(balanced_order(queries, seed) for queries in sets):
        first.setdefault(query.key, query)
    return list(first.values())


def balanced_order(queries: Sequence[Query], seed: int) -> list[Query]:
    """One skill's queries in an order of which any beginning is a good sample.

    The labels alternate, and so do the skill's own negatives and the shared ones. A query's place follows from its
    content and the seed, so a new query never reorders those of other groups. Real requests come first.
    """
    shuffled = sorted(queries, key=lambda query: (not query.real, digest(seed, query.key)))
    positives = _over_groups([query for query in shuffled if query.should_trigger])
    own = _over_groups([query for query in shuffled if not query.should_trigger and not query.shared])
    # Groups differ from skill to skill, and the order of the shared negatives must not.
    shared = [query for query in shuffled if not query.should_trigger and query.shared]
    return in_turn([positives, in_turn([own, shared])])


def sample_queries(queries: Sequence[Query], size: int | None, seed: int = 0) -> tuple[Query, ...]:
    """At most `size` of one skill's queries, in their own order, or all for None. A larger sample holds a smaller."""
    if size is None or len(queries) <= size:
        return tuple(queries)
    chosen = set(map(id, balanced_order(queries, seed)[:size]))
    return tuple(query for query in queries if id(query) in chosen)


def sample_set(trigger_set: TriggerSet, size: int | None, seed: int) -> TriggerSet:
    """The set with a sample of its queries, and a notice if that leaves any out."""
    queries = sample_queries(trigger_set.queries, size, seed)
    notices = (*trigger_set.notices, *sample_notices(len(queries), len(trigger_set.queries)))
    return trigger_set.model_copy(update={"queries": queries, "notices": notices})


def sample_notices(chosen: int, total: int) -> list[Notice]:
    message = f"This is a sample of {chosen:,} of the {total:,} queries."
    return [notice("sampled", message, "Raise --sample, or leave it out, to measure more.")] if chosen < total else []


def _over_groups(queries: Sequence[Query]) -> list[Query]:
    """Each group's first query comes before any group's second."""
    seen: Counter[str] = Counter()
    turns = []
    for query in queries:
        turns.append(seen[query.group or query.key])
        seen[query.group or query.key] += 1
    return [query for _, query in sorted(zip(turns, queries, strict=True), key=lambda pair: pair[0])]
