"""The result of `optimize`."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Notice, Record, RunDocument
from optimizer.base.errors import Error, InputError, MeasureError
from optimizer.base.limits import OverLimit
from optimizer.base.monitor import Monitor
from optimizer.base.words import copies_a_query, plain
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import AgentCli, Client, ClientInfo, Listing
from optimizer.jobs.apply import apply_if_measured
from optimizer.jobs.drafting import draft_confirmation, trigger_set_or_draft
from optimizer.jobs.settings import OptimizeSettings
from optimizer.queries.formats.structured import read_structured
from optimizer.queries.load import load_trigger_set, require_both_labels
from optimizer.queries.model import Query, Source, TriggerSet
from optimizer.queries.split import Split
from optimizer.search.core import Search, most_trials
from optimizer.search.field import Entry, Field
from optimizer.search.guards import MOST_GUARDS, most_at_risk, neighbours_queries, served_by_neighbours
from optimizer.search.ledger import TooManyUnknown
from optimizer.search.outcome import Gain, Outcome, Standing, Verdict, worst
from optimizer.search.probe import Probe
from optimizer.search.results import Origin, Scored, SplitTexts
from optimizer.search.seam import Goal, Rules
from optimizer.search.usage import Texts, Usage, Wear
from optimizer.skills.model import Edit, Skill, SkillSummary
from optimizer.skills.read import load_skill
from optimizer.trials.budget import Spend
from optimizer.trials.diagnosis import diagnose
from optimizer.trials.listing import describe
from optimizer.trials.preflight import Seen, announce, check_listing, input_notices, listing_of
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.trials.settings import Schedule
from optimizer.trials.setup import Setup, set_up_skill
from optimizer.trials.triggers import QueryResult, Scores
from optimizer.writer.descriptions import FINALISTS, open_writer, shorter_versions
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.protocol import NothingNew, UnusableReply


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
    candidates: tuple[Candidate, ...]
    """The original, then each in the order that it came."""
    results: tuple[ClientComparison, ...]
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
    holdout: float
    seed: int
    spend: Spend
    seconds: float


MAX_CANDIDATES = 200

_SHAPE = 'Write a JSON list of descriptions, such as ["First text.", "Second text."].'


def load_candidates(file: Path) -> list[str]:
    if not file.exists():
        raise InputError(f"The candidates file {file} does not exist.", _SHAPE)
    data = read_structured(file)
    if isinstance(data, dict) and len(data) == 1:  # Such as {"candidates": [...]}.
        (data,) = data.values()
    if not isinstance(data, list) or not data:
        raise InputError(f"{file} holds no list of descriptions.", _SHAPE)
    if len(data) > MAX_CANDIDATES:
        raise OverLimit(f"{file} holds {len(data):,} candidates, over the limit of {MAX_CANDIDATES}.", "Try fewer.")
    texts = [item.get("description") if isinstance(item, dict) else item for item in data]
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str) or not text.strip():
            raise InputError(f"Item {number} of {file} is {'empty' if isinstance(text, str) else 'not text'}.", _SHAPE)
        if any("\ud800" <= char <= "\udfff" or (char < " " and char not in "\t\r\n") for char in text):
            raise InputError(f"Item {number} of {file} holds a control character or half an emoji.", "Remove it.")
    return [str(text).replace("\r\n", "\n").strip() for text in texts]


def load_fresh(skill: Skill, files: Sequence[Path]) -> TriggerSet:
    """The queries of `--confirm`: none where it was not given."""
    return load_trigger_set(skill, files) if files else TriggerSet(queries=(), sources=())


def only_new(confirm: TriggerSet, used: Sequence[Query]) -> tuple[tuple[Query, ...], list[Notice]]:
    """Those that are not in the trigger set too."""
    seen = {plain(query.text) for query in used}
    repeated = tuple(query.text for query in confirm.queries if plain(query.text) in seen)
    fresh = tuple(query for query in confirm.queries if plain(query.text) not in seen)
    if confirm.sources and len({query.should_trigger for query in fresh}) < 2:
        raise InputError(
            f"--confirm needs new queries of both labels. It has {len(fresh)} new, and {len(repeated)} that the "
            "trigger set has too.",
            "Add requests that should trigger and near misses, worded unlike those of the trigger set.",
        )
    message = f"Left out {len(repeated)} of the --confirm queries, which the trigger set has too."
    return fresh, [Notice(code="confirm_not_fresh", message=message, evidence=repeated)] if repeated else []


@dataclass(frozen=True)
class Preparation:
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
    stage: Setup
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


def set_up(settings: OptimizeSettings, runner: Runner, skill: Skill) -> Preparation:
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
    stage, notices = set_up_skill(skill, settings.catalog, settings.fixtures, (*settings.queries, *settings.confirm))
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
    return Preparation(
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


def why_unshown(runner: Runner, setup: Preparation, text: str) -> str:
    """Why no word of this text would reach some client's model, if so. Its trials would measure the name alone."""
    skill = setup.skill.with_description(text)
    for client, _, listing in _listings(runner, setup, text):
        if not (shown := describe(listing, skill)).shown:
            return f"{client} would not show it, at {len(text)} characters. {shown.cause}"
    return ""


def cuts_of_winner(runner: Runner, setup: Preparation, winner: str) -> list[Notice]:
    """What a client leaves out, of the winner or of the neighbours that it crowds."""
    notices = []
    for client, before, after in _listings(runner, setup, winner):
        if (shown := describe(after, setup.skill.with_description(winner))).status != "full":
            message = f"{client} shows {len(shown.shown)} of the new description's {len(winner)} characters."
            notices.append(Notice(code="winner_cut", message=f"{message} {shown.cause}", next_step=shown.cure))
        if lost := [n for n in setup.neighbours if before.entries.get(n.name) and not after.entries.get(n.name)]:
            names = ", ".join(neighbour.name for neighbour in lost)
            message = f"With the new description, {client} has no room left for that of {names}."
            notices.append(Notice(code="neighbour_cut", message=message, next_step=describe(after, lost[0]).cure))
    return notices


def _listings(runner: Runner, setup: Preparation, text: str) -> Iterator[tuple[str, Listing, Listing]]:
    """Each client's label, with its listing under the original and under a longer text. Looking costs nothing."""
    if len(text) <= len(setup.skill.description):
        return
    stage = setup.stage.with_descriptions({setup.skill.name: text})
    for client, seen in zip(runner.clients, setup.listings, strict=True):
        if seen and isinstance(client, AgentCli):
            try:
                yield client.info.label, listing_of(runner, client, setup.stage), listing_of(runner, client, stage)
            except MeasureError:
                continue  # The trials measure whatever is shown, so a verdict stands without this.


def candidate_rows(
    outcome: Outcome[str], entries: Sequence[Entry], probe: Probe, queries: Sequence[Query]
) -> tuple[Candidate, ...]:
    original = outcome.standings[0].candidate
    standings = {standing.candidate: standing for standing in outcome.standings}
    before = {(client, r.query): r.passed for client in probe.clients for r in probe.results(original, client, queries)}

    def measured(entry: Entry, standing: Standing[str]) -> Candidate:
        changes = [
            (result.query, before[client, result.query], result.passed)
            for client in probe.clients
            for result in probe.results(entry.description, client, queries)
        ]
        return Candidate(
            description=entry.description,
            origin=entry.origin,
            status=standing.status,
            train_score=worst(standing.train),
            held_out_score=worst(standing.held_out),
            train_at_most=standing.train_at_most,
            held_out_at_most=standing.held_out_at_most,
            clients={c: SideScores(train=standing.train[c], held_out=standing.held_out[c]) for c in probe.clients},
            fixed=tuple(dict.fromkeys(query for query, was, now in changes if was is False and now)),
            broke=tuple(dict.fromkeys(query for query, was, now in changes if was and now is False)),
            taken=tuple(map(probe.text, standing.taken)),
        )

    return tuple(
        Candidate(description=entry.description, origin=entry.origin, status="refused", refusal=entry.refusal)
        if entry.refusal
        else measured(entry, standings[entry.description])
        for entry in (Entry(original, "original"), *entries)
    )


def comparisons(
    outcome: Outcome[str], runner: Runner, probe: Probe, setup: Preparation
) -> tuple[ClientComparison, ...]:
    original, queries = setup.skill.description, setup.queries

    def fresh(client: str) -> list[FreshPair]:
        before = {result.query: result for result in probe.results(original, client, setup.judges, fresh=True)}
        after = probe.results(outcome.finalist, client, setup.judges, fresh=True) if outcome.finalist else []
        return [FreshPair(before=before[result.query], after=result) for result in after]

    return tuple(
        ClientComparison(
            client=runner.info(client),
            listing=listing,
            before=Scores.of(probe.results(original, label, queries)),
            after=None if outcome.verdict == "kept" else Scores.of(probe.results(outcome.winner, label, queries)),
            fresh=tuple(fresh(label)),
        )
        for (label, client), listing in zip(probe.clients.items(), setup.listings, strict=True)
    )


def diagnosis(probe: Probe, setup: Preparation, others: Sequence[str]) -> tuple[Notice, ...]:
    notices = []
    unseen = set() if setup.own else {query.text for query in setup.split.held_out}
    for label, client in probe.clients.items():
        original, *rest = (probe.results(text, label, setup.queries) for text in (setup.skill.description, *others))
        prefix = f"{label}: " if len(probe.clients) > 1 else ""
        for notice in diagnose(setup.skill, setup.stage, client.info, setup.queries, original, rest, unseen):
            notices.append(notice.model_copy(update={"message": prefix + notice.message}))
    return tuple(notices)


def wear_notice(wear: Wear, judges: int, *, fresh: bool) -> Notice:
    selections = f", and {wear.selections} chose among candidates by them" if wear.selections else ""
    return Notice(
        code="worn_held_out",
        message=f"The {'--confirm' if fresh else 'held-out'} set is worn: {wear.showings} earlier "
        f"{'run' if wear.showings == 1 else 'runs'} showed {wear.queries} of its {judges} queries{selections}. "
        "They may have guided edits, so they cannot confirm a result.",
        next_step="Draft fresh queries with `optimize-description queries SKILL --draft 20 --for-confirm`, "
        "and pass them as --confirm FILE.",
    )


_NOTICES = {
    "train_solved": ("No train query fails, so the writer had nothing to learn from and was not asked.", ""),
    "nothing_to_cut": ("No clause of the description can be cut so that the rest is whole and within the limit.", ""),
    "copies_held_out": (
        "A candidate of yours copies a query that is kept for judging it, so those queries cannot confirm a result.",
        "Reword it, or pass new queries as --confirm FILE.",
    ),
    "neighbours_unguarded": (
        "No query is known to belong to a neighbour, so nothing checks that a winner leaves theirs alone.",
        "Give the neighbours trigger sets, or add near misses with `expected_skill`.",
    ),
}


def optimize(settings: OptimizeSettings, monitor: Monitor) -> OptimizeResult:
    """Where the writer gives nothing to try, what was measured is stored, and is in the `MeasureError`."""
    started = time.monotonic()
    skill = load_skill(settings.skill)
    with Runner("optimize", settings, Workspace.beside(skill.folder, settings.workspace), monitor) as runner:
        job = _Job(settings, runner, set_up(settings, runner, skill))
        try:
            job.measure_original()
            stopped = job.gather_candidates()
            outcome = job.conclude()
        except TooManyUnknown as error:
            raise MeasureError(f"{error.message[:-1]} ({job.probe.usual_failure}).", error.next_step) from error
        result = runner.workspace.store(job.result(outcome, time.monotonic() - started))
        if stopped:
            raise MeasureError(stopped.message, stopped.next_step, result=result)
        if settings.apply:
            result = apply_if_measured(result, result.verdict, runner.workspace, monitor)
        return job.offer_fresh_queries(result)


class _Job:
    def __init__(self, settings: OptimizeSettings, runner: Runner, setup: Preparation) -> None:
        self.settings, self.runner, self.setup = settings, runner, setup
        self.usage = Usage(runner.workspace, runner.monitor)
        self.notices = list(setup.notices)
        self.guards: list[Query] = []
        self.worn = False
        skill, split = setup.skill, setup.split
        self.probe = probe = Probe(runner, setup.stage, skill.name, setup.rules)
        sides = probe.cases(split.train), probe.cases(split.held_out)
        self.search = Search(skill.description, *sides, list(probe.clients), probe.measure, setup.rules, len)
        limits = settings.max_chars, settings.shorten, partial(why_unshown, runner, setup)
        self.field = Field(self.search, probe, skill, split, setup.fresh, *limits)

    def measure_original(self) -> None:
        self.usage.keep_sides(self.setup.split, self.settings.holdout, self.settings.seed)
        self.search.start()

    def gather_candidates(self) -> MeasureError | None:
        """Enter the user's texts, then the writer's. The error is the writer's, where it left nothing to try."""
        self.field.enter(self.setup.own, "user")
        try:
            if self.setup.writer:
                self._ask_writer(self.setup.writer)
        except NothingNew as end:
            self.notices += [] if self.field.entries else [Notice(code="no_candidates", message=str(end))]
        except UnusableReply as error:
            self.notices.append(Notice(code="writer_unusable", message=error.message, next_step=error.next_step))
            return None if self.search.candidates else error
        except WriterFailed as error:
            if self.search.candidates:  # To select now would wear the held-out queries on half a field.
                raise
            self.notices.append(Notice(code="writer_unusable", message=error.message, next_step=error.next_step))
            return error
        return None

    def conclude(self) -> Outcome[str]:
        setup, candidates = self.setup, self.search.candidates
        texts = Texts(setup.skill.description, candidates, by_user=bool(setup.own))
        if wear := self.usage.wear(setup.judges, texts):
            self.worn = True
            self.notices.append(wear_notice(wear, len(setup.judges), fresh=bool(setup.fresh)))
        judges = [query.text for query in setup.judges]
        if any(copies_a_query(text, setup.skill.description, judges) for text in setup.own if text in candidates):
            self.worn = True
            self._note("copies_held_out")
        served = served_by_neighbours(self.probe, setup.skill, setup.neighbours, setup.queries)
        # A --confirm query must take no part in selection.
        claimed = [query for query in dict.fromkeys((*setup.claimed, *served)) if query not in setup.fresh]
        self.guards = most_at_risk(claimed, setup.skill.name, candidates)
        if setup.neighbours and candidates and not self.guards:
            self._note("neighbours_unguarded")
        guards, confirm = self.probe.cases(self.guards), self.probe.cases(setup.fresh)
        outcome = self.search.conclude(guards=guards, confirm=confirm, worn=self.worn, offline=setup.offline)
        self.notices += cuts_of_winner(self.runner, setup, outcome.winner)
        fresh = setup.fresh if outcome.finalist else ()
        selected_on = setup.split.held_out + fresh if candidates and not setup.offline else ()
        self.usage.record(texts, setup.queries + fresh, selected_on)
        return outcome

    def result(self, outcome: Outcome[str], seconds: float) -> OptimizeResult:
        setup, settings, skill = self.setup, self.settings, self.setup.skill
        edit = Edit(path=skill.file, part="description", before=skill.description, after=outcome.winner)
        train, held_out = (tuple(query.text for query in side) for side in (setup.split.train, setup.split.held_out))
        return OptimizeResult(
            skill=skill.summary(),
            verdict=outcome.verdict,
            original=skill.description,
            description=outcome.winner,
            gain=outcome.gain,
            more_queries=outcome.more_queries,
            worn=self.worn,
            split=SplitTexts(train=train, held_out=held_out),
            candidates=candidate_rows(outcome, self.field.entries, self.probe, setup.queries),
            results=comparisons(outcome, self.runner, self.probe, setup),
            diagnosis=diagnosis(self.probe, setup, self.search.candidates),
            notices=tuple(self.notices),
            edits=() if outcome.verdict == "kept" else (edit,),
            writer=self.runner.info(setup.writer) if setup.writer else None,
            sources=setup.sources,
            neighbours={other.name: other.hash for other in setup.neighbours},
            guards=len(self.guards),
            fixtures_hash=setup.stage.fixtures_hash,
            goal=setup.rules.goal,
            max_chars=settings.max_chars,
            schedule=setup.rules.schedule,
            runs=setup.rules.runs,
            threshold=settings.threshold,
            window=settings.window,
            holdout=settings.holdout,
            seed=settings.seed,
            spend=self.runner.spend,
            seconds=round(seconds, 1),
        )

    def offer_fresh_queries(self, result: OptimizeResult) -> OptimizeResult:
        """The draft is not in the plan, so `--yes` does not cover it. The result is safe before the user is asked."""
        setup, writer = self.setup, self.setup.writer
        if not (result.worn and result.verdict == "likely" and not result.applied and writer and writer.info.paid):
            return result
        question = f"A candidate leads, but worn queries cannot confirm it. Have {writer.info.label} draft fresh ones?"
        if self.settings.yes or not self.runner.monitor.ask(question):
            return result
        try:
            known = setup.queries + setup.fresh
            file = draft_confirmation(setup.skill, known, writer, self.runner, neighbours=setup.neighbours)
        except Error as error:
            error.result = result
            raise
        drafted = result.model_copy(update={"drafted": file, "spend": self.runner.spend})
        return self.runner.workspace.store(drafted, result.run_dir)

    def _ask_writer(self, client: Client) -> None:
        setup, settings = self.setup, self.settings
        writer, left = open_writer(client, self.runner, settings.seed), setup.proposals
        if setup.rules.goal != "better":
            count = min(left, FINALISTS)
            left -= count
            train, limit = setup.split.train, settings.max_chars
            found = shorter_versions(setup.skill, train, limit, writer, count=count, seed=settings.seed)
            self.field.enter([each.description for each in found], "shortened")
            if not found:
                self._note("nothing_to_cut")
        elif self.search.train_is_solved:
            self._note("train_solved")
        cuts = [len(seen.shown) for seen in setup.listings if seen and seen.status == "truncated"]
        self.field.ask(writer, left, setup.neighbours, min(cuts, default=None), self.runner.monitor)

    def _note(self, code: str) -> None:
        self.notices.append(Notice(code=code, message=_NOTICES[code][0], next_step=_NOTICES[code][1]))
