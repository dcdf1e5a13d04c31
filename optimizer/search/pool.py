"""The drafted queries of a search. They are written in rounds, and wait here until a trial of one would help."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from optimizer.queries.model import Side
from optimizer.trials.measurements import Question

USUAL_DRAFTS = 50
ROUND = 20
"""The most queries that one round asks for."""

_GUARD_SHARE = 0.2


class DraftSource(Protocol):
    def draft(self, should: int, should_not: int, failures: Sequence[Question]) -> Mapping[Question, Side]:
        """About this many new queries of each label, each with its side. `failures` are train's, to steer by."""

    def resembles(self, question: Question, failures: Sequence[Question]) -> bool:
        """Whether a text that was written for these failures would have an easy time with this query."""

    def rejected(self, failures: Sequence[Question]) -> Collection[Question]:
        """Those of these drafted failures whose label the user does not accept."""


def round_sizes(most: int) -> list[int]:
    """How `--drafts` is divided. The last round, a fifth of all, is kept for near misses that guard a winner."""
    guards = min(int(most * _GUARD_SHARE), ROUND)
    whole, rest = divmod(most - guards, ROUND)
    return [*[ROUND] * whole, *filter(None, [rest]), guards]


class DraftPool:
    """Hands out each draft once. With no source, it never has any."""

    def __init__(self, source: DraftSource | None = None, most: int = 0) -> None:
        self.taken: dict[Question, Side] = {}
        """The drafts that the search uses."""
        self._source = source
        *self._rounds, self._guards = round_sizes(most)
        self._for_held_out = len(self._rounds) // 2
        self._waiting: dict[Question, Side] = {}
        self._reviewed: set[Question] = set()

    def take(self, side: Side, labels: Collection[bool], count: int, failures: Sequence[Question]) -> list[Question]:
        """Up to `count` drafts of one side and of these labels. `failures` are the original's on train.

        A new round asks for near misses in the share that they have among those failures. Train calls for only half
        of the rounds, so that some are left for held-out.
        """
        while self._source:
            if found := self._hand_out(side, labels, failures, count):
                return found
            if len(self._rounds) <= (self._for_held_out if side == "train" else 0):
                break
            size = self._rounds.pop(0)
            should_not = size * sum(not each.should_trigger for each in failures) // (len(failures) + 1)
            self._waiting |= self._source.draft(size - should_not, should_not, failures)
        return []

    def take_near_misses(self, failures: Sequence[Question]) -> dict[Side, list[Question]]:
        """The last round, by side. It is given only once."""
        count, self._guards = self._guards, 0
        if not (self._source and count):
            return {}
        self._waiting |= self._source.draft(0, count, failures)
        held_out = self._hand_out("held_out", [False], failures, count)
        return {"held_out": held_out, "train": self._hand_out("train", [False], failures, count - len(held_out))}

    def review(self, failures: Sequence[Question]) -> Collection[Question]:
        """Have the user look at the drafted ones among these failures, once. Returns those that must go."""
        new = [each for each in failures if each in self.taken and each not in self._reviewed]
        self._reviewed.update(new)
        rejected = self._source.rejected(new) if self._source and new else ()
        for each in rejected:
            del self.taken[each]
        return rejected

    def _hand_out(
        self, side: Side, labels: Collection[bool], failures: Sequence[Question], count: int
    ) -> list[Question]:
        assert self._source
        if side == "held_out":
            held_out = [each for each, its_side in self._waiting.items() if its_side == side]
            self._waiting |= {each: "train" for each in held_out if self._source.resembles(each, failures)}
        found = [each for each, its_side in self._waiting.items() if its_side == side and each.should_trigger in labels]
        for each in found[:count]:
            self.taken[each] = self._waiting.pop(each)
        return found[:count]
