"""The table of jobs, from which the command line, the service, the reports and the Python API all work.

It holds names and imports them on use, so that a command loads only the job that it runs.
"""

from __future__ import annotations

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from optimizer.base.documents import RunDocument
    from optimizer.base.monitor import Monitor, PreparedJob
    from optimizer.base.settings import Settings


@dataclass(frozen=True)
class Job:
    name: str
    """The command, which is also the `kind` of its result."""
    summary: str
    module: str
    """The module under `optimizer.jobs` that has its `prepare`."""
    settings: str
    """Its class in `optimizer.jobs.settings`."""
    stored_result: str | None = None
    """The model of its `result.json`, for a job that stores one."""
    served: bool = False
    """Whether the service takes requests for it."""

    def prepare(self, settings: Settings, monitor: Monitor) -> PreparedJob:
        """Read and check the job's inputs, and make its plan. Nothing is spent or written."""
        module = settings.job_module or self.module
        return cast("PreparedJob", resolve_name(f"optimizer.jobs.{module}:prepare")(settings, monitor))

    @property
    def settings_model(self) -> type[Settings]:
        return cast("type[Settings]", resolve_name(f"optimizer.jobs.settings:{self.settings}"))

    @property
    def result_model(self) -> type[RunDocument] | None:
        if self.stored_result is None:
            return None
        return cast("type[RunDocument]", resolve_name(f"optimizer.jobs.{self.stored_result}"))


_ROWS = (
    Job(
        "optimize",
        "Search for a better description, and say how sure the result is.",
        "optimize.job",
        "OptimizeSettings",
        "optimize.results:OptimizeResult",
        served=True,
    ),
    Job(
        "eval",
        "Measure when the skill loads: precision, recall and each query's evidence.",
        "evaluate",
        "EvalSettings",
        "evaluate:EvalResult",
        served=True,
    ),
    Job("apply", "Write a run's description into SKILL.md, changing nothing else.", "apply", "ApplySettings"),
    Job("report", "Render a stored run again, or merge the shards of a check.", "report", "ReportSettings"),
    Job(
        "queries",
        "Audit the skill's trigger set at no cost, or draft, extend, review and export one.",
        "queries",
        "QueriesSettings",
    ),
    Job(
        "status",
        "Rank skills by what to fix first, each with the command to run next. Costs nothing.",
        "status.job",
        "StatusSettings",
    ),
    Job(
        "usage",
        "Count each skill's loads in your stored conversations, and find its misses. Free and read-only.",
        "usage.job",
        "UsageSettings",
    ),
    Job(
        "lint",
        "Check skills against the specification and the traps of real clients, with no model.",
        "lint",
        "LintSettings",
    ),
    Job(
        "inspect",
        "Show the description as each agent CLI gives it to the model. Needs no login, and costs nothing.",
        "inspect",
        "InspectSettings",
    ),
    Job(
        "catalog",
        "Find the skills that compete, prove it with a client, and fix it. Free with no other flag.",
        "catalog.job",
        "CatalogSettings",
        "catalog.results:CatalogResult",
        served=True,
    ),
    Job(
        "quality",
        "Show whether the skill improves the work: the same tasks with and without it, graded.",
        "quality.job",
        "QualitySettings",
        "quality.results:QualityResult",
        served=True,
    ),
    Job(
        "check",
        "Lint, then fail if a query that passed in the committed baseline now fails.",
        "check.job",
        "CheckSettings",
        "check.results:CheckResult",
        served=True,
    ),
    Job(
        "history",
        "Show a skill's scores over time, with what changed between runs.",
        "history",
        "HistorySettings",
        "history:HistoryResult",
    ),
)

JOBS = {job.name: job for job in _ROWS}


def result_model(kind: object) -> type[RunDocument] | None:
    """The model of a stored result of this `kind`. None for one that this release does not know."""
    if kind == "batch":
        return cast("type[RunDocument]", resolve_name("optimizer.jobs.batch.results:BatchResult"))
    return job.result_model if (job := JOBS.get(str(kind))) else None


def job_for(settings: Settings) -> Job:
    """The job that takes these settings, or a subclass of them."""
    for job in _ROWS:
        if isinstance(settings, job.settings_model):
            return job
    raise TypeError(f"No job takes {type(settings).__name__}. Pass a job's settings, such as EvalSettings.")
