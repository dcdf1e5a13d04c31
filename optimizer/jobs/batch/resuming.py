"""What a batch that has not ended remembers, so that the same command goes on at the skill where it stopped."""

import time
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document
from optimizer.base.errors import InputError
from optimizer.base.storage import DamagedFile, read_document, write_document
from optimizer.base.workspace import Workspace
from optimizer.jobs.batch.results import SkillRun
from optimizer.jobs.evaluate import EvalResult
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.jobs.report import read_run
from optimizer.trials.journal import RESUMABLE_HOURS


class UnfinishedBatch(Document):
    kind: Literal["unfinished_batch"] = "unfinished_batch"
    time: float = 0
    """When it was last written."""
    finished: dict[str, Path] = {}  # noqa: RUF012
    """The run folder of each skill that is done, by a hash of the skill's inputs."""
    unanswered: tuple[Path, ...] = ()
    """The skills on which a client stopped answering. They go last, in case the fault is their own."""


class Bookmark:
    """Without its file nothing is lost: each skill's job is then replayed from that skill's journal."""

    def __init__(self, workspace: Workspace, command: str) -> None:
        self._workspace = workspace
        self._file = workspace.folder / f"unfinished-{command}.json"
        try:
            stored = read_document(self._file, UnfinishedBatch)
        except (DamagedFile, FileNotFoundError):
            stored = UnfinishedBatch()
        self._record = stored if time.time() - stored.time < RESUMABLE_HOURS * 3600 else UnfinishedBatch()

    @property
    def unanswered(self) -> tuple[Path, ...]:
        return self._record.unanswered

    def finished_run(self, inputs: str) -> SkillRun | None:
        try:
            run = read_run(self._record.finished[inputs])
        except (KeyError, InputError):
            return None
        return run if isinstance(run, EvalResult | OptimizeResult) else None

    def note_finished(self, inputs: str, run: SkillRun) -> None:
        self._write(finished=self._record.finished | {inputs: run.run_dir})

    def note_unanswered(self, folder: Path) -> None:
        self._write(unanswered=(*(each for each in self.unanswered if each != folder), folder))

    def remove(self) -> None:
        self._file.unlink(missing_ok=True)

    def _write(self, **changes: object) -> None:
        self._record = self._record.model_copy(update={**changes, "time": time.time()})
        self._workspace.create()
        write_document(self._file, self._record)
