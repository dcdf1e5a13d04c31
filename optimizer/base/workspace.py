"""The folder beside a skill that holds its journal and its runs."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from optimizer.base.documents import RunDocument
from optimizer.base.storage import write_document

RESULT_FILE = "result.json"
REPORT_FILE = "report.html"
WORKSPACE_SUFFIX = "-workspace"

R = TypeVar("R", bound=RunDocument)


@dataclass(frozen=True)
class Workspace:
    """Nothing is created until something is written, so a dry run leaves no trace."""

    folder: Path

    @classmethod
    def beside(cls, subject: Path, chosen: Path | None = None) -> "Workspace":
        """The workspace of a skill's or catalog's folder, unless the user chose one."""
        return cls((chosen or subject.with_name(subject.name + WORKSPACE_SUFFIX)).absolute())

    def store(self, result: R, run_dir: Path | None = None) -> R:
        """Write a result into a new run folder, or into `run_dir`, and return it with its place and time."""
        now = datetime.now(UTC)
        run_dir = run_dir or self.folder / "runs" / f"{now:%Y%m%d-%H%M%S}-{result.kind}-{secrets.token_hex(3)}"
        stored = result.model_copy(update={"run_dir": run_dir, "created": now.isoformat(timespec="milliseconds")})
        write_document(run_dir / RESULT_FILE, stored)
        return stored

    def run_dirs(self) -> list[Path]:
        """The folders of finished runs. Each result's `created` gives their order."""
        patterns = (f"runs/*/{RESULT_FILE}", f"iteration-*/{RESULT_FILE}")
        return sorted(file.parent for pattern in patterns for file in self.folder.glob(pattern))
