"""The result of `optimize`."""

from typing import Literal

from optimizer.base.documents import Record
from optimizer.search.outcome import Status

Origin = Literal["original", "user", "writer", "shortened"]


class SplitTexts(Record):
    train: tuple[str, ...]
    held_out: tuple[str, ...]


class Scored(Record):
    """How a candidate of any search fared."""

    status: Status | Literal["refused"]
    refusal: str = ""
    """Why it got no trial."""
    train_score: float | None = None
    held_out_score: float | None = None
    """The worst client's. None where some query of that side was not tried."""
    train_at_most: float | None = None
    held_out_at_most: float | None = None
    """The same, had every untried query passed."""
    taken: tuple[str, ...] = ()
    """The queries that it took from the skill that they are for."""
