"""What a new description must leave to a skill's neighbours: their queries, and their room in the listing."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import AgentCli, Listing
from optimizer.offline.estimate import Estimator, judged_text
from optimizer.queries.load import is_central, load_trigger_sets
from optimizer.queries.model import Query, TriggerSet
from optimizer.skills.model import Skill
from optimizer.trials.listing import describe
from optimizer.trials.preflight import listing_of
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult

MOST_GUARDS = 40

Claims = Mapping[str, Mapping[str, Query]]
"""By each neighbour's name, the queries that should load it: by key, and labelled as they are for any other skill."""


def claims_of(skill: Skill, neighbours: Sequence[Skill], files: Sequence[Path]) -> Claims:
    """`files` is what `--queries` names, which may be central data with the neighbours' sets in it."""
    central = files if neighbours and is_central(skill, files) else ()
    sets = load_trigger_sets([skill, *neighbours] if central else neighbours, central).sets
    # Most neighbours have no set. The run says so where none has.
    return {each.name: claimed_in(sets.get(each.folder)) for each in neighbours}


def claimed_in(trigger_set: TriggerSet | None) -> dict[str, Query]:
    queries = trigger_set.queries if trigger_set else ()
    return {query.key: query.model_copy(update={"should_trigger": False}) for query in queries if query.should_trigger}


def neighbours_queries(claims: Claims, own: Sequence[Query]) -> list[Query]:
    """All that the neighbours claim. The skill's own labels come first."""
    mine = {query.key: query for query in own}
    found = {query.key: query for query in own if query.expected_skill in claims and not query.should_trigger}
    for claimed in claims.values():
        for key, query in claimed.items():
            found.setdefault(key, mine.get(key) or query)
    return [query for query in found.values() if not query.should_trigger]


def served_by_neighbours(
    results: Iterable[QueryResult], neighbours: Sequence[Skill], own: Sequence[Query]
) -> list[Query]:
    """The skill's own near misses for which a neighbour was seen to load, in these results of the original."""
    names = {neighbour.name for neighbour in neighbours}
    served = {result.key for result in results if not names.isdisjoint(result.neighbours)}
    return [query for query in own if not query.should_trigger and query.key in served]


def most_at_risk(queries: Sequence[Query], name: str, candidates: Sequence[str]) -> list[Query]:
    """Those that the offline estimate puts nearest to any candidate, where there are too many to pay for."""
    if len(queries) <= MOST_GUARDS or not candidates:
        return list(queries[:MOST_GUARDS])
    judged = [judged_text(query.text, query.history) for query in queries]
    nearness = Estimator([(name, text) for text in candidates]).scores(judged).max(axis=1)
    ranked = sorted(zip(nearness.tolist(), queries, strict=True), key=lambda pair: (-pair[0], pair[1].key))
    return [query for _, query in ranked[:MOST_GUARDS]]


@dataclass(frozen=True)
class ListingRoom:
    """Whether the agent CLIs have room in their listings for a longer description. Looking costs nothing."""

    runner: Runner
    clients: Sequence[AgentCli]
    original: Setup
    skill: str

    def why_unshown(self, candidate: Setup) -> str:
        """Why no word of the new description would reach some client's model. Its trials would measure only a name."""
        skill = candidate.by_name[self.skill]
        for client, _, listing in self._listings(candidate):
            if not (shown := describe(listing, skill)).shown:
                return f"{client} would not show it, at {len(skill.description)} characters. {shown.cause}"
        return ""

    def cuts(self, winner: Setup) -> Iterator[Notice]:
        """What a client leaves out, of the new description or of the neighbours that it crowds."""
        skill, neighbours = winner.by_name[self.skill], winner.neighbours_of(self.skill)
        for client, before, after in self._listings(winner):
            if (shown := describe(after, skill)).status != "full":
                chars = f"{len(shown.shown)} of the new description's {len(skill.description)} characters"
                yield Notice(code="winner_cut", message=f"{client} shows {chars}. {shown.cause}", next_step=shown.cure)
            if lost := [n for n in neighbours if before.entries.get(n.name) and not after.entries.get(n.name)]:
                names = ", ".join(neighbour.name for neighbour in lost)
                message = f"With the new description, {client} has no room left for that of {names}."
                yield Notice(code="neighbour_cut", message=message, next_step=describe(after, lost[0]).cure)

    def _listings(self, candidate: Setup) -> Iterator[tuple[str, Listing, Listing]]:
        """Each client's label, with its listing before and after. A text that is no longer needs no look."""
        if len(candidate.by_name[self.skill].description) <= len(self.original.by_name[self.skill].description):
            return
        for client in self.clients:
            try:
                before, after = (listing_of(self.runner, client, each) for each in (self.original, candidate))
            except MeasureError:
                continue  # The trials measure whatever is shown, so a verdict stands without this.
            yield client.info.label, before, after
