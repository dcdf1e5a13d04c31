"""Give every query a group: its close paraphrases, and the queries that share its conversation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice, notice
from optimizer.queries.model import LABEL_NAMES, Query, Side

AUTO_PREFIX = "auto-"

# Each member stays this near its group's anchor, so a chain of small rewordings cannot join unlike queries.
_NEAR_ANCHOR = 0.5


@dataclass
class _Cluster:
    members: list[int]
    """The first is the anchor."""
    stated: str
    side: Side | None

    def may_join(self, other: "_Cluster") -> bool:
        return len({self.stated, other.stated} - {""}) < 2 and len({self.side, other.side} - {None}) < 2


def group_queries(queries: Sequence[Query]) -> tuple[Query, ...]:
    """Keep stated groups, and put each other query with those that are like it, but never across a stated split.

    A new group is named for the text of its first query, so adding queries to the end of a set does not rename it.
    """
    if all(query.group for query in queries):
        return tuple(queries)
    names: dict[int, str] = {}
    return tuple(
        query.model_copy(
            update={"group": cluster.stated or names.setdefault(cluster.members[0], AUTO_PREFIX + query.key)}
        )
        for query, cluster in zip(queries, _cluster(queries), strict=True)
    )


def loosen_groups(queries: Sequence[Query]) -> tuple[tuple[Query, ...], list[Notice]]:
    """Dissolve an automatic group that holds all of a label's queries, since it would make a split impossible.

    This happens when the queries were written from one template, or all follow the same conversation.
    """
    by_label = ({query.group for query in queries if query.should_trigger is label} for label in LABEL_NAMES)
    whole = {group for groups in by_label if len(groups) == 1 for group in groups if group.startswith(AUTO_PREFIX)}
    names: dict[tuple[str, ...], str] = {}
    loosened = tuple(
        query.model_copy(update={"group": names.setdefault(repeat_key(query), AUTO_PREFIX + query.key)})
        if query.group in whole
        else query
        for query in queries
    )
    if len(names) <= len(whole):
        return tuple(queries), []
    alike = "share a conversation or are worded alike" if any(q.history for q in queries) else "are worded alike"
    message = f"All the queries of a label {alike}. Each counts alone, so scores look surer than they are."
    return loosened, [notice("one_template", message, "Add queries in other words, or state their `group`.")]


def repeat_key(query: Query) -> tuple[str, ...]:
    """The same for two queries that differ only in case, spacing or the last punctuation mark."""
    return tuple(turn.rstrip(".?! ") for turn in query.wording)


def opening(query: Query) -> str:
    """Queries share a conversation where this is the same: the user's first turn, as `repeat_key` has it."""
    return repeat_key(query)[0]


def sharing_a_conversation(queries: Sequence[Query]) -> Iterator[tuple[int, int]]:
    """Pairs of indexes: the first query of each conversation that has earlier turns, with each of its others."""
    firsts = {opening(query): index for index, query in reversed(list(enumerate(queries))) if query.history}
    for index, query in enumerate(queries if firsts else ()):
        if (first := firsts.get(opening(query), index)) != index:
            yield first, index


def already_used(queries: Sequence[Query], used: Sequence[Query]) -> list[Query]:
    """Those of `queries` that paraphrase one of `used`, or share a conversation with one."""
    from optimizer.queries.similarity import paraphrases_any, terms

    seen, openings = [terms(*query.turns) for query in used], set(map(opening, used))
    return [query for query in queries if opening(query) in openings or paraphrases_any(terms(*query.turns), seen)]


def _cluster(queries: Sequence[Query]) -> list[_Cluster]:
    """Each query's cluster. Working in the order of the texts makes the order of the file irrelevant."""
    from optimizer.queries.similarity import paraphrases, similarity, terms

    ordered = sorted(queries, key=lambda query: query.turns)
    texts = [terms(*query.turns) for query in ordered]
    sides = {query.group: query.side for query in ordered if query.group and query.side}
    clusters = [_Cluster([i], query.group, query.side or sides.get(query.group)) for i, query in enumerate(ordered)]

    def join(first: int, second: int, nearness: float) -> None:
        large, small = sorted((clusters[first], clusters[second]), key=lambda cluster: -len(cluster.members))
        anchors = (large.members[0], small.members[0], nearness)
        if large is small or anchors in refused or not large.may_join(small):
            return
        if any(similarity(texts[anchors[0]], texts[member]) < nearness for member in small.members):
            refused.add(anchors)
            return
        large.members += small.members
        large.stated, large.side = large.stated or small.stated, large.side or small.side
        for member in small.members:
            clusters[member] = large

    refused: set[tuple[int, int, float]] = set()
    for pair in paraphrases(texts):
        join(*pair, nearness=_NEAR_ANCHOR)
    for pair in sharing_a_conversation(ordered):
        join(*pair, nearness=0)
    by_identity = {id(query): cluster for query, cluster in zip(ordered, clusters, strict=True)}
    return [by_identity[id(query)] for query in queries]
