"""The shards of one check, put together again."""

from collections import Counter
from collections.abc import Sequence

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.jobs.check.results import CheckResult
from optimizer.trials.budget import ClientSpend, Spend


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
        "shard": None,
        "missing_shards": tuple(missing),
        "notices": (*results[0].notices, *notices),
        "spend": _total_spend(results),
        "seconds": max(result.seconds for result in results),
    }
    return results[0].model_copy(update=merged)


def _method(result: CheckResult) -> object:
    return result.runs, result.threshold, result.window, result.strict, result.fixtures_hash


def _total_spend(results: Sequence[CheckResult]) -> Spend:
    labels = dict.fromkeys(label for result in results for label in result.spend.clients)
    totals = {}
    for label in labels:
        shares = {
            str(n): result.spend.clients[label] for n, result in enumerate(results) if label in result.spend.clients
        }
        totals[label] = ClientSpend.model_validate(Spend.of(shares).model_dump())
    return Spend.of(totals)
