"""The query editor's routes."""

from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record
from optimizer.queries.audit import audit
from optimizer.queries.edit import ChangedOnDisk, read_for_editing, save_edits
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import EditRow
from optimizer.server.errors import Conflict, Forbidden
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service, SkillName
from optimizer.skills.model import EVALS_FOLDER, Skill

router = APIRouter()

FIRST_FILE = "triggers.json"


class QueryFile(Record):
    skill: SkillName
    files: tuple[str, ...]
    """All the files of the skill's trigger set, including `file`."""
    file: str
    hash: str
    in_place: bool
    rows: tuple[EditRow, ...]


class QueryEdits(Body):
    skill: str
    file: str
    hash: str
    """The file's hash when it was read. If the file has changed since, the reply is 409 and nothing is saved."""
    rows: tuple[EditRow, ...]


class SavedQueries(Record):
    file: str
    notice: Notice | None


class Audit(Record):
    findings: tuple[Notice, ...]


@router.get("/queries")
def read_queries(service: Served, skill: str, file: str | None = None) -> QueryFile:
    """One file of a skill's trigger set, by default the first. A skill with no set gets an empty one to start."""
    loaded = service.open_skill(skill)
    sources = []
    with suppress(NoTriggerSet):
        sources = [source.path for source in load_trigger_set(loaded, keep_conflicts=True, grouped=False).sources]
    chosen = file or next(iter(sources), loaded.folder / EVALS_FOLDER / FIRST_FILE)
    editable = read_for_editing(loaded, _editable_path(service, loaded, chosen))
    return QueryFile(
        skill=SkillName.of(service, loaded),
        files=tuple(map(service.root.relative, dict.fromkeys([*sources, editable.path]))),
        file=service.root.relative(editable.path),
        hash=editable.hash,
        in_place=editable.in_place,
        rows=editable.rows,
    )


@router.put("/queries")
def save_queries(service: Served, edits: QueryEdits) -> SavedQueries:
    """Make the file's queries `rows`. Fields that the editor does not know are kept."""
    skill = service.open_skill(edits.skill)
    try:
        saved = save_edits(skill, _editable_path(service, skill, edits.file), edits.hash, edits.rows)
    except ChangedOnDisk as error:
        raise Conflict(error.message, error.next_step) from error
    return SavedQueries(file=service.root.relative(saved.path), notice=saved.notice)


@router.get("/queries/audit")
def audit_queries(service: Served, skill: str) -> Audit:
    loaded = service.open_skill(skill)
    trigger_set = load_trigger_set(loaded, keep_conflicts=True)
    return Audit(findings=(*audit(loaded, trigger_set.queries), *trigger_set.notices))


def _editable_path(service: Service, skill: Skill, given: Path | str) -> Path:
    """Refuse a path outside `evals/`.

    Any JSON file can take queries, so the editor could otherwise change a client's settings.
    """
    path = service.root.path(given)
    if not path.is_relative_to(skill.folder / EVALS_FOLDER):
        raise Forbidden(f"{given} is not in this skill's {EVALS_FOLDER}/ folder.", "The editor opens only files there.")
    return path
