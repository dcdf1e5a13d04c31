"""What a batch stores."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from optimizer.base.documents import NOT_EMPTY, Notice, Record, RunDocument
from optimizer.base.errors import Error
from optimizer.jobs.evaluate import EvalResult
from optimizer.jobs.optimize.results import OptimizeResult
from optimizer.jobs.setups import QueryChoice
from optimizer.skills.model import Edit
from optimizer.trials.budget import Spend

SkillRun = EvalResult | OptimizeResult
RowStatus = Literal["done", "no_queries", "failed", "stopped", "not_started"]


class Failure(Record):
    message: str
    next_step: str
    exit_code: int

    @classmethod
    def of(cls, error: Error) -> "Failure":
        return cls(message=error.message, next_step=error.next_step, exit_code=error.exit_code)


class LeftOut(Record):
    """Why a winner is not among the batch's edits."""

    reason: str
    queries: tuple[str, ...] = ()
    """Those that were lost, where that is the reason."""


class SkillRow(Record):
    name: str
    path: Path
    status: RowStatus
    """The one that is `stopped` met the limit or outage that ended the batch."""
    run_dir: Path | None = None
    """That of its entry in `runs`. A skill that failed has one only if it was measured first."""
    error: Failure | None = None
    left_out: LeftOut | None = None


class BatchResult(RunDocument):
    kind: Literal["batch"] = "batch"
    job: Literal["eval", "optimize"]
    paths: tuple[Path, ...]
    selection: QueryChoice = QueryChoice()
    skills: Annotated[tuple[SkillRow, ...], NOT_EMPTY]
    """In the order in which they were taken, which is worst first."""
    runs: tuple[Annotated[SkillRun, Field(discriminator="kind")], ...]
    edits: tuple[Edit, ...] | None = None
    """The winners that hold together. None for `eval`, and where the batch stopped before it had checked them."""
    checked: dict[Path, str] = {}  # noqa: RUF012
    """Each SKILL.md that the winners were checked beside, with its `listing_state` at that time."""
    left_out: tuple[Notice, ...] = ()
    """A notice for each new description that is not among the edits. `apply` repeats these."""
    applied: bool = False
    notices: tuple[Notice, ...]
    spend: Spend
    seconds: float

    @property
    def exit_code(self) -> int:
        """The highest code that any of its skills would have given alone. Having no queries counts only if none ran."""
        counted = (row for row in self.skills if row.status != "no_queries" or not self.runs)
        failures = [row.error.exit_code for row in counted if row.error]
        return max([0, *failures, *(run.exit_code for run in self.runs)])

    def run_of(self, row: SkillRow) -> SkillRun | None:
        return next((run for run in self.runs if run.run_dir == row.run_dir), None)
