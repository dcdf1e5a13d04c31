"""Finds the model and the renderers of each kind of result."""

from importlib import import_module
from pkgutil import resolve_name

from rich.console import Console

from optimizer.base.documents import Document, RunDocument

_OTHER_REPORTS = {"quality": {"benchmark.md": "benchmark:render"}}


def to_terminal(result: Document, console: Console) -> None:
    import_module(f"optimizer.reports.terminal.{result.kind}").render(result, console)


def to_html(result: RunDocument) -> str:
    return str(import_module(f"optimizer.reports.html.{result.kind}").render(result))


def other_reports(result: RunDocument) -> dict[str, str]:
    """What its run folder holds beside report.html, by file name."""
    renderers = _OTHER_REPORTS.get(result.kind, {})
    return {file: resolve_name(f"optimizer.reports.{name}")(result) for file, name in renderers.items()}
