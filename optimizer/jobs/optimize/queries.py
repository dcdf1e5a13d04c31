"""The queries of one run of `optimize`, by the part that they play."""

from collections.abc import Sequence
from dataclasses import dataclass

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.jobs.settings import OptimizeSettings
from optimizer.queries.grouping import already_used
from optimizer.queries.load import require_both_labels
from optimizer.queries.model import Query, Source, TriggerSet
from optimizer.queries.sample import sample_set
from optimizer.queries.split import Split
from optimizer.search.guards import Claims, neighbours_queries
from optimizer.search.held_out import HeldOutLog
from optimizer.skills.model import Skill
from optimizer.trials.preflight import announce, input_notices
from optimizer.trials.runner import Runner


@dataclass(frozen=True)
class QuerySets:
    own: tuple[Query, ...]
    """The skill's trigger set, which `split` divides."""
    split: Split
    confirm: tuple[Query, ...]
    neighbours: Sequence[Query]
    sources: tuple[Source, ...]
    notices: Sequence[Notice]


def sort_queries(
    skill: Skill,
    trigger_set: TriggerSet,
    confirming: TriggerSet | None,
    claims: Claims,
    runner: Runner,
    settings: OptimizeSettings,
) -> QuerySets:
    """Split the trigger set, and say what was read and what is amiss."""
    require_both_labels(trigger_set)
    whole, trigger_set = trigger_set.queries, sample_set(trigger_set, settings.sample, settings.seed)
    own, sources = trigger_set.queries, trigger_set.sources + (confirming.sources if confirming else ())
    confirm, left_out = _only_new(confirming, whole) if confirming else ((), [])
    split = HeldOutLog(runner.workspace, runner.monitor).split(own, settings.holdout, settings.seed)
    notices = [*trigger_set.notices, *left_out, *input_notices(skill, own + confirm, runner.clients)]
    announce(runner.monitor, sources, notices)
    theirs = neighbours_queries(claims, own + confirm)
    return QuerySets(own, split, confirm, theirs, sources, notices)


def _only_new(confirm: TriggerSet, used: Sequence[Query]) -> tuple[tuple[Query, ...], list[Notice]]:
    """The queries of `--confirm` that paraphrase none of the trigger set, and what there is to say about them."""
    repeated = tuple(query.caption for query in already_used(confirm.queries, used))
    new = tuple(query for query in confirm.queries if query.caption not in repeated)
    if len({query.should_trigger for query in new}) < 2:
        raise InputError(
            f"--confirm needs new queries of both labels. It has {len(new)} new, and {len(repeated)} that the "
            "trigger set has too, in the same or nearly the same words.",
            "Add requests that should trigger and near misses, worded unlike those of the trigger set.",
        )
    message = f"Left out {len(repeated)} of the --confirm queries, which repeat or resemble the trigger set's."
    left_out = [Notice(code="confirm_not_fresh", message=message, evidence=repeated)] if repeated else []
    return new, [*confirm.notices, *left_out]
