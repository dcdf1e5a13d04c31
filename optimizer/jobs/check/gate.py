"""What the trigger gate and the output gate have in common."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, Protocol

from optimizer.base.documents import Notice
from optimizer.jobs.check.baseline import Part
from optimizer.jobs.check.inputs import Change, Inputs
from optimizer.jobs.check.results import Difference
from optimizer.jobs.settings import CheckSettings
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import Scores

Heading = Literal["regressions", "accepted", "flaky", "fixed", "unknown", "added", "removed"]


@dataclass
class Findings:
    """What a gate found for one skill on one client."""

    differences: dict[Heading, list[Difference]] = field(default_factory=lambda: defaultdict(list))
    measured: int = 0
    reused: int = 0
    scores: Scores | None = None
    error: str | None = None
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True)
class Standing:
    """How a part of the baseline stands against the inputs of now."""

    changes: Sequence[Change]
    expired: bool

    @classmethod
    def of(cls, old: Part | None, inputs: Inputs, settings: CheckSettings) -> "Standing":
        if old is None:
            return cls((), expired=True)
        return cls(inputs.changes_since(old.inputs), settings.fresh or old.is_older_than(settings.max_age))

    @property
    def loading_may_differ(self) -> bool:
        return self.expired or any(change.affects_loading for change in self.changes)

    @property
    def words(self) -> tuple[str, ...]:
        return tuple(change.what for change in self.changes)


class Gate(Protocol):
    part: str
    """Its field of a `ClientBaseline`."""
    has_baseline: bool
    standing: Standing
    most_writer_calls: int

    @property
    def most_trials(self) -> int: ...

    def run(self, runner: Runner, stage: Setup) -> Findings:
        """Measure only what a change can affect, and compare."""

    def baseline(self) -> Part:
        """After a `run` with `update_baseline` that had no error."""


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
