"""All that comes before the first trial of a search: its inputs, its plan, consent, and the listing check."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from optimizer.base.documents import Notice
from optimizer.clients.protocol import Client
from optimizer.drafting.offer import trigger_set_or_draft
from optimizer.queries.load import require_both_labels
from optimizer.queries.model import Query, Source
from optimizer.queries.split import Split
from optimizer.search.core import most_trials
from optimizer.search.guards import MOST_GUARDS, neighbours_queries
from optimizer.search.inputs import load_candidates, load_fresh, only_new
from optimizer.search.seam import Goal, Rules
from optimizer.search.settings import OptimizeSettings
from optimizer.search.usage import Usage
from optimizer.skills.model import Skill
from optimizer.trials.preflight import announce, check_listing, input_notices
from optimizer.trials.results import Seen
from optimizer.trials.runner import Runner
from optimizer.trials.stage import Stage, stage_skill
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.shorten import FINALISTS


@dataclass(frozen=True)
class Setup:
    skill: Skill
    own: Sequence[str]
    """The user's candidates."""
    writer: Client | None
    proposals: int
    """The most candidates to take from the writer."""
    queries: tuple[Query, ...]
    split: Split
    fresh: tuple[Query, ...]
    """Those of `--confirm`."""
    sources: tuple[Source, ...]
    stage: Stage
    neighbours: Sequence[Skill]
    claimed: Sequence[Query]
    """The queries that belong to neighbours."""
    rules: Rules
    offline: bool
    listings: Sequence[Seen | None]
    notices: tuple[Notice, ...]

    @property
    def judges(self) -> tuple[Query, ...]:
        """The queries that decide the verdict."""
        return self.fresh or self.split.held_out


def set_up(settings: OptimizeSettings, runner: Runner, skill: Skill) -> Setup:
    """Nothing is spent or written before the plan is agreed. A skill with no trigger set then gets one drafted."""
    own = load_candidates(settings.candidates) if settings.candidates else []
    writer = runner.writer_client(settings.writer) if settings.writer or not own else None
    paid = tuple(client for client in runner.clients if client.info.paid)
    offline = not paid
    if paid and paid != runner.clients:
        runner.clients = paid
        runner.monitor.note("The offline estimate has no say beside a real client, so the search leaves it out.")
    rules = _rules(settings, skill, offline=offline)
    proposals = min(settings.iterations - 1, FINALISTS if settings.shorten else settings.iterations) if writer else 0
    confirm = load_fresh(skill, settings.confirm)
    stage, notices = stage_skill(skill, settings.catalog, settings.fixtures, (*settings.queries, *settings.confirm))
    neighbours = [other for other in stage.skills if other.name != skill.name]
    listings: list[Seen | None] = []
    cuts: list[Notice] = []

    def agree(queries: int, held_out: int, guards: int, drafting_calls: int = 0) -> None:
        guards = min(guards, MOST_GUARDS) if neighbours else 0
        sizes = queries - held_out, held_out, len(own) + proposals, guards, len(confirm.queries)
        trials = most_trials(rules, *sizes, clients=len(runner.clients))
        runner.approve(trials if queries else 0, writer, proposals * MAX_TRIES + drafting_calls if queries else 0)
        for client in runner.clients if queries else ():
            seen, found = check_listing(runner, client, stage, skill)
            listings.append(seen)
            cuts.extend(found)

    def agree_to_draft(queries: int, calls: int) -> None:
        agree(queries, math.ceil(queries * settings.holdout), MOST_GUARDS, calls)

    trigger_set = trigger_set_or_draft(
        skill, settings.queries, writer, runner, neighbours=neighbours, approve=agree_to_draft, exclude=settings.confirm
    )
    require_both_labels(trigger_set)
    queries, sources = trigger_set.queries, trigger_set.sources + confirm.sources
    fresh, repeats = only_new(confirm, queries)
    split = Usage(runner.workspace, runner.monitor).split(queries, settings.holdout, settings.seed)
    stage = replace(stage, withheld=tuple(source.path for source in sources))
    claimed = neighbours_queries(neighbours, queries + fresh)
    notices += [*trigger_set.notices, *confirm.notices, *repeats]
    notices += input_notices(skill, queries + fresh, runner.clients)
    announce(runner.monitor, sources, notices)
    if not listings:
        agree(len(queries), len(split.held_out), len(claimed) + sum(not query.should_trigger for query in queries))
    return Setup(
        skill=skill,
        own=own,
        writer=writer if proposals else None,
        proposals=proposals,
        queries=queries,
        split=split,
        fresh=fresh,
        sources=sources,
        stage=stage,
        neighbours=neighbours,
        claimed=claimed,
        rules=rules,
        offline=offline,
        listings=listings,
        notices=(*notices, *cuts),
    )


def _rules(settings: OptimizeSettings, skill: Skill, *, offline: bool) -> Rules:
    too_long = len(skill.description) > settings.max_chars
    goal: Goal = "shortest" if settings.shorten else "no_worse" if too_long else "better"
    if offline:  # The estimate is free and never varies, so one run of everything says all there is.
        return Rules("full", 1, settings.threshold, goal)
    return Rules(settings.schedule, settings.runs, settings.threshold, goal)
