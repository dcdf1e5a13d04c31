"""The writer's rounds of `--fix`. Each rewrites one pair, on top of the rewrites that did no harm on train."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from optimizer.base.monitor import Progress
from optimizer.base.words import copies_a_query, plain
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.collisions import Pair
from optimizer.jobs.catalog.probe import Changes, RoutingProbe
from optimizer.jobs.catalog.router import Router
from optimizer.jobs.catalog.routing import crossings
from optimizer.search.core import Search
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.writer.pairs import PairBrief, TrainRoute, rewrite_pair
from optimizer.writer.protocol import EarlierCandidate


@dataclass
class Rounds:
    search: Search[Changes]
    probe: RoutingProbe
    router: Router
    writer: Client
    entries: list[tuple[Changes, str]] = field(default_factory=list)
    """Each candidate that was put forward, and why it was refused, if it was."""
    attempts: dict[Pair, list[EarlierCandidate]] = field(default_factory=dict)
    base: Changes = ()

    def run(self, pairs: Sequence[Pair], count: int) -> None:
        """Every pair gets a turn before any gets a second. Raises `UnusableReply`."""
        runner, turns = self.router.runner, Counter[Pair]()
        for done in range(count):
            seen = [self.probe.seen(self.base, case) for case in self.search.train.cases]
            crossed = crossings(seen, self.router.names)
            # With no model, the same brief would only give the same texts again.
            waiting = [pair for pair in pairs if not turns[pair] or (pair in crossed and self.writer.info.paid)]
            if not waiting:
                return
            pair = min(waiting, key=turns.__getitem__)
            turns[pair] += 1
            runner.monitor.progress(Progress(phase=f"Rewriting {' and '.join(pair)}", done=done, total=count))
            base = dict(self.base)
            for texts in rewrite_pair(self._brief(pair), self.writer, runner, self.router.settings.seed):
                self._enter(pair, base | dict(zip(pair, texts, strict=True)))

    def _brief(self, pair: Pair) -> PairBrief:
        skills = {skill.name: skill for skill in self.probe.stage(self.base).skills}
        train = []
        for case in self.search.train.cases:
            route, seen = self.probe.route_of(case), self.probe.seen(self.base, case)
            if seen.passed is not None and (route.concerns(pair) or not set(pair).isdisjoint(seen.loaded)):
                train.append(TrainRoute(seen.query, dict(route.labels), seen.loaded, seen.passed))
        first, second = skills.pop(pair[0]), skills.pop(pair[1])
        return PairBrief((first, second), tuple(train), tuple(skills.values()), tuple(self.attempts.get(pair, ())))

    def _enter(self, pair: Pair, texts: dict[str, str]) -> None:
        originals = {skill.name: skill.description for skill in self.probe.stage(()).skills if skill.name in texts}
        changes = tuple(sorted((name, text) for name, text in texts.items() if plain(text) != plain(originals[name])))
        refusal = self._refusal(changes, originals)
        self.entries.append((changes, refusal))
        told = " ".join(f"{name}: {texts[name]}" for name in pair)
        attempt = EarlierCandidate(told, refusal=refusal) if refusal else EarlierCandidate(told, *self._try(changes))
        self.attempts.setdefault(pair, []).append(attempt)

    def _refusal(self, changes: Changes, originals: dict[str, str]) -> str:
        train = [self.probe.route_of(case).query.text for case in self.search.train.cases]
        for name, text in changes:
            if len(text) > MAX_DESCRIPTION_CHARS:
                return f"The text for {name} has {len(text)} characters, over the limit of {MAX_DESCRIPTION_CHARS}."
            if copies_a_query(text, originals[name], train):
                return f"The text for {name} copies a train query, which would not carry over to other requests."
        earlier = [(), *(each for each, _ in self.entries)]
        return "It repeats earlier descriptions." if _plain(changes) in map(_plain, earlier) else ""

    def _try(self, changes: Changes) -> tuple[float | None, str]:
        """Its train score, and whose train queries it costs. Later rounds build on it if it does no harm."""
        board = self.search.train
        self.search.enter([changes])
        cells = board.cells([changes])
        board.ledger.sample(cells, "train")
        board.ledger.settle([cell for cell in board.disputed(cells) if not board.ledger.passed(cell)], "train")
        lost = [self.probe.route_of(cell[1]) for cell in board.disputed(cells) if not board.ledger.passed(cell)]
        score = board.rank(board.leads(changes))
        if not lost and score >= board.rank(board.leads(self.base)):
            self.base = changes
        owners = sorted({name for route in lost for name in route.labels})
        return score[0], f"It broke requests that concern {', '.join(owners) or 'no skill'}." if lost else ""


def _plain(changes: Changes) -> list[tuple[str, str]]:
    return [(name, plain(text)) for name, text in changes]
