"""`--fix`: rewrite colliding descriptions together, through the search that `optimize` uses."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.collisions import Pair
from optimizer.jobs.catalog.probe import Changes, RoutingProbe
from optimizer.jobs.catalog.results import Fix, Rewrite, Routing
from optimizer.jobs.catalog.rounds import Rounds
from optimizer.jobs.catalog.router import Router
from optimizer.jobs.catalog.routes import Route
from optimizer.jobs.catalog.routing import compare, crossings
from optimizer.jobs.catalog.sides import split_routes
from optimizer.jobs.optimize import wear_notice
from optimizer.jobs.settings import CatalogSettings
from optimizer.queries.split import Split
from optimizer.search.core import Search, most_trials
from optimizer.search.guards import MOST_GUARDS, most_at_risk
from optimizer.search.outcome import Outcome, Verdict, worst
from optimizer.search.results import SplitTexts
from optimizer.search.seam import Rules
from optimizer.search.usage import Texts, Usage
from optimizer.trials.runner import WriterFailed
from optimizer.trials.setup import Setup
from optimizer.writer.pairs import MOST_OFFLINE_REWRITES
from optimizer.writer.protocol import UnusableReply


def most_fix_trials(settings: CatalogSettings, routed: int, others: int, writer: Client) -> int:
    """For one client. Any query may be a guard, and the guards' trials include those of routing and of train."""
    candidates = (settings.iterations - 1) * (1 if writer.info.paid else MOST_OFFLINE_REWRITES)
    queries = routed + min(others, 2 * MOST_GUARDS)
    rules = Rules(settings.schedule, settings.runs, settings.threshold)
    return most_trials(rules, 0, queries, 0, 0) + most_trials(rules, 0, 0, candidates, queries)


@dataclass
class Fixer:
    router: Router
    stage: Setup
    routes: Sequence[Route]
    """All of the catalog's. `router` may run only some."""
    writer: Client
    notices: list[Notice] = field(default_factory=list)
    unmended: list[Pair] = field(default_factory=list)
    """The pairs that take each other's queries, which a model's rewrites did not part."""

    def fix(self, pairs: Sequence[Pair], before: Sequence[Routing]) -> tuple[Fix, Verdict, dict[str, str]]:
        """The search, its verdict, and the new descriptions by skill."""
        settings, runner = self.router.settings, self.router.runner
        members = {name for pair in pairs for name in pair}
        originals = {skill.name: skill.description for skill in self.stage.skills if skill.name in members}
        own = [route for route in self.router.routes if route.concerns(members)]
        others = [route for route in self.routes if route.wanted and not route.concerns(members)]
        nearby = _at_risk(others, list(originals.values()))
        usage = Usage(runner.workspace, runner.monitor)
        try:
            split = split_routes([*own, *nearby], members, usage, settings.holdout, settings.seed)
        except InputError as error:
            self.notices.append(Notice(code="too_few_queries", message=error.message, next_step=error.next_step))
            return Fix(pairs=tuple(pairs)), "kept", {}

        offline = not any(client.info.paid for client in runner.clients)
        rules = Rules("full", 1) if offline else Rules(settings.schedule, settings.runs, settings.threshold)
        probe = RoutingProbe(self.router, self.stage, self.routes)
        sides = probe.cases(split.train), probe.cases(split.held_out)
        search = Search[Changes]((), *sides, list(probe.clients), probe.measure, rules, _size)
        search.start()
        rounds = Rounds(search, probe, self.router, self.writer)
        try:
            rounds.run(pairs, settings.iterations - 1)
        except (UnusableReply, WriterFailed) as error:
            if search.candidates and isinstance(error, WriterFailed):
                raise  # To select now would wear the held-out queries on half a field.
            self.notices.append(Notice(code="writer_unusable", message=error.message, next_step=error.next_step))
            self.router.errors.extend([] if search.candidates else [error])

        texts = Texts(json.dumps(originals), list(map(json.dumps, search.candidates)), by_user=False)
        if wear := usage.wear(split.held_out, texts):
            cure = {"next_step": "Give the colliding skills new queries in place of the old ones."}
            self.notices.append(wear_notice(wear, len(split.held_out), fresh=False).model_copy(update=cure))
        new_texts = [text for changes in search.candidates for _, text in changes]
        at_stake = {route.query.key: route for route in (*self.router.routes, *nearby, *_at_risk(others, new_texts))}
        guards = [*probe.cases(route.query for route in at_stake.values()), *probe.owner_cases(at_stake.values())]
        known = {case.key: case for side in sides for case in side}
        outcome = search.conclude(guards=[known.get(c.key, c) for c in guards], worn=bool(wear), offline=offline)
        usage.record(texts, split.train + split.held_out, split.held_out if search.candidates and not offline else ())

        after = self.router.route(probe.stage(outcome.winner), "Routing the new descriptions") if outcome.winner else ()
        left = {pair for routing in after or before for pair in crossings(routing.queries, self.router.names)}
        self._note_unmended(rounds, [pair for pair in pairs if pair in left], after or before)
        fix = Fix(
            pairs=tuple(pairs),
            resolved=tuple(
                sorted({pair for each in before for pair in crossings(each.queries, self.router.names)} - left)
            ),
            split=_texts(split),
            candidates=_rewrites(outcome, rounds, probe),
            gain=outcome.gain,
            more_queries=outcome.more_queries,
            worn=bool(wear),
            guards=len(at_stake),
            comparisons=tuple(map(compare, before, after)),
        )
        return fix, outcome.verdict, dict(outcome.winner)

    def _note_unmended(self, rounds: Rounds, pairs: Sequence[Pair], routings: Sequence[Routing]) -> None:
        takes = {(take.owner, take.taker) for routing in routings if routing.client.paid for take in routing.takes}
        for pair in pairs if self.writer.info.paid else ():
            measured = [attempt for attempt in rounds.attempts.get(pair, ()) if attempt.train_score is not None]
            if len(measured) > 1 and {pair, pair[::-1]} <= takes:
                self.unmended.append(pair)


def _at_risk(routes: Sequence[Route], texts: Sequence[str]) -> list[Route]:
    keys = {query.key for query in most_at_risk([route.query for route in routes], "", texts)}
    return [route for route in routes if route.query.key in keys]


def _size(changes: Changes) -> int:
    """Of two candidates that route alike, the one that rewrites less wins."""
    return sum(len(text) for _, text in changes)


def _texts(split: Split) -> SplitTexts:
    return SplitTexts(train=tuple(q.text for q in split.train), held_out=tuple(q.text for q in split.held_out))


def _rewrites(outcome: Outcome[Changes], rounds: Rounds, probe: RoutingProbe) -> tuple[Rewrite, ...]:
    tried = {
        each.candidate: Rewrite(
            descriptions=dict(each.candidate),
            status=each.status,
            train_score=worst(each.train),
            held_out_score=worst(each.held_out),
            train_at_most=each.train_at_most,
            held_out_at_most=each.held_out_at_most,
            taken=tuple(dict.fromkeys(probe.route_of(case).query.text for case in each.taken)),
        )
        for each in outcome.standings
    }
    return tuple(
        Rewrite(descriptions=dict(changes), status="refused", refusal=refusal) if refusal else tried[changes]
        for changes, refusal in [((), ""), *rounds.entries]
    )
