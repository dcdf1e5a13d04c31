"""The steps of `check`: lint the skills, measure what has changed, and compare each skill with its baseline."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

from optimizer.base.documents import Notice, Partial, notice
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.monitor import Monitor, Plan, PreparedJob
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import Client
from optimizer.jobs.catalog.workspace import workspace_for
from optimizer.jobs.check.at_risk import TreeBaselines
from optimizer.jobs.check.baseline import (
    LISTING_INPUTS,
    Baseline,
    BaselineInputs,
    ClientBaseline,
    read_baseline,
    update_baseline,
)
from optimizer.jobs.check.first_round import measure_first_round, planned_workloads
from optimizer.jobs.check.gate import BaselineGate, GateTarget
from optimizer.jobs.check.queries import TreeQueries
from optimizer.jobs.check.results import (
    CheckResult,
    CheckStatus,
    ClientCheck,
    Coverage,
    DifferenceKind,
    NewCollision,
    SkillCheck,
    require_measured,
    worst,
)
from optimizer.jobs.check.shared_trials import SharedTrials
from optimizer.jobs.check.tree import SkillTree, read_tree
from optimizer.jobs.check.trigger_gate import TriggerGate
from optimizer.jobs.settings import CheckSettings
from optimizer.jobs.setups import method_fields
from optimizer.queries.load import NoTriggerSet
from optimizer.skills.model import Skill
from optimizer.trials.assembly import Assembly
from optimizer.trials.choice import client_names
from optimizer.trials.matching import stays_hidden, with_matching_files
from optimizer.trials.preflight import input_notices
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.trials.window import Window

if TYPE_CHECKING:
    from optimizer.jobs.check.output_gate import OutputGate

_ADD_QUERIES = (
    "Put a trigger set in each skill's evals/, name a central folder with --queries or in the settings file, "
    "or draft a set with `optimize-description queries SKILL --draft 20`."
)
_QUERIES_ARE_GONE = (
    "Its baseline has queries, so restore them, or pass the --queries that it was made with. "
    "To stop guarding this skill, delete its baseline."
)


def prepare(settings: CheckSettings, monitor: Monitor) -> PreparedJob:
    job = _CheckJob(settings, monitor)
    return PreparedJob(job.run, job.plan())


class _CheckJob:
    def __init__(self, settings: CheckSettings, monitor: Monitor) -> None:
        self.started = time.monotonic()
        self.settings = settings
        self.tree = tree = read_tree(settings)
        workspace = _workspace(settings, tree)
        self.runner = Runner("check", settings, workspace, monitor, subject=tree.listings, max_age=settings.max_age)
        self.queries = TreeQueries(list(tree.skills.values()), settings)
        withheld = tuple(path.resolve() for path in (*self.queries.central.label_files, *self.runner.withheld))
        self.setup, self.notices = tree.assembly.set_up(withheld, self.runner.snapshot)
        _ = self.setup.fixtures_hash  # A fault in the fixtures is raised here, not for each skill.
        self.trials = SharedTrials(self.runner, settings)
        self._tree_baselines: dict[str, TreeBaselines] = {}
        self.skills = [_SkillChecker(self, folder) for folder in tree.chosen]
        self.gates = [gate for skill in self.skills for gate in skill.gates]
        self.trigger_gates = [gate for gate in self.gates if isinstance(gate, TriggerGate)]
        self.output_gates = cast("list[OutputGate]", [gate for gate in self.gates if gate.part == "outputs"])
        self.has_no_queries = not (self.gates or tree.had_baselines or self.queries.exist())

    def plan(self) -> Plan:
        used = {gate.target.client.info.label for gate in self.gates if gate.pending}
        used |= {gate.target.client.info.label for gate in self.trigger_gates if gate.spot_checks}
        paying = [gate for gate in self.trigger_gates if gate.target.client.info.has_model]
        workloads = planned_workloads(paying, self.trials, used)
        for gate in self.output_gates:
            workloads += gate.workloads(client_is_used=gate.target.client.info.label in used)
        return self.runner.plan(workloads)

    def run(self) -> CheckResult:
        """Check each skill, and store the result. A stop, or a skill that could not be measured, is raised with it."""
        with self.runner:
            measure_first_round(self.trigger_gates, self.trials)
            # The skills with changed cases go first. Their runs show which model answers, which may outdate the others.
            in_order = sorted(self.skills, key=lambda skill: not any(gate.pending for gate in skill.gates))
            checked = {skill: skill.run() for skill in in_order}
            checks = [checked[skill] for skill in self.skills]
            result = self.runner.workspace.store(self._result(checks))
            self.runner.raise_stop(result)
            require_measured(result)
            if self.settings.update_baseline and checks and not self.gates and not self.tree.shard:
                message = "No skill has anything to measure, so no baseline was written."
                raise InputError(message, _ADD_QUERIES, result=result)
            return result

    def setup_for(self, skill: Skill) -> tuple[Setup, list[Notice]]:
        """The common set-up, unless another skill has this one's name there. Then this one takes the name."""
        setup, settings = self.setup, self.settings
        if setup.by_name[skill.name] is not skill:
            others = [other for other in self.tree.skills.values() if other is not skill]
            assembly = Assembly([skill, *others], settings, client_names(settings))
            setup, _ = assembly.set_up(setup.withheld, setup.snapshot)
        return with_matching_files(setup, [skill])

    @cached_property
    def without_siblings(self) -> Setup:
        settings = self.settings.model_copy(update={"siblings": False})
        assembly = Assembly(list(self.tree.skills.values()), settings, client_names(settings))
        return assembly.set_up(self.setup.withheld, self.setup.snapshot)[0]

    def tree_baselines(self, client: Client) -> TreeBaselines:
        """One client's baselines of the whole tree. A damaged one is reported where its own skill is checked."""
        if (label := client.info.label) not in self._tree_baselines:
            found, beside = {}, [each.info for each in self.runner.clients]
            for folder, skill in self.tree.skills.items():
                with contextlib.suppress(InputError, OSError):
                    baseline = read_baseline(skill, replacing=False)
                    if baseline and (old := baseline.of_client(client.info, beside)) and old.triggers:
                        found[folder] = old.triggers
            self._tree_baselines[label] = TreeBaselines(self.tree.skills, found, self.settings.runs)
        return self._tree_baselines[label]

    def has_say(self, client: Client) -> bool:
        """Whether a client's results decide a status. An estimate's do not, beside a real client."""
        return client.info.paid or not any(other.info.paid for other in self.runner.clients)

    def _result(self, checks: Sequence[SkillCheck]) -> CheckResult:
        settings, tree = self.settings, self.tree
        notices = [*tree.notices, *self.notices, *self.queries.central.notices]
        if self.has_no_queries:
            message = "No skill has any queries, so this check only linted them, and guards no description."
            notices.append(Notice(code="no_queries", message=message, next_step=_ADD_QUERIES))
        return CheckResult(
            skills=tuple(checks),
            unaffected=tree.unaffected,
            sample=settings.sample,
            no_queries=self.has_no_queries,
            shard=tree.shard,
            catalog={name: skill.hash for name, skill in tree.installed.items()},
            strict=settings.strict,
            runs=settings.runs,
            **method_fields(settings, self.setup),
            notices=(*notices, *self._unrecorded_settings()),
            partial=self._partial(),
            spend=self.runner.spend,
            seconds=round(time.monotonic() - self.started, 1),
        )

    def _partial(self) -> Partial | None:
        finished, unfinished = self.trials.count()
        cases = Coverage.total([gate.coverage() for gate in self.output_gates])
        return self.runner.partial(finished + cases.measured, unfinished + cases.unfinished)

    def _unrecorded_settings(self) -> list[Notice]:
        """Say so where an older baseline was trusted, although the user has settings that it knows nothing of."""
        trusted = [gate for gate in self.gates if gate.old and len(gate.pending) < len(gate.items)]
        blind = any(g.old and g.old.inputs.client_settings is None and g.inputs.client_settings for g in trusted)
        if not blind or self.settings.update_baseline:
            return []
        message = "A baseline does not record the client's own variables and settings, so a change to them goes unseen."
        next_step = "Record them with --update-baseline. If they have changed since it was made, add --fresh."
        return [Notice(code="settings_unrecorded", message=message, next_step=next_step)]


class _SkillChecker:
    """One skill's part of a check. A fault in its files makes it unmeasured, and stops no other skill."""

    def __init__(self, job: _CheckJob, folder: Path) -> None:
        self._job, self._settings, self._tree = job, job.settings, job.tree
        self._folder, self._skill = folder, job.tree.skills.get(folder)
        self._baseline: Baseline | None = None
        self._error: str | None = None
        self._notices: list[Notice] = []
        self.gates: list[BaselineGate[Any]] = []
        if skill := self._skill:
            try:
                self._baseline = read_baseline(skill, replacing=self._settings.update_baseline)
                setup, self._notices = job.setup_for(skill)
                targets = [GateTarget(skill, each, setup, job.runner, job.settings) for each in job.runner.clients]
                self.gates = [gate for target in targets for gate in self._open_gates(self._as_in_baseline(target))]
                if self.gates:
                    self._notices = [*self._notices, *input_notices(skill, (), job.runner.clients)]
            except (InputError, OSError) as error:
                self._error = str(from_os_error(error) if isinstance(error, OSError) else error)

    def run(self) -> SkillCheck:
        findings, skill = tuple(self._tree.findings.get(self._folder, ())), self._skill
        if skill is None:
            return SkillCheck(name=self._folder.name, path=self._folder, status="failed", findings=findings)
        by_client: dict[str, list[BaselineGate[Any]]] = {}
        for gate in self.gates:
            gate.run()
            by_client.setdefault(gate.target.client.info.label, []).append(gate)
        checks = [_client_check(gates) for gates in by_client.values()]
        deciding = [c for c, gates in zip(checks, by_client.values(), strict=True) if self._has_say(gates[0])]
        collisions = self._new_collisions(skill)
        written = self._settings.update_baseline and self._update_baseline(skill, list(by_client.values()))

        statuses: list[CheckStatus] = [check.status for check in deciding] or ["unmeasured" if self._error else "new"]
        flawed = any(finding.severity == "error" or self._settings.strict for finding in findings)
        flawed |= self._settings.strict and self._job.has_no_queries
        if flawed or (collisions and self._settings.fail_on_collision and not self._settings.update_baseline):
            statuses.append("failed")
        self._set_aside_estimate()
        return SkillCheck(
            name=self._tree.names[skill.folder],
            path=skill.folder,
            status=worst(statuses),
            skill=skill.summary(),
            changes=tuple(dict.fromkeys(change for check in checks for change in check.changes)),
            findings=findings,
            collisions=tuple(collisions),
            clients=tuple(checks),
            notices=tuple(dict.fromkeys([*self._notices, *(each for gate in self.gates for each in gate.notices)])),
            error=self._error or next((check.error for check in deciding if check.error), None),
            baseline_written=written,
            named_files=self._job.queries.named_for(skill),
            **{
                name: tuple(row for gate in self.gates for row in gate.differences[name])
                for name in get_args(DifferenceKind)
            },
        )

    def _as_in_baseline(self, target: GateTarget) -> GateTarget:
        """A `command:` client's baseline from before trials had siblings holds, without them, until it is updated."""
        old, settings, skill = self._old_results(target.client), self._settings, target.skill
        part = old and (old.triggers or old.outputs)
        if target.client.info.name != "command" or not part or part.inputs.siblings is not None:
            return target
        if settings.update_baseline or settings.project:
            return target
        setup = self._job.without_siblings
        if setup.by_name[skill.name] is not skill or len(setup.skills) == len(target.setup.skills):
            return target
        message = "Its baseline was made without its siblings, so this check leaves them out too."
        self._notices.append(notice("siblings_left_out", message, "Pass --update-baseline to include them."))
        return replace(target, setup=setup, settings=settings.model_copy(update={"siblings": False}))

    def _open_gates(self, target: GateTarget) -> list[BaselineGate[Any]]:
        job, settings, client = self._job, target.settings, target.client
        old = self._old_results(client)
        method = f"runs {settings.runs}, threshold {settings.threshold:g}, window {Window.of(settings.window, client)}"
        inputs = BaselineInputs.of(target.skill, target.setup, client, method, siblings=settings.siblings)
        gates: list[BaselineGate[Any]] = []
        try:
            if not stays_hidden(target.setup, target.skill, client):  # The set-up's notice says why it does.
                triggers, tree = old.triggers if old else None, partial(job.tree_baselines, client)
                queries, evals_hash = job.queries.of(target.skill, inputs, triggers)
                gates.append(TriggerGate(target, inputs, triggers, queries, job.trials, tree, evals_hash))
        except NoTriggerSet as error:
            if old and old.triggers:
                raise InputError(error.message, _QUERIES_ARE_GONE) from error
            self._notices.append(Notice(code="no_trigger_set", message=error.message, next_step=error.next_step))
        if settings.quality and job.has_say(client):
            from optimizer.jobs.check.output_gate import open_output_gate  # It is slow to import, and seldom needed.

            if gate := open_output_gate(target, inputs, old.outputs if old else None):
                gates.append(gate)
        return gates

    def _old_results(self, client: Client) -> ClientBaseline | None:
        if self._baseline is None:
            return None
        old = self._baseline.of_client(client.info, [other.info for other in self._job.runner.clients])
        if old is None and not self._settings.client and not self._settings.update_baseline:
            known = ", ".join(each.client for each in self._baseline.clients)
            message = f"Its baseline is for {known}, but {client.info.label} was picked automatically."
            raise InputError(message, "Name the client with --client.")
        return old

    def _has_say(self, gate: BaselineGate[Any]) -> bool:
        return self._job.has_say(gate.target.client)

    def _set_aside_estimate(self) -> None:
        """Beside a real client, an estimate's regressions are only a notice."""
        for gate in self.gates:
            if not self._has_say(gate) and (lost := gate.differences.pop("regressions", None)):
                estimate = gate.target.client.info.estimate
                message = f"The {estimate} now fails {len(lost)} of the queries. It has no say beside a real client."
                self._notices.append(notice("estimate_disagrees", message, evidence=[each.query for each in lost]))

    def _new_collisions(self, skill: Skill) -> list[NewCollision]:
        """A skill with nothing to measure never gets a baseline, so its collisions show on its neighbours' side."""
        is_new = bool(self.gates) or not self._tree.had_baselines or self._settings.update_baseline
        if not (self._listing_changed if self._baseline else is_new):
            return []
        name = self._tree.names[skill.folder]
        known = set(self._baseline.collisions if self._baseline else ())
        known |= {other for pair in self._settings.accept for own, other in (pair, pair[::-1]) if own == name}
        return [each for each in self._tree.collisions_of(skill) if each.skill not in known]

    @property
    def _listing_changed(self) -> bool:
        return any(gate.changes.keys() & LISTING_INPUTS for gate in self.gates)

    def _update_baseline(self, skill: Skill, by_client: Sequence[Sequence[BaselineGate[Any]]]) -> bool:
        """Store the results of each client that had no error. Returns whether that changed the file."""
        results = [_client_baseline(gates) for gates in by_client if not any(gate.error for gate in gates)]
        if not results:
            return False
        old, collisions = self._baseline, None
        if old is None or self._listing_changed:
            collisions = tuple(sorted(each.skill for each in self._tree.collisions_of(skill)))
        if old and old.skill == skill.name and old.merged_with(results, collisions) == old:
            return False
        self._notices += update_baseline(skill, results, collisions)
        return True


def _client_check(gates: Sequence[BaselineGate[Any]]) -> ClientCheck:
    target = gates[0].target
    error = next((gate.error for gate in gates if gate.error), None)
    statuses: dict[CheckStatus, object] = {
        "unmeasured": error,
        "failed": any(gate.differences["regressions"] for gate in gates),
        "new": any(gate.old is None for gate in gates),
    }
    return ClientCheck(
        client=target.runner.info(target.client),
        status=worst(status for status, holds in statuses.items() if holds),
        changes=tuple(dict.fromkeys(words for gate in gates for words in gate.changes.values())),
        scores=next((gate.scores for gate in gates if gate.scores), None),
        error=error,
        **Coverage.total([gate.coverage() for gate in gates]).model_dump(),
    )


def _client_baseline(gates: Sequence[BaselineGate[Any]]) -> ClientBaseline:
    info = gates[0].target.client.info
    parts: dict[str, Any] = {gate.part: gate.baseline() for gate in gates}
    return ClientBaseline(client=info.label, evidence=info.evidence, **parts)


def _workspace(settings: CheckSettings, tree: SkillTree) -> Workspace:
    """A check of one skill uses that skill's workspace, and so shares its journal with the other jobs."""
    only = next(iter(tree.skills)) if len(tree.skills) == 1 else None
    return Workspace.beside(only, settings.workspace) if only else workspace_for(settings.paths, settings.workspace)
