"""`--fix`: rewrite colliding descriptions together, with the search that `optimize` uses."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.collisions import SkillPair, crossings, names_in
from optimizer.jobs.catalog.proposer import PairProposer, train_routes
from optimizer.jobs.catalog.queries import Route, merge_routes, split_routes
from optimizer.jobs.catalog.results import Fix, Rewrite
from optimizer.jobs.catalog.routing import Router, Routings, own_queries
from optimizer.jobs.reviewing import review_failures
from optimizer.queries.model import Query
from optimizer.search.candidates import DescriptionSearch, SearchMethod
from optimizer.search.drafted import Drafting, DraftsWanted, most_drafts
from optimizer.search.guards import MOST_GUARDS, most_at_risk
from optimizer.search.held_out import HeldOutLog
from optimizer.search.results import SplitTexts, Verdict
from optimizer.search.schedule import SearchSize, TrialCount
from optimizer.search.verdict import Guard
from optimizer.trials.measurements import Measurements, Question
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import question_for
from optimizer.writer.pairs import MOST_OFFLINE_REWRITES
from optimizer.writer.protocol import TrainResult
from optimizer.writer.query_drafts import Drafter, DraftRound
from optimizer.writer.scope import check_scope

_WEAR_CURE = "Give the colliding skills new queries in place of the old ones."


def drafts_of_fix(router: Router, writer: Client) -> int:
    """The most queries that the search may draft."""
    settings = router.settings
    seeks = SearchMethod.of(router.runner, settings, settings.schedule).seeks_failures
    return most_drafts(settings.drafts, writer) if seeks and writer.info.has_model else 0


def count_fix_trials(router: Router, writer: Client, colliding: int, routed: int, total: int) -> TrialCount:
    """One client's trials beyond those of routing, from three counts of queries.

    They are those of the pairs that seem to collide, those that are routed, and all of the catalog's.
    """
    settings = router.settings
    method = SearchMethod.of(router.runner, settings, settings.schedule)
    candidates = (settings.iterations - 1) * (1 if writer.info.has_model else MOST_OFFLINE_REWRITES)

    def count(queries: int, guarded: int) -> TrialCount:
        held_out = math.ceil(queries * settings.holdout)
        return method.count_trials(
            SearchSize(queries - held_out, held_out, candidates, drafts=drafts_of_fix(router, writer)), guarded
        )

    likely = count(min(colliding + MOST_GUARDS, total), routed + colliding).likely
    # Any query may be guarded twice: in the catalog, and with its skill alone.
    return TrialCount(likely, count(total, 2 * total).most)


@dataclass
class Fixer:
    router: Router
    setup: Setup
    routes: Sequence[Route]
    """All of the catalog's."""
    in_scope: Sequence[Route]
    """Those that were routed. Under `--pairs` they are only some."""
    writer: Client
    notices: list[Notice] = field(default_factory=list)
    unmended: list[SkillPair] = field(default_factory=list)
    """The pairs that take each other's queries, and that a model's rewrites did not part."""
    drafted_failures: list[Query] = field(default_factory=list)

    def fix(self, pairs: Sequence[SkillPair]) -> tuple[Fix, Verdict, dict[str, str]]:
        """Search for better descriptions. Returns what was tried, the verdict, and the new descriptions by skill."""
        router, members = self.router, names_in(pairs)
        own = [route for route in self.routes if route.concerns(members)]
        others = [route for route in self.routes if route.wanted and not route.concerns(members)]
        nearby = _at_risk(others, [self.setup.by_name[name].description for name in sorted(members)])
        try:
            search = self._search(pairs, [*own, *nearby])
        except InputError as error:
            self.notices.append(Notice(code="too_few_queries", message=error.message, next_step=error.next_step))
            return Fix(pairs=tuple(pairs)), "kept", {}

        proposer = PairProposer(router, self.writer, pairs, self._by_key, self._checkable(members))
        search.gather(proposer)
        new_texts = [text for each in search.proposals if not each.refusal for text in each.descriptions.values()]
        guarded = _unique([*self.in_scope, *own, *nearby, *_at_risk(others, new_texts)])
        conclusion = search.conclude(lambda candidate: self._guards(search, candidate, guarded), _WEAR_CURE)
        search.record_use()
        self.notices += search.notices
        if search.writer_error:
            router.errors.append(search.writer_error)

        # A changed skill's own queries are always reported, even where `--pairs` did not ask for them.
        changed = conclusion.winner.changes_from(self.setup)
        shown = _unique([*self.in_scope, *(route for route in own if route.concerns(changed))])
        for name, text in changed.items():
            found = check_scope(self.setup.by_name[name], text, self.writer, router.runner)
            self.notices += [each.model_copy(update={"message": f"{name}: {each.message}"}) for each in found]
        self.drafted_failures = search.drafted_failures()
        before = router.route(self.setup, shown, "Routing")
        after = router.route(conclusion.winner, shown, "Routing the new descriptions")
        self._find_unmended(proposer, after)
        fix = Fix(
            pairs=tuple(pairs),
            resolved=tuple(sorted(self._colliding(before) - self._colliding(after))),
            split=SplitTexts.of(search.split),
            candidates=tuple(
                Rewrite(**dict(row), descriptions=dict(each.descriptions)) for each, row in search.scored()
            ),
            gain=conclusion.gain,
            more_queries=conclusion.more_queries,
            worn=search.worn,
            guards=len(guarded),
            drafts=search.drafts_used(),
            comparisons=router.changes(before, after, shown) if changed else (),
        )
        return fix, conclusion.verdict, changed

    @cached_property
    def _by_key(self) -> dict[str, Route]:
        """The search's drafts are added as they are written."""
        return {route.query.key: route for route in self.routes}

    def _search(self, pairs: Sequence[SkillPair], routes: Sequence[Route]) -> DescriptionSearch:
        """Raises `InputError` where the queries are too few to split."""
        runner, settings = self.router.runner, self.router.settings
        log, members = HeldOutLog(runner.workspace, runner.monitor), names_in(pairs)
        split = split_routes(routes, members, log, settings.holdout, settings.seed)
        method = SearchMethod.of(runner, settings, settings.schedule)
        write, most = partial(self._draft, method.table, pairs), drafts_of_fix(self.router, self.writer)
        drafting = Drafting(write, most, settings.holdout, settings.seed, self._review)
        others = [route.query for route in self.routes]
        return DescriptionSearch(
            runner, method, self.setup, members, split, self._question, drafting=drafting, others=others
        )

    def _draft(self, table: Measurements[Setup], pairs: Sequence[SkillPair], wanted: DraftsWanted) -> DraftRound:
        """Queries near the line between one pair. The pairs take turns."""
        pair = pairs[(wanted.number - 1) % len(pairs)]
        first, second = (self.setup.by_name[name] for name in pair)
        asked = ((self._by_key[query.key], self._question(query)) for query in wanted.failures)
        failures = [
            TrainResult(each.query, True, False, f"loaded {', '.join(each.loaded) or 'nothing'}", each.history)
            for each in train_routes(self.router, table, self.setup, asked)
            if any(map(each.labels.get, pair))
        ]
        drafter = Drafter(first, self.writer, self.router.runner, self.setup, self.router.settings.language)
        drafts = drafter.round(
            wanted.number, wanted.should, 0, failures=failures, train=wanted.train, known=wanted.known, rival=second
        )
        routes, _ = merge_routes([(None, query) for query in drafts.queries], self.router.names)
        self._by_key.update({route.query.key: route for route in routes})
        return drafts

    def _review(self, failures: Sequence[Query]) -> list[Query]:
        router, kept = self.router, []
        for name in sorted({query.expected_skill or "" for query in failures}):
            own = [query for query in failures if query.expected_skill == name]
            kept += review_failures(self.setup.by_name[name], own, router.runner.monitor, agreed=router.settings.yes)
        return kept

    def _question(self, query: Query) -> Question:
        """The split finds paraphrases across files, so its query may have another group than the route's."""
        return replace(self._by_key[query.key], query=query).question(self.router.names)

    def _checkable(self, members: Collection[str]) -> set[str]:
        """The skills that have queries of their own. With none, nothing would show that a rewrite had ruined one."""
        checkable = {name for route in self.routes for name in route.wanted if name in members}
        if unchecked := sorted(set(members) - checkable):
            message = f"Left {', '.join(unchecked)} unchanged: with no query of its own, a rewrite cannot be checked."
            next_step = "Draft some with `optimize-description queries SKILL --draft 20`, and run --fix again."
            self.notices.append(notice("no_own_queries", message, next_step, unchecked))
        return checkable

    def _guards(self, search: DescriptionSearch, candidate: Setup, guarded: Sequence[Route]) -> Iterator[Guard[Setup]]:
        """A winner may cost no skill a query, whether in the catalog or where that skill is installed alone."""
        in_split = {query.key: query for query in search.split.train + search.split.held_out}
        questions = [self._question(in_split.get(route.query.key, route.query)) for route in guarded]
        # A query that two skills load is wrong before and after. Only these notice if its owner then loses it.
        owners = [question._replace(rivals=frozenset()) for question in questions if question.wanted]
        yield Guard(self.setup, candidate, [*questions, *owners])
        for name in candidate.changes_from(self.setup):
            own = [question_for(query, name) for query in own_queries(self.routes, name)]
            yield Guard(self.setup.alone(name), candidate.alone(name), own, "loses_own")

    def _colliding(self, routings: Routings) -> set[SkillPair]:
        return {pair for routing in routings for pair in crossings(routing.queries, self.router.names)}

    def _find_unmended(self, proposer: PairProposer, routings: Routings) -> None:
        takes = {(take.owner, take.taker) for routing in routings if routing.client.paid for take in routing.takes}
        for pair, attempts in proposer.attempts.items() if self.writer.info.has_model else ():
            if sum(not each.refusal for each in attempts) > 1 and {pair, pair[::-1]} <= takes:
                self.unmended.append(pair)


def _at_risk(routes: Sequence[Route], texts: Sequence[str]) -> list[Route]:
    keys = {query.key for query in most_at_risk([route.query for route in routes], "", texts)}
    return [route for route in routes if route.query.key in keys]


def _unique(routes: Sequence[Route]) -> list[Route]:
    return list({route.query.key: route for route in routes}.values())
