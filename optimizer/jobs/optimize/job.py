"""The `optimize` job: search for a better description of one skill, and say how sure the result is."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from optimizer.base.documents import Notice
from optimizer.base.errors import Error, MeasureError
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import AgentCli
from optimizer.jobs.apply import apply_if_measured
from optimizer.jobs.context import JobContext
from optimizer.jobs.drafting import draft_confirmation, draft_trigger_set, keep_queries, users_own, write_starter
from optimizer.jobs.optimize.findings import Findings
from optimizer.jobs.optimize.queries import QuerySets, sort_queries
from optimizer.jobs.optimize.remedy import instruction_files, try_instruction
from optimizer.jobs.optimize.results import FAILURES_FILE, OptimizeResult, Remedy
from optimizer.jobs.reviewing import offer_review, review_failures
from optimizer.jobs.settings import OptimizeSettings
from optimizer.jobs.setups import QueryChoice, method_fields
from optimizer.queries.export import save_drafts
from optimizer.queries.load import load_files
from optimizer.queries.model import Query, TriggerSet
from optimizer.search.candidates import DescriptionSearch, SearchMethod
from optimizer.search.drafted import Drafting, DraftsWanted, most_drafts, rounds_workload
from optimizer.search.guards import MOST_GUARDS, ListingRoom, most_at_risk, served_by_neighbours
from optimizer.search.held_out import HeldOutLog
from optimizer.search.proposer import SkillProposer, load_candidates, train_results
from optimizer.search.results import Goal, SplitTexts
from optimizer.search.schedule import SearchSize
from optimizer.search.verdict import Guard
from optimizer.skills.model import Edit
from optimizer.skills.read import load_skill
from optimizer.trials.measurements import Question
from optimizer.trials.plan import Workload
from optimizer.trials.preflight import Seen, announce, check_listing
from optimizer.trials.triggers import query_results, question_for, trigger_workload
from optimizer.trials.window import Window
from optimizer.writer.descriptions import open_writer
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.instruction import MOST_INSTRUCTION_CALLS
from optimizer.writer.query_drafts import USUAL_COUNT, Drafter, DraftRound, draft_workload
from optimizer.writer.scope import MOST_SCOPE_CALLS, check_scope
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
_NO_ROOM = Notice(
    code="no_room_for_writer",
    message="--iterations 1 measures only the original, so the writer is not asked for a description.",
    next_step="Give --iterations 2 or more.",
)


def prepare(settings: OptimizeSettings, monitor: Monitor) -> PreparedJob:
    job = OptimizeJob(settings, monitor, JobContext(settings, monitor))
    return PreparedJob(job.run, job.plan())


class OptimizeJob:
    def __init__(self, settings: OptimizeSettings, monitor: Monitor, context: JobContext) -> None:
        self.started = time.monotonic()
        self.settings, self.monitor, self.context = settings, monitor, context
        self.skill = skill = load_skill(settings.skill)
        self.own = load_candidates(settings.candidates) if settings.candidates else []
        self.confirm = load_files(skill, settings.confirm) if settings.confirm else None
        self.trigger_set = trigger_set = context.find_trigger_set(skill, exclude=settings.confirm)

        # Drafts are left out, so that a run which drafted or reviewed its queries can be resumed.
        own = users_own(skill, trigger_set) if trigger_set else []
        labelled = [(q.key, q.should_trigger) for q in own if not q.shared]
        workspace = Workspace.beside(skill.folder, settings.workspace)
        confirming = [(q.key, q.should_trigger) for q in (self.confirm.queries if self.confirm else ())]
        subject = skill.hash, self.own, labelled, confirming
        self.runner = context.runner("optimize", workspace, subject, decides=True)
        self.writer = self.runner.writer_client(settings.writer) if settings.writer or not self.own else None
        most = FINALISTS if settings.shorten else settings.iterations
        self.proposals = min(settings.iterations - 1, most) if self.writer else 0
        too_long = len(skill.description) > settings.max_chars
        goal: Goal = "shortest" if settings.shorten else "no_worse" if too_long else "better"
        self.method = SearchMethod.of(self.runner, settings, settings.schedule, goal, settings.max_chars)

        sources = (source.path for each in (trigger_set, self.confirm) if each for source in each.sources)
        withheld = (*sources, *filter(None, [settings.candidates]), *self.runner.withheld)
        self.setup, self.notices = context.assemble(skill, withheld)
        self.notices += [_NO_ROOM] if settings.writer and not self.proposals else []
        announce(monitor, (), self.notices)
        self.neighbours = self.setup.neighbours_of(skill.name)
        self.queries = self._sort_queries(trigger_set) if trigger_set else None
        model = self.writer if self.writer and self.writer.info.has_model else None
        self.drafter = Drafter(skill, model, self.runner, self.setup, settings.language) if model else None
        self.drafts = (
            most_drafts(settings.drafts, model) if self.method.seeks_failures and model and self.proposals else 0
        )
        self.may_add_line = bool(instruction_files(self.runner, self.method, self.setup))
        if not trigger_set and self.drafter:
            monitor.note(
                f"{self.drafter.writer.info.label} will draft {USUAL_COUNT} queries first, and save them there."
            )

    def plan(self) -> Plan:
        queries, candidates = self.queries, len(self.own) + self.proposals
        if queries:
            size = SearchSize(len(queries.split.train), len(queries.split.held_out), candidates, len(queries.confirm))
            guarded = len(queries.neighbours) + sum(not query.should_trigger for query in queries.own)
        elif self.drafter:
            held_out = math.ceil(USUAL_COUNT * self.settings.holdout)
            confirm = len(self.confirm.queries) if self.confirm else 0
            size, guarded = SearchSize(USUAL_COUNT - held_out, held_out, candidates, confirm), MOST_GUARDS
        else:
            return self.runner.plan([])
        size, guarded = size._replace(drafts=self.drafts), min(guarded, MOST_GUARDS) if self.neighbours else 0
        likely, most = self.method.count_trials(size, guarded)
        if self.may_add_line and candidates:
            most += self.method.count_trials(size._replace(candidates=1), guarded).most
        questions = [question_for(query, self.skill.name) for query in queries.own] if queries else []
        workloads = self._writer_calls()
        for client in self.runner.clients:
            original = trigger_workload(self.settings, client, self.setup, questions, self.method.schedule)
            workloads.append(replace(original, likely=likely, most=most, replays=bool(queries)))
        return self.runner.plan(workloads)

    def _writer_calls(self) -> list[Workload]:
        if not (writer := self.writer):
            return []
        parts = [
            Workload(writer, "complete", self.proposals, self.proposals * MAX_TRIES),
            rounds_workload(writer, self.drafts),
        ]
        if not self.queries:
            parts.append(draft_workload(writer, USUAL_COUNT))
        checks = 1 if self.proposals or self.own else 0
        likely = sum(each.likely for each in parts) + checks
        lines = MOST_INSTRUCTION_CALLS if self.may_add_line and self.proposals else 0
        most = sum(each.most for each in parts) + checks * MOST_SCOPE_CALLS + lines
        return [Workload(writer, "complete", likely, most, replays=bool(self.queries))]

    def run(self) -> OptimizeResult:
        """Search, and store the result. Raises `MeasureError`, with the result, if the writer gave nothing to try."""
        settings, runner, skill = self.settings, self.runner, self.skill
        if not self.queries and not self.drafter:
            raise write_starter(skill)
        with runner:
            listings = self._check_listings()
            queries = self._final_queries()
            self.notices += queries.notices
            HeldOutLog(runner.workspace, self.monitor).keep_sides(queries.split, settings.holdout, settings.seed)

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
                drafting=self._drafting(),
                others=queries.neighbours,
            )
            search.gather(proposer := self._proposer(listings))
            guarded = self._guarded(search, queries)
            conclusion = search.conclude(lambda candidate: [Guard(self.setup, candidate, guarded)], _WEAR_CURE)
            winner = conclusion.winner
            self.notices += [*search.notices, *room.cuts(winner)]
            self.notices += check_scope(skill, winner.by_name[skill.name].description, self.writer, runner)
            remedy = try_instruction(runner, search, proposer, winner, guarded, self.notices.append)
            search.record_use()

            findings = Findings(skill, search, conclusion, queries)
            result = runner.workspace.store(self._result(findings, listings, len(guarded), remedy))
            if error := search.writer_error:
                raise MeasureError(error.message, error.next_step, result=result)
            if settings.apply:
                result = apply_if_measured(result, result.verdict, runner.workspace, self.monitor)
            return self._offer_fresh_queries(self._save_failures(result, search.drafted_failures()), queries)

    def _sort_queries(self, trigger_set: TriggerSet) -> QuerySets:
        claims = self.context.claims(self.skill, self.neighbours)
        return sort_queries(self.skill, trigger_set, self.confirm, claims, self.runner, self.settings)

    def _final_queries(self) -> QuerySets:
        """Draft a trigger set where there is none, and let the user review any drafts before trials are paid for."""
        settings, found = self.settings, self.trigger_set
        if not found:
            assert self.drafter
            found = draft_trigger_set(self.drafter, settings.queries, exclude=settings.confirm)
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

    def _drafting(self) -> Drafting:
        drafter, settings = self.drafter, self.settings

        def write(wanted: DraftsWanted) -> DraftRound:
            assert drafter
            failures = train_results(self.method.table, [self.setup], self.skill.name, wanted.failures)
            return drafter.round(
                wanted.number,
                wanted.should,
                wanted.should_not,
                failures=failures,
                train=wanted.train,
                known=wanted.known,
            )

        review = partial(review_failures, self.skill, monitor=self.monitor, agreed=settings.yes)
        return Drafting(write, self.drafts, settings.holdout, settings.seed, review)

    def _proposer(self, listings: Mapping[str, Seen | None]) -> SkillProposer:
        seed = self.settings.seed
        writer = open_writer(self.writer, self.runner, seed) if self.writer and self.proposals else None
        cuts = [len(seen.shown) for seen in listings.values() if seen and seen.status == "truncated"]
        return SkillProposer(self.skill, self.own, writer, self.proposals, min(cuts, default=None), seed, self.monitor)

    def _guarded(self, search: DescriptionSearch, queries: QuerySets) -> list[Question]:
        """The neighbours' queries that a winner must leave alone. A --confirm query must take no part in selection."""
        name, table = self.skill.name, self.method.table
        results = [
            each
            for client in table.clients
            for each in query_results(table, self.setup, client, name, queries.own, "lean")
        ]
        served = served_by_neighbours(results, self.neighbours, queries.own)
        theirs = [query for query in dict.fromkeys((*queries.neighbours, *served)) if query not in queries.confirm]
        texts = [candidate.by_name[name].description for candidate in search.loop.candidates]
        if self.neighbours and texts and not theirs:
            self.notices.append(_UNGUARDED)
        return [question_for(query, name) for query in most_at_risk(theirs, name, texts)]

    def _save_failures(self, result: OptimizeResult, failures: Sequence[Query]) -> OptimizeResult:
        """Put the drafts that failed in the run's folder, and in the user's set only if the user says so."""
        if not (failures and result.run_dir):
            return result
        save_drafts(failures, file := result.run_dir / FAILURES_FILE)
        result = self.runner.workspace.store(result.model_copy(update={"failures_file": file}), result.run_dir)
        question = f"The original failed {len(failures)} of the drafts. Keep them in the skill's trigger set?"
        if self.settings.yes or not self.monitor.ask(question):
            return result
        kept_in = keep_queries(self.skill, failures, self.settings.queries)
        return self.runner.workspace.store(result.model_copy(update={"kept_in": kept_in}), result.run_dir)

    def _offer_fresh_queries(self, result: OptimizeResult, queries: QuerySets) -> OptimizeResult:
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
        self, findings: Findings, listings: Mapping[str, Seen | None], guards: int, remedy: Remedy | None
    ) -> OptimizeResult:
        settings, skill, runner = self.settings, self.skill, self.runner
        search, conclusion, queries = findings.search, findings.conclusion, findings.queries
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
            split=SplitTexts.of(search.split),
            candidates=findings.candidates(),
            front=None if self.method.goal == "better" else Front.of(skill, queries.split.train, tried, settings.seed),
            results=tuple(
                findings.comparison(each, runner.info(each), listings[each.info.label]) for each in runner.clients
            ),
            diagnosis=tuple(
                notice
                for client in runner.clients
                for notice in findings.diagnosis(client, Window.of(settings.window, client))
            ),
            notices=tuple(self.notices),
            edits=() if conclusion.verdict == "kept" else (edit,),
            drafts=search.drafts_used(),
            remedy=remedy,
            writer=runner.info(self.writer) if self.writer and self.proposals else None,
            sources=queries.sources,
            neighbours={other.name: other.hash for other in self.neighbours},
            guards=guards,
            goal=self.method.goal,
            max_chars=settings.max_chars,
            schedule=self.method.schedule,
            runs=self.method.table.runs,
            **method_fields(settings, self.setup),
            selection=QueryChoice.of(settings),
            holdout=settings.holdout,
            seed=settings.seed,
            spend=runner.spend,
            seconds=round(time.monotonic() - self.started, 1),
        )
