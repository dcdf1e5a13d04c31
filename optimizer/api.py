"""Runs any job. The command line, the service and Python programs all come through here."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from optimizer.base.documents import Document
from optimizer.base.errors import Error, InputError, from_os_error
from optimizer.base.monitor import ClientPlan, Monitor, Plan
from optimizer.base.settings import Settings
from optimizer.jobs.table import JOBS, job_for
from optimizer.queries.columns import using_columns
from optimizer.reports.render import write_report

if TYPE_CHECKING:
    from optimizer.jobs.apply import ApplyResult
    from optimizer.jobs.batch.results import BatchResult
    from optimizer.jobs.evaluate import EvalResult
    from optimizer.jobs.optimize.results import OptimizeResult
    from optimizer.jobs.settings import EvalSettings, OptimizeSettings


def run(settings: Settings, monitor: Monitor | None = None) -> Document:
    """Run the job that the settings are for, and write the report of a stored result. Failures are `Error`s."""
    monitor = monitor or Monitor()
    with _wording_os_errors(), using_columns(getattr(settings, "column", ())):
        try:
            job = job_for(settings).prepare(settings, monitor)
            if job.plan:
                monitor.plan(job.plan)
                _require_consent(job.plan, settings, monitor)
            result = job.run()
        except Error as error:
            write_report(error.result)
            raise
        write_report(result)
    return result


def plan(settings: Settings, monitor: Monitor | None = None) -> Plan:
    """What a job is likely to spend, and the most that it can. Nothing is spent or written."""
    with _wording_os_errors(), using_columns(getattr(settings, "column", ())):
        job = job_for(settings).prepare(settings, monitor or Monitor())
    if job.plan is None:
        raise InputError("This job runs no trials, so it has no plan.", "Run it without --dry-run.")
    return job.plan


def settings_model(kind: str) -> type[Settings]:
    return JOBS[kind].settings_model


def settings_for(kind: str, values: Mapping[str, Any], origins: Mapping[str, Path] | None = None) -> Settings:
    """Validate values that are named as the flags are. `origins` has the file of each that came from one."""
    return settings_model(kind).parse(kind, values, origins)


def evaluate(settings: EvalSettings, monitor: Monitor | None = None) -> EvalResult:
    """Measure a description on a trigger set."""
    if settings.query:
        raise InputError(
            "`query` is for the command line.", "Write the requests into a file, and pass it as `queries`."
        )
    _require_one_skill(settings)
    return cast("EvalResult", run(settings, monitor))


def optimize(settings: OptimizeSettings, monitor: Monitor | None = None) -> OptimizeResult:
    """Search for a better description, and say how sure the result is."""
    _require_one_skill(settings)
    return cast("OptimizeResult", run(settings, monitor))


def batch(settings: EvalSettings | OptimizeSettings, monitor: Monitor | None = None) -> BatchResult:
    """As `evaluate` or `optimize`, for a folder of skills or for the several in `skill` and `more`."""
    if settings.job_module != "batch.job":
        raise InputError("These settings ask for no batch.", "Name a folder of skills, or several, and no `query`.")
    return cast("BatchResult", run(settings, monitor))


def apply(run_dir: Path | str, *, undo: bool = False) -> ApplyResult:
    """Write a run's description into SKILL.md, or restore the one that it replaced."""
    return cast("ApplyResult", run(settings_for("apply", {"run_dir": run_dir, "undo": undo})))


def _require_one_skill(settings: EvalSettings | OptimizeSettings) -> None:
    with _wording_os_errors():
        if settings.names_many:
            problem = "Several skills are named." if settings.more else f"There is no SKILL.md in {settings.skill}."
            raise InputError(problem, "Give the folder of one skill, or call `optimizer.batch` for several.")


def _require_consent(plan: Plan, settings: Settings, monitor: Monitor) -> None:
    """Naming a client or passing `--yes` is consent to spend. Otherwise the user is asked.

    A client that was picked for the user was not named by them. Nor was one in a settings file, which may have come
    with somebody else's repository.
    """
    paying = [client for client in plan.clients if client.max_trials] + ([plan.writer] if plan.writer else [])
    picked = next((client for client in paying if client.picked), None)
    file = settings.origins.get("client") or settings.origins.get("writer")
    if not paying or getattr(settings, "yes", False) or not (picked or file):
        return
    if monitor.ask(f"Spend this on {' and '.join(dict.fromkeys(map(_with_model, paying)))}?"):
        return
    if picked:
        raise InputError(
            f"{picked.client} was picked automatically, and using it costs money or quota. Nothing was spent.",
            f"Pass --yes or --client {picked.client.partition(':')[0]} to agree, "
            "or --client offline for a free estimate.",
        )
    raise InputError(
        f"{file} names a paid client, but a settings file cannot agree to spend. Nothing was spent.",
        "Pass --yes, or name the client with --client.",
    )


def _with_model(client: ClientPlan) -> str:
    if client.model and client.client.endswith(f":{client.model}"):
        return client.client
    return f"{client.client} ({client.model or 'its default model'})"


@contextlib.contextmanager
def _wording_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise from_os_error(error) from error
