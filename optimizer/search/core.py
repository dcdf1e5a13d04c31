"""The search: measure the original, enter candidates on train, select on held-out, and re-run the winner afresh.

Held-out trials of candidates wait until every candidate is in, so nothing that proposes them can learn from those.
"""

import math
from collections.abc import Callable, Sequence
from typing import Generic

from optimizer.base.errors import MeasureError
from optimizer.scoring.paired import ALPHA
from optimizer.search.board import Board, mean
from optimizer.search.fresh import Rerun
from optimizer.search.ledger import FRESH_REPEAT, Ledger
from optimizer.search.outcome import Gain, Outcome, Standing, Status, Verdict
from optimizer.search.seam import C, Case, Measure, Rules

MOST_UNKNOWN = 0.2
WAVE = 4
MARGIN = 1.0
FRESH_MARGIN = 0.0
FRESH_RUNS = 2
RECHECK_TRAIN = False
RECHECK_HELD = False
LEADER = 9.0
TRAIN_MARGIN = 0.0


class Search(Generic[C]):
    """Call `start`, then `enter` any number of times, then `conclude`."""

    def __init__(
        self,
        original: C,
        train: Sequence[Case],
        held_out: Sequence[Case],
        clients: Sequence[str],
        measure: Measure[C],
        rules: Rules,
        size: Callable[[C], int],
    ) -> None:
        self.original = original
        self.candidates: list[C] = []
        self._clients = tuple(clients)
        self._rules = rules
        self._size = size
        self._ledger = Ledger(measure, rules)
        self._fresh = Ledger(measure, rules, FRESH_REPEAT)
        self.train = Board(self._ledger, original, train, clients)
        self._held_out = Board(self._ledger, original, held_out, clients)
        self._statuses: dict[C, Status] = {original: "original"}
        self._taken: dict[C, tuple[Case, ...]] = {}
        self._noise = 0.0

    def start(self) -> None:
        cells = self.train.cells([self.original]) + self._held_out.cells([self.original])
        if self._rules.schedule == "full":
            self._ledger.repeat(cells, self._rules.runs, "original")
        else:
            self._ledger.settle(cells, "original")
        self._require_known(self.original)
        repeated = [known for known in map(self._ledger.known, cells) if len(known) > 1]
        self._noise = mean([known[0] != known[1] for known in repeated]) if repeated else 0.0

    def enter(self, candidates: Sequence[C]) -> None:
        new = [each for each in dict.fromkeys(candidates) if each not in self._statuses]
        self.candidates += new
        self._statuses |= dict.fromkeys(new, "beaten")
        if self._rules.schedule == "full":
            self._ledger.repeat(self.train.cells(new), self._rules.runs, "train")
        else:
            best = max(
                [0.0]
                + [
                    mean(self.train.leads(e))
                    for e in self.candidates
                    if e not in new and self._statuses[e] != "dropped"
                ]
            )
            bar = max(best - LEADER, TRAIN_MARGIN * self._error(len(self.train.cases)))
            alive = self._race(self.train, new, lambda each: min(self.train.leads(each)) >= bar, "train", RECHECK_TRAIN)
            self._statuses |= {each: "dropped" for each in new if each not in alive}
        for each in new:
            self._require_known(each)

    @property
    def train_is_solved(self) -> bool:
        """Whether some text fails no train query, which leaves a writer nothing to learn from."""
        return any(
            not self.train.untried(each) and False not in map(self._ledger.passed, self.train.cells([each]))
            for each in self._statuses
        )

    def conclude(
        self, *, guards: Sequence[Case] = (), confirm: Sequence[Case] = (), worn: bool = False, offline: bool = False
    ) -> Outcome[C]:
        winner = self._select()
        while winner is not None and self._takes_guards(winner, guards):
            winner = self._select()
        rerun = None if winner is None else self._rerun(winner, confirm)
        if winner is None or rerun is None:
            return self.kept()
        compared = sum(len(self._held_out.untried(each)) < len(self._held_out.cases) for each in self.candidates)
        gain, more = rerun.gain("confirm", 1) if confirm else rerun.gain("held_out", compared)
        verdict = _verdict(gain, worn=worn, offline=offline)
        self._statuses[winner] = "winner"
        return Outcome(verdict, winner, self._standings(), gain, more if verdict == "likely" else None)

    def kept(self) -> Outcome[C]:
        return Outcome("kept", self.original, self._standings(), None, None)

    def _error(self, n: int) -> float:
        return math.sqrt(self._noise / n / len(self._clients))

    def _race(
        self, board: Board[C], field: Sequence[C], viable: Callable[[C], bool], phase: str, recheck: bool
    ) -> list[C]:
        def rightness(case: Case) -> float:
            known = [o for cell in board.cells(self._statuses, [case]) for o in self._ledger.known(cell)]
            return mean(known) if known else 1.0

        order = {case: rightness(case) for case in board.cases}
        width = max(WAVE, len(board.cases) // 6)
        while True:
            field = [each for each in field if viable(each)]
            wave = [
                c
                for each in field
                for c in board.cells([each], sorted(board.untried(each), key=order.__getitem__)[:width])
            ]
            if not wave:
                return field
            self._ledger.sample(wave, phase)
            if recheck:
                self._ledger.settle(board.disputed(wave), phase)

    def _key(self, each: C) -> tuple[float, ...]:
        rank = self._held_out.rank(self._held_out.leads(each))
        return (-self._size(each), *rank) if self._rules.goal == "shortest" else (*rank, -self._size(each))

    def _objection(self, each: C) -> Status | None:
        held, train = self._held_out.leads(each), self.train.leads(each)
        n, m = len(self.train.cases), len(self._held_out.cases)
        overall = [(a * n + b * m) / (n + m) for a, b in zip(train, held, strict=True)]
        if len(self._clients) > 1 and min(*held, *overall) < 0:
            return "hurts_client"
        if self._rules.goal != "better":
            return "beaten" if min(*held, *train) < 0 else None
        if max(held) <= 0:
            return "beaten"
        if self._rules.schedule == "lean" and mean(overall) < MARGIN * self._error(n + m):
            return "within_noise"
        return None

    def _select(self) -> C | None:
        field = [each for each in self.candidates if self._statuses[each] == "beaten"]
        if self._rules.schedule == "full":
            self._ledger.repeat(self._held_out.cells(field), self._rules.runs, "held-out")
        field.sort(key=lambda each: -mean(self.train.leads(each)))
        leader: C | None = None

        def viable(each: C) -> bool:
            return not self._objection(each) and (leader is None or self._key(each) > self._key(leader))

        for each in field:
            if self._race(self._held_out, [each], viable, "held-out", RECHECK_HELD):
                leader = each
            self._require_known(each)
            self._statuses[each] = self._objection(each) or "beaten"
        return leader

    def _takes_guards(self, winner: C, guards: Sequence[Case]) -> bool:
        cells = self.train.cells([winner], guards)
        self._ledger.sample(cells, "neighbours")
        for ledger in (self._ledger, self._fresh):
            cells = [cell for cell in cells if self._ledger.passed(cell) is False]
            ledger.settle(cells + [(self.original, *cell[1:]) for cell in cells], "neighbours")
            cells = [c for c in cells if ledger.passed(c) is False and ledger.passed((self.original, *c[1:]))]
        if cells:
            self._statuses[winner] = "takes_neighbour"
            self._taken[winner] = tuple(dict.fromkeys(case for _, case, _ in cells))
        return bool(cells)

    def _rerun(self, winner: C, confirm: Sequence[Case]) -> Rerun[C] | None:
        cases = confirm or self._held_out.cases
        rerun = Rerun(self._fresh, self.original, winner, cases, self._clients)
        every = [(case, client) for case in cases for client in self._clients]
        lean = self._rules.schedule == "lean"
        runs = min(self._rules.runs, FRESH_RUNS) if lean else self._rules.runs
        steps = [(every, runs)]
        if lean and not confirm:
            steps = [([cell[1:] for cell in self._held_out.disputed(self._held_out.cells([winner]))], runs), (every, 1)]
        for cells, times in steps:
            rerun.run(cells, times)
            leads = rerun.leads()
            error = self._error(len(cases))
            holds = mean(leads) > FRESH_MARGIN * error if self._rules.goal == "better" else mean(leads) >= -error
            if not holds or min(leads) < -error * math.sqrt(len(leads)):
                self._statuses[winner] = "not_repeated"
                return None
        return rerun

    def _require_known(self, candidate: C) -> None:
        total = len(self.train.cases) + len(self._held_out.cases)
        for client in self._clients:
            unknown = self.train.unknown(candidate, client) + self._held_out.unknown(candidate, client)
            if unknown > MOST_UNKNOWN * total:
                raise MeasureError(
                    f"{client} gave no usable answer for {unknown} of {total} queries.",
                    "Mend the cause, then run the same command again: known trials are kept.",
                )

    def _standings(self) -> tuple[Standing[C], ...]:
        return tuple(
            Standing(
                each,
                status,
                {client: self.train.score(each, client) for client in self._clients},
                {client: self._held_out.score(each, client) for client in self._clients},
                self._taken.get(each, ()),
            )
            for each, status in self._statuses.items()
        )


def _verdict(gain: Gain, *, worn: bool, offline: bool) -> Verdict:
    if offline:
        return "draft"
    return "confirmed" if gain.p_value <= ALPHA and (gain.source == "confirm" or not worn) else "likely"
