"""The screen's pairs, set against what clients did, what the user accepts, and whether two skills do one job."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.words import all_words
from optimizer.jobs.catalog.inventory import Inventory
from optimizer.jobs.catalog.results import Collision, RoutedQuery, Routing
from optimizer.jobs.catalog.screen import THRESHOLD, screen
from optimizer.queries.model import NO_SKILL

SkillPair = tuple[str, str]
"""Two names, sorted."""

_LARGEST_CLUSTER = 12
_FEWEST_TO_CLEAR = 2
_SAME_JOB = 0.6
_FEWEST_BODY_PAIRS = 20
_FEWEST_SHARED_QUERIES = 2


def names_in(pairs: Iterable[SkillPair]) -> set[str]:
    return {name for pair in pairs for name in pair}


def suspects(inventory: Inventory, *, threshold: float = THRESHOLD) -> list[Collision]:
    """The screen's pairs, worst first. With a newcomer, only its own. A pair of two outsiders is left out."""
    queries = {folder: found.queries for folder, found in inventory.trigger_sets.items()}
    pairs = screen(inventory.skills, queries, threshold=threshold)
    found = [each for each in pairs if not inventory.outsiders.issuperset(each.skills)]
    return [each for each in found if not inventory.newcomer or inventory.newcomer.folder in each.paths]


def crossings(queries: Sequence[RoutedQuery], catalog: Collection[str]) -> dict[SkillPair, list[RoutedQuery]]:
    """For each pair of the catalog's skills, by sorted names: one's queries that loaded the other, alone or as well."""
    found: dict[SkillPair, list[RoutedQuery]] = defaultdict(list)
    for query in queries:
        if (owner := query.expected) and owner in catalog:
            for name in dict.fromkeys((*query.loaded, query.got or NO_SKILL)):
                if name != owner and name in catalog:
                    found[min(owner, name), max(owner, name)].append(query)
    return found


def worst_crossed(routings: Sequence[Routing], catalog: Collection[str]) -> list[SkillPair]:
    """The pairs that crossed, by the largest share of one's queries that the other took. A client's come first."""
    harm: dict[SkillPair, tuple[bool, float, int]] = {}
    for routing in routings:
        owned = _owned(routing)
        for pair, queries in crossings(routing.queries, catalog).items():
            found = routing.client.paid, _largest_loss(queries, owned), len(queries)
            harm[pair] = max(harm.get(pair, found), found)
    return sorted(sorted(harm), key=harm.__getitem__, reverse=True)


def with_routing(
    collisions: Sequence[Collision], routings: Sequence[Routing], inventory: Inventory, *, may_clear: bool = True
) -> list[Collision]:
    """Mark the pairs that crossed or were cleared, and add those that the screen missed. Worst first."""
    folders = {skill.name: skill.folder for skill in inventory.installed}
    marked = {each.paths: each for each in collisions}
    crossed = set()  # On a real client. The estimate cannot keep a pair from being cleared.
    # A client's word comes last, so that it stands over the estimate's.
    for routing in sorted(routings, key=lambda routing: routing.client.paid):
        owned = _owned(routing)
        for (first, second), queries in crossings(routing.queries, folders).items():
            paths = folders[first], folders[second]
            if inventory.newcomer and inventory.newcomer.folder not in paths:
                continue
            new = Collision(skills=(first, second), paths=paths, score=0, kind="routing", reason="")
            marked[paths] = _crossed(marked.get(paths, new), routing, queries, owned)
            if routing.client.paid:
                crossed.add(paths)
    tested = [_owned(routing) for routing in routings if routing.client.paid and may_clear]
    for paths, each in marked.items():
        installed = tuple(map(folders.get, each.skills)) == paths
        enough = tested and all(owned[name] >= _FEWEST_TO_CLEAR for owned in tested for name in each.skills)
        if installed and enough and paths not in crossed:
            marked[paths] = each.model_copy(update={"status": "cleared", "score": round(each.score * THRESHOLD, 3)})
    return sorted(marked.values(), key=lambda each: -each.score)


def _owned(routing: Routing) -> Counter[str | None]:
    """How many queries with a known outcome each skill has."""
    return Counter(query.expected for query in routing.queries if query.got)


def _largest_loss(crossed: Sequence[RoutedQuery], owned: Counter[str | None]) -> float:
    """Of the two skills, the larger share of one's queries that loaded the other."""
    lost = Counter(query.expected for query in crossed)
    return max(count / max(owned[name], count) for name, count in lost.items())


def _crossed(
    pair: Collision, routing: Routing, crossed: Sequence[RoutedQuery], owned: Counter[str | None]
) -> Collision:
    lost = Counter(query.expected for query in crossed)
    losses = [
        f"{rival} loads for {lost[name]} of {owned[name]} queries for {name}"
        for name, rival in (pair.skills, pair.skills[::-1])
        if lost[name]
    ]
    earlier = pair.queries if pair.status == "observed" else ()
    wording = "" if pair.kind == "queries_fit" and pair.status == "suspected" else pair.reason
    changes = {
        "status": "observed" if routing.client.paid else "estimated",
        "score": round(max(pair.score, (1 + _largest_loss(crossed, owned)) / 2), 3),
        "reason": f"{routing.where}, {', and '.join(losses)}. {wording}".strip(),
        "queries": tuple(dict.fromkeys((*earlier, *(query.caption for query in crossed)))),
    }
    return pair.model_copy(update=changes)


def unknown_accepted(accept: Iterable[SkillPair], inventory: Inventory) -> list[Notice]:
    names = {skill.name for skill in inventory.skills}
    if unknown := sorted(names_in(accept) - names):
        message = f"An accepted pair names a skill that is not in the catalog: {', '.join(unknown[:5])}."
        return [notice("accepted_unknown", message, "Check its spelling, or drop the pair.", unknown)]
    return []


def with_merges(
    collisions: Sequence[Collision], inventory: Inventory, unmended: Collection[SkillPair]
) -> list[Collision]:
    """Say where rewording is the wrong cure. `unmended` pairs took each other's queries under every rewrite."""
    bodies = {skill.folder: skill.body for skill in inventory.skills}

    @cache
    def steps(folder: Path) -> frozenset[tuple[str, str]]:
        return frozenset(pairwise(all_words(bodies[folder])))

    @cache
    def claims(folder: Path) -> frozenset[str]:
        found = inventory.trigger_sets.get(folder)
        return frozenset(query.key for query in found.queries if query.should_trigger) if found else frozenset()

    def why(pair: Collision) -> str:
        first, second = map(steps, pair.paths)
        if min(len(first), len(second)) >= _FEWEST_BODY_PAIRS and _shared(first, second) >= _SAME_JOB:
            return "Their instructions are nearly the same."
        one, other = map(claims, pair.paths)
        if len(one & other) >= _FEWEST_SHARED_QUERIES and _shared(one, other) >= _SAME_JOB:
            return f"Both trigger sets claim the same {len(one & other)} queries."
        return "Each takes the other's queries, and no rewrite told them apart." if pair.skills in unmended else ""

    return [each.model_copy(update={"merge": merge}) if (merge := why(each)) else each for each in collisions]


def _shared(first: frozenset[object], second: frozenset[object]) -> float:
    return 2 * len(first & second) / (len(first) + len(second))


def clusters(collisions: Sequence[Collision]) -> tuple[tuple[str, ...], ...]:
    """Join the worst pairs first, up to a size: in a large catalog, weak pairs would chain nearly all into one."""
    cluster_of: dict[str, tuple[int, set[str]]] = {}
    for rank, each in enumerate(collisions):
        if each.is_open and each.kind != "same_name":
            (first_rank, first), (second_rank, second) = (cluster_of.get(name, (rank, {name})) for name in each.skills)
            if len(joined := first | second) <= _LARGEST_CLUSTER:
                cluster_of.update(dict.fromkeys(joined, (min(first_rank, second_rank), joined)))
    return tuple(tuple(sorted(names)) for _, names in sorted(dict(cluster_of.values()).items()))
