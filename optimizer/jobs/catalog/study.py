"""The part of `catalog` that needs a client: the plan, the listings, routing, and then `--add`, `--fix` or `--fit`."""

from collections.abc import Mapping, Sequence
from typing import Any

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.clients.protocol import AgentCli
from optimizer.jobs.catalog.budget import Gauge, NothingShown, is_offered, stated_budget
from optimizer.jobs.catalog.collisions import Pair, with_accepted, with_merges, with_routing
from optimizer.jobs.catalog.fit import Fitter, fit_verdict, measured
from optimizer.jobs.catalog.fix import Fixer, most_fix_trials
from optimizer.jobs.catalog.inventory import Inventory
from optimizer.jobs.catalog.results import Budget, Collision, Fit, Fix, Newcomer, Routing
from optimizer.jobs.catalog.router import Router
from optimizer.jobs.catalog.routes import Claim, Route
from optimizer.jobs.catalog.routing import compare
from optimizer.jobs.catalog.scope import choose_scope
from optimizer.jobs.settings import CatalogSettings
from optimizer.search.ledger import TooManyUnknown
from optimizer.skills.model import Edit
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.trials.setup import Setup
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.pairs import MOST_PAIR_CALLS
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.query_drafts import draft_boundary_queries, draft_calls

_BOUNDARY_QUERIES = 10

Findings = dict[str, Any]
"""Fields of the result."""


class Study:
    def __init__(
        self, settings: CatalogSettings, runner: Runner, inventory: Inventory, collisions: Sequence[Collision]
    ) -> None:
        self.settings, self.runner, self.inventory = settings, runner, inventory
        self.collisions = list(collisions)
        self.notices: list[Notice] = []
        self.errors: list[MeasureError] = []
        self.drafted: list[Claim] = []
        self.unmended: list[Pair] = []
        self.scope = choose_scope(settings, inventory, collisions)
        self.skills = {skill.name: skill for skill in inventory.installed}
        self.writer = runner.writer_client(settings.writer)
        self.gauges = [Gauge(client, runner.monitor) for client in runner.clients if isinstance(client, AgentCli)]
        self.stage = Setup(inventory.installed, settings.fixtures, withheld=settings.queries)

    def run(self) -> Findings:
        """Nothing is spent or written before the plan is agreed."""
        settings = self.settings
        if settings.fit and not settings.budget and not self.gauges:
            raise InputError(
                f"--fit needs a listing budget, and {self.runner.clients[0].info.label} has none to read.",
                "Pass --budget CHARS, or name an agent CLI with --client.",
            )
        lacking = self._agree()
        budgets = self._budgets()
        fit = self._shorten(budgets) if settings.fit else None
        more_asked = settings.pairs or settings.queries or settings.alone or settings.add or settings.fail_on_collision
        if fit and fit.status != "fits" and not more_asked:  # There is no change to measure.
            return {"budgets": tuple(budgets), **self._judge(fit, ())}
        undrafted = self._draft(lacking)
        routes, in_scope, notices = self.scope.routes(self.drafted)
        self.notices += [*notices, *_query_notices(in_scope)]
        self.errors += [] if in_scope else undrafted
        router = Router(self.runner, settings, self.scope.names, in_scope, self.errors)
        routing = router.route(self.stage, "Routing")
        if settings.alone and not self.errors:
            routing = router.with_alone(self.stage, routing)
        self.collisions = with_accepted(with_routing(self.collisions, routing, self.inventory), settings.accept)
        findings: Findings = {"routing": routing, "budgets": tuple(budgets)}
        if settings.add:
            findings["newcomer"] = self._newcomer(router, routing, budgets)
        if settings.fix and not self.errors:
            findings |= self._fix(Fixer(router, self.stage, routes, self.writer), routing, budgets)
        if fit:
            findings |= self._judge(measured(fit, router, self.stage, routing), in_scope)
        return findings

    def _agree(self) -> list[Pair]:
        """Show the plan. Returns the pairs to draft queries for."""
        settings = self.settings
        routes, in_scope, _ = self.scope.routes()
        served = {name for route in routes for name in route.wanted}
        lacking = [pair for pair in self.scope.pairs if not served.issuperset(pair)] if self.writer.info.paid else []
        queries = len(in_scope) + _BOUNDARY_QUERIES * len(lacking)
        self.runner.monitor.note(f"Skills to install: {len(self.skills):,}. Queries to run: {len(in_scope):,}.")
        passes = 1 + settings.alone + bool(settings.add) + settings.fit
        trials, calls = queries * settings.runs * passes, len(lacking) * draft_calls(_BOUNDARY_QUERIES)
        if settings.fix and queries:
            trials += most_fix_trials(settings, queries, len(routes) - len(in_scope), self.writer)
            calls += (settings.iterations - 1) * MOST_PAIR_CALLS
        self.runner.approve(trials, self.writer, calls + len(self.skills) * MAX_TRIES * settings.fit)
        return lacking

    def _budgets(self) -> list[Budget]:
        """What each client shows. Each control then asks for a skill that its client really lists."""
        skills = self.stage.skills
        budgets = [stated_budget(skills, self.settings.budget)] if self.settings.budget else []
        unlisted: dict[str, Mapping[str, str]] = {}
        for gauge in list(self.gauges):
            try:
                budgets.append(budget := gauge.budget(skills))
                unlisted[gauge.client.info.label] = {cut.skill: cut.status for cut in (*budget.cut, *budget.hidden)}
            except MeasureError as error:
                if isinstance(error, NothingShown) or (self.settings.fit and not self.settings.budget):
                    raise
                self.gauges.remove(gauge)
                message = f"Could not check the listing, so only the control guards this run. {error.message}"
                self.notices.append(Notice(code="listing_unchecked", message=message))
        for client in self.runner.clients if skills else ():
            status = unlisted.get(client.info.label, {})
            best = min(skills, key=lambda s: (status.get(s.name) == "absent", not is_offered(s), s.name in status))
            self.runner.lane(client).control_subject = (self.stage, best.name)
        return budgets

    def _draft(self, pairs: Sequence[Pair]) -> list[MeasureError]:
        """Returns the writer's failures. They end no run, as the queries that exist can still be measured."""
        failures: list[MeasureError] = []
        for first, second in pairs:
            try:
                queries = draft_boundary_queries(
                    self.skills[first], self.skills[second], _BOUNDARY_QUERIES, self.writer, self.runner
                )
            except (UnusableReply, WriterFailed) as error:
                failures.append(error)
                message = f"No queries were drafted for {first} and {second}. {error.message}"
                self.notices.append(Notice(code="writer_unusable", message=message, next_step=error.next_step))
                if isinstance(error, WriterFailed):
                    break
            else:
                self.drafted += [(None, query) for query in queries]
        return failures

    def _newcomer(self, router: Router, after: Sequence[Routing], budgets: Sequence[Budget]) -> Newcomer:
        newcomer, replaced = self.inventory.newcomer, self.inventory.replaced
        assert newcomer
        stage = Setup(self.inventory.before_newcomer, self.stage.fixtures, self.stage.withheld)
        before = () if self.errors else router.route(stage, f"Routing without {newcomer.name}")
        crowded: set[str] = set()
        gauges = iter(self.gauges)
        for budget in budgets:
            gauge = next(gauges) if budget.client else None
            if budget.cut:
                earlier = gauge.cuts(stage.skills) if gauge else stated_budget(stage.skills, budget.available or 0).cut
                crowded |= {cut.skill for cut in budget.cut} - {cut.skill for cut in earlier} - {newcomer.name}
        skip = None if replaced else newcomer.name
        return Newcomer(
            name=newcomer.name,
            path=newcomer.folder,
            replaces=replaced.folder if replaced else None,
            comparisons=tuple(compare(old, new, skip=skip) for old, new in zip(before, after, strict=False)),
            crowded_out=tuple(sorted(crowded)),
        )

    def _fix(self, fixer: Fixer, routing: Sequence[Routing], budgets: Sequence[Budget]) -> Findings:
        crossed = [each.skills for each in self.collisions if each.is_open and each.status != "suspected"]
        cuts = (cut for budget in budgets if budget.client for cut in (*budget.cut, *budget.hidden))
        unseen = {cut.skill for cut in cuts if cut.status != "truncated"}
        if blind := [" and ".join(pair) for pair in crossed if not unseen.isdisjoint(pair)]:
            message = "Some colliding skills are listed with no description, so no rewording can help them."
            self.notices.append(notice("not_shown", message, "Run --fit first.", blind))
        pairs = [pair for pair in crossed if unseen.isdisjoint(pair)][: self.settings.iterations - 1]
        if not pairs:
            return {"fix": Fix(pairs=()), "verdict": "kept"}
        try:
            fix, verdict, descriptions = fixer.fix(pairs, routing)
        except TooManyUnknown as error:
            self.errors.append(error)
            return {}
        self.notices += fixer.notices
        self.unmended = fixer.unmended
        return {"fix": fix, "verdict": verdict, "edits": self._edits(descriptions)}

    def _shorten(self, budgets: Sequence[Budget]) -> Fit:
        fitter = Fitter(self.runner, self.settings, self.stage, self.gauges, self.writer, self.notices)
        return fitter.fit(budgets, with_merges(self.collisions, self.inventory, ()))

    def _judge(self, fit: Fit, routes: Sequence[Route]) -> Findings:
        verdict = fit_verdict(fit, routes)
        descriptions = {} if verdict == "kept" else {each.skill: each.after for each in fit.shortened}
        return {"fit": fit, "verdict": verdict, "edits": self._edits(descriptions)}

    def _edits(self, descriptions: Mapping[str, str]) -> tuple[Edit, ...]:
        return tuple(
            Edit(path=self.skills[name].file, part="description", before=self.skills[name].description, after=text)
            for name, text in descriptions.items()
        )


def _query_notices(routes: Sequence[Route]) -> list[Notice]:
    if not routes:
        next_step = "Add trigger sets, pass --queries FILE, or have a model client draft some with --pairs N."
        return [notice("no_queries", "There is no query to run, so routing was not measured.", next_step)]
    if unreviewed := sum(route.query.unreviewed for route in routes):
        message = f"{unreviewed} of {len(routes)} queries are model-labelled drafts, and unreviewed."
        return [notice("unreviewed_queries", message, "Check their labels before you trust the figures.")]
    return []
