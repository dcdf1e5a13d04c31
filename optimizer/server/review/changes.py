"""The changes that a run proposes: show them, make them, take them back."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter

from optimizer import api
from optimizer.base.documents import Record
from optimizer.jobs.apply import ApplyResult, ApplyScope, apply_scope
from optimizer.jobs.report import read_run
from optimizer.reports import catalog_words, quality_words, verdicts
from optimizer.reports.html.diff import Change, word_diff
from optimizer.server.context import Served, Service
from optimizer.server.requests import Body
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import Edit, Part

router = APIRouter()

_GROUNDS: Mapping[str, Callable[[Any], Sequence[str]]] = {
    "optimize": lambda result: [verdicts.headline(result), *verdicts.gain_lines(result)],
    "catalog": catalog_words.verdict_lines,
    "quality": lambda result: [quality_words.headline(result)],
}


class ShownEdit(Record):
    file: str
    part: Part
    pieces: tuple[tuple[Change, str], ...]
    after: str
    state: Literal["proposed", "applied", "overtaken"]
    """`overtaken`: the file holds neither text."""


class Changes(Record):
    grounds: tuple[str, ...]
    """The verdict, in the report's words."""
    edits: tuple[ShownEdit, ...]
    can_undo: bool


class Direction(Body):
    undo: bool = False


@router.get("/runs/{run_id}/changes")
def show_changes(service: Served, run_id: str) -> Changes:
    run_dir = service.runs.folder(run_id)
    result, found = read_run(run_dir), _confined(service, run_dir)
    edits: Sequence[Edit] = getattr(result, "edits", ())
    return Changes(
        grounds=tuple(_GROUNDS[result.kind](result)) if result.kind in _GROUNDS else (),
        edits=tuple(_shown(service, edit, found.files[edit.path]) for edit in edits if edit.before != edit.after),
        can_undo=found.can_undo,
    )


@router.post("/runs/{run_id}/apply")
def apply_changes(service: Served, run_id: str, direction: Direction) -> ApplyResult:
    """As the `apply` command: all of the run's edits or none."""
    run_dir = service.runs.folder(run_id)
    _confined(service, run_dir)
    return api.apply(run_dir, undo=direction.undo)


def _confined(service: Service, run_dir: Path) -> ApplyScope:
    """A stored result is a file like any other, and may name a skill anywhere."""
    found = apply_scope(run_dir)
    for file in found.files.values():
        service.root.path(file)
        service.root.path(file.resolve())  # A link followed by `..` leads elsewhere than its spelling says.
    return found


def _shown(service: Service, edit: Edit, file: Path) -> ShownEdit:
    now = getattr(read_skill_text(file), edit.part).strip()
    return ShownEdit(
        file=service.root.relative(service.root.path(file)),
        part=edit.part,
        pieces=tuple(word_diff(edit.before, edit.after)),
        after=edit.after,
        state="applied" if now == edit.after.strip() else "proposed" if now == edit.before.strip() else "overtaken",
    )
