"""The folder beside a skill that holds its journal and its runs."""

import contextlib
import re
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

_OWN_FILE = re.compile(
    r"(journal\.jsonl|held-out\.json|confirm-\d+\.json|feedback\.json|declined-requests\.json)(\.damaged-\w+)?"
    r"|(journal|held-out|iterations)\.lock|\.DS_Store|\.unfinished-iteration|iteration-\d+"
    r"|locks|runs(/\d{8}-\d{6}-\w+-\w+)?|history(/result\.json|/report\.html)?|store(/[0-9a-f]{64})?"
    r"|files(/[0-9a-f]{12})?|unfinished-[0-9a-f]{12}\.json"
)
"""The names of this program's own files. They show whether a folder with no `.gitignore` holds only results."""

R = TypeVar("R", bound=RunDocument)


@dataclass(frozen=True)
class Workspace:
    """A folder for a journal and results. It is created only when something is written, so a dry run leaves none."""

    folder: Path

    @classmethod
    def beside(cls, subject: Path, chosen: Path | None = None) -> "Workspace":
        """The workspace of a skill's or catalog's folder, unless the user chose one.

        Where a batch has given the skill a folder of its own in the chosen one, its results are there.
        """
        if chosen and (own := cls.inside(chosen, subject)).folder.is_dir():
            return own
        return cls((chosen or subject.with_name(subject.name + WORKSPACE_SUFFIX)).absolute())

    @classmethod
    def inside(cls, chosen: Path, subject: Path) -> "Workspace":
        return cls(chosen.absolute() / (subject.name + WORKSPACE_SUFFIX))

    def create(self) -> None:
        """Make the folder and keep it out of git. Call this before writing anything in it.

        A folder that also holds the user's own files gets no `.gitignore`, which would hide those too.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / ".gitignore").exists() and self._holds_only_results():
            hide_from_git(self.folder)

    def store(self, result: R, run_dir: Path | None = None) -> R:
        """Write a result into a new run folder, or into `run_dir`, and return it with its place and time."""
        self.create()
        now = datetime.now(UTC)
        run_dir = run_dir or self.folder / "runs" / f"{now:%Y%m%d-%H%M%S}-{result.kind}-{secrets.token_hex(3)}"
        stored = result.model_copy(update={"run_dir": run_dir, "created": now.isoformat(timespec="milliseconds")})
        write_document(run_dir / RESULT_FILE, stored)
        return stored

    def run_dirs(self) -> list[Path]:
        """The folders of finished runs. Each result's `created` gives their order."""
        patterns = (f"runs/*/{RESULT_FILE}", f"iteration-*/{RESULT_FILE}")
        return sorted(file.parent for pattern in patterns for file in self.folder.glob(pattern))

    def _holds_only_results(self) -> bool:
        patterns = ("*", "runs/*", "history/*", "store/*", "files/*")
        paths = (path for pattern in patterns for path in self.folder.glob(pattern))
        return all(_OWN_FILE.fullmatch(path.relative_to(self.folder).as_posix()) for path in paths)


def moved_with_run(path: Path, then: Path, now: Path) -> Path:
    """Where a path that a run recorded would be, if it was moved or copied along with the run's folder."""
    while then.name and then.name == now.name and not path.is_relative_to(then):
        then, now = then.parent, now.parent
    return now / path.relative_to(then) if path.is_relative_to(then) else path


def hide_from_git(folder: Path) -> None:
    """Give a folder a `.gitignore` for all that is in it. One that is already there is left as it is."""
    with contextlib.suppress(FileExistsError), (folder / ".gitignore").open("x", encoding="utf-8") as file:
        file.write("# Written by optimize-description. To commit this folder, empty this file.\n*\n")
