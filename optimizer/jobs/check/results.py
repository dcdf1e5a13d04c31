"""The result of `check`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Notice, Record, RunDocument
from optimizer.base.errors import MeasureError
from optimizer.clients.protocol import ClientInfo
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import SkillSummary
from optimizer.trials.budget import Spend
from optimizer.trials.triggers import Scores

Status = Literal["unmeasured", "failed", "new", "passed"]
"""From the worst to the best."""


class Difference(Record):
    """A query, or an output case, whose result is not the baseline's."""

    query: str
    client: str
    should_trigger: bool | None
    """None for an output case, which `query` then names."""
    before: str
    after: str
    changes: tuple[str, ...]
    evidence: tuple[str, ...] = ()


class NewCollision(Record):
    skill: str
    score: float
    reason: str


class ClientCheck(Record):
    client: ClientInfo
    status: Status
    changes: tuple[str, ...] = ()
    """What differs from the baseline."""
    measured: int = 0
    reused: int = 0
    """The queries and cases that were tried, and those whose baseline still stands."""
    scores: Scores | None = None
    """Where every query was tried."""
    error: str | None = None


class SkillCheck(Record):
    name: str
    path: Path
    status: Status
    skill: SkillSummary | None = None
    """None where SKILL.md cannot be read."""
    regressions: tuple[Difference, ...] = ()
    accepted: tuple[Difference, ...] = ()
    """Those that passed and now fail, which `update_baseline` wrote as they are."""
    flaky: tuple[Difference, ...] = ()
    """Those whose trials disagreed, or that failed and then passed when run again."""
    fixed: tuple[Difference, ...] = ()
    unknown: tuple[Difference, ...] = ()
    added: tuple[Difference, ...] = ()
    removed: tuple[Difference, ...] = ()
    changes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    collisions: tuple[NewCollision, ...] = ()
    """Suspected from wording alone, and not in the baseline."""
    clients: tuple[ClientCheck, ...] = ()
    notices: tuple[Notice, ...] = ()
    error: str | None = None
    baseline_written: bool = False


class Shard(Record):
    number: int
    of: int
    tree_hash: str
    """The same in every shard of one check."""


class CheckResult(RunDocument):
    kind: Literal["check"] = "check"
    skills: tuple[SkillCheck, ...]
    unaffected: int = 0
    """The skills that `changed_since` left out."""
    shard: Shard | None = None
    missing_shards: tuple[int, ...] = ()
    catalog: dict[str, str]
    """The hash of each installed skill, by name."""
    fixtures_hash: str
    strict: bool
    runs: int
    threshold: float
    window: int
    notices: tuple[Notice, ...] = ()
    spend: Spend
    seconds: float

    @property
    def exit_code(self) -> int:
        if self.missing_shards:
            return 3
        return {"unmeasured": 3, "failed": 1}.get(worst(skill.status for skill in self.skills), 0)


def require_measured(result: CheckResult) -> None:
    if result.missing_shards:
        numbers = ", ".join(map(str, result.missing_shards))
        raise MeasureError(
            f"The skills of shard {numbers} are missing.", "Run it, and give its result too.", result=result
        )
    if unmeasured := [skill for skill in result.skills if skill.status == "unmeasured"]:
        others = f" and {len(unmeasured) - 1} more" if unmeasured[1:] else ""
        raise MeasureError(f"Could not measure {unmeasured[0].name}{others}.", unmeasured[0].error or "", result=result)


def worst(statuses: Iterable[Status]) -> Status:
    found = set(statuses)
    order: tuple[Status, ...] = ("unmeasured", "failed", "new")
    return next((status for status in order if status in found), "passed")
