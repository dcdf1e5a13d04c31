"""Stored runs: read one back, and write its report."""

from optimizer.base.documents import Document, RunDocument
from optimizer.base.storage import write_atomic
from optimizer.base.workspace import REPORT_FILE
from optimizer.reports.kinds import other_reports, to_html


def write_report(result: Document | None) -> None:
    """Write report.html beside a stored result. Other results have none."""
    if isinstance(result, RunDocument) and result.run_dir:
        write_atomic(result.run_dir / REPORT_FILE, to_html(result).encode(errors="replace"))
        for name, text in other_reports(result).items():
            write_atomic(result.run_dir / name, text.encode(errors="replace"))
