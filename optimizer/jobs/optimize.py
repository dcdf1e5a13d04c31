"""The `optimize` job: search for a better description of one skill, and say how sure the result is."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from optimizer.base.documents import NOT_EMPTY, Notice, Record, RunDocument
from optimizer.base.errors import Error, InputError, MeasureError
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import AgentCli, Client, ClientInfo
from optimizer.jobs.apply import apply_if_measured
from optimizer.jobs.drafting import draft_confirmation, draft_trigger_set, find_trigger_set, users_own, write_starter
from optimizer.jobs.reviewing import offer_review
from optimizer.jobs.settings import OptimizeSettings
from optimizer.jobs.setups import SetupUsed
from optimizer.queries.grouping import already_used
from optimizer.queries.load import load_trigger_set, require_both_labels
from optimizer.queries.model import Query, Source, TriggerSet, caption
from optimizer.queries.split import Split
from optimizer.search.candidates import DescriptionSearch, Proposal, SearchMethod
from optimizer.search.guards import MOST_GUARDS, ListingRoom, most_at_risk, neighbours_queries, served_by_neighbours
from optimizer.search.held_out import HeldOutLog
from optimizer.search.loop import Conclusion
from optimizer.search.proposer import SkillProposer, load_candidates
from optimizer.search.results import Gain, Goal, Origin, Scored, SplitTexts, Verdict
from optimizer.search.schedule import SearchSize
from optimizer.search.verdict import FRESH_ROUND, Guard
from optimizer.skills.model import Edit, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.assembly import assemble
from optimizer.trials.budget import Spend
from optimizer.trials.choice import client_names
from optimizer.trials.compare import by_vote, compare
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.measurements import Question
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import Seen, announce, check_listing, input_notices
from optimizer.trials.runner import Runner
from optimizer.trials.settings import Schedule
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import QueryResult, Scores, query_results, question_for, trigger_workload
from optimizer.trials.window import Window
from optimizer.writer.descriptions import open_writer
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.query_drafts import USUAL_COUNT, Drafter, draft_workload
from optimizer.writer.shorter import FINALISTS, Front

_WEAR_CURE = (
    "Draft fresh queries with `optimize-description queries SKILL --draft 20 --for-confirm`, "
    "and pass them as --confirm FILE."
)
_UNGUARDED = Notice(
    code="neighbours_unguarded",
    message="No query is known to belong to a neighbour, so nothing checks that a winner leaves theirs alone.",
    next_step="Give the neighbours trigger sets, or add near misses with `expected_skill`.",
)


class SideScores(Record):
    train: float | None
    held_out: float | None


class Candidate(Scored):
    """Its scores are balanced accuracy."""

    description: str
    origin: Origin
    clients: dict[str, SideScores] = {}  # noqa: RUF012
    fixed: tuple[str, ...] = ()
    broke: tuple[str, ...] = ()
    """The queries tried on which it differs from the original, on any client."""


class FreshPair(Record):
    before: QueryResult
    after: QueryResult


class ClientComparison(Record):
    client: ClientInfo
    listing: Seen | None
    before: Scores
    """The original, on both sides."""
    after: Scores | None
    """The winner, in the trials that chose it, which flatter it. None where the verdict is `kept`."""
    fresh: tuple[FreshPair, ...]
    """The fresh re-run of the original and of the candidate that came first."""


class OptimizeResult(RunDocument):
    kind: Literal["optimize"] = "optimize"
    skill: SkillSummary
    verdict: Verdict
    original: str
    description: str
    gain: Gain | None
    more_queries: int | None
    """After `likely`: about how many fresh queries would settle it."""
    worn: bool
    """The queries that decide the verdict may have guided edits, so they cannot confirm."""
    split: SplitTexts
    candidates: Annotated[tuple[Candidate, ...], NOT_EMPTY]
    """The original, then each in the order that it came."""
    front: Front | None = None
    """Where the goal is a shorter text."""
    results: Annotated[tuple[ClientComparison, ...], NOT_EMPTY]
    diagnosis: tuple[Notice, ...]
    """Of the original."""
    notices: tuple[Notice, ...]
    edits: tuple[Edit, ...]
    applied: bool = False
    drafted: Path | None = None
    """Fresh queries for `--confirm`, where the user took the offer to draft them."""
    writer: ClientInfo | None
    sources: tuple[Source, ...]
    neighbours: dict[str, str]
    """Each neighbour's hash, by name."""
    guards: int
    """How many of the neighbours' queries a winner had to leave alone."""
    fixtures_hash: str
    goal: Goal
    max_chars: int
    schedule: Schedule
    runs: int
    threshold: float
    window: int
    working_turns: bool = False
    """Whether the window counted only working turns, and closed at a write."""
    setup: SetupUsed = SetupUsed()
    holdout: float
    seed: int
    spend: Spend
    seconds: float


def prepare(settings: OptimizeSettings, monitor: Monitor) -> PreparedJob:
    job = _OptimizeJob(settings, monitor)
    return PreparedJob(job.run, job.plan())


@dataclass(frozen=True)
class _QuerySets:
    """The queries of one run, by the part that they play."""

    own: tuple[Query, ...]
    """The skill's trigger set, which `split` divides."""
    split: Split
    confirm: tuple[Query, ...]
    neighbours: Sequence[Query]
    sources: tuple[Source, ...]
    notices: Sequence[Notice]


class _OptimizeJob:
    def __init__(self, settings: OptimizeSettings, monitor: Monitor) -> None:
        self.started = time.monotonic()
        self.settings, self.monitor = settings, monitor
        self.skill = skill = load_skill(settings.skill)
        self.own = load_candidates(settings.candidates) if settings.candidates else []
        self.confirm = load_trigger_set(skill, settings.confirm) if settings.confirm else None
        self.trigger_set = trigger_set = find_trigger_set(skill, settings.queries, monitor, exclude=settings.confirm)

        # Drafts are left out, so that a run which drafted or reviewed its queries can be resumed.
        labelled = [(q.key, q.should_trigger) for q in (users_own(skill, trigger_set) if trigger_set else ())]
        workspace = Workspace.beside(skill.folder, settings.workspace)
        confirming = [(q.key, q.should_trigger) for q in (self.confirm.queries if self.confirm else ())]
        subject = skill.hash, self.own, labelled, confirming
        self.runner = Runner("optimize", settings, workspace, monitor, subject=subject, decides=True)
        self.held_out_log = HeldOutLog(workspace, monitor)
        self.writer = self.runner.writer_client(settings.writer) if settings.writer or not self.own else None
        most = FINALISTS if settings.shorten else settings.iterations
        self.proposals = min(settings.iterations - 1, most) if self.writer else 0
        too_long = len(skill.description) > settings.max_chars
        goal: Goal = "shortest" if settings.shorten else "no_worse" if too_long else "better"
        self.method = SearchMethod.of(self.runner, settings, settings.schedule, goal, settings.max_chars)

        sources = (source.path for each in (trigger_set, self.confirm) if each for source in each.sources)
        withheld = (*sources, *filter(None, [settings.candidates]), *self.runner.withheld)
        self.setup, self.notices = assemble(skill, settings, client_names(settings), withheld)
        announce(monitor, (), self.notices)
        self.neighbours = self.setup.neighbours_of(skill.name)
        self.queries = self._sort_queries(trigger_set) if trigger_set else None
        model = self.writer if self.writer and self.writer.info.has_model else None
        self.drafter = Drafter(skill, model, self.runner, self.setup, settings.language) if model else None
        if not trigger_set and self.drafter:
            monitor.note(
                f"{self.drafter.writer.info.label} will draft {USUAL_COUNT} queries first, and save them there."
            )

    def plan(self) -> Plan:
        queries, candidates = self.queries, len(self.own) + self.proposals
        if queries:
            size = SearchSize(len(queries.split.train), len(queries.split.held_out), candidates, len(queries.confirm))
            guarded = len(queries.neighbours) + sum(not query.should_trigger for query in queries.own)
            workloads = []
        elif self.drafter:
            held_out = math.ceil(USUAL_COUNT * self.settings.holdout)
            confirm = len(self.confirm.queries) if self.confirm else 0
            size, guarded = SearchSize(USUAL_COUNT - held_out, held_out, candidates, confirm), MOST_GUARDS
            workloads = [draft_workload(self.drafter.writer, USUAL_COUNT)]
        else:
            return self.runner.plan([])
        likely, most = self.method.count_trials(size, min(guarded, MOST_GUARDS) if self.neighbours else 0)
        questions = [question_for(query, self.skill.name) for query in queries.own] if queries else []
        for client in self.runner.clients:
            original = trigger_workload(self.settings, client, self.setup, questions, self.method.schedule)
            workloads.append(replace(original, likely=likely, most=most, replays=bool(queries)))
        if self.writer:
            calls = self.proposals, self.proposals * MAX_TRIES
            workloads.append(Workload(self.writer, "complete", *calls, replays=bool(queries)))
        return self.runner.plan(workloads)

    def run(self) -> OptimizeResult:
        """Search, and store the result. Raises `MeasureError`, with the result, if the writer gave nothing to try."""
        settings, runner, skill = self.settings, self.runner, self.skill
        if not self.queries and not self.drafter:
            raise write_starter(skill)
        with runner:
            listings = self._check_listings()
            queries = self._final_queries()
            self.notices += queries.notices
            self.held_out_log.keep_sides(queries.split, settings.holdout, settings.seed)

            listed = [each for each in runner.clients if isinstance(each, AgentCli) and listings[each.info.label]]
            room = ListingRoom(runner, listed, self.setup, skill.name)
            search = DescriptionSearch(
                runner,
                self.method,
                self.setup,
                [skill.name],
                queries.split,
                partial(question_for, skill=skill.name),
                confirm=queries.confirm,
                why_unshown=room.why_unshown,
            )
            search.gather(self._proposer(listings))
            guarded = self._guarded(search, queries)
            conclusion = search.conclude(lambda candidate: [Guard(self.setup, candidate, guarded)], _WEAR_CURE)
            self.notices += [*search.notices, *room.cuts(conclusion.winner)]

            result = runner.workspace.store(self._result(search, conclusion, queries, listings, len(guarded)))
            if error := search.writer_error:
                raise MeasureError(error.message, error.next_step, result=result)
            if settings.apply:
                result = apply_if_measured(result, result.verdict, runner.workspace, self.monitor)
            return self._offer_fresh_queries(result, queries)

    def _sort_queries(self, trigger_set: TriggerSet) -> _QuerySets:
        """Split the trigger set, and say what was read and what is amiss."""
        require_both_labels(trigger_set)
        own, sources = trigger_set.queries, trigger_set.sources + (self.confirm.sources if self.confirm else ())
        confirm, left_out = _only_new(self.confirm, own) if self.confirm else ((), [])
        split = self.held_out_log.split(own, self.settings.holdout, self.settings.seed)
        notices = [*trigger_set.notices, *left_out, *input_notices(self.skill, own + confirm, self.runner.clients)]
        announce(self.monitor, sources, notices)
        return _QuerySets(own, split, confirm, neighbours_queries(self.neighbours, own + confirm), sources, notices)

    def _final_queries(self) -> _QuerySets:
        """Draft a trigger set where there is none, and let the user review any drafts before trials are paid for."""
        settings, found = self.settings, self.trigger_set
        if not found:
            assert self.drafter
            found = draft_trigger_set(self.drafter, exclude=settings.confirm)
        if not settings.yes and any(client.info.paid for client in self.runner.clients):
            found = offer_review(
                self.skill, found, self.monitor, named_files=settings.queries, exclude=settings.confirm
            )
        return self.queries if self.queries and found is self.trigger_set else self._sort_queries(found)

    def _check_listings(self) -> dict[str, Seen | None]:
        """What each client shows of the description, by its label. None where that cannot be seen."""
        listings = {}
        for client in self.runner.clients:
            listings[client.info.label], notices = check_listing(self.runner, client, self.setup, self.skill)
            self.notices += notices
        return listings

    def _proposer(self, listings: Mapping[str, Seen | None]) -> SkillProposer:
        seed = self.settings.seed
        writer = open_writer(self.writer, self.runner, seed) if self.writer and self.proposals else None
        cuts = [len(seen.shown) for seen in listings.values() if seen and seen.status == "truncated"]
        return SkillProposer(self.skill, self.own, writer, self.proposals, min(cuts, default=None), seed, self.monitor)

    def _guarded(self, search: DescriptionSearch, queries: _QuerySets) -> list[Question]:
        """The neighbours' queries that a winner must leave alone. A --confirm query must take no part in selection."""
        name, clients = self.skill.name, self.method.table.clients
        results = [result for client in clients for result in self._results(self.setup, client, queries.own)]
        served = served_by_neighbours(results, self.neighbours, queries.own)
        theirs = [query for query in dict.fromkeys((*queries.neighbours, *served)) if query not in queries.confirm]
        texts = [candidate.by_name[name].description for candidate in search.loop.candidates]
        if self.neighbours and texts and not theirs:
            self.notices.append(_UNGUARDED)
        return [question_for(query, name) for query in most_at_risk(theirs, name, texts)]

    def _offer_fresh_queries(self, result: OptimizeResult, queries: _QuerySets) -> OptimizeResult:
        """The draft is not in the plan, so `--yes` does not cover it. The result is safe before the user is asked."""
        drafter = self.drafter if self.proposals else None
        if not (result.worn and result.verdict == "likely" and not result.applied and drafter):
            return result
        writer = drafter.writer
        question = f"A candidate leads, but worn queries cannot confirm it. Have {writer.info.label} draft fresh ones?"
        if self.settings.yes or not self.monitor.ask(question):
            return result
        try:
            file, _ = draft_confirmation(drafter, queries.own + queries.confirm)
        except Error as error:
            error.result = result
            raise
        drafted = result.model_copy(update={"drafted": file, "spend": self.runner.spend})
        return self.runner.workspace.store(drafted, result.run_dir)

    def _result(
        self,
        search: DescriptionSearch,
        conclusion: Conclusion[Setup],
        queries: _QuerySets,
        listings: Mapping[str, Seen | None],
        guards: int,
    ) -> OptimizeResult:
        settings, skill, runner = self.settings, self.skill, self.runner
        description = conclusion.winner.by_name[skill.name].description
        edit = Edit(path=skill.file, part="description", before=skill.description, after=description)
        tried = [each.by_name[skill.name].description for each in search.loop.candidates]
        return OptimizeResult(
            skill=skill.summary(),
            verdict=conclusion.verdict,
            original=skill.description,
            description=description,
            gain=conclusion.gain,
            more_queries=conclusion.more_queries,
            worn=search.worn,
            split=search.split_texts(),
            candidates=tuple(self._candidate(search, each, scored, queries) for each, scored in search.scored()),
            front=None if self.method.goal == "better" else Front.of(skill, queries.split.train, tried, settings.seed),
            results=tuple(
                self._comparison(client, listings[client.info.label], conclusion, queries) for client in runner.clients
            ),
            diagnosis=tuple(notice for client in runner.clients for notice in self._diagnosis(client, search, queries)),
            notices=tuple(self.notices),
            edits=() if conclusion.verdict == "kept" else (edit,),
            writer=runner.info(self.writer) if self.writer and self.proposals else None,
            sources=queries.sources,
            neighbours={other.name: other.hash for other in self.neighbours},
            guards=guards,
            fixtures_hash=self.setup.fixtures_hash,
            goal=self.method.goal,
            max_chars=settings.max_chars,
            schedule=self.method.schedule,
            runs=self.method.table.runs,
            threshold=settings.threshold,
            window=Window.of(settings.window).turns,
            working_turns=settings.window is None,
            setup=SetupUsed.of(settings, self.setup),
            holdout=settings.holdout,
            seed=settings.seed,
            spend=runner.spend,
            seconds=round(time.monotonic() - self.started, 1),
        )

    def _candidate(
        self, search: DescriptionSearch, proposal: Proposal, scored: Scored, queries: _QuerySets
    ) -> Candidate:
        setup, table, loop = search.setup_of(proposal), self.method.table, search.loop
        row = Candidate(**dict(scored), description=setup.by_name[self.skill.name].description, origin=proposal.origin)
        if proposal.refusal:
            return row
        questions = [question_for(query, self.skill.name) for query in queries.own]
        change = compare(by_vote(table, self.setup, questions), by_vote(table, setup, questions))
        scores = {
            client: SideScores(train=loop.train.score(setup, client), held_out=loop.held_out.score(setup, client))
            for client in table.clients
        }
        fixed, broke = (tuple(caption(q.text, q.history) for q in each) for each in (change.fixed, change.broken))
        return row.model_copy(update={"clients": scores, "fixed": fixed, "broke": broke})

    def _comparison(
        self, client: Client, listing: Seen | None, conclusion: Conclusion[Setup], queries: _QuerySets
    ) -> ClientComparison:
        label, judges = client.info.label, queries.confirm or queries.split.held_out
        before, after = (
            query_results(self.method.table.round(FRESH_ROUND), setup, label, self.skill.name, judges, "full")
            for setup in (self.setup, conclusion.finalist or self.setup)
        )
        winner = self._results(conclusion.winner, label, queries.own)
        return ClientComparison(
            client=self.runner.info(client),
            listing=listing,
            before=Scores.of(self._results(self.setup, label, queries.own)),
            after=None if conclusion.verdict == "kept" else Scores.of(winner),
            fresh=tuple(FreshPair(before=old, after=new) for old, new in zip(before, after, strict=True)),
        )

    def _diagnosis(self, client: Client, search: DescriptionSearch, queries: _QuerySets) -> list[Notice]:
        """Why the original fails, in the light of how the candidates did on the same queries."""
        label = client.info.label
        original, *others = (self._results(each, label, queries.own) for each in (self.setup, *search.loop.candidates))
        unseen = set() if self.own else {query.key for query in queries.split.held_out}
        prefix = f"{label}: " if len(self.runner.clients) > 1 else ""
        window = Window.of(self.settings.window, client)
        notices = diagnose(self.skill, self.setup, client.info, queries.own, original, others, unseen, window)
        return [notice.model_copy(update={"message": prefix + notice.message}) for notice in notices]

    def _results(self, setup: Setup, client: str, queries: Sequence[Query]) -> list[QueryResult]:
        return query_results(self.method.table, setup, client, self.skill.name, queries, self.method.schedule)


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
