"""The search on real skills: which proposals become candidates, and what happens when a writer fails.

A candidate is a set-up in which one or more skills have a new description.
"""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Protocol

from optimizer.base.documents import Notice
from optimizer.base.errors import MeasureError
from optimizer.base.words import copies_a_query, plain
from optimizer.offline.vagueness import is_vague
from optimizer.queries.model import Query
from optimizer.queries.split import Split
from optimizer.scoring.intervals import share_of_groups
from optimizer.search.drafted import DraftedQueries, Drafting
from optimizer.search.held_out import ComparedTexts, HeldOutLog
from optimizer.search.loop import SCHEDULES, Conclusion, GuardsFor, Search
from optimizer.search.pool import DraftPool
from optimizer.search.results import DraftsUsed, Goal, Origin, Scored, SplitTexts
from optimizer.search.schedule import SearchSize, TrialCount
from optimizer.search.scores import Rules
from optimizer.search.verdict import Guard
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.skills.upload import why_refused
from optimizer.trials.compare import by_vote, compare
from optimizer.trials.measurements import Measurements, Question
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.trials.settings import Schedule, TrialSettings
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import trigger_measurements
from optimizer.writer.protocol import EarlierCandidate, NothingNew, Strategy, UnusableReply


@dataclass(frozen=True)
class Proposal:
    descriptions: Mapping[str, str]
    """The new description of each skill that gets one, by name."""
    origin: Origin
    refusal: str = ""
    """Why it got no trial, if it got none."""
    strategy: Strategy | None = None
    altered: str = ""


NO_CHANGE = Proposal({}, "original")

_ORDERS: tuple[Strategy, ...] = ("order", "looks_simple")


class Proposer(Protocol):
    def batches(self, search: "DescriptionSearch") -> Iterator[Sequence[Proposal]]:
        """Each batch is tried on train before the next is asked for. A proposer must look at train results alone."""


@dataclass(frozen=True)
class SearchMethod:
    """How a search measures, and what it is looking for."""

    table: Measurements[Setup]
    schedule: Schedule
    by_estimate: bool
    goal: Goal
    max_chars: int

    @classmethod
    def of(
        cls,
        runner: Runner,
        settings: TrialSettings,
        schedule: Schedule,
        goal: Goal = "better",
        max_chars: int = MAX_DESCRIPTION_CHARS,
    ) -> "SearchMethod":
        """An estimate never varies, so it runs a query once. The offline one is so quick that it runs them all."""
        by_estimate = not any(client.info.paid for client in runner.clients)
        table = trigger_measurements(runner, settings, runs=1 if by_estimate else None)
        has_model = any(client.info.has_model for client in runner.clients)
        return cls(table, schedule if has_model else "full", by_estimate, goal, max_chars)

    @property
    def seeks_failures(self) -> bool:
        """Whether the search drafts queries, and tries a line for the project's instructions where wording fails."""
        return self.schedule == "lean" and self.goal == "better"

    def count_trials(self, size: SearchSize, guarded: int) -> TrialCount:
        """One client's trials, for a plan. `guarded` is the number of queries that a winner may not lose."""
        likely, most = SCHEDULES[self.schedule].count_trials(self.table, self.goal, size)
        if not size.candidates:
            return TrialCount(likely, most)
        return TrialCount(likely + guarded, most + Guard.most_trials(guarded, size.candidates, self.table.runs))


class DescriptionSearch:
    """Call `gather`, `conclude` and then `record_use`. `skills` names those whose descriptions may change."""

    def __init__(
        self,
        runner: Runner,
        method: SearchMethod,
        original: Setup,
        skills: Collection[str],
        split: Split,
        question_for: Callable[[Query], Question],
        *,
        drafting: Drafting,
        others: Sequence[Query],
        confirm: Sequence[Query] = (),
        why_unshown: Callable[[Setup], str] = lambda candidate: "",
    ) -> None:
        """`others` are queries outside the split, such as the neighbours', which a draft must not repeat."""
        self.method = method
        self.original = original
        self.originals = {skill.name: skill.description for skill in original.skills if skill.name in skills}
        self.split = split
        """The user's own queries."""
        self.confirm = tuple(confirm)
        self.proposals: list[Proposal] = []
        """All that were made, the refused ones too."""
        self.notices: list[Notice] = []
        self.worn = False
        """The queries that decide the verdict may have guided an edit."""
        self.writer_error: MeasureError | None = None
        """Set where the writer failed and left nothing to try. What was measured still holds."""
        self._question_for = question_for
        self._why_unshown = why_unshown
        self._log = HeldOutLog(runner.workspace, runner.monitor)
        train, held_out = ([question_for(query) for query in side] for side in (split.train, split.held_out))
        self._entered: dict[Setup, Proposal] = {original: NO_CHANGE}
        self._drafts = DraftedQueries(drafting, split, question_for, (*confirm, *others))
        rules: Rules[Setup] = Rules(
            size=partial(_size, original),
            goal=method.goal,
            by_estimate=method.by_estimate,
            may_tie=cache(self.mends_vagueness),
            by_user=lambda candidate: self._entered[candidate].origin == "user",
            is_an_order=lambda candidate: self._entered[candidate].strategy in _ORDERS,
        )
        pool = DraftPool(self._drafts, drafting.most)
        self.loop = Search(method.table, original, train, held_out, SCHEDULES[method.schedule], rules, pool)

    @property
    def drafted(self) -> Split:
        """The drafts that the search has used so far."""
        taken, queries = self.loop.pool.taken, self._drafts.queries
        return Split(*(tuple(queries[each] for each in taken if taken[each] == side) for side in ("train", "held_out")))

    @property
    def with_drafts(self) -> Split:
        drafted = self.drafted
        return Split(self.split.train + drafted.train, self.split.held_out + drafted.held_out)

    @property
    def judges(self) -> tuple[Query, ...]:
        """The queries that decide the verdict."""
        return self.confirm or self.with_drafts.held_out

    def mends_vagueness(self, candidate: Setup) -> bool:
        """Whether a candidate replaces one skill's vague description with a specific one, and an estimate is the judge.

        Such a candidate needs only to be no worse. An estimate leans on the skill's name, and so may see no gain where
        a reader would. A real client's tie is a measurement, and goes to the original.
        """
        if not self.method.by_estimate or len(self.originals) != 1:
            return False
        [name] = self.originals
        return is_vague(self.original.by_name[name]) and not is_vague(candidate.by_name[name])

    def gather(self, proposer: Proposer) -> None:
        """Measure the original, and then try all that the proposer has on train."""
        self.loop.start()
        try:
            for batch in proposer.batches(self):
                self._enter(batch)
        except NothingNew as end:
            if not self.proposals:
                self.notices.append(Notice(code="no_candidates", message=str(end)))
        except (UnusableReply, WriterFailed) as error:
            if self.loop.candidates and isinstance(error, WriterFailed):
                raise  # Stop: choosing among some of the candidates would use up the held-out queries.
            self.notices.append(Notice(code="writer_unusable", message=error.message, next_step=error.next_step))
            self.writer_error = None if self.loop.candidates else error

    def conclude(self, guards_for: GuardsFor[Setup], wear_cure: str) -> Conclusion[Setup]:
        """Give the verdict. `wear_cure` says how to get new queries, where those that decide it are worn."""
        texts = self._texts()
        confirm = [self._question_for(query) for query in self.confirm]
        conclusion = self.loop.conclude(guards_for, confirm=confirm, is_worn=lambda: bool(self._wear(texts, wear_cure)))
        wear = self._wear(texts, wear_cure)
        self.worn = bool(wear)
        self.notices += [*wear, *(self._nothing_fails() if conclusion.verdict == "kept" else ())]
        if failure := self._drafts.failure:
            message = f"The search went on without more drafted queries. {failure.message}"
            next_step = "Name another model with --writer NAME:MODEL, or pass --drafts 0."
            self.notices.append(Notice(code="drafting_failed", message=message, next_step=next_step))
        return conclusion

    def record_use(self) -> None:
        """Note in the workspace which queries the user will see, and which have judged candidates."""
        split, table = self.with_drafts, self.method.table
        confirm = tuple(query for query in self.confirm if table.was_asked(self._question_for(query)))
        selected_on = split.held_out + confirm if self.loop.candidates and not self.method.by_estimate else ()
        self._log.record(self._texts(), split.train + split.held_out + confirm, selected_on)

    def setup_of(self, proposal: Proposal) -> Setup:
        return self.original.with_descriptions(proposal.descriptions)

    def scored(self) -> list[tuple[Proposal, Scored]]:
        """How the original fared, and then each proposal in the order that it came."""

        def scored(each: Proposal) -> Scored:
            row = Scored(status="refused") if each.refusal else self.loop.scored(self.setup_of(each))
            return row.model_copy(update={"refusal": each.refusal, "strategy": each.strategy, "altered": each.altered})

        return [(each, scored(each)) for each in (NO_CHANGE, *self.proposals)]

    def drafts_used(self) -> DraftsUsed | None:
        """None where no round was drafted."""
        if not (rounds := self._drafts.rounds):
            return None
        written, doubted = sum(len(each.queries) for each in rounds), sum(each.dropped for each in rounds)
        return DraftsUsed(written=written, doubted=doubted, split=SplitTexts.of(self.drafted))

    def drafted_failures(self) -> list[Query]:
        """The drafts that the original failed, each with the side that it was on."""
        table, sides = self.method.table, self.loop.pool.taken
        failed = (each for each in sides if False in map(table.passed, table.cells([self.original], [each])))
        return [self._drafts.queries[each].model_copy(update={"side": sides[each]}) for each in failed]

    def for_prompt(self, proposal: Proposal, description: str) -> EarlierCandidate:
        """How a proposal fared on train, for a writer's prompt."""
        if proposal.refusal:
            return EarlierCandidate(description, refusal=proposal.refusal, strategy=proposal.strategy)
        setup, train = self.setup_of(proposal), self.loop.train
        change = compare(*(by_vote(self.method.table, each, train.questions) for each in (self.original, setup)))
        still_fails = [each for each in train.failures if each in change.compared and each not in change.fixed]
        fixed, still, broke = (
            tuple(self._drafts.queries[each].key for each in questions)
            for questions in (change.fixed, still_fails, change.broken)
        )
        score = None if train.untried(setup) else train.rank(setup)[0]
        return EarlierCandidate(description, score, "", proposal.strategy, fixed, still, broke)

    def copies(self, proposal: Proposal, queries: Sequence[Query]) -> str | None:
        """The name of a skill whose proposed description copies one of these queries, or an earlier turn of one."""
        texts = [turn for query in queries for turn in query.turns]
        copying = (n for n, text in proposal.descriptions.items() if copies_a_query(text, self.originals[n], texts))
        return next(copying, None)

    def is_repeat(self, proposal: Proposal) -> bool:
        """A user may want to test a comma. From a writer, the same words again are no new candidate."""

        def wording(descriptions: Mapping[str, str]) -> list[str]:
            texts = (self.originals | dict(descriptions)).values()
            return [plain(text) if proposal.origin == "writer" else text for text in texts]

        return wording(proposal.descriptions) in map(wording, [{}, *(each.descriptions for each in self.proposals)])

    def _enter(self, batch: Sequence[Proposal]) -> None:
        first = len(self.proposals)
        for proposal in batch:
            self.proposals.append(replace(proposal, refusal=self._refusal(proposal)))
        entering = {self.setup_of(each): each for each in self.proposals[first:] if not each.refusal}
        self._entered = entering | self._entered
        self.loop.enter(entering)

    def _refusal(self, proposal: Proposal) -> str:
        def subject(name: str) -> str:
            return "It" if len(self.originals) == 1 else f"The text for {name}"

        for name, text in proposal.descriptions.items():
            if len(text) > self.method.max_chars:
                return f"{subject(name)} has {len(text)} characters, over the limit of {self.method.max_chars}."
            if text != self.originals[name] and (fault := why_refused(text)):
                return f"{subject(name)} {fault}"
            if self.method.goal == "shortest" and len(text) >= len(self.originals[name]):
                return f"{subject(name)} is no shorter than the original."
        if self.is_repeat(proposal):
            return "It repeats an earlier description."
        if proposal.origin != "user" and (copying := self.copies(proposal, self.with_drafts.train)):
            return f"{subject(copying)} copies a train query, which would not carry over to other requests."
        return self._why_unshown(self.setup_of(proposal))

    def _wear(self, texts: ComparedTexts, cure: str) -> list[Notice]:
        """Each reason why the queries that decide the verdict cannot confirm it."""
        judges, notices = self.judges, []
        if wear := self._log.wear(judges, texts):
            message = wear.describe("--confirm" if self.confirm else "held-out", len(judges))
            notices.append(Notice(code="worn_held_out", message=message, next_step=cure))
        if any(self.copies(each, judges) for each in self.proposals if each.origin == "user" and not each.refusal):
            notices.append(_COPIES_HELD_OUT)
        return notices

    def _nothing_fails(self) -> Iterator[Notice]:
        """What it shows that the original failed no query, where that is so. An estimate shows nothing of recall."""
        loop, table = self.loop, self.method.table
        if self.method.by_estimate or self.method.goal != "better" or loop.train.failures or loop.held_out.failures:
            return
        questions = [*loop.train.questions, *loop.held_out.questions]
        known = [each for each in questions if all(map(table.passed, table.cells([self.original], [each])))]
        loads, others = ([each for each in known if each.should_trigger == label] for label in (True, False))
        if recall := share_of_groups([(each.group, True) for each in loads]):
            groups = len({each.group for each in loads})
            requests = "different requests" if groups == len(loads) else f"requests, in {groups} groups of paraphrases"
            message = (
                f"The skill loaded for {len(loads)} of {len(loads)} {requests}, so its recall is probably above "
                f"{math.floor(100 * recall[0])}%. It took none of {len(others)} that should not load it."
            )
            yield Notice(code="nothing_fails", message=message)

    def _texts(self) -> ComparedTexts:
        """Workspaces hold hashes of these, so their form must stay: a text for one skill, and JSON for several."""
        changes = [sorted(each.changes_from(self.original).items()) for each in self.loop.candidates]
        by_user = any(each.origin == "user" for each in self.proposals)
        if len(self.originals) > 1:
            return ComparedTexts(json.dumps(self.originals), [json.dumps(each) for each in changes], by_user)
        [original] = self.originals.values()
        return ComparedTexts(original, [text for each in changes for _, text in each], by_user)


def _size(original: Setup, candidate: Setup) -> int:
    """Of two candidates that score alike, the one with less new text wins."""
    return sum(map(len, candidate.changes_from(original).values()))


_COPIES_HELD_OUT = Notice(
    code="copies_held_out",
    message="A candidate of yours copies a query that is kept for judging it, so those queries cannot confirm it.",
    next_step="Reword it, or pass new queries as --confirm FILE.",
)
