"""The `report` job."""

from pathlib import Path

from pydantic import Field

from optimizer.base.documents import Many, RunDocument, Settings
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.regression.results import CheckResult, require_measured
from optimizer.regression.shards import merge_shards
from optimizer.reports.stored import read_run

_MERGED_FOLDER = "merged-shards"


class ReportSettings(Settings):
    run_dirs: Many[Path] = Field(min_length=1)
    workspace: Path | None = None
    """Where merged shards go. By default, beside the first of them."""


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


def _runs_in(given: Path) -> list[Path]:
    """CI downloads each shard into a folder of its own."""
    if given.is_file() or (given / RESULT_FILE).exists():
        return [given]
    files = sorted(given.rglob(RESULT_FILE))
    return [file.parent for file in files if _MERGED_FOLDER not in file.relative_to(given).parts] or [given]
