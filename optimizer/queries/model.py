"""Queries, and where they were read from."""

from pathlib import Path
from typing import Literal

from optimizer.base.digest import digest
from optimizer.base.documents import Notice, Record

Side = Literal["train", "held_out"]

EVALS_FOLDER = "evals"

LABEL_NAMES = {True: "should-trigger", False: "should-not-trigger"}


class Query(Record):
    text: str
    should_trigger: bool
    group: str = ""
    """Shared by close paraphrases. Never empty in a loaded trigger set."""
    side: Side | None = None
    """The side that the file states, if any."""
    expected_skill: str | None = None
    """The skill that should load, `NO_SKILL` where none should, or None where the file does not say."""
    files: tuple[Path, ...] = ()
    """Absolute paths of the fixture files that this query needs in its trial folder."""
    files_root: Path | None = None
    """The folder that `files` keep their paths relative to."""
    unreviewed: bool = False
    """A model drafted and labelled it, and the user has not accepted it yet."""

    @property
    def key(self) -> str:
        return digest(self.text)[:12]


NO_SKILL = "none"


class EditRow(Record):
    id: int | None = None
    """The row's number among the queries of the file as it was read. None for a new row."""
    text: str
    should_trigger: bool
    group: str = ""
    """The stated group. Empty leaves it to text similarity."""
    unreviewed: bool = False


class SkippedRow(Record):
    row: str
    reason: str


class Source(Record):
    """What was read from one file."""

    path: Path
    shape: str
    positives: int
    negatives: int
    skipped: tuple[SkippedRow, ...] = ()


class TriggerSet(Record):
    queries: tuple[Query, ...]
    sources: tuple[Source, ...]
    notices: tuple[Notice, ...] = ()
    """Files that were passed over, duplicates, missing fixtures and the like."""
