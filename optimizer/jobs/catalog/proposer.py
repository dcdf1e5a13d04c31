"""Proposes new descriptions for the pairs of skills that `--fix` works on."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from optimizer.base.monitor import Progress
from optimizer.base.words import plain
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.collisions import SkillPair, crossings
from optimizer.jobs.catalog.queries import Route
from optimizer.jobs.catalog.results import RoutedQuery
from optimizer.jobs.catalog.routing import Router, routed
from optimizer.queries.model import query_key
from optimizer.search.candidates import NO_CHANGE, DescriptionSearch, Proposal
from optimizer.search.scores import Rank
from optimizer.skills.upload import without_tags
from optimizer.trials.measurements import Measurements, Question
from optimizer.trials.setup import Setup
from optimizer.writer.pairs import PairBrief, TrainRoute, WrittenPair, rewrite_pair
from optimizer.writer.protocol import EarlierCandidate


@dataclass
class PairProposer:
    """Rewrites one pair at a time, on top of the earlier rewrites that did no harm on train."""

    router: Router
    writer: Client
    pairs: Sequence[SkillPair]
    routes: Mapping[str, Route]
    """By the query's key."""
    changeable: Collection[str]
    attempts: dict[SkillPair, list[EarlierCandidate]] = field(default_factory=dict)
    base: Proposal = NO_CHANGE

    def batches(self, search: DescriptionSearch) -> Iterator[Sequence[Proposal]]:
        """Every pair gets a turn before any gets a second."""
        runner, settings, turns = self.router.runner, self.router.settings, Counter[SkillPair]()
        has_model, total = self.writer.info.has_model, settings.iterations - 1
        search.loop.find_failures()
        left = total
        while left:
            seen = self._train_results(search)
            crossed = crossings(seen, self.router.names)
            # With no model, the same brief would only give the same texts again.
            if not (waiting := [pair for pair in self.pairs if not turns[pair] or (pair in crossed and has_model)]):
                return
            pair = min(waiting, key=turns.__getitem__)
            turns[pair] += 1
            count = min(search.loop.schedule.texts_at_once, max(left // len(waiting), 1)) if has_model else 1
            runner.monitor.progress(Progress(phase=f"Rewriting {' and '.join(pair)}", done=total - left, total=total))
            rewrites = rewrite_pair(self._brief(search, pair, seen), self.writer, runner, settings.seed, count)
            left -= count
            proposals = [self._proposal(search, pair, written) for written in rewrites]
            for batch in [proposals] if has_model else ([each] for each in proposals if not search.is_repeat(each)):
                yield batch
                self._review(search, pair, search.proposals[-len(batch) :])

    def _train_results(self, search: DescriptionSearch) -> list[RoutedQuery]:
        routes = [self._route(question) for question in search.loop.train.questions]
        return train_routes(
            self.router,
            search.method.table,
            search.setup_of(self.base),
            zip(routes, search.loop.train.questions, strict=True),
        )

    def _route(self, question: Question) -> Route:
        return self.routes[query_key(question.text, question.history)]

    def _brief(self, search: DescriptionSearch, pair: SkillPair, seen: Sequence[RoutedQuery]) -> PairBrief:
        skills = dict(search.setup_of(self.base).by_name)
        real = {(each.text, each.history) for each in search.loop.train.questions if each.real}
        train = tuple(
            TrainRoute(
                each.query, each.labels, each.loaded, each.passed, each.history, (each.query, each.history) in real
            )
            for each in seen
            if each.passed is not None and not set(pair).isdisjoint((*each.labels, *each.loaded))
        )
        first, second = (without_tags(skills.pop(name)) for name in pair)
        return PairBrief(
            (first, second),
            train,
            tuple(skills.values()),
            tuple(self.attempts.get(pair, ())),
            search.originals,
            insist=not search.loop.candidates,
        )

    def _proposal(self, search: DescriptionSearch, pair: SkillPair, written: WrittenPair) -> Proposal:
        allowed = {name: each for name, each in zip(pair, written, strict=True) if name in self.changeable}
        new = sorted({**self.base.descriptions, **{name: each.description for name, each in allowed.items()}}.items())
        changes = {name: text for name, text in new if plain(text) != plain(search.originals[name])}
        altered = " ".join(f"{name}: {each.altered}" for name, each in allowed.items() if each.altered)
        return Proposal(changes, "writer", strategy=written[0].strategy, altered=altered)

    def _review(self, search: DescriptionSearch, pair: SkillPair, batch: Sequence[Proposal]) -> None:
        """The best of a batch that does no harm on all of train becomes the base. The writer learns how each did."""
        train, table = search.loop.train, search.method.table

        def rank(proposal: Proposal) -> Rank:
            return train.preference(search.setup_of(proposal))

        for proposal in sorted((each for each in batch if not each.refusal), key=rank, reverse=True):
            if rank(proposal) >= rank(self.base):
                cells = train.cells([search.setup_of(proposal)])
                table.sample(cells, "Measuring: train")
                table.settle(train.losses(cells), "Measuring: train")
                if not train.losses(cells) and rank(proposal) >= rank(self.base):
                    self.base = proposal
                    break
        for proposal in batch:
            texts = " ".join(f"{name}: {search.setup_of(proposal).by_name[name].description}" for name in pair)
            self.attempts.setdefault(pair, []).append(search.for_prompt(proposal, texts))


def train_routes(
    router: Router, table: Measurements[Setup], setup: Setup, asked: Iterable[tuple[Route, Question]]
) -> list[RoutedQuery]:
    """How a set-up routes each of these queries. With several clients, on one where it went wrong."""
    results = []
    for route, question in asked:
        sessions = map(table.sessions, table.cells([setup], [question]))
        seen = [routed(route, each, router.names, table.threshold, table.runs) for each in sessions]
        results.append(min(seen, key=lambda result: (result.passed is None, bool(result.passed))))
    return results
