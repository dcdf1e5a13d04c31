"""What the `queries` job found and did."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Notice, Record
from optimizer.queries.model import Query, Source
from optimizer.skills.model import SkillSummary
from optimizer.trials.ledger import Spend


class Drafted(Record):
    path: Path
    writer: str
    asked: int
    queries: tuple[Query, ...]
    for_confirm: bool


class Reviewed(Record):
    accepted: int = 0
    flipped: int = 0
    """Accepted with the other label."""
    dropped: int = 0


class QueriesResult(Document):
    kind: Literal["queries"] = "queries"
    skill: SkillSummary
    named_files: tuple[Path, ...]
    """The files to pass to `--queries` to read this set again. Empty where the default search finds it."""
    sources: tuple[Source, ...]
    queries: tuple[Query, ...]
    findings: tuple[Notice, ...]
    drafted: Drafted | None = None
    reviewed: Reviewed | None = None
    exported: Path | None = None
    spend: Spend | None = None
