"""The routes of the Catalog page: a stored run, set against the skills and the accepted pairs as they are now."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends

from optimizer.base.documents import Notice, Record
from optimizer.base.errors import InputError
from optimizer.jobs.accepted_pairs import set_accepted
from optimizer.jobs.catalog.results import CatalogResult
from optimizer.jobs.settings import CatalogSettings
from optimizer.reports.html import HtmlElement, drawn
from optimizer.reports.kinds import catalog
from optimizer.server.requests import LIMITS, Body
from optimizer.server.service import Served, Service
from optimizer.skills.discover import find_skill_paths, load_skills
from optimizer.skills.model import Skill

router = APIRouter(prefix="/runs/{run_id}/catalog")
_saving = threading.Lock()
_SPENDING = ("model", "writer", "runs", *LIMITS)


class CatalogSkill(Record):
    name: str
    path: str | None
    """Its folder, from ROOT. None where the app cannot open it."""
    installed: bool


class ShownFindings(Record):
    headline: str
    findings: HtmlElement
    """Each pair's `data-key` has the places of its two skills in `ShownCatalog.skills`."""
    accepted: tuple[tuple[str, str], ...]
    """The pairs in the settings file."""
    settings_file: str | None
    notices: tuple[Notice, ...]


class ShownCatalog(Record):
    folder: str
    has_routing: bool
    same_settings: dict[str, list[str]]
    """What the start page's address needs for a run with the same skills, queries, set-up, client and limits."""
    same_pairs: dict[str, list[str]]
    """And for a run of the same pairs, where this one chose some."""
    skills: tuple[CatalogSkill, ...]
    out_of_date: tuple[str, ...]
    """What has changed since the run, in sentences."""


class Acceptance(Body):
    pair: tuple[str, str]
    accepted: bool


@dataclass(frozen=True)
class StoredCatalog:
    service: Service
    result: CatalogResult
    request: dict[str, Any]
    folder: Path
    """Where the run's first folder is now, or ROOT if that is not known."""

    def settings(self) -> CatalogSettings:
        given = {"exclude": exclude} if (exclude := self.result.selection.exclude) else {}
        return self.service.settings_for(CatalogSettings, self.folder, **given)

    def place_of(self, recorded: Path) -> Path | None:
        """Where a folder of the run is now, if it is under ROOT. The whole tree may have been moved or copied."""
        first, root = self.result.dirs[0], self.service.root
        if not root.holds(first) and recorded.is_relative_to(first) and self.folder.name == first.name:
            recorded = self.folder / recorded.relative_to(first)
        return root.path(recorded) if root.holds(recorded) else None

    def shown_path(self, recorded: Path) -> str:
        """From ROOT, unless the folder is outside it."""
        return self.service.root.relative(place) if (place := self.place_of(recorded)) else str(recorded)

    def same_settings(self) -> dict[str, list[str]]:
        chosen, setup = self.result.selection, self.result.setup

        def relative(*paths: Path | None) -> list[str]:
            return [self.service.root.relative(at) for path in paths if path and (at := self.place_of(path))]

        folders = relative(*self.result.dirs)
        numbers = {name: [str(value)] for name, value in (("sample", chosen.sample), ("seed", chosen.seed)) if value}
        return (
            numbers
            | self._same_spending()
            | {
                "path" if folders[1:] else "folder": folders,
                "exclude": list(chosen.exclude),
                "column": list(chosen.column),
                "queries": relative(*chosen.queries),
                "fixtures": relative(setup.fixtures),
                "project": relative(setup.project),
                "siblings": [] if setup.siblings else ["0"],
            }
        )

    def _same_spending(self) -> dict[str, list[str]]:
        """A command's result records its clients, and not its limits."""
        if not (request := self.request):
            clients, offered = (routing.client for routing in self.result.routing), self.service.settings.client
            # A request must name the usual local model as the operator did.
            return {
                "client": ["local" if each.name == "local" and "local" in offered else each.label for each in clients]
            }
        kept = {name: [str(request[name])] for name in _SPENDING if name in request}
        return kept | {"client": request.get("client", []), "isolated": [] if request.get("settings_file") else ["1"]}

    def skills_now(self) -> dict[Path, Skill]:
        """By folder: the run's skills that can still be read, and any that a new run would find beside them."""
        folders = [folder for folder in map(self.place_of, self.result.dirs) if folder and folder.exists()]
        found: list[Path] = []
        with suppress(InputError):  # The findings name a fault in the settings file.
            found += find_skill_paths(folders, self.settings().exclusion).files
        now = {skill.folder: skill for skill in load_skills(list(filter(self.service.root.holds, found))).skills}
        for folder in (self.place_of(entry.path) for entry in self.result.entries):
            if folder and folder not in now:
                with suppress(InputError, OSError):
                    now[folder] = self.service.open_skill(str(folder))
        return now

    def changes(self, now: dict[Path, Skill]) -> Iterator[tuple[catalog.SkillChange, str]]:
        then = {folder: entry for entry in self.result.entries if (folder := self.place_of(entry.path))}
        for folder, entry in then.items():
            if folder not in now:
                yield "gone", entry.name
            elif now[folder].description != entry.description:
                yield "edited", entry.name
            elif now[folder].name not in (entry.name, entry.name.partition(":")[2]):  # It may have a plugin's prefix.
                yield "renamed", entry.name
        yield from (("added", skill.name) for folder, skill in now.items() if folder not in then)


def _stored(service: Served, run_id: str) -> StoredCatalog:
    result = service.open_result(run_id, CatalogResult)
    first = result.dirs[0] if service.root.holds(result.dirs[0]) else service.runs.find(run_id).skill or "."
    return StoredCatalog(service, result, service.request_of(run_id), service.root.path(first))


OpenedCatalog = Annotated[StoredCatalog, Depends(_stored)]


@router.get("/skills")
def show_skills(stored: OpenedCatalog) -> ShownCatalog:
    """What stays the same while the user searches or accepts. It reads every skill."""
    result, root, now = stored.result, stored.service.root, stored.skills_now()
    chosen = result.selection
    places = (stored.place_of(entry.path) for entry in result.entries)
    return ShownCatalog(
        folder=root.relative(stored.folder),
        has_routing=bool(result.routing),
        same_settings=stored.same_settings(),
        same_pairs={"pair": list(map(",".join, chosen.pair)), "pairs": [str(chosen.pairs)] if chosen.pairs else []},
        skills=tuple(
            CatalogSkill(name=entry.name, path=root.relative(at) if at in now else None, installed=entry.installed)
            for entry, at in zip(result.entries, places, strict=True)
        ),
        out_of_date=tuple(catalog.out_of_date_lines(stored.changes(now))),
    )


@router.get("/findings")
def show_findings(stored: OpenedCatalog, find: str = "") -> ShownFindings:
    """With `find`, only the skills whose name holds that text, and those that they compete with."""
    result, notices = stored.result, stored.result.notices
    accepted: tuple[tuple[str, str], ...] = ()
    file = None
    try:
        settings = stored.settings()
        accepted, file = settings.accept, settings.origins.get("accept")
        result = result.accepting(accepted)
    except InputError as error:
        notices = (Notice(code="settings_unreadable", message=error.message, next_step=error.next_step), *notices)
    return ShownFindings(
        headline=catalog.headline(result),
        findings=drawn(catalog.findings(result, find.strip(), stored.shown_path)),
        accepted=accepted,
        settings_file=file and stored.service.root.relative(file),
        notices=notices,
    )


@router.put("/accepted")
def accept_pair(stored: OpenedCatalog, given: Acceptance, find: str = "") -> ShownFindings:
    """Write a pair under `accept` in the settings file, or take it out."""
    first, second = sorted(given.pair)
    if not {first, second} <= {entry.name for entry in stored.result.entries}:
        raise InputError("The pair names a skill that this run lacks.", "Reload the page.")
    with _saving:
        stored.settings()  # A file that the commands would refuse is not edited.
        set_accepted((first, second), stored.folder, stored.service.root.folder, accepted=given.accepted)
    return show_findings(stored, find)
