"""A catalog's queries, each once, with all that its trigger sets and routing files say of it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice, notice
from optimizer.queries.grouping import AUTO_PREFIX
from optimizer.queries.model import NO_SKILL, Query
from optimizer.queries.vocabulary import skill_key

Claim = tuple[str | None, Query]
"""A query, and the skill whose trigger set holds it. None for a routing file's."""


@dataclass(frozen=True)
class Route:
    query: Query
    expected: str | None
    """A skill or `NO_SKILL`. None where the query is merely negative for some skills, or several claim it."""
    labels: Mapping[str, bool]

    @property
    def wanted(self) -> list[str]:
        """The skills that should load."""
        return [name for name, label in self.labels.items() if label]

    def label(self, skill: str) -> bool | None:
        """Whether this skill should load. None where nothing says."""
        return self.labels.get(skill, None if self.expected is None else False)

    def concerns(self, skills: Collection[str]) -> bool:
        return any(name in skills for name in self.labels)

    def is_served_by(self, loaded: Collection[str], catalog: Collection[str]) -> bool:
        """A skill that is not in the catalog, such as one of the client's own, may load beside the right one."""
        intruders = (name for name in loaded if name in catalog and self.label(name) is False)
        return all(name in loaded for name in self.wanted) and not any(intruders)


def merge_routes(claims: Iterable[Claim], skills: Collection[str]) -> tuple[list[Route], list[Notice]]:
    """`skills` names the catalog. A routing file's row for any other skill is left out."""
    spelling = {skill_key(name): name for name in skills} | {name: name for name in (*skills, NO_SKILL)}
    by_text: dict[str, list[tuple[str | None, Query, str | None]]] = defaultdict(list)
    strangers = []
    for owner, query in claims:
        named = query.expected_skill and (
            spelling.get(query.expected_skill) or spelling.get(skill_key(query.expected_skill))
        )
        if owner is None and not named:
            strangers.append(f"{query.expected_skill}: {query.text}")
        else:
            by_text[query.text].append((owner, query, named or None))
    routes = [_route(said) for said in by_text.values()]
    contested = [f"{' and '.join(route.wanted)}: {route.query.text}" for route in routes if len(route.wanted) > 1]
    notices = []
    if strangers:
        message = f"Left out {len(strangers):,} of the queries, whose expected skill is not in the catalog."
        notices.append(notice("unknown_skill", message, "Check the spelling, or add its folder.", strangers))
    if contested:
        message = (
            f"Several skills claim {len(contested):,} of the queries. Each is scored for them, outside the matrix."
        )
        notices.append(notice("contested_queries", message, "Decide which skill each is for.", contested))
    return routes, notices


def _route(said: Sequence[tuple[str | None, Query, str | None]]) -> Route:
    """A skill's own word on a query outranks what others say of it, and any skill's claim outranks `none`."""
    own = {owner: query.should_trigger for owner, query, _ in said if owner}
    filed = {named: True for owner, _, named in said if owner is None and named and named != NO_SKILL}
    hinted = {named: True for _, _, named in said if named and named != NO_SKILL}
    labels = own | filed if filed or any(own.values()) else hinted | own
    wanted = [name for name, label in labels.items() if label]
    nobody = not wanted and any(named == NO_SKILL for _, _, named in said)
    owner, query, _ = min(said, key=lambda each: (not each[1].should_trigger, each[1].unreviewed))
    if query.group and not query.group.startswith(AUTO_PREFIX):
        # Two authors may give one name to unlike groups.
        query = query.model_copy(update={"group": f"{owner or ''}/{query.group}"})
    return Route(query, wanted[0] if len(wanted) == 1 else NO_SKILL if nobody else None, labels)
