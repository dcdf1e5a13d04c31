"""What every route can ask for: the served folder, the queue, the runs, and a skill or result that a request names."""

import asyncio
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from fastapi import Depends, Request

from optimizer.base.digest import digest
from optimizer.base.documents import Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.settings import Settings, argument_name
from optimizer.jobs.report import read_run
from optimizer.jobs.settings_file import file_settings
from optimizer.jobs.table import JOBS
from optimizer.server.admission import admit, confined, is_batch, subject_folders
from optimizer.server.forms import settings_of
from optimizer.server.queue import Planner, Queue
from optimizer.server.records import JobRecord, Terms
from optimizer.server.requests import LIMITS, SUBJECTS, inline_paths
from optimizer.server.root import Root
from optimizer.server.runs import RunIndex, shared_folder
from optimizer.server.settings import ServeSettings
from optimizer.skills.model import Skill
from optimizer.skills.read import load_skill

R = TypeVar("R", bound=RunDocument)
S = TypeVar("S", bound=Settings)


class Service:
    """The state of a running server. No other server can serve ROOT until it is closed."""

    def __init__(self, settings: ServeSettings) -> None:
        self.root = Root(settings.root)
        self.settings = settings.model_copy(update={"root": self.root.folder})
        self.queue = Queue(self.root, self.settings)
        self.planner = Planner(self.settings)
        self.runs = RunIndex(self.root, self.queue)
        self.admitting = asyncio.Semaphore(2)
        """Checking a request walks folders. A burst of them must leave threads and time for status requests."""
        self.starting = asyncio.Lock()
        """Held from the search for an equal job until the new one is queued."""

    async def new_job(self, request: dict[str, Any]) -> JobRecord:
        """Check a request, and make the record that the queue would keep of it."""
        async with self.admitting:
            return await asyncio.to_thread(self._record, request)

    def _record(self, request: dict[str, Any]) -> JobRecord:
        kind, inline = request["kind"], inline_paths(request, Path())
        settings = admit(request, inline, self.root, self.settings)
        folders = subject_folders(request, self.root)
        if folders and SUBJECTS[kind] == "skill" and not is_batch(settings):
            load_skill(folders[0])  # So that a wrong folder is refused now, and does not wait in the queue to fail.
        measured = repr(settings.model_dump(exclude={"yes", "jobs", *LIMITS}))
        return JobRecord(
            id=secrets.token_hex(8),
            created=datetime.now(UTC).isoformat(timespec="microseconds"),
            request=request,
            skill=self.root.relative(shared_folder(folders) if is_batch(settings) else folders[0]) if folders else None,
            clients=settings.client,
            batch=is_batch(settings),
            settings=settings_of(kind, settings, request, self.root),
            measures=digest(kind, measured, [request[name] for name in inline]),
            terms=Terms.of(settings),
        )

    def request_of(self, run_id: str) -> dict[str, Any]:
        """What started a run. Empty for one that was not queued here."""
        job = self.queue.jobs.get(run_id)
        return job.request if job else {}

    def open_skill(self, given: str) -> Skill:
        return load_skill(self.root.skill(given))

    def settings_for(self, model: type[S], folder: Path, **given: Any) -> S:
        """The settings that a command on this checked folder would have, with `given` as its flags.

        The rest come from the nearest settings file under ROOT, and `origins` names those. Their paths are checked.
        This is for pages that read. A job that can spend gets its settings from `admit`.
        """
        kind = next(job.name for job in JOBS.values() if job.settings_model is model)
        flags = {argument_name(model): folder, **given}
        flags |= {"within": self.root.folder} if "within" in model.model_fields else {}
        settings = cast("S", file_settings(kind, flags, self.root.folder).with_flags(kind, flags))
        for name in settings.origins:
            confined(self.root, name, getattr(settings, name))
        return settings

    def open_result(self, run_id: str, model: type[R]) -> R:
        result = read_run(self.runs.folder(run_id))
        if not isinstance(result, model):
            wanted = model.model_fields["kind"].default
            raise InputError(f"This is a run of {result.kind}, and not of {wanted}.", "Choose another run.")
        return result

    async def close(self) -> None:
        await self.planner.close()
        await self.queue.close()


async def _service(request: Request) -> Service:
    return cast("Service", request.app.state.service)


Served = Annotated[Service, Depends(_service)]


class SkillName(Record):
    """How the app's pages name a skill."""

    name: str
    path: str
    """Its folder, from ROOT."""
    description: str

    @classmethod
    def of(cls, service: Service, skill: Skill) -> "SkillName":
        return cls(name=skill.name, path=service.root.relative(skill.folder), description=skill.description)
