"""The queue's files: a record for each job, and an outcome once it has ended."""

import json
import logging
from pathlib import Path
from typing import Any, Literal

from optimizer.base.documents import Document, Record
from optimizer.base.errors import Error, InputError, Interrupted, from_os_error
from optimizer.base.monitor import Plan, Progress
from optimizer.base.storage import read_document, write_atomic
from optimizer.reports.render import failure_document
from optimizer.server.forms import ShownSetting
from optimizer.server.root import Root
from optimizer.trials.settings import SpendSettings

RunStatus = Literal["queued", "running", "done", "failed", "cancelled"]

_log = logging.getLogger(__name__)


class Terms(Record):
    """Who is paid, and up to which limits. A settings file may give these, and may change before the job starts."""

    client: tuple[str, ...]
    model: str | None
    writer: str | None = None
    max_cost: float | None
    max_trials: int | None

    @classmethod
    def of(cls, settings: SpendSettings) -> "Terms":
        return cls(**settings.model_dump(include=set(cls.model_fields)))


class JobRecord(Document):
    kind: Literal["job"] = "job"
    id: str
    created: str
    request: dict[str, Any]
    skill: str | None
    """The path under ROOT that the job is about. None for an inline skill."""
    clients: tuple[str, ...]
    batch: bool = False
    settings: tuple[ShownSetting, ...] = ()
    measures: str = ""
    """A hash that is the same for requests that differ only in their spelling or their limits."""
    agreed: Plan | None = None
    """The plan that the user saw in the app."""
    terms: Terms | None = None
    status: RunStatus = "queued"
    starts: tuple[float, ...] = ()
    """When it began, and when it went on after each restart."""
    cancel_asked: bool = False
    progress: Progress | None = None
    plan: Plan | None = None
    notes: tuple[str, ...] = ()
    run_dir: str | None = None
    code: int | None = None
    error: dict[str, Any] | None = None

    @property
    def ended(self) -> bool:
        return self.status not in ("queued", "running")


class JobOutcome(Document):
    kind: Literal["outcome"] = "outcome"
    code: int
    """What the command would exit with."""
    result: dict[str, Any]
    """What `--json` would print."""

    @classmethod
    def of(cls, ending: Document | Error | OSError) -> "JobOutcome":
        if isinstance(ending, OSError):
            ending = from_os_error(ending)
        result = failure_document(ending) if isinstance(ending, Error) else ending.model_dump(mode="json")
        return cls(code=ending.exit_code, result=result)

    @property
    def status(self) -> RunStatus:
        """A gate that failed is an answer, so its job is done."""
        if "error" not in self.result:
            return "done"
        return "cancelled" if self.code == Interrupted.exit_code else "failed"


class Records:
    """Reads and writes the files in the service's own folder."""

    def __init__(self, root: Root) -> None:
        self._root = root

    def read_jobs(self) -> list[JobRecord]:
        """Every job, oldest first. A record that cannot be read is reported, and left as it is."""
        jobs = []
        for file in self._root.tree(self._root.state / "jobs").glob("*.json"):
            try:
                job = read_document(file, JobRecord)
                if job.id != file.stem or not {"kind", "skill"} <= job.request.keys():
                    raise InputError(f"{file} is not the record of the job {file.stem}.")
                jobs.append(job)
            except (InputError, OSError) as error:
                _log.warning("Passed over a job: %s", error)
        return sorted(jobs, key=lambda job: job.created)

    def write_job(self, job: JobRecord) -> None:
        _write(self._file("jobs", job.id), job)

    def read_outcome(self, job_id: str) -> JobOutcome | None:
        file = self._file("outcomes", job_id)
        try:
            return read_document(file, JobOutcome) if file.exists() else None
        except InputError as error:
            return JobOutcome.of(error)

    def write_outcome(self, job_id: str, outcome: JobOutcome) -> None:
        _write(self._file("outcomes", job_id), outcome)

    def _file(self, folder: str, job_id: str) -> Path:
        return self._root.path(self._root.state / folder / f"{job_id}.json")


def _write(file: Path, document: Document) -> None:
    """Write JSON in ASCII, since an error may quote a file name that is not valid Unicode."""
    write_atomic(file, json.dumps(document.model_dump()) + "\n")
