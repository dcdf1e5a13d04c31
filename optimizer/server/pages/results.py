"""The routes that show a stored run: the changes that it proposes, and a catalog's routing and collisions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from fastapi import APIRouter

from optimizer import api
from optimizer.base.documents import Notice, Record
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.apply import ApplyResult, ApplyScope, apply_scope
from optimizer.jobs.catalog.results import CatalogResult, Collision, Routing
from optimizer.jobs.report import read_run
from optimizer.queries.model import NO_SKILL
from optimizer.reports import words
from optimizer.reports.kinds.catalog import headline
from optimizer.reports.kinds.common import Change, word_diff
from optimizer.reports.kinds.routing import HeatMap, heat_map, summary_line
from optimizer.reports.render import verdict_lines
from optimizer.server.requests import Body
from optimizer.server.service import Served, Service
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import Edit, Part

router = APIRouter()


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
def apply_changes(service: Served, run_id: str, direction: Direction) -> ApplyResult:
    """As the `apply` command: all of the run's edits or none."""
    run_dir = service.runs.folder(run_id)
    _confined(service, run_dir)
    return api.apply(run_dir, undo=direction.undo)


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


class ShownRouting(Record):
    client: ClientInfo
    summary: str
    heat: HeatMap
    unplaced: int
    """Queries in no cell: unknown, or with no one skill that should load."""


class ShownPair(Record):
    collision: Collision
    descriptions: tuple[str, ...]


class ShownCatalog(Record):
    headline: str
    created: str
    routing: tuple[ShownRouting, ...]
    pairs: tuple[ShownPair, ...]
    notices: tuple[Notice, ...]


@router.get("/runs/{run_id}/catalog")
def show_catalog(service: Served, run_id: str, find: str = "") -> ShownCatalog:
    """With `find`, only the skills whose name holds that text, and those that they compete with."""
    result = service.open_result(run_id, CatalogResult)
    wanted = find.strip().casefold()
    descriptions = {entry.path: entry.description for entry in result.entries}
    return ShownCatalog(
        headline=headline(result),
        created=result.created,
        routing=tuple(
            ShownRouting(
                client=routing.client,
                summary=f"{summary_line(routing)} {words.evidence_line(routing.client)}",
                heat=heat_map(_around(routing, wanted) if wanted else routing),
                unplaced=sum(not (query.expected and query.got) for query in routing.queries),
            )
            for routing in result.routing
        ),
        pairs=tuple(
            ShownPair(collision=pair, descriptions=tuple(descriptions.get(path, "") for path in pair.paths))
            for pair in sorted(result.collisions, key=lambda pair: not pair.is_open)
            if any(wanted in name.casefold() for name in pair.skills)
        ),
        notices=result.notices,
    )


def _around(routing: Routing, wanted: str) -> Routing:
    """The whole row of each skill that matches, or that loses a query to one that does."""
    matching = {label for label in routing.labels if wanted in label.casefold()}
    rows = {query.expected for query in routing.queries if query.expected in matching or query.got in matching}
    queries = tuple(query for query in routing.queries if query.expected in rows)
    named = {name for query in queries for name in (query.expected, query.got)} | {NO_SKILL}
    labels = tuple(label for label in routing.labels if label in named)
    return routing.model_copy(update={"queries": queries, "labels": labels})
