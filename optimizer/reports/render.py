"""The way into the reports: give a result, and get it as terminal text, a page, Markdown or a CI file.

Each function imports what it needs when it is called, so that a command loads only its own kind and medium.
"""

from __future__ import annotations

from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from optimizer.base.documents import Document, RunDocument
from optimizer.base.errors import Error
from optimizer.base.storage import write_atomic
from optimizer.base.workspace import REPORT_FILE, RESULT_FILE

if TYPE_CHECKING:
    from rich.console import Console

    from optimizer.jobs.batch.results import BatchResult
    from optimizer.reports.blocks import Report
    from optimizer.reports.ci import Gated


def to_terminal(result: Document, console: Console, *, next_step: bool = True) -> None:
    """Print a result or a plan, on a console from `terminal.open_console`."""
    from optimizer.reports.terminal import print_report

    report = _report_of(result)
    print_report(report if next_step else replace(report, next_step=""), console)


def to_html(result: Document, *, next_step: bool = True) -> str:
    """One page that needs no other file and runs no script."""
    from optimizer.reports.html import page

    report = _report_of(result)
    return page(report if next_step else replace(report, next_step=""))


def to_markdown(result: Document) -> str:
    """The result's report or, for `lint` and `check`, the summary for a pull request."""
    from optimizer.reports.markdown import document

    return to_ci_format(result, "markdown") if result.kind in ("lint", "check") else document(_report_of(result))


def to_ci_format(result: Document, name: str) -> str:
    """A `lint` or `check` result in a format that a CI system reads: junit, sarif, markdown or annotations."""
    from optimizer.reports.ci import FORMATS

    return FORMATS[name](cast("Gated", result))


def verdict_lines(result: Document) -> list[str]:
    """A result's verdict in its report's words, headline first. Empty for a kind of result that proposes no change."""
    lines_of = getattr(_kind_of(result), "verdict_lines", None)
    return lines_of(result) if lines_of else []


def headline(result: Document) -> str:
    """A stored result in one sentence."""
    line_of = getattr(_kind_of(result), "headline", None)
    return line_of(result) if line_of else verdict_lines(result)[0]


def next_step_of(result: Document) -> str:
    return _report_of(result).next_step


def write_report(result: Document | None) -> None:
    """Write report.html beside a stored result and each run of a batch, and benchmark.md too for `quality`."""
    if isinstance(result, RunDocument) and result.run_dir:
        write_atomic(result.run_dir / REPORT_FILE, to_html(result))
        if result.kind == "batch":
            for run in cast("BatchResult", result).runs:
                if run.run_dir and (run.run_dir / RESULT_FILE).exists() and not (run.run_dir / REPORT_FILE).exists():
                    write_report(run)
        if result.kind == "quality":
            write_atomic(result.run_dir / "benchmark.md", to_markdown(result))


def failure_document(error: Error) -> dict[str, Any]:
    """An error as JSON: what was measured before it, or else a document of kind `error`, with the key `error` added."""
    document = (error.result or Document(kind="error")).model_dump(mode="json")
    if error.spend:
        document.setdefault("spend", error.spend.model_dump(mode="json"))
    return document | {"error": {"message": str(error), "next_step": error.next_step, "exit_code": error.exit_code}}


def _report_of(result: Document) -> Report:
    from optimizer.reports.partial import marked_if_partial

    return marked_if_partial(_kind_of(result).report(result))


def _kind_of(result: Document) -> ModuleType:
    return import_module(f"optimizer.reports.kinds.{result.kind}")
