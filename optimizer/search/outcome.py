"""What a search concludes."""

from dataclasses import dataclass
from typing import Generic, Literal

from optimizer.base.documents import Record
from optimizer.search.seam import C, Case

Verdict = Literal["confirmed", "likely", "draft", "kept"]

Status = Literal[
    "original",
    "winner",
    "worse_on_train",
    "beaten",  # it did not come first on held-out
    "within_noise",  # its lead held, but is smaller than this client's repeats could give by luck
    "hurts_client",
    "takes_neighbour",
    "not_repeated",  # it came first, and the fresh trials did not bear that out
]


class Gain(Record):
    """The winner's balanced accuracy minus the original's, in fresh trials alone, as a mean over clients."""

    source: Literal["held_out", "confirm"]
    """The queries of the fresh trials."""
    measured: float
    value: float
    """The gain to expect on new queries: `measured`, discounted where the same queries chose the winner."""
    low: float
    high: float
    """A 95% interval. For a shortened text, `low` is the loss that these queries could have missed."""
    p_value: float
    """One-sided and paired by group, multiplied by `compared`."""
    compared: int
    """The candidates that these queries chose among: 1 for fresh queries."""
    queries: int
    groups: int
    rerun: int
    """The queries that were run again. On the lean schedule, the others had tied and count as ties."""
    trials: int
    by_client: dict[str, float]


@dataclass(frozen=True)
class Standing(Generic[C]):
    candidate: C
    status: Status
    train: dict[str, float | None]
    held_out: dict[str, float | None]
    """Each client's score. None where the schedule stopped before every query was tried."""
    train_at_most: float
    held_out_at_most: float
    """The worst client's score, had every untried query passed."""
    taken: tuple[Case, ...] = ()
    """The guard queries that it got wrong and the original did not."""


@dataclass(frozen=True)
class Outcome(Generic[C]):
    verdict: Verdict
    winner: C
    """The original where the verdict is `kept`."""
    standings: tuple[Standing[C], ...]
    """The original, then each candidate in the order entered."""
    gain: Gain | None
    """None where the verdict is `kept`."""
    more_queries: int | None
    """After `likely`: about how many fresh queries would settle it."""

    @property
    def finalist(self) -> C | None:
        """The candidate that got the fresh re-run, whether or not it held."""
        rerun = ("winner", "not_repeated", "within_noise")
        return next((each.candidate for each in self.standings if each.status in rerun), None)


def worst(scores: dict[str, float | None]) -> float | None:
    """The one score that stands for several clients."""
    known = [score for score in scores.values() if score is not None]
    return min(known) if len(known) == len(scores) else None
