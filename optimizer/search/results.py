"""The parts of a stored result that every search has."""

from typing import Literal

from optimizer.base.documents import Record
from optimizer.queries.split import Split
from optimizer.writer.protocol import Strategy

Goal = Literal["better", "no_worse", "shortest"]
"""`better` must beat the original. `no_worse` takes the best that at least ties, and `shortest` the shortest."""

Verdict = Literal["confirmed", "likely", "draft", "kept"]

Origin = Literal["original", "user", "writer", "shortened"]

CandidateStatus = Literal[
    "original",
    "winner",
    "worse_on_train",
    "beaten",  # It did not come first on held-out.
    "breaks_passes",  # It fails too many queries that the original passes.
    "hurts_client",
    "takes_neighbour",
    "loses_own",  # A skill that it rewrites no longer loads for some of its own queries.
    "not_repeated",  # It came first, and the fresh trials did not bear that out.
    "within_noise",  # It leads, but by so few queries that it could be chance.
    "undecided",  # Its lead held in the known trials, but the unknown ones could overturn it.
]


class Tally(Record):
    """Of some queries, how many a text fixes and how many it breaks."""

    queries: int
    fixed: int
    broken: int = 0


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
    own: Tally | None = None
    drafted: Tally | None = None
    """The user's queries apart from those that the search drafted. Both are None where it drafted none of them."""


class SplitTexts(Record):
    train: tuple[str, ...]
    held_out: tuple[str, ...]
    held_out_keys: tuple[str, ...] = ()
    """Each `Query.key`, since the same words after other earlier turns may be on the other side."""

    @classmethod
    def of(cls, split: Split) -> "SplitTexts":
        train, held_out = (tuple(query.text for query in side) for side in (split.train, split.held_out))
        return cls(train=train, held_out=held_out, held_out_keys=tuple(query.key for query in split.held_out))

    def holds_out(self, text: str, key: str) -> bool:
        """An older result has no keys, and no earlier turns."""
        return key in self.held_out_keys if self.held_out_keys else text in self.held_out


class DraftsUsed(Record):
    """The queries that a search drafted. Their labels are a model's."""

    written: int
    doubted: int
    """How many more were dropped, because a second labelling disagreed."""
    split: SplitTexts
    """Those that were used."""


class Scored(Record):
    """How a candidate of any search fared."""

    status: CandidateStatus | Literal["refused"]
    refusal: str = ""
    """Why it got no trial."""
    strategy: Strategy | None = None
    """The approach that a model was asked to take."""
    altered: str = ""
    """How the model's reply was changed, if it was."""
    train_score: float | None = None
    held_out_score: float | None = None
    """The worst client's, on the user's own queries. None where some query of that side was not tried."""
    train_at_most: float | None = None
    held_out_at_most: float | None = None
    """The same, had every untried query passed."""
    train_failures: Tally | None = None
    held_out_failures: Tally | None = None
    """The original's failures that it was tried on, the drafted ones too."""
    taken: tuple[str, ...] = ()
    """The queries that it cost the skill that they are for."""
    drafts_broken: tuple[str, ...] = ()
    """The drafted queries that it fails and the original passes."""
