"""The parts of a stored result that every search has."""

from typing import Literal

from optimizer.base.documents import Record

Goal = Literal["better", "no_worse", "shortest"]
"""`better` must beat the original. `no_worse` takes the best that at least ties, and `shortest` the shortest."""

Verdict = Literal["confirmed", "likely", "draft", "kept"]

Origin = Literal["original", "user", "writer", "shortened"]

CandidateStatus = Literal[
    "original",
    "winner",
    "worse_on_train",
    "beaten",  # It did not come first on held-out.
    "hurts_client",
    "takes_neighbour",
    "loses_own",  # A skill that it rewrites no longer loads for some of its own queries.
    "not_repeated",  # It came first, and the fresh trials did not bear that out.
    "within_noise",  # Its lead held, but is smaller than this client's repeats could give by luck.
    "undecided",  # Its lead held in the known trials, but the unknown ones could overturn it.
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
    """One-sided and paired by group, multiplied by `compared`. Unknown trials count against the winner."""
    compared: int
    """The candidates that these queries chose among: 1 for fresh queries."""
    queries: int
    groups: int
    rerun: int
    """The queries that were run again. On the lean schedule, the others had tied and count as ties."""
    trials: int
    by_client: dict[str, float]


class SplitTexts(Record):
    train: tuple[str, ...]
    held_out: tuple[str, ...]
    held_out_keys: tuple[str, ...] = ()
    """Each `Query.key`, since the same words after other earlier turns may be on the other side."""

    def holds_out(self, text: str, key: str) -> bool:
        """An older result has no keys, and no earlier turns."""
        return key in self.held_out_keys if self.held_out_keys else text in self.held_out


class Scored(Record):
    """How a candidate of any search fared."""

    status: CandidateStatus | Literal["refused"]
    refusal: str = ""
    """Why it got no trial."""
    train_score: float | None = None
    held_out_score: float | None = None
    """The worst client's. None where some query of that side was not tried."""
    train_at_most: float | None = None
    held_out_at_most: float | None = None
    """The same, had every untried query passed."""
    taken: tuple[str, ...] = ()
    """The queries that it cost the skill that they are for."""
