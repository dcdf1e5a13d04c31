"""The result of `status`."""

from pathlib import Path
from typing import Literal, get_args

from optimizer.base.documents import Document, Notice, Record
from optimizer.clients.tokens import CHARS_PER_TOKEN
from optimizer.jobs.stored_scores import Staleness
from optimizer.skills.lint.rules import Severity

ProblemCode = Literal[
    "will_not_load",
    "listed_without_description",
    "regressed",
    "winner_unapplied",
    "misses",
    "description_cut",
    "competes",
    "never_measured",
    "only_estimated",
    "queries_unusable",
    "no_queries",
]
WORST_FIRST: tuple[ProblemCode, ...] = get_args(ProblemCode)


class SkillProblem(Record):
    code: ProblemCode
    message: str
    next_step: str
    """A command, ready to paste."""
    weight: float = 0
    """Orders the problems that have one code, highest first. It means nothing else."""
    estimate: bool = False
    """It rests on an estimate or on the screen, and not on an agent's behaviour."""
    rivals: tuple[str, ...] = ()
    """For `competes`: the other skills, worst first."""

    @property
    def job(self) -> str:
        """The command that `next_step` runs."""
        return self.next_step.split()[1]

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is worse."""
        return WORST_FIRST.index(self.code), -self.weight


class LatestScore(Record):
    """What is stored of the present description on one client, taking the latest known vote of each query."""

    client: str
    estimate: str
    """What to call the client if it is an estimate, after "the". Empty for a real client."""
    created: str
    """When the latest of these votes was measured."""
    positives: int
    missed: int
    negatives: int
    falsely_taken: int
    stale: tuple[Staleness, ...] = ()
    """What has changed since then."""


class SkillStatus(Record):
    name: str
    path: Path
    problems: tuple[SkillProblem, ...]
    """Worst first."""
    queries: int = 0
    measured: tuple[LatestScore, ...] = ()
    manual_only: bool = False
    """Its author keeps it from the model, so nothing is asked of its description."""


class RuleCount(Record):
    """The lint findings of one rule that are no skill's problem here."""

    rule: str
    severity: Severity
    findings: int
    skills: int


class ListingCost(Record):
    """What a listing adds to every request."""

    client: str | None
    """None for the skills' own entries in full. A client's listing has its bundled skills too, and may be cut."""
    skills: int
    chars: int
    tokens: int
    """An estimate from the length."""

    @classmethod
    def of(cls, client: str | None, skills: int, chars: int) -> "ListingCost":
        return cls(client=client, skills=skills, chars=chars, tokens=chars // CHARS_PER_TOKEN)


class StatusResult(Document):
    kind: Literal["status"] = "status"
    skills: tuple[SkillStatus, ...]
    """Worst first."""
    pairs: int
    """How many pairs of skills compete, or may."""
    lint: tuple[RuleCount, ...]
    listings: tuple[ListingCost, ...]
    commands: dict[str, str]
    """The `lint`, `catalog` and `eval` commands for all these skills, where there is one."""
    notices: tuple[Notice, ...]
    top: int
    """How many rows the terminal shows for each kind of problem."""
