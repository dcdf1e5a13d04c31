"""The simulated skills that `bench_search.py` searches. Text 0 is the original, and the others are its candidates.

In a `null` world no candidate is better or worse than the original. Each is only different.
"""

import math
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cache

import numpy as np

from optimizer.clients.events import Load
from optimizer.queries.model import Query
from optimizer.trials.measurements import Question
from optimizer.trials.session import Session
from optimizer.trials.triggers import question_for

TEXTS = 5

_SKILL = "skill"
_SESSIONS = {True: Session(loads=(Load(_SKILL, "reported"),), watched=True), False: Session(watched=True)}


@cache
def question(text: str, group: str, should_trigger: bool) -> Question:
    return question_for(Query(text=text, group=group, should_trigger=should_trigger), _SKILL)


def session(asked: Question, right: bool) -> Session:
    """A simulated trial that goes right or wrong."""
    return _SESSIONS[asked.should_trigger == right]


class World(ABC):
    """One skill, with the user's 20 queries split 60/40. Half of each side should trigger."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.lengths = rng.sample(range(TEXTS), TEXTS)
        self.failures_seen = dict.fromkeys(range(TEXTS), 0)
        self._chances: dict[Question, Callable[[int], float]] = {}
        own = [self.query(number % 2 == 0) for number in range(20)]
        self.train, self.held_out = own[:12], own[12:]

    def query(self, should: bool, *, drafted: bool = False) -> Question:
        """A new query, which is a group of its own."""
        name = str(len(self._chances))
        self._chances[new := question(name, name, should)] = self._draw(should, drafted=drafted)
        return new

    def write(self, text: int, failures_seen: int) -> None:
        self.failures_seen[text] = failures_seen

    def chance(self, text: int, asked: Question) -> float:
        """The chance that a trial goes as the query's label says."""
        return self._chances[asked](text)

    @abstractmethod
    def gain(self, text: int) -> float:
        """The text's true gain in balanced accuracy, over all the queries that there could be."""

    @abstractmethod
    def _draw(self, should: bool, *, drafted: bool) -> Callable[[int], float]:
        """A new query's chance under each text."""


class FittedWorld(World):
    """Fitted to published trigger counts on hosted models: a steady client, whose errors are nearly all misses.

    These are guesses: that 15% of candidates also take 30% of near misses, that a writer who saw no failure fixes half
    as much as one who saw four, and that 5% of the drafts that should trigger are really near misses.
    """

    def __init__(self, rng: random.Random, null: bool) -> None:
        self._null = null
        self._errors = {True: rng.betavariate(0.45, 1.6), False: rng.betavariate(0.15, 4.5)}
        self._fixes = [rng.betavariate(1.2, 1.5) for _ in range(TEXTS)]
        self._breaks = [rng.betavariate(0.3, 15) for _ in range(TEXTS)]
        self._takes = [0.3 if rng.random() < 0.15 else 0 for _ in range(TEXTS)]
        super().__init__(rng)

    def gain(self, text: int) -> float:
        changes = ((error, *self._shares(text, should)) for should, error in self._errors.items())
        return sum(error * fixed - (1 - error) * broken for error, fixed, broken in changes) / 2

    def _shares(self, text: int, should: bool) -> tuple[float, float]:
        """The share of the original's errors that a text fixes, and the share of its passes that it breaks."""
        if text == 0:
            return 0, 0
        if self._null:
            return 0.2 * (1 - self._errors[should]), 0.2 * self._errors[should]
        fixed = self._fixes[text] * (0.5 + min(self.failures_seen[text], 4) / 8)
        return fixed, self._breaks[text] if should else self._breaks[text] / 2 + self._takes[text]

    def _draw(self, should: bool, *, drafted: bool) -> Callable[[int], float]:
        draw = self.rng.random
        truly = should and not (drafted and draw() < 0.05)
        fails, hardness = draw() < self._errors[truly], draw()
        luck, wavers = [draw() for _ in range(TEXTS)], [draw() < 0.06 for _ in range(TEXTS)]

        def chance(text: int) -> float:
            fixed, broken = self._shares(text, truly)
            # Rewrites fix the same easy errors, and each breaks passes of its own.
            right = (luck[text] if self._null else hardness) < fixed if fails else luck[text] >= broken
            as_labelled = right == (truly == should)
            return (0.65 if as_labelled else 0.35) if wavers[text] else float(as_labelled)

        return chance


class StandardWorld(World):
    """A noisy client, which errs on both labels alike, and candidates that are as often worse as better.

    A trial's log-odds are q + c + i: q ~ N(1.5, 3) for the query, c ~ N(0, 1) for the text, and i ~ N(0, 1.5) for both.
    """

    def __init__(self, rng: random.Random, null: bool) -> None:
        self._quality = [0 if null or text == 0 else rng.gauss(0, 1) for text in range(TEXTS)]
        super().__init__(rng)

    def gain(self, text: int) -> float:
        return _share_of_votes(self._quality[text]) - _share_of_votes(0)

    def _draw(self, should: bool, *, drafted: bool) -> Callable[[int], float]:
        ease = self.rng.gauss(1.5, 3)
        return [1 / (1 + math.exp(-ease - each - self.rng.gauss(0, 1.5))) for each in self._quality].__getitem__


_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(120)


def _share_of_votes(quality: float) -> float:
    """The share of all queries on which two of three trials go right."""
    chances = 1 / (1 + np.exp(-1.5 - quality - math.hypot(3, 1.5) * _NODES))
    return float(np.average(chances**2 * (3 - 2 * chances), weights=_WEIGHTS))


WORLDS: Mapping[str, Callable[[random.Random, bool], World]] = {
    "fitted": FittedWorld,
    "standard": StandardWorld,
}
