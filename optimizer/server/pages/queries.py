"""The query editor's routes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fastapi import APIRouter

from optimizer.base.documents import Notice, Record, notice
from optimizer.base.errors import InputError
from optimizer.jobs.settings import EvalSettings
from optimizer.queries.audit import audit
from optimizer.queries.columns import using_columns
from optimizer.queries.discovery import REPLACEMENT_SUFFIX, broken_sets
from optimizer.queries.edit import ChangedOnDisk, NeedsCopy, read_for_editing, save_edits
from optimizer.queries.edit_rows import as_edit_row
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import EditRow, TriggerSet
from optimizer.server.errors import Conflict, Forbidden, Refusal
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service, SkillName
from optimizer.skills.model import EVALS_FOLDER, Skill

router = APIRouter()

FIRST_FILE = "triggers.json"

_fields_sent: set[int] = set()
"""A new row may have only `other_fields` that came from a file, or a request could add a checker to an output case."""
_LEFT_OUT = "A query was saved without its other fields, since the server has been restarted. Add them in the file."


class CopyNotAllowed(Refusal):
    status = 428


class CentralQueries(Record):
    """The queries that the settings file adds to a skill's own. The editor only shows them."""

    files: tuple[str, ...] = ()
    rows: tuple[EditRow, ...] = ()


class QueryFile(Record):
    skill: SkillName
    files: tuple[str, ...]
    """All the files of the trigger set under the skill's `evals/`, including `file`."""
    file: str
    original: str
    """The file that `file` is an edited copy of, or else `file`."""
    hash: str
    in_place: bool
    rows: tuple[EditRow, ...]
    notices: tuple[Notice, ...]
    central: CentralQueries


class QueryEdits(Body):
    skill: str
    file: str
    hash: str
    """The file's hash when it was read. If the file has changed since, the reply is 409 and nothing is saved."""
    rows: tuple[EditRow, ...]
    may_copy: bool = True
    """If it is false and the file cannot hold the edits, the reply is 428 and nothing is saved."""


class SavedQueries(Record):
    file: str
    notice: Notice | None


class Audit(Record):
    findings: tuple[Notice, ...]


@router.get("/queries")
def read_queries(service: Served, skill: str, file: str | None = None) -> QueryFile:
    """One file of a skill's trigger set, by default the first. A skill with no set gets an empty one to start."""
    loaded = service.open_skill(skill)
    with _as_in_settings(service, loaded) as (named, notices):
        broken = _left_out(loaded, notices)
        own = everything = _load(loaded, (), broken)
        with _noting(notices, "The central data could not be read"):
            everything = _load(loaded, named, broken) if named else own
        sources = [source.path for source in own.sources]
        chosen = file or next(iter(sources), loaded.folder / EVALS_FOLDER / FIRST_FILE)
        editable = read_for_editing(loaded, _editable_path(service, loaded, chosen))
    original = editable.original if editable.original.is_relative_to(service.root.folder) else editable.path
    known = {query.key for query in own.queries}
    _fields_sent.update(hash((loaded.folder, row.other_fields)) for row in editable.rows)
    return QueryFile(
        skill=SkillName.of(service, loaded),
        files=tuple(map(service.root.relative, dict.fromkeys([*sources, editable.path]))),
        file=service.root.relative(editable.path),
        original=service.root.relative(original),
        hash=editable.hash,
        in_place=editable.in_place,
        rows=editable.rows,
        notices=(*editable.notices, *notices),
        central=CentralQueries(
            files=tuple(service.root.relative(each.path) for each in everything.sources if each.path not in sources),
            rows=tuple(as_edit_row(query) for query in everything.queries if query.key not in known),
        ),
    )


@router.put("/queries")
def save_queries(service: Served, edits: QueryEdits) -> SavedQueries:
    """Make the file's queries `rows`. Fields that the editor does not know are kept."""
    skill = service.open_skill(edits.skill)
    file = _editable_path(service, skill, edits.file)
    restored = (row for row in edits.rows if row.id is None and row.other_fields != "{}")
    unknown = {row for row in restored if hash((skill.folder, row.other_fields)) not in _fields_sent}
    rows = [row.model_copy(update={"other_fields": "{}"}) if row in unknown else row for row in edits.rows]
    try:
        with _as_in_settings(service, skill):
            saved = save_edits(skill, file, edits.hash, rows, may_copy=edits.may_copy)
    except ChangedOnDisk as error:
        raise Conflict(error.message, error.next_step) from error
    except NeedsCopy as error:
        raise CopyNotAllowed(error.message, error.next_step) from error
    said = notice("fields_left_out", _LEFT_OUT, evidence=[f"{row.text}: {row.other_fields}" for row in unknown])
    return SavedQueries(file=service.root.relative(saved.path), notice=said if unknown else saved.notice)


@router.get("/queries/audit")
def audit_queries(service: Served, skill: str) -> Audit:
    loaded = service.open_skill(skill)
    with _as_in_settings(service, loaded) as (named, _):
        trigger_set = load_trigger_set(loaded, named, exclude=_left_out(loaded, []), keep_conflicts=True)
    return Audit(findings=(*audit(loaded, trigger_set.queries), *trigger_set.notices))


@contextmanager
def _as_in_settings(service: Service, skill: Skill) -> Iterator[tuple[Sequence[Path], list[Notice]]]:
    """Read files with the columns that the settings file names. It gives the central data, or why it cannot."""
    settings, notices = None, list[Notice]()
    with _noting(notices, "The settings file is not used here"):
        settings = service.settings_for(EvalSettings, skill.folder)
    with using_columns(settings.column if settings else ()):
        yield settings.queries if settings else (), notices


@contextmanager
def _noting(notices: list[Notice], result: str) -> Iterator[None]:
    """A fault outside the skill's folder does not stop the editing of its own files."""
    try:
        yield
    except InputError as error:
        notices.append(notice("central_unread", f"{result}: {error.message}", error.next_step))


def _left_out(skill: Skill, notices: list[Notice]) -> list[Path]:
    """The broken files and any that they replace, so that the others can be edited. Raises if there is no other."""
    broken = broken_sets(skill)
    paths = [*broken, *(path.with_name(path.name.removesuffix(REPLACEMENT_SUFFIX)) for path in broken)]
    if broken and not _load(skill, (), paths).sources:
        raise next(iter(broken.values()))
    for error in broken.values():
        message = f"A file is left out here, and the skill cannot be measured until it is mended. {error.message}"
        notices.append(notice("queries_unusable", message, error.next_step))
    return paths


def _load(skill: Skill, files: Sequence[Path], exclude: Sequence[Path]) -> TriggerSet:
    with suppress(NoTriggerSet):
        return load_trigger_set(skill, files, exclude=exclude, keep_conflicts=True, grouped=False)
    return TriggerSet(queries=(), sources=())


def _editable_path(service: Service, skill: Skill, given: Path | str) -> Path:
    """Refuse a path outside `evals/`.

    Any JSON file can take queries, so the editor could otherwise change a client's settings.
    """
    path = service.root.path(given)
    if not path.is_relative_to(skill.folder / EVALS_FOLDER):
        raise Forbidden(f"{given} is not in this skill's {EVALS_FOLDER}/ folder.", "The editor opens only files there.")
    return path
