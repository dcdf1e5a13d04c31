"""The search: measure the original, enter candidates on train, select on held-out, and re-run the winner afresh.

Candidates get no held-out trial until all are in, so nothing that proposes them can learn from one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Generic

from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE
from optimizer.scoring.paired import ALPHA
from optimizer.search.board import Board, mean
from optimizer.search.fresh import LEAN_FRESH_RUNS, Rerun
from optimizer.search.ledger import FRESH_REPEAT, SECOND_LOOK_REPEAT, Ledger, TooManyUnknown
from optimizer.search.noise import stands_out
from optimizer.search.outcome import Gain, Outcome, Standing, Status, Verdict
from optimizer.search.seam import C, Case, Measure, Rules
from optimizer.search.selection import Selection


class Search(Generic[C]):
    """Call `start`, then `enter` any number of times, then `conclude`.

    Each raises `TooManyUnknown` where over a fifth of a text's queries stay unknown.
    """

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
        self.train_leader = original
        """The best text on train. It has been tried on every train query."""
        self._rules = rules
        self._ledger = Ledger(measure, rules)
        self._fresh = Ledger(measure, rules, FRESH_REPEAT)
        self._second_look = Ledger(measure, rules, SECOND_LOOK_REPEAT)
        self.train = Board(self._ledger, original, train, clients)
        self._held_out = Board(self._ledger, original, held_out, clients)
        self._selection = Selection(self.train, self._held_out, rules, size, noise=0)
        self._decided: dict[C, Status] = {original: "original"}
        self._taken: dict[C, tuple[Case, ...]] = {}

    def start(self) -> None:
        """Measure the original on both sides."""
        cells = self.train.cells([self.original]) + self._held_out.cells([self.original])
        if self._rules.schedule == "full":
            self._ledger.repeat(cells, self._rules.runs, "original")
        else:
            self._ledger.settle(cells, "original")
        self._require_known([self.original])
        # Later repeats are run only where the first two differ, so they would overstate the noise.
        differ = [known[0] != known[1] for known in map(self._ledger.known, cells) if len(known) > 1]
        self._selection = replace(self._selection, noise=mean(differ or [0]))

    def enter(self, candidates: Sequence[C]) -> None:
        """Try candidates on train. The lean schedule stops one that cannot take the lead there; it may still win."""
        new = [each for each in dict.fromkeys(candidates) if each != self.original and each not in self.candidates]
        self.candidates += new
        if self._rules.schedule == "full":
            self._ledger.repeat(self.train.cells(new), self._rules.runs, "train")
        self.train_leader = self._selection.screen(new, self.train_leader)
        self._require_known(new)

    @property
    def train_is_solved(self) -> bool:
        """Whether the leader fails no train query, which leaves a writer nothing to learn from."""
        return False not in map(self._ledger.passed, self.train.cells([self.train_leader]))

    def conclude(
        self, *, guards: Sequence[Case] = (), confirm: Sequence[Case] = (), worn: bool = False, offline: bool = False
    ) -> Outcome[C]:
        """Select, and give the verdict.

        A winner must lose none of the `guards` that the original passes. With `confirm`, those fresh queries decide
        the verdict. Whichever queries decide it cannot confirm if they are `worn`. An `offline` search gives a draft.
        """
        if self._rules.schedule == "full":
            self._ledger.repeat(self._held_out.cells(self.candidates), self._rules.runs, "held-out")
        while True:
            winner = self._selection.choose([each for each in self.candidates if each not in self._decided])
            self._require_known(self.candidates)
            if winner is None:
                return self.kept()
            self._taken[winner] = self._lost_guards(winner, guards)
            if not self._taken[winner]:
                break
            self._decided[winner] = "takes_neighbour"

        compared = sum(len(self._held_out.untried(each)) < len(self._held_out.cases) for each in self.candidates)
        rerun = Rerun(self._fresh, self._selection, winner, confirm, compared)
        if not rerun.holds():
            self._decided[winner] = "not_repeated"
            return self.kept()
        on_one_run = self._rules.schedule == "lean" and self._rules.goal == "better" and not confirm
        if on_one_run and not stands_out(self._selection, winner, self._fresh, self._second_look):
            self._decided[winner] = "within_noise"
            return self.kept()
        self._decided[winner] = "winner"
        gain = rerun.gain()
        verdict = _verdict(gain, worn=worn, offline=offline)
        unsettled = verdict == "likely" and self._rules.goal == "better"
        return Outcome(verdict, winner, self._standings(), gain, rerun.more_queries() if unsettled else None)

    def kept(self) -> Outcome[C]:
        """What is known so far, with no change recommended. The original must have been measured."""
        return Outcome("kept", self.original, self._standings(), None, None)

    def _lost_guards(self, winner: C, guards: Sequence[Case]) -> tuple[Case, ...]:
        """Among many guards one will slip by chance, so a loss counts only if fresh trials show it again."""
        suspects = self.train.cells([winner], guards)
        self._ledger.sample(suspects, "neighbours' queries")
        for client in self.train.clients:
            unknown = sum(self._ledger.passed((winner, case, client)) is None for case in guards)
            _require(client, unknown, len(guards), "neighbours' queries")
        suspects = [cell for cell in suspects if self._ledger.passed(cell) is False]
        for ledger in (self._ledger, self._fresh):
            before = {cell: (self.original, *cell[1:]) for cell in suspects}
            ledger.settle([*before, *before.values()], "neighbours' queries")
            # An unknown outcome clears no suspect.
            suspects = [c for c in suspects if not ledger.passed(c) and ledger.passed(before[c]) is not False]
        return tuple(dict.fromkeys(case for _, case, _ in suspects))

    def _require_known(self, texts: Sequence[C]) -> None:
        for text in texts:
            for client in self.train.clients:
                unknown = self.train.unknown(text, client) + self._held_out.unknown(text, client)
                _require(client, unknown, len(self.train.cases) + len(self._held_out.cases), "queries")

    def _standings(self) -> tuple[Standing[C], ...]:
        return tuple(
            Standing(
                each,
                self._decided.get(each) or self._selection.objection(each) or "beaten",
                {client: self.train.score(each, client) for client in self.train.clients},
                {client: self._held_out.score(each, client) for client in self.train.clients},
                self.train.rank(self.train.leads(each))[0],
                self._held_out.rank(self._held_out.leads(each))[0],
                self._taken.get(each, ()),
            )
            for each in (self.original, *self.candidates)
        )


def most_trials(
    rules: Rules, train: int, held_out: int, candidates: int, guards: int = 0, confirm: int = 0, clients: int = 1
) -> int:
    """The most trials that a search can ask of one client, from the numbers of queries. Unknown ones aside."""
    runs, lean = rules.runs, rules.schedule == "lean"
    each = 1 if lean and rules.goal == "better" and clients == 1 else runs
    fresh = min(runs, LEAN_FRESH_RUNS) * (1 if confirm or rules.goal != "better" else 2) if lean else runs
    second_look = lean and rules.goal == "better" and bool(candidates) and not confirm
    trials = (train + held_out) * (runs + candidates * each + second_look)
    return trials + bool(candidates) * (2 * fresh * (confirm or held_out) + 2 * runs * guards * (candidates + 1))


def _require(client: str, unknown: int, total: int, what: str) -> None:
    if unknown > MAX_UNKNOWN_SHARE * total:
        raise TooManyUnknown(client, unknown, total, what)


def _verdict(gain: Gain, *, worn: bool, offline: bool) -> Verdict:
    if offline:
        return "draft"
    return "confirmed" if gain.p_value <= ALPHA and not worn else "likely"
