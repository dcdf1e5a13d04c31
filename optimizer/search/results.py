"""The result of `optimize`."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Notice, Record, RunDocument
from optimizer.clients.protocol import ClientInfo
from optimizer.queries.model import Source
from optimizer.search.outcome import Gain, Status, Verdict
from optimizer.search.seam import Goal
from optimizer.skills.edits import Edit
from optimizer.skills.model import SkillSummary
from optimizer.trials.ledger import Spend
from optimizer.trials.results import QueryResult, Scores, Seen
from optimizer.trials.settings import Schedule

Origin = Literal["original", "user", "writer", "shortened"]


class SplitTexts(Record):
    train: tuple[str, ...]
    held_out: tuple[str, ...]


class SideScores(Record):
    train: float | None
    held_out: float | None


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


class Candidate(Scored):
    """Its scores are balanced accuracy."""

    description: str
    origin: Origin
    clients: dict[str, SideScores] = {}  # noqa: RUF012
    fixed: tuple[str, ...] = ()
    broke: tuple[str, ...] = ()
    """The queries tried on which it differs from the original, on any client."""


class FreshPair(Record):
    before: QueryResult
    after: QueryResult


class ClientComparison(Record):
    client: ClientInfo
    listing: Seen | None
    before: Scores
    """The original, on both sides."""
    after: Scores | None
    """The winner, in the trials that chose it, which flatter it. None where the verdict is `kept`."""
    fresh: tuple[FreshPair, ...]
    """The fresh re-run of the original and of the candidate that came first."""


class OptimizeResult(RunDocument):
    kind: Literal["optimize"] = "optimize"
    skill: SkillSummary
    verdict: Verdict
    original: str
    description: str
    gain: Gain | None
    more_queries: int | None
    """After `likely`: about how many fresh queries would settle it."""
    worn: bool
    """The queries that decide the verdict may have guided edits, so they cannot confirm."""
    split: SplitTexts
    candidates: tuple[Candidate, ...]
    """The original, then each in the order that it came."""
    results: tuple[ClientComparison, ...]
    diagnosis: tuple[Notice, ...]
    """Of the original."""
    notices: tuple[Notice, ...]
    edits: tuple[Edit, ...]
    applied: bool = False
    drafted: Path | None = None
    """Fresh queries for `--confirm`, where the user took the offer to draft them."""
    writer: ClientInfo | None
    sources: tuple[Source, ...]
    neighbours: dict[str, str]
    """Each neighbour's hash, by name."""
    guards: int
    """How many of the neighbours' queries a winner had to leave alone."""
    fixtures_hash: str
    goal: Goal
    max_chars: int
    schedule: Schedule
    runs: int
    threshold: float
    window: int
    holdout: float
    seed: int
    spend: Spend
    seconds: float
