"""The way into the reports: give a result, and get it as terminal text, a page, Markdown or a CI file."""

from importlib import import_module
from typing import Any, Literal

from rich.console import Console

from optimizer.base.documents import Document, RunDocument
from optimizer.base.errors import Error
from optimizer.base.storage import write_atomic
from optimizer.base.workspace import REPORT_FILE

CiFormat = Literal["junit", "sarif", "markdown", "annotations"]


def to_terminal(result: Document, console: Console) -> None:
    """Print a result or a plan on a console from `terminal.open_console`."""
    import_module(f"optimizer.reports.terminal.{result.kind}").render(result, console)


def to_html(result: RunDocument) -> str:
    """One page that needs no other file and runs no script."""
    return str(import_module(f"optimizer.reports.html.{result.kind}").render(result))


def to_markdown(result: Document) -> str:
    module = "benchmark" if result.kind == "quality" else "ci.markdown"
    return str(import_module(f"optimizer.reports.{module}").render(result))


def to_ci_format(result: Document, name: CiFormat) -> str:
    """A `lint` or `check` result in a format that a CI system reads."""
    return str(import_module(f"optimizer.reports.ci.{name}").render(result))


def write_report(result: Document | None) -> None:
    """Write report.html beside a stored result, and benchmark.md too for `quality`. Other results have no report."""
    if isinstance(result, RunDocument) and result.run_dir:
        write_atomic(result.run_dir / REPORT_FILE, to_html(result).encode(errors="replace"))
        if result.kind == "quality":
            write_atomic(result.run_dir / "benchmark.md", to_markdown(result).encode(errors="replace"))


def failure_document(error: Error) -> dict[str, Any]:
    """What was measured before the error, or else a document of kind `error`; either way with `error` added."""
    document = (error.result or Document(kind="error")).model_dump(mode="json")
    if error.spend:
        document.setdefault("spend", error.spend.model_dump(mode="json"))
    return document | {"error": {"message": str(error), "next_step": error.next_step, "exit_code": error.exit_code}}
