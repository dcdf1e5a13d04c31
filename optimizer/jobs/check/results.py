"""The result of `check`, and how the results of its shards are merged into one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, get_args

from optimizer.base.documents import Notice, Partial, Record
from optimizer.base.errors import InputError, LimitReached, MeasureError
from optimizer.clients.protocol import ClientInfo
from optimizer.jobs.setups import MeasuredRun
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import SkillSummary
from optimizer.trials.budget import ClientSpend, Spend
from optimizer.trials.triggers import Scores

CheckStatus = Literal["unmeasured", "failed", "new", "passed"]
"""From the worst to the best."""

DifferenceKind = Literal["regressions", "unconfirmed", "accepted", "flaky", "fixed", "unknown", "added", "removed"]
"""The fields of a `SkillCheck` that list differences from the baseline."""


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


class Coverage(Record):
    """How many queries and output cases were measured, and how many were not. Each is in one of the counts."""

    measured: int = 0
    reused: int = 0
    """Those whose result in the baseline still holds, since nothing that it depends on has changed."""
    spot_checked: int = 0
    """Those that had a single trial after a neighbour's edit, which agreed with the baseline."""
    not_measured: int = 0
    """Those that a sample left out, or whose result is from before a neighbour's edit, be it this one or an earlier."""
    unfinished: int = 0
    """Those that the run was stopped before finishing."""

    @classmethod
    def total(cls, parts: Sequence["Coverage"]) -> "Coverage":
        return Coverage(**{name: sum(getattr(each, name) for each in parts) for name in Coverage.model_fields})


class ClientCheck(Coverage):
    client: ClientInfo
    status: CheckStatus
    changes: tuple[str, ...] = ()
    """What differs from the baseline."""
    scores: Scores | None = None
    """None unless every query was tried."""
    error: str | None = None


class SkillCheck(Record):
    name: str
    path: Path
    status: CheckStatus
    skill: SkillSummary | None = None
    """None where SKILL.md cannot be read."""
    regressions: tuple[Difference, ...] = ()
    unconfirmed: tuple[Difference, ...] = ()
    """Those that were failing when the run was stopped, and that did not fail in the baseline."""
    accepted: tuple[Difference, ...] = ()
    """Those that passed and now fail, which `--update-baseline` recorded as failing."""
    flaky: tuple[Difference, ...] = ()
    """Those whose trials disagreed, or that failed and then passed when run again."""
    fixed: tuple[Difference, ...] = ()
    unknown: tuple[Difference, ...] = ()
    added: tuple[Difference, ...] = ()
    removed: tuple[Difference, ...] = ()
    changes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    collisions: tuple[NewCollision, ...] = ()
    """The neighbours whose wording suggests that they compete with it, and that the baseline does not list."""
    clients: tuple[ClientCheck, ...] = ()
    notices: tuple[Notice, ...] = ()
    error: str | None = None
    baseline_written: bool = False
    named_files: tuple[Path, ...] = ()
    """The files that `--queries` put in place of the skill's own set."""


class Shard(Record):
    number: int
    of: int
    tree_hash: str
    """The same in every shard of one check."""


class CheckResult(MeasuredRun):
    kind: Literal["check"] = "check"
    skills: tuple[SkillCheck, ...]
    unaffected: int = 0
    """How many skills `--changed-since` left out."""
    sample: int | None = None
    no_queries: bool = False
    """No skill of the tree has anything to measure, so the check only linted them."""
    shard: Shard | None = None
    missing_shards: tuple[int, ...] = ()
    catalog: dict[str, str]
    """The hash of each installed skill, by name."""
    strict: bool
    notices: tuple[Notice, ...] = ()

    @property
    def exit_code(self) -> int:
        if self.partial:
            return self.partial.exit_code
        if self.missing_shards:
            return 3
        return {"unmeasured": 3, "failed": 1}.get(worst(skill.status for skill in self.skills), 0)


def require_measured(result: CheckResult) -> None:
    """Raise `MeasureError`, with the result, if a shard is missing or a skill could not be measured.

    Where a shard was stopped at a limit, it is `LimitReached`.
    """
    if partial := result.partial:
        error = LimitReached if partial.exit_code == LimitReached.exit_code else MeasureError
        raise error(f"A shard was not finished. {partial.cause}", "Run it again, and give its result.", result=result)
    if result.missing_shards:
        numbers = ", ".join(map(str, result.missing_shards))
        raise MeasureError(
            f"The skills of shard {numbers} are missing.", "Run it, and give its result too.", result=result
        )
    if unmeasured := [skill for skill in result.skills if skill.status == "unmeasured"]:
        others = f" and {len(unmeasured) - 1} more" if unmeasured[1:] else ""
        message = f"Could not measure {unmeasured[0].name}{others}. {unmeasured[0].error or ''}".strip()
        raise MeasureError(message, result=result)


def worst(statuses: Iterable[CheckStatus]) -> CheckStatus:
    return min(statuses, key=get_args(CheckStatus).index, default="passed")


def merge_shards(results: Sequence[CheckResult]) -> CheckResult:
    """The result that one unsharded check would give. It cannot pass while a shard is missing."""
    shards = [result.shard for result in results if result.shard]
    checks = {(shard.of, shard.tree_hash) for shard in shards}
    clients = {frozenset(each.client.name for skill in result.skills for each in skill.clients) for result in results}
    methods = {_method(result) for result in results}
    if len(shards) < len(results) or len(checks) > 1 or len(methods) > 1 or len(clients - {frozenset()}) > 1:
        raise InputError(
            "These runs are not the shards of one check: their --shard totals, skills, clients or settings differ.",
            "Give the results of one `check --shard I/N` for each I, on one commit.",
        )
    counts = Counter(shard.number for shard in shards)
    if twice := [number for number, count in counts.items() if count > 1]:
        raise InputError(f"Shard {twice[0]}/{shards[0].of} is given more than once.", "Leave out the older result.")
    missing = [number for number in range(1, shards[0].of + 1) if number not in counts]
    notices = [Notice(code="shard_missing", message=f"Shard {number}/{shards[0].of} is missing.") for number in missing]
    merged = {
        "skills": tuple(sorted((skill for result in results for skill in result.skills), key=lambda skill: skill.path)),
        "unaffected": sum(result.unaffected for result in results),
        "partial": _total_partial(results),
        "shard": None,
        "missing_shards": tuple(missing),
        "notices": (*results[0].notices, *notices),
        "spend": _total_spend(results),
        "seconds": max(result.seconds for result in results),
    }
    return results[0].model_copy(update=merged)


def _method(result: CheckResult) -> object:
    window = result.window, result.working_turns
    return result.runs, result.threshold, window, result.strict, result.sample, result.fixtures_hash, result.setup.hash


def _total_partial(results: Sequence[CheckResult]) -> Partial | None:
    stopped = [result.partial for result in results if result.partial]
    if not stopped:
        return None
    whole = Coverage.total([each for r in results if not r.partial for skill in r.skills for each in skill.clients])
    finished = whole.measured + whole.spot_checked + sum(each.finished for each in stopped)
    return stopped[0].model_copy(update={"finished": finished, "unfinished": sum(each.unfinished for each in stopped)})


def _total_spend(results: Sequence[CheckResult]) -> Spend:
    labels = dict.fromkeys(label for result in results for label in result.spend.clients)
    totals = {}
    for label in labels:
        shares = {
            str(n): result.spend.clients[label] for n, result in enumerate(results) if label in result.spend.clients
        }
        totals[label] = ClientSpend.model_validate(Spend.of(shares).model_dump())
    return Spend.of(totals)
