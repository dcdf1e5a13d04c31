"""What the search needs from the world: the queries, the rules, and a way to run trials."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar

from optimizer.queries.model import Query

C = TypeVar("C", bound=Hashable)
"""A candidate: a description, or anything else that can be tried, such as a set of them."""

Schedule = Literal["lean", "full"]
Goal = Literal["better", "no_worse", "shortest"]
"""`better` must beat the original. `no_worse` takes the best that at least ties, and `shortest` the shortest."""


class Case(NamedTuple):
    """A query as the search sees it. The two labels weigh the same in a score."""

    key: str
    group: str
    should_trigger: bool

    @classmethod
    def of(cls, query: Query) -> "Case":
        return cls(query.key, query.group or query.key, query.should_trigger)


class Ask(NamedTuple, Generic[C]):
    """One trial to run. No ask is made twice in a search."""

    candidate: C
    case: Case
    client: str
    repeat: int


Measure = Callable[[Sequence[Ask[C]], str], Sequence[bool | None]]
"""Run a batch, in any order or at once, and say of each ask whether the client did right. None is unknown.

The second argument names the phase, for a progress bar.
"""


@dataclass(frozen=True)
class Rules:
    schedule: Schedule = "lean"
    runs: int = 3
    threshold: float = 0.5
    goal: Goal = "better"
