"""The table of what a job has measured. Every job repeats its trials, votes and counts unknowns here."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from optimizer.base.errors import MeasureError
from optimizer.clients.events import next_step_after
from optimizer.queries.model import Message
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE, decided_vote, vote
from optimizer.trials.session import Session

V = TypeVar("V", bound=Hashable)
"""A variant: one of the things that are compared. It is a `Setup`, except in simulations."""


class Question(NamedTuple):
    """A query or a case, with the skills that must load for it and those that must not."""

    text: str
    group: str
    """Questions of one group are paraphrases, and count as one in a statistical test."""
    should_trigger: bool = True
    """Each of the two labels is half of a score. Where all questions have one label, they weigh the same."""
    wanted: frozenset[str] = frozenset()
    rivals: frozenset[str] = frozenset()
    """The skills that must not load, unless they are `wanted`."""
    skill: str | None = None
    """The one skill that is judged, so that a trial can stop when it loads. With None every load is watched."""
    files: tuple[tuple[str, Path], ...] = ()
    """Its own fixtures, each with its path in the trial folder."""
    history: tuple[Message, ...] = ()
    real: bool = False

    def is_served_by(self, session: Session) -> bool | None:
        """Whether one trial went right. None where its outcome is unknown."""
        if not session.settles(self.skill):
            return None
        loaded = {load.skill for load in session.loads}
        return self.wanted <= loaded and self.rivals.isdisjoint(loaded - self.wanted)

    def vote(self, sessions: Sequence[Session], runs: int, threshold: float) -> bool | None:
        """Whether these trials pass, out of `runs` that were planned. None where that is unknown.

        Each skill that matters gets a vote on whether it loads, and all of them must be as labelled.
        """
        loads, known, unknown = self.count_loads(sessions)
        expected = [(loads[name], True) for name in self.wanted]
        if self.rivals or not self.wanted:
            rivals = (count for name, count in loads.items() if name in self.rivals and name not in self.wanted)
            expected.append((max(rivals, default=0), False))
        votes = [(vote(count, known - count, threshold, unknown, runs), label) for count, label in expected]
        if any(loaded is not None and loaded != label for loaded, label in votes):
            return False
        return None if any(loaded is None for loaded, _ in votes) else True

    def count_loads(self, sessions: Sequence[Session]) -> tuple[Counter[str], int, int]:
        """How often each skill loaded in the known trials, and how many trials are known and unknown."""
        known = [session for session in sessions if session.settles(self.skill)]
        return Counter(load.skill for each in known for load in each.loads), len(known), len(sessions) - len(known)


class Cell(NamedTuple, Generic[V]):
    variant: V
    question: Question
    client: str

    def under(self, variant: V) -> "Cell[V]":
        """The same question and client with another variant."""
        return Cell(variant, self.question, self.client)


class Ask(NamedTuple, Generic[V]):
    """One trial to run. A table never makes the same ask twice."""

    variant: V
    question: Question
    client: str
    round: str
    repeat: int


RunTrials = Callable[[Sequence[Ask[V]], str], Sequence[Session | None]]
"""Runs a batch of asks, in any order or all at once. The second argument names the phase, for a progress bar.

None stands for a trial that was never run, since its client had been stopped.
"""


class TooManyUnknown(MeasureError):
    """So many outcomes are unknown that the known ones could mislead."""


class Measurements(Generic[V]):
    """The sessions of one round, by variant, question and client.

    Each batch of trials follows from the outcomes before it and from nothing else. So a job that is run again asks
    for the same trials, and the journal answers them.
    """

    def __init__(
        self, run_trials: RunTrials[V], clients: Sequence[str], runs: int, threshold: float, name: str = ""
    ) -> None:
        self.clients = tuple(clients)
        self.runs = runs
        """The trials that are planned for each cell."""
        self.threshold = threshold
        self.votes: dict[Cell[V], bool | None] = {}
        """Whether each cell that has been tried passes. None where that is unknown."""
        self.unfinished: set[Cell[V]] = set()
        """The cells with a trial that was never run. Each has the vote of those that were, or is untried."""
        self.batches = 0
        """How many batches of trials have run. Until the next one, no vote changes."""
        self._run_trials = run_trials
        self._name = name
        self._sessions: dict[Cell[V], list[Session]] = {}
        self._rounds: dict[str, Measurements[V]] = {}

    def round(self, name: str, runs: int | None = None) -> "Measurements[V]":
        """The table of a named round, which shares no trial with any other.

        All trials of one batch come from the same run. So ask for both sides of a comparison in one call.
        """
        if name not in self._rounds:
            self._rounds[name] = Measurements(self._run_trials, self.clients, runs or self.runs, self.threshold, name)
        return self._rounds[name]

    def cells(self, variants: Iterable[V], questions: Sequence[Question]) -> list[Cell[V]]:
        """Each of these variants with each question, on every client."""
        return [Cell(each, question, client) for each in variants for question in questions for client in self.clients]

    def untried(self, variant: V, questions: Iterable[Question]) -> list[Question]:
        return [question for question in questions if (variant, question, self.clients[0]) not in self.votes]

    def was_asked(self, question: Question) -> bool:
        """Whether any variant has met a question, here or in a named round."""
        return any(cell.question == question for table in (self, *self._rounds.values()) for cell in table.votes)

    def repeat(self, cells: Iterable[Cell[V]], phase: str, times: int | None = None) -> None:
        """Bring each cell to the planned number of trials, or to `times`."""
        self._fill(cells, lambda cell: (times or self.runs) - len(self.sessions(cell)), phase)

    def settle(self, cells: Iterable[Cell[V]], phase: str) -> None:
        """Repeat each cell only until the rest of its planned trials could not change its vote."""
        self._fill(cells, self._trials_to_settle, phase)

    def sample(self, cells: Iterable[Cell[V]], phase: str) -> None:
        """Give each cell a single trial. One whose outcome is unknown is then settled."""

        def wanted(cell: Cell[V]) -> int:
            return 1 if cell not in self.votes else self._trials_to_settle(cell) if self.votes[cell] is None else 0

        self._fill(cells, wanted, phase)

    def sessions(self, cell: Cell[V]) -> Sequence[Session]:
        return self._sessions.get(cell, ())

    def outcomes(self, cell: Cell[V]) -> list[bool | None]:
        """Whether each trial of a cell went right. None is unknown."""
        return [cell.question.is_served_by(session) for session in self.sessions(cell)]

    def known(self, cell: Cell[V]) -> list[bool]:
        return [outcome for outcome in self.outcomes(cell) if outcome is not None]

    def passed(self, cell: Cell[V]) -> bool | None:
        """The cell's vote. None where it is untried or unknown."""
        return self.votes.get(cell)

    def in_one_run(self, *cells: Cell[V]) -> bool:
        """Whether one run paid for all the trials of these cells. Between two runs, the client may have changed."""
        return len({session.from_run for cell in cells for session in self.sessions(cell)}) <= 1

    def too_many_unknown(
        self, variant: V, questions: Sequence[Question], client: str, what: str = "queries"
    ) -> TooManyUnknown | None:
        """Apply the limit on unknowns to one variant on one client. A question that is untried is not unknown."""
        cells = [Cell(variant, question, client) for question in questions]
        causes = {cell.question: self._cause(cell) for cell in cells if self.votes.get(cell, True) is None}
        return too_many_unknown(client, questions, causes, what)

    def require_known(self, variants: Iterable[V], questions: Sequence[Question], what: str = "queries") -> None:
        """Raise `TooManyUnknown` where any of these variants is over the limit, on any client."""
        for variant in variants:
            for client in self.clients:
                if error := self.too_many_unknown(variant, questions, client, what):
                    raise error

    def _fill(self, cells: Iterable[Cell[V]], wanted: Callable[[Cell[V]], int], phase: str) -> None:
        open_cells = list(dict.fromkeys(cells))
        while True:
            asks = [
                Ask(*cell, self._name, len(self.sessions(cell)) + more)
                for cell in open_cells
                if cell not in self.unfinished
                for more in range(wanted(cell))
            ]
            if not asks:
                return
            # Every cell gets its first trial before any gets its second, so that a stop falls on all alike.
            asks.sort(key=lambda ask: ask.repeat)
            for ask, session in zip(asks, self._run_trials(asks, phase), strict=True):
                if session is None:
                    self.unfinished.add(Cell(*ask[:3]))
                else:
                    self._sessions.setdefault(Cell(*ask[:3]), []).append(session)
            self.batches += 1
            open_cells = list(dict.fromkeys(Cell(*ask[:3]) for ask in asks))
            for cell in filter(self.sessions, open_cells):
                self.votes[cell] = cell.question.vote(self.sessions(cell), self.runs, self.threshold)

    def _trials_to_settle(self, cell: Cell[V]) -> int:
        """Where every load is watched, each skill's vote must be settled, including those that have not loaded."""
        (loads, known, unknown), skill = cell.question.count_loads(self.sessions(cell)), cell.question.skill
        counts = [loads[skill]] if skill else [0, *loads.values()]
        return max(fewest_to_decide(self.runs, self.threshold, count, known - count, unknown) for count in counts)

    def _cause(self, cell: Cell[V]) -> str:
        return next((session.failure.cause for session in self.sessions(cell) if session.failure), "")


def too_many_unknown(
    client: str, questions: Sequence[Question], causes: Mapping[Question, str], what: str = "queries"
) -> TooManyUnknown | None:
    """The limit on unknowns: at most a fifth of the questions of each label. `causes` has one for each unknown.

    A label is the set of skills that should load. A limit over all questions together would let a client fail on most
    of one label, and be scored on the few that are left.
    """
    if not causes:
        return None
    totals, unknown = Counter(each.wanted for each in questions), Counter(each.wanted for each in causes)
    label = max(unknown, key=lambda label: unknown[label] / totals[label])
    if unknown[label] <= MAX_UNKNOWN_SHARE * totals[label]:
        return None
    message = f"{client} gave no known outcome for {len(causes)} of {len(questions)} {what}"
    if len(totals) > 1 and len(causes) < len(questions):
        meant_for = f"should load {' and '.join(sorted(label))}" if label else "should not trigger"
        message += f", among them {unknown[label]} of the {totals[label]} that {meant_for}"
    [(cause, _)] = Counter(causes.values()).most_common(1)
    return TooManyUnknown(f"{message} ({cause})." if cause else f"{message}.", next_step_after(cause))


@cache
def fewest_to_decide(runs: int, threshold: float, triggered: int = 0, not_triggered: int = 0, unknown: int = 0) -> int:
    """How many more trials a vote needs whatever they show, which can therefore run side by side.

    It is 0 where the vote is decided, and where so many trials are unknown that it never can be.
    """

    def is_decided(yes: int, no: int) -> bool:
        has_vote = vote(yes, no, threshold, unknown, runs) is not None
        return has_vote and decided_vote(yes, no, runs, threshold) is not None

    left = runs - triggered - not_triggered - unknown
    ends = (((triggered + more, not_triggered), (triggered, not_triggered + more)) for more in range(left + 1))
    return next((more for more, both in enumerate(ends) if any(is_decided(*end) for end in both)), 0)
