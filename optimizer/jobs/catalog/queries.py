"""A catalog's queries: where each should go, which of them a run pays for, and how `--fix` splits them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.jobs.catalog.collisions import SkillPair, names_in
from optimizer.jobs.catalog.inventory import Inventory
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.grouping import AUTO_PREFIX, group_queries
from optimizer.queries.model import NO_SKILL, Query
from optimizer.queries.sample import round_the_skills, sample_notices, sample_queries
from optimizer.queries.split import Split
from optimizer.queries.vocabulary import skill_key
from optimizer.search.held_out import HeldOutLog
from optimizer.trials.measurements import Question

Claim = tuple[str | None, Query]
"""A query, and the skill whose trigger set holds it. None for a routing file's."""


@dataclass(frozen=True)
class Route:
    """A query, and where it should go."""

    query: Query
    expected: str | None
    """A skill or `NO_SKILL`. None where the query is merely negative for some skills, or several claim it."""
    labels: Mapping[str, bool]
    """Whether each skill that has a say should load."""

    @property
    def wanted(self) -> list[str]:
        """The skills that should load."""
        return [name for name, label in self.labels.items() if label]

    def label(self, skill: str) -> bool | None:
        """Whether this skill should load. None where nothing says."""
        return self.labels.get(skill, None if self.expected is None else False)

    def concerns(self, skills: Collection[str]) -> bool:
        return any(name in skills for name in self.labels)

    def question(self, catalog: frozenset[str]) -> Question:
        """Ask whether the right skills load, and no others of the catalog. A client's own skill may load beside them.

        Every such question has the same label, so that a score is the share of queries that are routed rightly.
        """
        query, rivals = self.query, frozenset(self.labels) if self.expected is None else catalog
        group, files = query.group or query.key, tuple(query.files_by_path.items())
        return Question(query.text, group, True, frozenset(self.wanted), rivals, None, files, query.history, query.real)


def merge_routes(claims: Iterable[Claim], skills: Collection[str]) -> tuple[list[Route], list[Notice]]:
    """`skills` names the catalog. A routing file's row for any other skill is left out."""
    alike = Counter(map(skill_key, skills))  # The skills of two plugins may have one name, and then need their prefix.
    spelling = {skill_key(name): name for name in skills if alike[skill_key(name)] == 1}
    spelling |= {name: name for name in (*skills, NO_SKILL)}
    by_text: dict[tuple[str, ...], list[tuple[str | None, Query, str | None]]] = defaultdict(list)
    strangers = []
    for owner, query in claims:
        named = query.expected_skill and (
            spelling.get(query.expected_skill) or spelling.get(skill_key(query.expected_skill))
        )
        if owner is None and not named:
            strangers.append(f"{query.expected_skill}: {query.caption}")
        else:
            by_text[query.wording].append((owner, query, named or None))
    routes = [_route(said) for said in by_text.values()]
    contested = [f"{' and '.join(route.wanted)}: {route.query.caption}" for route in routes if len(route.wanted) > 1]
    notices = []
    if strangers:
        message = f"Left out {len(strangers):,} of the queries, whose expected skill is not in the catalog."
        next_step = "Check the spelling, or add its folder. Where two plugins have that name, write `plugin:skill`."
        notices.append(notice("unknown_skill", message, next_step, strangers))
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
    if not query.real and any(each.real for _, each, _ in said):
        query = query.model_copy(update={"real": True})
    if query.group and not query.group.startswith(AUTO_PREFIX):
        # Two authors may give one name to unlike groups.
        query = query.model_copy(update={"group": f"{owner or ''}/{query.group}"})
    return Route(query, wanted[0] if len(wanted) == 1 else NO_SKILL if nobody else None, labels)


@dataclass(frozen=True)
class Scope:
    """Which queries a run spends on, and which pairs need some drafted first."""

    claims: tuple[Claim, ...]
    names: frozenset[str]
    """The catalog's skills."""
    pairs: tuple[SkillPair, ...]
    """The pairs that get queries drafted, where either skill has none."""
    focus: Collection[str] | None
    """Under `--pair` or `--pairs`, the skills whose queries are run."""
    sample: int | None = None
    seed: int = 0

    def routes(self, drafted: Sequence[Claim] = ()) -> tuple[list[Route], list[Route], list[Notice]]:
        """All of the catalog's routes that are in the sample, those that are run, and what was amiss with them."""
        routes, notices = merge_routes((*self.claims, *drafted), self.names)
        asked = {route.query.key for route in routes if self.focus is None or route.concerns(self.focus)}
        if self.sample:
            samples = (sample_queries(queries, self.sample, self.seed) for queries in _by_skill(routes))
            chosen = {query.key for queries in samples for query in queries}
            routes = [route for route in routes if route.query.key in chosen]
        run = [route for route in routes if route.query.key in asked]
        return routes, run, [*notices, *sample_notices(len(run), len(asked))]


def choose_scope(settings: CatalogSettings, inventory: Inventory, pairs: Sequence[SkillPair]) -> Scope:
    names = frozenset(skill.name for skill in inventory.installed)
    owners = [(skill.name, skill.folder) for skill in inventory.installed]
    if inventory.newcomer and inventory.replaced:
        # What the old skill's set asks of that name holds too, unless the new one's says otherwise.
        owners.insert(0, (inventory.newcomer.name, inventory.replaced.folder))
    sets = ((name, inventory.trigger_sets.get(folder)) for name, folder in owners)
    claims: list[Claim] = [(name, query) for name, found in sets if found for query in found.queries]
    claims += [(None, query) for query in inventory.central_queries]
    focus = names_in(pairs) if settings.pairs or settings.pair else None
    return Scope(tuple(claims), names, tuple(pairs), focus, settings.sample, settings.seed)


def in_running_order(routes: Sequence[Route], seed: int) -> list[Route]:
    """The routes go round the skills in turn, so that a run which stops has measured some of each."""
    by_key = {route.query.key: route for route in routes}
    return [by_key[query.key] for query in round_the_skills(_by_skill(routes), seed)]


def _by_skill(routes: Sequence[Route]) -> list[list[Query]]:
    """Each skill's queries, and with them those that are for no skill. Any other query is in one skill's list."""
    own: dict[str, list[Query]] = defaultdict(list)
    shared: list[Query] = []
    for route in routes:
        query = route.query.model_copy(update={"should_trigger": bool(route.wanted), "shared": not route.labels})
        (own[min(route.wanted or route.labels)] if route.labels else shared).append(query)
    return [[*own[name], *shared] for name in sorted(own)] or [shared]


def split_routes(routes: Sequence[Route], skills: Collection[str], log: HeldOutLog, holdout: float, seed: int) -> Split:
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
            split = log.split(labelled, holdout, seed)
        except InputError:
            continue
        log.keep_sides(split, holdout, seed)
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
    log.keep_sides(whole, holdout, seed)
    return whole
