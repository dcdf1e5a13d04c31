"""One list of runs: the queue's jobs, and the results that anyone else stored under ROOT."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from optimizer.base.digest import digest
from optimizer.base.documents import Record
from optimizer.base.errors import InputError
from optimizer.base.monitor import Plan, Progress
from optimizer.base.storage import read_json_object
from optimizer.base.workspace import RESULT_FILE, WORKSPACE_SUFFIX
from optimizer.jobs.report import read_run
from optimizer.server.errors import NotFound
from optimizer.server.queue import Queue
from optimizer.server.records import JobRecord, RunStatus
from optimizer.server.replies import Problem
from optimizer.server.requests import SERVED
from optimizer.server.root import Root
from optimizer.skills.trees import GENERATED


class RunRow(Record):
    id: str
    kind: str
    status: RunStatus
    skill: str | None = Field(description="A path under ROOT. Null for an inline skill.")
    clients: tuple[str, ...]
    created: str
    progress: Progress | None = None
    run_dir: str | None = Field(description="Under ROOT, once a result is stored.")
    error: Problem | None = None
    exit_code: int | None = Field(None, description="What the command would exit with, once the run has ended.")


class Run(RunRow):
    plan: Plan | None = None
    notes: tuple[str, ...] = ()
    result: dict[str, Any] | None = Field(None, description="What `--json` prints. Null until the run ends.")


class RunIndex:
    """Finds a run by its id, whether the queue holds it or a command stored it."""

    def __init__(self, root: Root, queue: Queue) -> None:
        self._root = root
        self._queue = queue
        self._stored: dict[str, Run] = {}

    def listed(self) -> list[Run]:
        """Every run, newest first, without its result."""
        stored = self._search().values()
        jobs = list(self._queue.jobs.values())
        owned = {job.run_dir for job in jobs}
        runs = [*map(run_of, jobs), *(run for run in stored if run.run_dir not in owned)]
        return sorted(runs, key=lambda run: run.created, reverse=True)

    def find(self, run_id: str) -> Run:
        """One run, without its result. Raises `NotFound`."""
        if job := self._queue.jobs.get(run_id):
            return run_of(job)
        run = self._stored.get(run_id)
        if not (run and (self._root.folder / str(run.run_dir) / RESULT_FILE).exists()):
            run = self._search().get(run_id)
        if run is None:
            raise NotFound("There is no run with that id.", "Find it under Runs, or with GET /api/runs.")
        return run

    def with_result(self, run_id: str) -> Run:
        run = self.find(run_id)
        job = self._queue.jobs.get(run_id)
        if job is None:
            file = self._root.path(f"{run.run_dir}/{RESULT_FILE}")
            return run.model_copy(update={"result": read_json_object(file)})
        outcome = self._queue.records.read_outcome(run_id) if run.exit_code is not None else None
        return run.model_copy(update={"result": outcome.result}) if outcome else run

    def folder(self, run_id: str) -> Path:
        """The run's folder, with no link in it that leads out of ROOT."""
        run_dir = self.find(run_id).run_dir
        if run_dir is None or not (folder := self._root.tree(run_dir)).is_dir():
            raise NotFound("This run has no stored result.", "Wait for it to end, or see its error.")
        return folder

    def id_of(self, run_dir: Path) -> str:
        name = self._root.relative(run_dir)
        return next((job.id for job in list(self._queue.jobs.values()) if job.run_dir == name), _stable_id(name))

    def _search(self) -> dict[str, Run]:
        found: dict[str, Run] = {}
        for file in (file for top in self._root.tops for file in _result_files(top)):
            try:
                if self._root.holds(file) and file.is_file():
                    run = _stored_run(self._root, file, file.stat().st_mtime_ns)
                    found |= {run.id: run} if run else {}
            except OSError:
                continue
        self._stored = found
        return found


def run_of(job: JobRecord) -> Run:
    shared = {name: value for name, value in job if name in Run.model_fields}
    return Run(**shared | {"kind": job.request["kind"], "exit_code": job.code})


def _stable_id(run_dir: str) -> str:
    return digest(os.fsencode(run_dir).hex())[:16]


def _result_files(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        path = Path(folder)
        is_run = path != top and RESULT_FILE in files and (path.parent.name == "runs" or path.name[:10] == "iteration-")
        folders[:] = [] if is_run else [name for name in folders if name not in GENERATED]
        if is_run:
            yield path / RESULT_FILE


@functools.lru_cache(maxsize=50_000)
def _stored_run(root: Root, file: Path, modified: int) -> Run | None:
    """Returns None for a file that is damaged, or that another tool wrote. `modified` is the key for the cache."""
    run_dir = root.relative(file.parent)
    try:
        result = read_json_object(file)
        if result["kind"] not in SERVED or "format_version" not in result:
            return None
        return Run(
            id=_stable_id(run_dir),
            kind=result["kind"],
            status="done",
            skill=_subject(root, file.parent, result),
            clients=tuple((result.get("spend") or {}).get("clients", ())),
            created=result["created"],
            run_dir=run_dir,
            exit_code=read_run(file.parent).exit_code,
        )
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        return None


def _subject(root: Root, run_dir: Path, result: dict[str, Any]) -> str | None:
    """The skill's path. The workspace's name is tried before the result, since it is still right after a move."""
    workspace = run_dir.parent.parent if run_dir.parent.name == "runs" else run_dir.parent
    beside = [str(workspace).removesuffix(WORKSPACE_SUFFIX)] if workspace.name.endswith(WORKSPACE_SUFFIX) else []
    recorded = [result["skill"]["path"]] if "skill" in result else result.get("dirs", [])
    inside = (path for path in map(Path, (*beside, *recorded)) if path.is_relative_to(root.folder) and path.exists())
    return next((root.relative(path.parent if path.is_file() else path) for path in inside), None)
