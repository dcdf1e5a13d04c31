"""Stored runs: read one back, and write its report."""

from pathlib import Path

from optimizer.base.documents import Document, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.storage import read_document, read_json_object, write_atomic
from optimizer.base.workspace import REPORT_FILE, RESULT_FILE
from optimizer.reports.kinds import other_reports, stored_model, to_html


def read_run(run_dir: Path) -> RunDocument:
    """The result in a run folder, wherever that folder has moved to. Its result.json may be named instead."""
    file = (run_dir if run_dir.is_file() else run_dir / RESULT_FILE).absolute()
    if not file.is_file():
        raise InputError(
            f"{run_dir} holds no {RESULT_FILE}.", "Give the folder of one run, such as SKILL-workspace/runs/NAME."
        )
    kind = read_json_object(file).get("kind")
    model = stored_model(kind)
    if model is None:
        raise InputError(f"{file} is not a run that this release knows (kind: {kind}).", "Check the path, or upgrade.")
    return read_document(file, model).model_copy(update={"run_dir": file.parent})


def write_report(result: Document | None) -> None:
    """Write report.html beside a stored result. Other results have none."""
    if isinstance(result, RunDocument) and result.run_dir:
        write_atomic(result.run_dir / REPORT_FILE, to_html(result).encode(errors="replace"))
        for name, text in other_reports(result).items():
            write_atomic(result.run_dir / name, text.encode(errors="replace"))
