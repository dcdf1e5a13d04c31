"""Base models for what comes out of a job: results, stored files and notices."""

from collections.abc import Sequence, Sized
from pathlib import Path
from typing import Literal

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic_core import PydanticCustomError

from optimizer.base.text import encodable


def _refuse_empty(items: Sized) -> Sized:
    if not items:
        raise PydanticCustomError("empty", "it is empty")
    return items


NOT_EMPTY = AfterValidator(_refuse_empty)
"""Marks a list or a map that a job always fills, so that a stored file in which it is empty counts as damaged."""


class Record(BaseModel):
    """An immutable part of a result or of a stored file."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Document(Record):
    """A job's result, or a stored file. A subclass fixes `kind`, and raises `format_version` with a migration."""

    format_version: int = 1
    kind: str

    @property
    def exit_code(self) -> int:
        """The code that the command exits with: 1 if a gate failed, and otherwise 0."""
        return 0


class Partial(Record):
    """Why a run stopped before it had measured all that it meant to, and how far it got."""

    cause: str
    exit_code: int
    """4 at a limit, and 3 where a client stopped answering."""
    finished: int
    unfinished: int
    """The queries that had all their trials, and those with a trial that was never run. Each client's count apart."""
    counts: Literal["queries", "skills"] = "queries"
    """A batch counts its skills instead."""


class RunDocument(Document):
    """A result that is stored in a run folder. `Workspace.store` fills `run_dir` and `created`."""

    run_dir: Path | None = None
    created: str = ""
    partial: Partial | None = None
    """From `Runner.partial`. The report of any result that has it says so."""


class Notice(Record):
    """Something that the reader of a result should know. `code` is stable; the wording is not."""

    code: str
    message: str
    next_step: str = ""
    evidence: tuple[str, ...] = ()


_MAX_EVIDENCE = 20
_MAX_EVIDENCE_CHARS = 300


def notice(code: str, message: str, next_step: str = "", evidence: Sequence[str] = ()) -> Notice:
    """A notice that stays readable however large the set is, and whatever the names of the user's files hold."""
    shown = [text if len(text) <= _MAX_EVIDENCE_CHARS else text[:_MAX_EVIDENCE_CHARS] + "…" for text in evidence]
    if len(shown) > _MAX_EVIDENCE:
        shown[_MAX_EVIDENCE:] = [f"and {len(shown) - _MAX_EVIDENCE:,} more"]
    message, next_step, *shown = map(encodable, (message, next_step, *shown))
    return Notice(code=code, message=message, next_step=next_step, evidence=tuple(shown))
