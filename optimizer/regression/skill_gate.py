"""One skill's check: its lint findings, its gates on each client, its collisions and its new baseline."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError, MeasureError, from_os_error
from optimizer.clients.protocol import Client
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import TriggerSet
from optimizer.regression.baseline import Baseline, ClientBaseline, read_baseline, write_baseline
from optimizer.regression.gate import Findings, Gate, Heading
from optimizer.regression.inputs import Inputs
from optimizer.regression.results import ClientCheck, NewCollision, SkillCheck, Status, worst
from optimizer.regression.settings import CheckSettings
from optimizer.regression.tree import Tree
from optimizer.regression.trigger_gate import TriggerGate
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.trials.stage import Stage

if TYPE_CHECKING:
    from optimizer.quality.cases import CaseSet


class SkillGate:
    """Read it, `plan` it, then `run` it. A fault in one skill's files makes it unmeasured, and ends nothing else."""

    def __init__(self, settings: CheckSettings, tree: Tree, folder: Path) -> None:
        self._settings, self._tree, self._folder = settings, tree, folder
        self._skill = tree.skills.get(folder)
        self._baseline: Baseline | None = None
        self._error: str | None = None
        self._notices: list[Notice] = []
        self.trigger_set: TriggerSet | None = None
        self._cases: CaseSet | None = None
        self.gates: dict[str, list[Gate]] = {}
        """By client."""
        try:
            if self._skill:
                self._read(self._skill)
            if self._skill and settings.quality:
                self._read_cases(self._skill)
        except (InputError, OSError) as error:
            self._error = str(from_os_error(error) if isinstance(error, OSError) else error)

    @property
    def has_baseline(self) -> bool:
        return self._baseline is not None

    def plan(self, runner: Runner, stage: Stage) -> None:
        if self._skill is None or self._error:
            return
        settings, skill = self._settings, self._skill
        method = f"runs {settings.runs}, threshold {settings.threshold:g}, window {settings.window}"
        for client in runner.clients:
            old = self._old(client, runner)
            gates = self.gates[client.info.label] = []
            inputs = Inputs.of(skill, self._tree.listings, stage.fixtures_hash, client.info, method)
            if self.trigger_set:
                queries = self.trigger_set.queries
                gates.append(TriggerGate(settings, client, skill, queries, inputs, old.triggers if old else None))
            if self._cases:
                from optimizer.regression.output_gate import OutputGate

                graded = inputs.model_copy(
                    update={"method": f"runs {settings.runs}, writer {settings.writer or 'same'}"}
                )
                gates.append(OutputGate(settings, client, skill, self._cases, graded, old.outputs if old else None))
            if self._baseline and self._baseline.clients and not (old or settings.client or settings.update_baseline):
                known = ", ".join(each.client for each in self._baseline.clients)
                self._error = (
                    f"Its baseline is for {known}, but {client.info.label} was picked automatically. "
                    "Name the client with --client."
                )

    def run(self, runner: Runner, stage: Stage, *, first_baselines: bool) -> SkillCheck:
        findings, skill = self._tree.findings.get(self._folder, ()), self._skill
        if skill is None:
            return SkillCheck(name=self._folder.name, path=self._folder, status="failed", findings=tuple(findings))
        stage = self._tree.stage_for(skill, stage)
        clients = [client for client in runner.clients if self.gates.get(client.info.label) and not self._error]
        found = [[_run_gate(gate, runner, stage) for gate in self.gates[client.info.label]] for client in clients]
        checks = [self._client_check(client, runner, each) for client, each in zip(clients, found, strict=True)]
        every = [each for of_client in found for each in of_client]
        collisions = self._new_collisions(skill, first_baselines=first_baselines)
        measured = [client for client, check in zip(clients, checks, strict=True) if not check.error]
        written = self._settings.update_baseline and bool(measured) and self._update_baseline(skill, measured)

        statuses: list[Status] = [check.status for check in checks] or ["unmeasured" if self._error else "new"]
        flawed = any(finding.severity == "error" or self._settings.strict for finding in findings)
        if flawed or (collisions and self._settings.fail_on_collision and not self._settings.update_baseline):
            statuses.append("failed")
        return SkillCheck(
            name=skill.name,
            path=skill.folder,
            status=worst(statuses),
            skill=skill.summary(),
            changes=tuple(dict.fromkeys(change for check in checks for change in check.changes)),
            findings=tuple(findings),
            collisions=tuple(collisions),
            clients=tuple(checks),
            notices=(*self._notices, *(notice for each in every for notice in each.notices)),
            error=self._error or next((check.error for check in checks if check.error), None),
            baseline_written=written,
            **{name: tuple(row for each in every for row in each.differences[name]) for name in get_args(Heading)},
        )

    def _read(self, skill: Skill) -> None:
        self._baseline = read_baseline(skill, replacing=self._settings.update_baseline)
        try:
            self.trigger_set = load_trigger_set(skill, self._settings.queries, grouped=False)
        except NoTriggerSet as error:
            if self._baseline and any(each.triggers for each in self._baseline.clients):
                raise
            self._notices.append(Notice(code="no_trigger_set", message=error.message, next_step=error.next_step))
            return
        if unreviewed := sum(query.unreviewed for query in self.trigger_set.queries):
            message = f"{unreviewed} of its queries are model-labelled drafts, and unreviewed."
            self._notices.append(Notice(code="unreviewed_queries", message=message))

    def _read_cases(self, skill: Skill) -> None:
        from optimizer.quality.loading import NoCases, load_cases

        try:
            self._cases = load_cases(skill)
        except NoCases:
            if self._baseline and any(each.outputs for each in self._baseline.clients):
                raise

    def _old(self, client: Client, runner: Runner) -> ClientBaseline | None:
        beside = [other.info for other in runner.clients]
        return self._baseline.of_client(client.info, beside) if self._baseline else None

    def _client_check(self, client: Client, runner: Runner, found: Sequence[Findings]) -> ClientCheck:
        gates = self.gates[client.info.label]
        error = next((each.error for each in found if each.error), None)
        statuses: dict[Status, object] = {
            "unmeasured": error,
            "failed": any(each.differences["regressions"] for each in found),
            "new": not all(gate.has_baseline for gate in gates),
        }
        return ClientCheck(
            client=runner.info(client),
            status=worst(status for status, holds in statuses.items() if holds),
            changes=tuple(dict.fromkeys(word for gate in gates for word in gate.standing.words)),
            measured=sum(each.measured for each in found),
            reused=sum(each.reused for each in found),
            scores=next((each.scores for each in found if each.scores), None),
            error=error,
        )

    def _new_collisions(self, skill: Skill, *, first_baselines: bool) -> list[NewCollision]:
        if not (self._listing_changed if self._baseline else first_baselines or self._settings.update_baseline):
            return []
        known = self._baseline.collisions if self._baseline else ()
        return [each for each in self._tree.collisions.get(skill.name, ()) if each.skill not in known]

    @property
    def _listing_changed(self) -> bool:
        changes = (change.what for gates in self.gates.values() for gate in gates for change in gate.standing.changes)
        return any(what.startswith(("description", "frontmatter", "neighbours")) for what in changes)

    def _update_baseline(self, skill: Skill, clients: Sequence[Client]) -> bool:
        """Other clients' results stay as they are. Returns whether the file changed."""
        entries = {each.client: each for each in self._baseline.clients} if self._baseline else {}
        for client in clients:
            info = client.info
            entry = entries.get(info.label) or ClientBaseline(client=info.label, evidence=info.evidence)
            entries[info.label] = entry.model_copy(update={g.part: g.baseline() for g in self.gates[info.label]})
        collisions = self._baseline.collisions if self._baseline else ()
        if not self._baseline or self._listing_changed:
            collisions = tuple(sorted(each.skill for each in self._tree.collisions.get(skill.name, ())))
        updated = Baseline(skill=skill.name, collisions=collisions, clients=tuple(entries.values()))
        if updated == self._baseline:
            return False
        self._notices += write_baseline(skill, updated)
        return True


def _run_gate(gate: Gate, runner: Runner, stage: Stage) -> Findings:
    try:
        return gate.run(runner, stage)
    except MeasureError as error:
        return Findings(error=str(error))
