"""The `report` job."""

from pathlib import Path

from optimizer.base.documents import RunDocument
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.base.storage import read_document, read_json_object
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.jobs.check.results import CheckResult, merge_shards, require_measured
from optimizer.jobs.settings import ReportSettings
from optimizer.jobs.table import result_model

_MERGED_FOLDER = "merged-shards"


def prepare(settings: ReportSettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: report(settings, monitor))


def report(settings: ReportSettings, monitor: Monitor) -> RunDocument:
    """A stored result, to be rendered again. The shards of a check become one new result."""
    results = [read_run(run_dir) for given in settings.run_dirs for run_dir in _runs_in(given)]
    shards = [result for result in results if isinstance(result, CheckResult) and result.shard]
    if len(results) == 1 and not shards:
        return results[0]
    if len(shards) < len(results):
        raise InputError(
            f"That names {len(results)} runs, and only the shards of a check can be merged.",
            "Give the folder of one run, such as SKILL-workspace/runs/NAME.",
        )
    beside = settings.run_dirs[0].absolute().parent / _MERGED_FOLDER
    merged = Workspace(settings.workspace.absolute() if settings.workspace else beside).store(merge_shards(shards))
    require_measured(merged)
    return merged


def read_run(run_dir: Path) -> RunDocument:
    """The result in a run folder, wherever that folder has moved to. Its result.json may be named instead."""
    file = (run_dir if run_dir.is_file() else run_dir / RESULT_FILE).absolute()
    if not file.is_file():
        raise InputError(
            f"{run_dir} holds no {RESULT_FILE}.", "Give the folder of one run, such as SKILL-workspace/runs/NAME."
        )
    kind = read_json_object(file).get("kind")
    if (model := result_model(kind)) is None:
        raise InputError(f"{file} is not a run that this release knows (kind: {kind}).", "Check the path, or upgrade.")
    return read_document(file, model).model_copy(update={"run_dir": file.parent})


def _runs_in(given: Path) -> list[Path]:
    """CI downloads each shard into a folder of its own."""
    if given.is_file() or (given / RESULT_FILE).exists():
        return [given]
    files = sorted(given.rglob(RESULT_FILE))
    return [file.parent for file in files if _MERGED_FOLDER not in file.relative_to(given).parts] or [given]
