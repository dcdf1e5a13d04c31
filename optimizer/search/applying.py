"""What `--apply` does once a result is stored."""

from typing import TypeVar

from optimizer.base.documents import RunDocument
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.search.outcome import Verdict
from optimizer.skills.apply import apply
from optimizer.skills.edits import ApplySettings

R = TypeVar("R", bound=RunDocument)


def apply_if_measured(result: R, verdict: Verdict | None, workspace: Workspace, monitor: Monitor) -> R:
    """Make the edits of a `confirmed` or `likely` result, and store it again as `applied`. Others are left alone."""
    if verdict not in ("confirmed", "likely"):
        return result
    assert result.run_dir
    try:
        apply(ApplySettings(run_dir=result.run_dir), monitor)
    except InputError as error:
        error.result = result
        raise
    return workspace.store(result.model_copy(update={"applied": True}), result.run_dir)
