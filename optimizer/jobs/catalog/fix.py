"""`--fix`: rewrite colliding descriptions together, with the search that `optimize` uses."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError
from optimizer.base.monitor import Progress
from optimizer.base.words import plain
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.collisions import Pair, crossings
from optimizer.jobs.catalog.results import Fix, Rewrite, RoutedQuery
from optimizer.jobs.catalog.routes import Route, split_routes
from optimizer.jobs.catalog.routing import Router, Routings, own_queries, routed
from optimizer.queries.model import Query, query_key
from optimizer.search.candidates import NO_CHANGE, DescriptionSearch, Proposal, SearchMethod
from optimizer.search.guards import MOST_GUARDS, most_at_risk
from optimizer.search.held_out import HeldOutLog
from optimizer.search.results import Verdict
from optimizer.search.schedule import SearchSize, TrialCount
from optimizer.search.verdict import Guard
from optimizer.skills.upload import without_tags
from optimizer.trials.measurements import Question
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import question_for
from optimizer.writer.pairs import MOST_OFFLINE_REWRITES, PairBrief, TrainRoute, rewrite_pair
from optimizer.writer.protocol import EarlierCandidate

_WEAR_CURE = "Give the colliding skills new queries in place of the old ones."


def count_fix_trials(router: Router, writer: Client, colliding: int, routed: int, total: int) -> TrialCount:
    """One client's trials beyond those of routing, from three counts of queries.

    They are those of the pairs that seem to collide, those that are routed, and all of the catalog's.
    """
    settings = router.settings
    method = SearchMethod.of(router.runner, settings, settings.schedule)
    candidates = (settings.iterations - 1) * (1 if writer.info.has_model else MOST_OFFLINE_REWRITES)

    def count(queries: int, guarded: int) -> TrialCount:
        held_out = math.ceil(queries * settings.holdout)
        return method.count_trials(SearchSize(queries - held_out, held_out, candidates), guarded)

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
    unmended: list[Pair] = field(default_factory=list)
    """The pairs that take each other's queries, and that a model's rewrites did not part."""

    def fix(self, pairs: Sequence[Pair]) -> tuple[Fix, Verdict, dict[str, str]]:
        """Search for better descriptions. Returns what was tried, the verdict, and the new descriptions by skill."""
        router, members = self.router, {name for pair in pairs for name in pair}
        own = [route for route in self.routes if route.concerns(members)]
        others = [route for route in self.routes if route.wanted and not route.concerns(members)]
        nearby = _at_risk(others, [self.setup.by_name[name].description for name in sorted(members)])
        try:
            search = self._search(members, [*own, *nearby])
        except InputError as error:
            self.notices.append(Notice(code="too_few_queries", message=error.message, next_step=error.next_step))
            return Fix(pairs=tuple(pairs)), "kept", {}

        proposer = _PairProposer(router, self.writer, pairs, self._by_key, self._checkable(members))
        search.gather(proposer)
        new_texts = [text for each in search.proposals if not each.refusal for text in each.descriptions.values()]
        guarded = _unique([*self.in_scope, *own, *nearby, *_at_risk(others, new_texts)])
        conclusion = search.conclude(lambda candidate: self._guards(search, candidate, guarded), _WEAR_CURE)
        self.notices += search.notices
        if search.writer_error:
            router.errors.append(search.writer_error)

        # A changed skill's own queries are always reported, even where `--pairs` did not ask for them.
        changed = conclusion.winner.changes_from(self.setup)
        shown = _unique([*self.in_scope, *(route for route in own if route.concerns(changed))])
        before = router.route(self.setup, shown, "Routing")
        after = router.route(conclusion.winner, shown, "Routing the new descriptions")
        self._find_unmended(proposer, after)
        fix = Fix(
            pairs=tuple(pairs),
            resolved=tuple(sorted(self._colliding(before) - self._colliding(after))),
            split=search.split_texts(),
            candidates=tuple(
                Rewrite(**dict(row), descriptions=dict(each.descriptions)) for each, row in search.scored()
            ),
            gain=conclusion.gain,
            more_queries=conclusion.more_queries,
            worn=search.worn,
            guards=len(guarded),
            comparisons=router.changes(before, after, shown) if changed else (),
        )
        return fix, conclusion.verdict, changed

    @cached_property
    def _by_key(self) -> Mapping[str, Route]:
        return {route.query.key: route for route in self.routes}

    def _search(self, members: Collection[str], routes: Sequence[Route]) -> DescriptionSearch:
        """Raises `InputError` where the queries are too few to split."""
        runner, settings = self.router.runner, self.router.settings
        log = HeldOutLog(runner.workspace, runner.monitor)
        split = split_routes(routes, members, log, settings.holdout, settings.seed)
        method = SearchMethod.of(runner, settings, settings.schedule)
        return DescriptionSearch(runner, method, self.setup, members, split, self._question)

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

    def _colliding(self, routings: Routings) -> set[Pair]:
        return {pair for routing in routings for pair in crossings(routing.queries, self.router.names)}

    def _find_unmended(self, proposer: "_PairProposer", routings: Routings) -> None:
        takes = {(take.owner, take.taker) for routing in routings if routing.client.paid for take in routing.takes}
        for pair, attempts in proposer.attempts.items() if self.writer.info.has_model else ():
            if sum(each.train_score is not None for each in attempts) > 1 and {pair, pair[::-1]} <= takes:
                self.unmended.append(pair)


@dataclass
class _PairProposer:
    """Rewrites one pair at a time, on top of the earlier rewrites that did no harm on train."""

    router: Router
    writer: Client
    pairs: Sequence[Pair]
    routes: Mapping[str, Route]
    """By the query's key."""
    changeable: Collection[str]
    attempts: dict[Pair, list[EarlierCandidate]] = field(default_factory=dict)
    base: Proposal = NO_CHANGE

    def batches(self, search: DescriptionSearch) -> Iterator[Sequence[Proposal]]:
        """Every pair gets a turn before any gets a second."""
        runner, settings, turns = self.router.runner, self.router.settings, Counter[Pair]()
        for done in range(count := settings.iterations - 1):
            seen = self._train_results(search)
            crossed = crossings(seen, self.router.names)
            # With no model, the same brief would only give the same texts again.
            waiting = [
                pair for pair in self.pairs if not turns[pair] or (pair in crossed and self.writer.info.has_model)
            ]
            if not waiting:
                return
            pair = min(waiting, key=turns.__getitem__)
            turns[pair] += 1
            runner.monitor.progress(Progress(phase=f"Rewriting {' and '.join(pair)}", done=done, total=count))
            rewrites = rewrite_pair(self._brief(search, pair, seen), self.writer, runner, settings.seed)
            texts = [{name: each.description for name, each in zip(pair, both, strict=True)} for both in rewrites]
            for proposal in [self._proposal(search, each) for each in texts]:
                if self.writer.info.has_model or not search.is_repeat(proposal):
                    yield [proposal]
                    self.attempts.setdefault(pair, []).append(self._review(search, pair, search.proposals[-1]))

    def _route(self, question: Question) -> Route:
        return self.routes[query_key(question.text, question.history)]

    def _train_results(self, search: DescriptionSearch) -> list[RoutedQuery]:
        """How the base routes each train query. With several clients, on one where it went wrong."""
        table, setup, results = search.method.table, search.setup_of(self.base), []
        for question in search.loop.train.questions:
            route, sessions = self._route(question), map(table.sessions, table.cells([setup], [question]))
            seen = [routed(route, each, self.router.names, table.threshold, table.runs) for each in sessions]
            results.append(min(seen, key=lambda result: (result.passed is None, bool(result.passed))))
        return results

    def _brief(self, search: DescriptionSearch, pair: Pair, seen: Sequence[RoutedQuery]) -> PairBrief:
        skills = dict(search.setup_of(self.base).by_name)
        train = tuple(
            TrainRoute(each.query, each.labels, each.loaded, each.passed, each.history)
            for each in seen
            if each.passed is not None and not set(pair).isdisjoint((*each.labels, *each.loaded))
        )
        first, second = (without_tags(skills.pop(name)) for name in pair)
        return PairBrief(
            (first, second), train, tuple(skills.values()), tuple(self.attempts.get(pair, ())), search.originals
        )

    def _proposal(self, search: DescriptionSearch, texts: Mapping[str, str]) -> Proposal:
        allowed = {name: text for name, text in texts.items() if name in self.changeable}
        new = sorted({**self.base.descriptions, **allowed}.items())
        return Proposal({name: text for name, text in new if plain(text) != plain(search.originals[name])}, "writer")

    def _review(self, search: DescriptionSearch, pair: Pair, proposal: Proposal) -> EarlierCandidate:
        """Try a proposal on all of train, for the writer to learn from. If it does no harm, it becomes the base."""
        setup, train, table = search.setup_of(proposal), search.loop.train, search.method.table
        told = " ".join(f"{name}: {setup.by_name[name].description}" for name in pair)
        if proposal.refusal:
            return EarlierCandidate(told, refusal=proposal.refusal)
        cells = train.cells([setup])
        table.sample(cells, "Measuring: train")
        table.settle([cell for cell in train.disputed(cells) if not table.passed(cell)], "Measuring: train")
        lost = [self._route(cell.question) for cell in train.disputed(cells) if not table.passed(cell)]
        if not lost and train.rank(setup) >= train.rank(search.setup_of(self.base)):
            self.base = proposal
        owners = ", ".join(sorted({name for route in lost for name in route.labels})) or "no skill"
        return EarlierCandidate(told, train.rank(setup)[0], f"It broke requests that concern {owners}." if lost else "")


def _at_risk(routes: Sequence[Route], texts: Sequence[str]) -> list[Route]:
    keys = {query.key for query in most_at_risk([route.query for route in routes], "", texts)}
    return [route for route in routes if route.query.key in keys]


def _unique(routes: Sequence[Route]) -> list[Route]:
    return list({route.query.key: route for route in routes}.values())
