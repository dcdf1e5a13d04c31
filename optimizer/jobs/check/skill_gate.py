"""One skill's check: its lint findings, its gates on each client, its collisions and its new baseline."""

from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from optimizer.base.documents import Notice
from optimizer.base.errors import InputError, MeasureError, from_os_error
from optimizer.clients.protocol import Client
from optimizer.jobs.check.baseline import Baseline, ClientBaseline, Triggers, hash_evals, read_baseline, write_baseline
from optimizer.jobs.check.gate import Findings, Gate, Heading, Standing
from optimizer.jobs.check.inputs import Inputs
from optimizer.jobs.check.results import ClientCheck, NewCollision, SkillCheck, Status, worst
from optimizer.jobs.check.tree import Tree
from optimizer.jobs.check.trigger_gate import TriggerGate
from optimizer.jobs.settings import CheckSettings
from optimizer.queries.load import NoTriggerSet, load_trigger_set
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup


class SkillGate:
    """`plan` it, then `run` it. A fault in one skill's files makes it unmeasured, and ends nothing else."""

    def __init__(self, settings: CheckSettings, tree: Tree, folder: Path) -> None:
        self._settings, self._tree, self._folder = settings, tree, folder
        self._skill = tree.skills.get(folder)
        self._baseline: Baseline | None = None
        self._error: str | None = None
        self._notices: list[Notice] = []
        self.gates: dict[str, list[Gate]] = {}
        """By client."""

    def plan(self, runner: Runner, stage: Setup) -> None:
        if self._skill is None:
            return
        try:
            self._baseline = read_baseline(self._skill, replacing=self._settings.update_baseline)
            gates = {each.info.label: self._gates(self._skill, each, runner, stage) for each in runner.clients}
        except (InputError, OSError) as error:
            self._error = str(from_os_error(error) if isinstance(error, OSError) else error)
        else:
            self.gates = gates

    def run(self, runner: Runner, stage: Setup) -> SkillCheck:
        findings, skill = self._tree.findings.get(self._folder, ()), self._skill
        if skill is None:
            return SkillCheck(name=self._folder.name, path=self._folder, status="failed", findings=tuple(findings))
        stage = self._tree.stage_for(skill, stage)
        clients = [client for client in runner.clients if self.gates.get(client.info.label)]
        found = [[_run_gate(gate, runner, stage) for gate in self.gates[client.info.label]] for client in clients]
        checks = [self._client_check(client, runner, each) for client, each in zip(clients, found, strict=True)]
        every = [each for of_client in found for each in of_client]
        collisions = self._new_collisions(skill)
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
            notices=(*dict.fromkeys(self._notices), *(notice for each in every for notice in each.notices)),
            error=self._error or next((check.error for check in checks if check.error), None),
            baseline_written=written,
            **{name: tuple(row for each in every for row in each.differences[name]) for name in get_args(Heading)},
        )

    def _gates(self, skill: Skill, client: Client, runner: Runner, stage: Setup) -> list[Gate]:
        settings, old = self._settings, self._old(client, runner)
        triggers, outputs = (old.triggers, old.outputs) if old else (None, None)
        method = f"runs {settings.runs}, threshold {settings.threshold:g}, window {settings.window}"
        inputs = Inputs.of(skill, self._tree.listings, stage.fixtures_hash, client.info, method)
        gates: list[Gate] = []
        if queries := self._queries(skill, inputs, triggers):
            gates.append(TriggerGate(settings, client, skill, queries, inputs, triggers))
        if settings.quality:
            from optimizer.jobs.check.output_gate import open_output_gate  # Late, as most checks need none.

            gates += filter(None, [open_output_gate(settings, client, skill, inputs, outputs)])
        return gates

    def _queries(self, skill: Skill, inputs: Inputs, old: Triggers | None) -> Sequence[Query]:
        settled = old and old.evals_hash and not Standing.of(old, inputs, self._settings).loading_may_differ
        if old and settled and not self._settings.queries and old.evals_hash == hash_evals(skill):
            return [Query(text=each.query, should_trigger=each.should_trigger) for each in old.queries]
        try:
            queries = load_trigger_set(skill, self._settings.queries, grouped=False).queries
        except NoTriggerSet as error:
            if old:
                raise
            self._notices.append(Notice(code="no_trigger_set", message=error.message, next_step=error.next_step))
            return ()
        if unreviewed := sum(query.unreviewed for query in queries):
            message = f"{unreviewed} of its queries are model-labelled drafts, and unreviewed."
            self._notices.append(Notice(code="unreviewed_queries", message=message))
        return queries

    def _old(self, client: Client, runner: Runner) -> ClientBaseline | None:
        if self._baseline is None:
            return None
        old = self._baseline.of_client(client.info, [other.info for other in runner.clients])
        if old is None and not self._settings.client and not self._settings.update_baseline:
            known = ", ".join(each.client for each in self._baseline.clients)
            message = f"Its baseline is for {known}, but {client.info.label} was picked automatically."
            raise InputError(message, "Name the client with --client.")
        return old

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

    def _new_collisions(self, skill: Skill) -> list[NewCollision]:
        """A skill with nothing to measure never gets a baseline, so its collisions show on its neighbours' side."""
        is_new = any(self.gates.values()) or not self._tree.had_baselines or self._settings.update_baseline
        if not (self._listing_changed if self._baseline else is_new):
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


def _run_gate(gate: Gate, runner: Runner, stage: Setup) -> Findings:
    try:
        return gate.run(runner, stage)
    except MeasureError as error:
        return Findings(error=str(error))
