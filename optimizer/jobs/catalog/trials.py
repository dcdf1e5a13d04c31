"""The part of `catalog` that needs a client: the listings, routing, and then `--add`, `--fix` or `--fit`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from optimizer.base.documents import Notice, Partial, notice
from optimizer.base.errors import Error, InputError, LimitReached, MeasureError
from optimizer.base.monitor import Monitor, Plan
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import AgentCli, Client
from optimizer.jobs.catalog.budget import Gauge, NothingShown, is_offered, stated_budget
from optimizer.jobs.catalog.collisions import SkillPair, names_in, with_merges, with_routing, worst_crossed
from optimizer.jobs.catalog.fit import Fitter, judge_fit
from optimizer.jobs.catalog.fix import Fixer, count_fix_trials, drafts_of_fix
from optimizer.jobs.catalog.inventory import Inventory
from optimizer.jobs.catalog.pairs import worst_pairs
from optimizer.jobs.catalog.queries import Claim, Route, choose_scope
from optimizer.jobs.catalog.results import Collision, Fit, Fix, ListingBudget, Newcomer, with_accepted
from optimizer.jobs.catalog.routing import FIT_ROUND, Router, Routings
from optimizer.jobs.settings import CatalogSettings
from optimizer.jobs.setups import SetupUsed
from optimizer.search.drafted import rounds_workload
from optimizer.skills.model import Edit
from optimizer.trials.matching import with_matching_files
from optimizer.trials.measurements import TooManyUnknown, fewest_to_decide
from optimizer.trials.plan import Workload
from optimizer.trials.runner import Runner, WriterFailed
from optimizer.trials.triggers import trigger_workload
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.pairs import MOST_PAIR_CALLS
from optimizer.writer.protocol import UnusableReply
from optimizer.writer.query_drafts import Drafter, draft_workload
from optimizer.writer.scope import MOST_SCOPE_CALLS

_BOUNDARY_QUERIES = 10

ResultFields = dict[str, Any]
"""Some fields of a `CatalogResult`."""


class CatalogTrials:
    """Making one and asking for its `plan` spends nothing. Call `run` inside `with runner`."""

    def __init__(
        self,
        settings: CatalogSettings,
        inventory: Inventory,
        collisions: Sequence[Collision],
        named: Sequence[SkillPair],
        workspace: Workspace,
        monitor: Monitor,
    ) -> None:
        self.settings, self.inventory = settings, inventory
        self.collisions = list(collisions)
        self.notices: list[Notice] = []
        self.drafted: list[Claim] = []
        self.unmended: list[SkillPair] = []
        self.stop: Error | None = None
        """The limit or outage that ended the run early. The same command goes on from there."""
        self.scope = choose_scope(settings, inventory, named or worst_pairs(settings, inventory, collisions, workspace))
        subject = [skill.listing_hash for skill in inventory.installed], [q.key for _, q in self.scope.claims]
        decides = settings.fix or settings.fit
        self.runner = runner = Runner("catalog", settings, workspace, monitor, subject=subject, decides=decides)
        self.router = Router(runner, settings, self.scope.names)
        self.writer = runner.writer_client(settings.writer)
        setup, left_out = inventory.assembly.set_up((*inventory.label_files, *runner.withheld))
        self.own = inventory.own(setup.skills)
        self.setup, matched = with_matching_files(setup, self.own)
        self.notices += [*left_out, *matched]
        around = replace(self.setup, skills=tuple(self.setup.by_name[name] for name in sorted(inventory.outsiders)))
        self.gauges = [Gauge(client, around, monitor) for client in runner.clients if isinstance(client, AgentCli)]
        if settings.fit and not settings.budget and not self.gauges:
            raise InputError(
                f"--fit needs a listing budget, and {runner.clients[0].info.label} has none to read.",
                "Pass --budget CHARS, or name an agent CLI with --client.",
            )
        self.without_newcomer = replace(self.setup, skills=inventory.before_newcomer)
        self.routes, self.in_scope, _ = self.scope.routes()
        served = {name for route in self.routes for name in route.wanted}
        self.to_draft = [
            pair for pair in self.scope.pairs if self.writer.info.has_model and not served.issuperset(pair)
        ]
        monitor.note(f"Skills to install: {len(inventory.installed):,}. Queries to run: {len(self.in_scope):,}.")

    def plan(self) -> Plan:
        return self.runner.plan([*map(self._trial_workload, self.runner.clients), self._writer_workload()])

    def run(self) -> ResultFields:
        """Measure all that was asked for, or as much as a `stop` allows. Other failures are in `router.errors`."""
        runner, fields = self.runner, ResultFields(setup=SetupUsed.of(self.settings, self.setup))
        try:
            self._measure(fields)
        except (LimitReached, MeasureError) as error:  # The writer and the search raise what routing keeps.
            if not isinstance(error, LimitReached) and error not in runner.stops.values():
                raise
            self.stop = error
        self.stop = self.stop or next(iter(runner.stops.values()), None)
        return self._as_partial(fields, self.stop) if self.stop else fields

    def _as_partial(self, fields: ResultFields, stop: Error) -> ResultFields:
        """Keep the routing. A change that was not measured in full gets no verdict, and cannot be applied."""
        finished, unfinished = self.router.finished, self.router.unfinished
        if not finished + unfinished:
            unfinished = len(self.in_scope) * len(self.runner.clients)
        asked = [f"--{name}" for name in ("alone", "add", "fix", "fit") if getattr(self.settings, name)]
        if asked:
            self.notices.append(
                notice("not_finished", f"The run stopped before it had finished {' and '.join(asked)}.")
            )
        partial = Partial(cause=stop.message, exit_code=stop.exit_code, finished=finished, unfinished=unfinished)
        kept = {name: value for name, value in fields.items() if name not in ("fix", "fit", "verdict", "edits")}
        return kept | {"partial": partial}

    def _measure(self, fields: ResultFields) -> None:
        """Each step adds to `fields`, so that a stop loses nothing of the steps before it."""
        settings, router = self.settings, self.router
        budgets = self._budgets()
        fields["budgets"] = tuple(budgets)
        fit = self._shorten(budgets) if settings.fit else None
        more_asked = settings.asks_for_routing or settings.fail_on_collision
        if fit and fit.status != "fits" and not more_asked:  # There is no change to measure.
            fields |= self._judge(fit)
            return
        self._gather_routes()
        if fit and fit.status == "fits":
            routing, fit = self._route_shortened(fit)
        else:
            routing = router.route(self.setup, self.in_scope, "Routing")
        if settings.alone and not router.errors:
            routing = router.with_alone(self.setup, self.in_scope, routing)
        marked = with_routing(self.collisions, routing, self.inventory, may_clear=not router.unfinished)
        self.collisions = [
            each
            for each in with_accepted(marked, settings.accept)
            if not settings.pair or each.skills in self.scope.pairs
        ]
        fields["routing"] = routing
        if settings.add:
            fields["newcomer"] = self._newcomer(routing, budgets)
        if settings.fix and not router.errors:
            fields |= self._fix(routing, budgets)
        if fit:
            fields |= self._judge(fit)

    def _trial_workload(self, client: Client) -> Workload:
        settings, drafts = self.settings, _BOUNDARY_QUERIES * len(self.to_draft)
        routed, total = len(self.in_scope) + drafts, len(self.routes) + drafts
        questions = [route.question(self.scope.names) for route in self.in_scope]
        passes = [(self.setup, FIT_ROUND if settings.fit else ""), *[(self.without_newcomer, "")] * bool(settings.add)]
        loads = [trigger_workload(settings, client, each, questions, settings.schedule, name) for each, name in passes]
        # Under --fit, the shortened skills' own queries are routed twice, even those that --pairs leaves out.
        per_pass, other_passes = total if settings.fit else routed, settings.alone + settings.fit
        queries = per_pass * (len(passes) + other_passes)
        repeats = settings.runs if settings.schedule == "full" else fewest_to_decide(settings.runs, settings.threshold)
        likely, most = queries * repeats, queries * settings.runs
        if settings.fix and routed:
            members = names_in(self.scope.pairs)
            colliding = sum(route.concerns(members) for route in self.routes) + drafts
            fix = count_fix_trials(self.router, self.writer, colliding, routed, total)
            likely, most = likely + fix.likely, most + fix.most
        known = [trial for each in loads for trial in each.known]
        return Workload(client, "trigger", likely, most, known, replays=True)

    def _writer_workload(self) -> Workload:
        settings, draft = self.settings, draft_workload(self.writer, _BOUNDARY_QUERIES)
        rewrites = settings.iterations - 1 if settings.fix and (self.in_scope or self.to_draft) else 0
        rewordings = len(self.own) if settings.fit else 0
        likely = len(self.to_draft) * draft.likely + rewrites + rewordings
        most = len(self.to_draft) * draft.most + rewrites * MOST_PAIR_CALLS + rewordings * MAX_TRIES
        if rewrites:
            rounds, changed = rounds_workload(self.writer, drafts_of_fix(self.router, self.writer)), 2 * rewrites
            likely, most = likely + rounds.likely + 2, most + rounds.most + changed * MOST_SCOPE_CALLS
        return replace(draft, likely=likely, most=most, replays=True)

    def _budgets(self) -> list[ListingBudget]:
        """What each client shows. Each control then asks for a skill that its client really lists."""
        skills = self.own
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
            self.runner.supervisor(client).control_subject = (self.setup, best.name)
        return budgets

    def _gather_routes(self) -> None:
        """Draft the queries that are lacking. A writer that fails ends no run, if there are other queries to route."""
        failures = list(self._draft())
        self.routes, self.in_scope, notices = self.scope.routes(self.drafted)
        self.notices += [*notices, *_query_notices(self.in_scope)]
        if not self.in_scope:
            self.router.errors += failures

    def _draft(self) -> Iterator[MeasureError]:
        for pair in self.to_draft:
            first, second = (self.setup.by_name[name] for name in pair)
            drafter = Drafter(first, self.writer, self.runner, self.setup, self.settings.language)
            try:
                queries = drafter.for_boundary(second, _BOUNDARY_QUERIES).queries
            except (UnusableReply, WriterFailed) as error:
                yield error
                message = f"No queries were drafted for {first.name} and {second.name}. {error.message}"
                self.notices.append(Notice(code="writer_unusable", message=message, next_step=error.next_step))
                if isinstance(error, WriterFailed):
                    return
            else:
                self.drafted += [(None, query) for query in queries]

    def _newcomer(self, after: Routings, budgets: Sequence[ListingBudget]) -> Newcomer:
        newcomer, replaced, setup = self.inventory.newcomer, self.inventory.replaced, self.without_newcomer
        assert newcomer
        router, phase = self.router, f"Routing without {newcomer.name}"
        before = () if router.errors else router.route(setup, self.in_scope, phase)
        crowded: set[str] = set()
        gauges = iter(self.gauges)
        for budget in budgets:
            gauge = next(gauges) if budget.client else None
            if budget.cut:
                own = self.inventory.own(setup.skills)
                earlier = gauge.cuts(own) if gauge else stated_budget(own, budget.available or 0).cut
                crowded |= {cut.skill for cut in budget.cut} - {cut.skill for cut in earlier} - {newcomer.name}
        # The newcomer's own queries could not have been routed rightly without it.
        compared = [route for route in self.in_scope if replaced or not route.labels.get(newcomer.name)]
        return Newcomer(
            name=newcomer.name,
            path=newcomer.folder,
            replaces=replaced.folder if replaced else None,
            comparisons=router.changes(before, after, compared),
            crowded_out=tuple(sorted(crowded)),
        )

    def _fix(self, routing: Routings, budgets: Sequence[ListingBudget]) -> ResultFields:
        still_open = {each.skills for each in self.collisions if each.is_open}
        crossed = [pair for pair in worst_crossed(routing, self.scope.names) if pair in still_open]
        cuts = (cut for budget in budgets if budget.client for cut in (*budget.cut, *budget.hidden))
        unseen = {cut.skill for cut in cuts if cut.status != "truncated"}
        if blind := [" and ".join(pair) for pair in crossed if not unseen.isdisjoint(pair)]:
            message = "Some colliding skills are listed with no description, so no rewording can help them."
            self.notices.append(notice("not_shown", message, "Run --fit first.", blind))
        outsiders = self.inventory.outsiders
        if apart := [" and ".join(pair) for pair in crossed if not outsiders.isdisjoint(pair)]:
            message = "Some collisions are with a skill outside the catalog's folders, which --fix does not rewrite."
            self.notices.append(notice("not_rewritten", message, "Name its folder too, or optimize your own.", apart))
        pairs = [pair for pair in crossed if (unseen | outsiders).isdisjoint(pair)][: self.settings.iterations - 1]
        if not pairs:
            return {"fix": Fix(pairs=()), "verdict": "kept"}
        fixer = Fixer(self.router, self.setup, self.routes, self.in_scope, self.writer, self.notices, self.unmended)
        try:
            fix, verdict, descriptions = fixer.fix(pairs)
        except TooManyUnknown as error:
            self.router.errors.append(error)
            return {}
        self.drafted += [(None, query) for query in fixer.drafted_failures]
        return {"fix": fix, "verdict": verdict, "edits": self._edits(descriptions)}

    def _shorten(self, budgets: Sequence[ListingBudget]) -> Fit:
        fitter = Fitter(self.runner, self.settings, self.own, self.gauges, self.writer, self.notices)
        return fitter.fit(budgets, with_merges(self.collisions, self.inventory, ()))

    def _route_shortened(self, fit: Fit) -> tuple[Routings, Fit]:
        """The routing of the present descriptions, and the fit with the changes that its shorter ones make."""
        shorter = {each.skill: each.after for each in fit.shortened}
        asked = {route.query.key for route in self.in_scope}
        self.in_scope = [route for route in self.routes if route.query.key in asked or route.concerns(shorter)]
        before, after = self.router.route_both(self.setup, self.setup.with_descriptions(shorter), self.in_scope)
        return before, fit.model_copy(update={"comparisons": self.router.changes(before, after, self.in_scope)})

    def _judge(self, fit: Fit) -> ResultFields:
        verdict, reasons = judge_fit(fit, self.router, self.in_scope)
        self.notices += reasons
        descriptions = {} if verdict == "kept" else {each.skill: each.after for each in fit.shortened}
        return {"fit": fit, "verdict": verdict, "edits": self._edits(descriptions)}

    def _edits(self, descriptions: Mapping[str, str]) -> tuple[Edit, ...]:
        skills = self.setup.by_name
        return tuple(
            Edit(path=skills[name].file, part="description", before=skills[name].description, after=text)
            for name, text in descriptions.items()
        )


def _query_notices(routes: Sequence[Route]) -> list[Notice]:
    if not routes:
        next_step = "Add trigger sets, pass --queries PATH, or have a model client draft some with --pairs N."
        return [notice("no_queries", "There is no query to run, so routing was not measured.", next_step)]
    if unreviewed := sum(route.query.unreviewed for route in routes):
        message = f"{unreviewed} of {len(routes)} queries are model-labelled drafts, and unreviewed."
        return [notice("unreviewed_queries", message, "Check their labels before you trust the figures.")]
    return []
