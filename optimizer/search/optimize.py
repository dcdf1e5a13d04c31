"""The `optimize` job: search for a better description, and say how sure the result is."""

import time
from functools import partial

from optimizer.base.documents import Notice
from optimizer.base.errors import Error, MeasureError
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import Client
from optimizer.drafting.offer import draft_confirmation
from optimizer.queries.model import Query
from optimizer.search import summary
from optimizer.search.applying import apply_if_measured
from optimizer.search.core import Search
from optimizer.search.field import Field
from optimizer.search.guards import most_at_risk, served_by_neighbours
from optimizer.search.ledger import TooManyUnknown
from optimizer.search.outcome import Outcome
from optimizer.search.preparation import Setup, set_up
from optimizer.search.probe import Probe
from optimizer.search.refusal import copies_a_query
from optimizer.search.results import OptimizeResult, SplitTexts
from optimizer.search.settings import OptimizeSettings
from optimizer.search.showing import cuts_of_winner, why_unshown
from optimizer.search.usage import Texts, Usage
from optimizer.skills.edits import Edit
from optimizer.skills.load import load_skill
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.writer.protocol import NothingNew, UnusableReply
from optimizer.writer.registry import open_writer
from optimizer.writer.shorten import FINALISTS, shorter_versions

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
    def __init__(self, settings: OptimizeSettings, runner: Runner, setup: Setup) -> None:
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
            self.notices.append(summary.wear_notice(wear, len(setup.judges), fresh=bool(setup.fresh)))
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
            candidates=summary.candidates(outcome, self.field.entries, self.probe, setup.queries),
            results=summary.comparisons(outcome, self.runner, self.probe, setup),
            diagnosis=summary.diagnosis(self.probe, setup, self.search.candidates),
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
