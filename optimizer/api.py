"""Every job behind one door. The command line, the service and Python programs all come through here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, cast

from pydantic import ValidationError

from optimizer.base.documents import Document, Settings
from optimizer.base.errors import Error, InputError, from_os_error
from optimizer.base.monitor import Monitor, Plan
from optimizer.reports.render import write_report

if TYPE_CHECKING:
    from optimizer.jobs.apply import ApplyResult
    from optimizer.jobs.evaluate import EvalResult
    from optimizer.jobs.optimize import OptimizeResult
    from optimizer.jobs.settings import EvalSettings, OptimizeSettings


@dataclass(frozen=True)
class _Job:
    """Names, so that a command imports only the job that it runs."""

    function: str
    settings: str


_JOBS = {
    "eval": _Job("jobs.evaluate:evaluate", "jobs.settings:EvalSettings"),
    "optimize": _Job("jobs.optimize:optimize", "jobs.settings:OptimizeSettings"),
    "apply": _Job("jobs.apply:apply", "jobs.settings:ApplySettings"),
    "report": _Job("jobs.report:report", "jobs.settings:ReportSettings"),
    "queries": _Job("jobs.queries:queries", "jobs.settings:QueriesSettings"),
    "lint": _Job("jobs.lint:lint", "jobs.settings:LintSettings"),
    "inspect": _Job("jobs.inspect:inspect", "jobs.settings:InspectSettings"),
    "catalog": _Job("jobs.catalog.job:catalog", "jobs.settings:CatalogSettings"),
    "quality": _Job("jobs.quality.job:quality", "jobs.settings:QualitySettings"),
    "check": _Job("jobs.check.job:check", "jobs.settings:CheckSettings"),
    "history": _Job("jobs.history:history", "jobs.settings:HistorySettings"),
}


def settings_model(kind: str) -> type[Settings]:
    return cast("type[Settings]", resolve_name(f"optimizer.{_JOBS[kind].settings}"))


def settings_for(kind: str, values: Mapping[str, Any], origins: Mapping[str, Path] | None = None) -> Settings:
    """Validate values that are named as the flags are. `origins` has the file of each that came from one."""
    try:
        return settings_model(kind).model_validate(values).with_origins(origins or {})
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0]) if first["loc"] else ""
        name = key.replace("_", "-")
        where = f"{name} in {origins[key]}: " if origins and key in origins else f"--{name}: " * bool(name)
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{where}{problem}.", f"See `optimize-description {kind} --help`.") from error


def run(settings: Settings, monitor: Monitor | None = None) -> Document:
    """Run the job that the settings are for, and write the report of a stored result. Failures are `Error`s."""
    job = next(job for job in _JOBS.values() if job.settings.endswith(f":{type(settings).__name__}"))
    try:
        try:
            result: Document = resolve_name(f"optimizer.{job.function}")(settings, monitor or Monitor())
        except Error as error:
            write_report(error.result)
            raise
        write_report(result)
    except OSError as error:
        raise from_os_error(error) from error
    return result


class _Planned(BaseException):
    def __init__(self, plan: Plan) -> None:
        self.plan = plan


class _Planner(Monitor):
    def __init__(self, notes: Monitor) -> None:
        super().__init__()
        self._notes = notes

    def note(self, message: str) -> None:
        self._notes.note(message)

    def plan(self, plan: Plan) -> None:
        raise _Planned(plan)


def plan(settings: Settings, monitor: Monitor | None = None) -> Plan:
    """The most that a job which runs trials could spend. Nothing is spent or written."""
    try:
        run(settings, _Planner(monitor or Monitor()))
    except _Planned as planned:
        return planned.plan
    raise InputError("This job runs no trials, so it has no plan.", "Run it without --dry-run.")


def evaluate(settings: EvalSettings, monitor: Monitor | None = None) -> EvalResult:
    """Measure a description on a trigger set."""
    return cast("EvalResult", run(settings, monitor))


def optimize(settings: OptimizeSettings, monitor: Monitor | None = None) -> OptimizeResult:
    """Search for a better description, and say how sure the result is."""
    return cast("OptimizeResult", run(settings, monitor))


def apply(run_dir: Path | str, *, undo: bool = False) -> ApplyResult:
    """Write a run's description into SKILL.md, or restore the one that it replaced."""
    return cast("ApplyResult", run(settings_for("apply", {"run_dir": run_dir, "undo": undo})))
