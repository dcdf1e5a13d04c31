"""The routes of the Try page: the estimate of an edited description, and saving it into the skill."""

import shutil
from pathlib import Path
from typing import Literal

from fastapi import APIRouter
from pydantic import Field

from optimizer import api
from optimizer.base.documents import Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_FRONTMATTER_CHARS, MAX_QUERY_CHARS
from optimizer.base.workspace import Workspace
from optimizer.jobs.apply import apply_scope, description_changes
from optimizer.jobs.settings import HistorySettings
from optimizer.offline.estimate import THRESHOLD, estimate, judged_text
from optimizer.queries.columns import using_columns
from optimizer.queries.load import load_trigger_set
from optimizer.server.errors import Conflict
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Edit, Skill
from optimizer.skills.upload import why_refused

router = APIRouter()
_MOST_QUERIES = 500
"""The most queries to estimate, since the page asks again at each pause in typing."""


class TriedDescription(Body):
    skill: str
    description: str = Field(max_length=MAX_FRONTMATTER_CHARS)
    query: str = Field("", max_length=MAX_QUERY_CHARS)


class Estimated(Record):
    """Scores from 0 to 1, under the description in SKILL.md and under the edited one."""

    query: str
    should_trigger: bool | None
    saved: float
    edited: float


class Estimates(Record):
    description: str
    """The one in SKILL.md."""
    threshold: float = THRESHOLD
    max_chars: int = MAX_DESCRIPTION_CHARS
    tried: Estimated | None
    queries: tuple[Estimated, ...]
    left_out: int
    problem: str
    """Why the trigger set cannot be read, if it cannot."""


@router.post("/try")
def try_description(service: Served, attempt: TriedDescription) -> Estimates:
    """Estimate an edited description offline. This is not an agent's behaviour. It is free and writes nothing."""
    skill = service.open_skill(attempt.skill)
    known: list[tuple[str, bool | None]] = []
    problem = ""
    try:
        settings = service.settings_for(HistorySettings, skill.folder)
        with using_columns(settings.column):
            own = load_trigger_set(skill, settings.queries, grouped=False).queries
        known += [(judged_text(query.text, query.history), query.should_trigger) for query in own]
    except InputError as error:
        problem = error.message
    rows = [(attempt.query.strip(), None), *known[:_MOST_QUERIES]]
    texts = [text for text, _ in rows]
    saved, edited = (estimate(skill.name, text, texts) for text in (skill.description, attempt.description))
    tried, *queries = (
        Estimated(query=text, should_trigger=label, saved=before, edited=after)
        for (text, label), before, after in zip(rows, saved, edited, strict=True)
    )
    return Estimates(
        description=skill.description,
        tried=tried if tried.query else None,
        queries=tuple(queries),
        left_out=len(known) - len(queries),
        problem=problem,
    )


class SavedEdit(RunDocument):
    """A description that the user wrote. It is stored like a run's proposal, so that `apply` writes and undoes it."""

    kind: Literal["edit"] = "edit"
    edits: tuple[Edit, ...]


class NamedSkill(Body):
    skill: str


class NewDescription(NamedSkill):
    before: str
    """The description that the edit replaces. If SKILL.md has another, the reply is 409 and nothing is saved."""
    description: str = Field(max_length=MAX_FRONTMATTER_CHARS)


class SavedDescription(Record):
    description: str
    can_undo: bool


@router.get("/description")
def read_description(service: Served, skill: str) -> SavedDescription:
    loaded = service.open_skill(skill)
    return SavedDescription(description=loaded.description, can_undo=_last_save(service, loaded) is not None)


@router.put("/description")
def save_description(service: Served, new: NewDescription) -> SavedDescription:
    skill, text = service.open_skill(new.skill), new.description.strip()
    if skill.description not in (new.before, text):
        raise Conflict("The description in SKILL.md has changed, so nothing was saved.", "Choose which text to keep.")
    if fault := why_refused(text) if text else "is empty. Say what the skill does and when to use it.":
        raise InputError(f"Nothing was saved, because the description {fault}")
    if text != skill.description:
        edit = Edit(path=skill.file, part="description", before=skill.description, after=text)
        chosen = service.settings_for(HistorySettings, skill.folder).workspace
        workspace = Workspace.beside(skill.folder, chosen) if chosen else service.root.workspace(skill.folder)
        run_dir = workspace.store(SavedEdit(edits=(edit,))).run_dir
        assert run_dir
        try:
            api.apply(run_dir)
        except InputError:
            shutil.rmtree(run_dir)
            raise
    return read_description(service, new.skill)


@router.post("/description/undo")
def undo_description(service: Served, named: NamedSkill) -> SavedDescription:
    """Take back the last save. Each further call takes back the one before."""
    run_dir = _last_save(service, service.open_skill(named.skill))
    if run_dir is None:
        raise Conflict("The description in SKILL.md was not saved here, so nothing was undone.", "Reload the page.")
    api.apply(run_dir, undo=True)
    return read_description(service, named.skill)


def _last_save(service: Service, skill: Skill) -> Path | None:
    """The folder of the save that wrote the present description. It must name no other file."""
    workspaces = service.root.workspaces([skill.folder], service.settings_for(HistorySettings, skill.folder).workspace)
    last_of_each = {each.run_dir: each for each in description_changes(skill, workspaces)}
    last = max((each for each in last_of_each.values() if not each.undo), key=lambda each: each.time, default=None)
    if not last or last.description != skill.description or "-edit-" not in last.run_dir.name:
        return None
    files = {file.resolve() for file in apply_scope(last.run_dir).files.values()}
    return last.run_dir if files == {skill.file.resolve()} else None
