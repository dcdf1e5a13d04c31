"""The routes that give the app a result in the words of its report: a plan, and a proposed change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fastapi import APIRouter

from optimizer import api
from optimizer.base.documents import Record
from optimizer.base.monitor import Plan
from optimizer.jobs.apply import ApplyResult, ApplyScope, apply_scope
from optimizer.jobs.report import read_run
from optimizer.reports import words
from optimizer.reports.kinds.apply import OUTCOMES
from optimizer.reports.kinds.common import Change, word_diff
from optimizer.reports.kinds.plan import plan_lines
from optimizer.reports.render import verdict_lines
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import Edit, Part

router = APIRouter()


class Planned(Body):
    plan: Plan


class ShownPlan(Record):
    lines: tuple[str, ...]
    limits: str
    """Where this server stops any run. Empty for a free one."""


@router.post("/plan/words")
def show_plan(service: Served, given: Planned) -> ShownPlan:
    """A reply of `POST /api/plan`, in the sentences that the terminal prints."""
    plan = given.plan
    trials, cost = words.count(service.settings.max_trials, "trial"), service.settings.max_cost
    limits = f"This server stops a run at {trials}{'' if cost is None else f' or {words.dollars(cost)}'}."
    return ShownPlan(lines=tuple(plan_lines(plan)), limits=limits if plan.max_trials or plan.max_writer_calls else "")


class ShownEdit(Record):
    file: str
    part: Part
    pieces: tuple[tuple[Change, str], ...]
    after: str
    state: Literal["proposed", "applied", "overtaken"]
    """It is `overtaken` where the file holds neither text."""


class Changes(Record):
    grounds: tuple[str, ...]
    """The verdict, in the report's words."""
    edits: tuple[ShownEdit, ...]
    can_undo: bool


class Direction(Body):
    undo: bool = False


class ShownApply(ApplyResult):
    outcome: str


@router.get("/runs/{run_id}/changes")
def show_changes(service: Served, run_id: str) -> Changes:
    run_dir = service.runs.folder(run_id)
    result, found = read_run(run_dir), _confined(service, run_dir)
    edits: Sequence[Edit] = getattr(result, "edits", ())
    return Changes(
        grounds=tuple(verdict_lines(result)),
        edits=tuple(_shown(service, edit, found.files[edit.path]) for edit in edits if edit.before != edit.after),
        can_undo=found.can_undo,
    )


@router.post("/runs/{run_id}/apply")
def apply_changes(service: Served, run_id: str, direction: Direction) -> ShownApply:
    """As the `apply` command: all of the run's edits or none."""
    run_dir = service.runs.folder(run_id)
    _confined(service, run_dir)
    result = api.apply(run_dir, undo=direction.undo)
    return ShownApply(**dict(result), outcome=OUTCOMES[result.status])


def _confined(service: Service, run_dir: Path) -> ApplyScope:
    """Check that the files which a run would change are inside ROOT. A stored result may name a skill anywhere."""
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
