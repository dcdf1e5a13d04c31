"""What `optimize` stores."""

from pathlib import Path
from typing import Annotated, Literal

from optimizer.base.documents import NOT_EMPTY, Notice, Record
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.setups import MeasuredRun, QueryChoice
from optimizer.queries.model import Source
from optimizer.search.results import DraftsUsed, Gain, Goal, Origin, Scored, SplitTexts, Verdict
from optimizer.skills.model import Edit, SkillSummary
from optimizer.trials.preflight import Seen
from optimizer.trials.settings import Schedule
from optimizer.trials.triggers import QueryResult, Scores
from optimizer.writer.shorter import Front

FAILURES_FILE = "drafted-failures.json"


class SideScores(Record):
    train: float | None
    held_out: float | None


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


class DraftedPair(Record):
    """A drafted query under the original and under the winner. Either is None where it was not tried."""

    before: QueryResult | None
    after: QueryResult | None


class ClientComparison(Record):
    client: ClientInfo
    listing: Seen | None
    before: Scores
    """The original, on the user's own queries of both sides."""
    after: Scores | None
    """The winner, in the trials that chose it, which flatter it. None where the verdict is `kept`."""
    fresh: tuple[FreshPair, ...]
    """The fresh re-run of the original and of the candidate that came first."""
    drafted: tuple[DraftedPair, ...] = ()


class Remedy(Record):
    """One line for the project's instructions, measured like a candidate. Nothing ever writes it into a file."""

    line: str
    files: dict[str, str]
    """The file that it belongs in, by client."""
    misses: tuple[str, ...]
    """The train queries on which the agent worked unaided under every description."""
    verdict: Verdict
    scored: Scored
    gain: Gain | None
    """Over the result's `description` alone."""


class OptimizeResult(MeasuredRun):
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
    candidates: Annotated[tuple[Candidate, ...], NOT_EMPTY]
    """The original, then each in the order that it came."""
    front: Front | None = None
    """Where the goal is a shorter text."""
    results: Annotated[tuple[ClientComparison, ...], NOT_EMPTY]
    diagnosis: tuple[Notice, ...]
    """Of the original."""
    notices: tuple[Notice, ...]
    edits: tuple[Edit, ...]
    applied: bool = False
    drafted: Path | None = None
    """Fresh queries for `--confirm`, where the user took the offer to draft them."""
    drafts: DraftsUsed | None = None
    failures_file: Path | None = None
    """The drafts that the original failed, as a trigger set in the run's folder."""
    kept_in: Path | None = None
    """The file of the user's set that got those too, where the user agreed."""
    remedy: Remedy | None = None
    writer: ClientInfo | None
    sources: tuple[Source, ...]
    neighbours: dict[str, str]
    """Each neighbour's hash, by name."""
    guards: int
    """How many of the neighbours' queries a winner had to leave alone."""
    goal: Goal
    max_chars: int
    schedule: Schedule
    selection: QueryChoice = QueryChoice()
    holdout: float
    seed: int
