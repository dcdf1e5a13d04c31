"""Plans and runs the first round of every skill's queries together, so that a stop falls on all skills alike."""

from collections.abc import Callable, Collection, Sequence

from optimizer.jobs.check.baseline import QueryKey
from optimizer.jobs.check.gate import RERUNS
from optimizer.jobs.check.shared_trials import SharedQuery, SharedTrials
from optimizer.jobs.check.trigger_gate import TriggerGate
from optimizer.queries.sample import in_turn
from optimizer.trials.plan import Workload


def measure_first_round(gates: Sequence[TriggerGate], trials: SharedTrials) -> None:
    """Go round the skills in turn, for as long as the trials give a gate more to measure."""
    measured = None
    while True:
        for gate in gates:
            gate.widen()
        working = [gate for gate in gates if not gate.error]
        pending = _in_turn(working, lambda gate: gate.pending)
        if (counts := [len(gate.pending) for gate in working]) == measured:
            return
        measured = counts
        # The control must ask for a skill that the client shows, and at best for one that it shows in full.
        listed = [gate for gate in reversed(working) if gate.listed_in_full is not None]
        for target in (gate.target for gate in sorted(listed, key=lambda gate: bool(gate.listed_in_full))):
            target.runner.supervisor(target.client).control_subject = target.setup, target.skill.name
        trials.try_once(_in_turn(working, lambda gate: (*gate.pending, *gate.spot_checks)))
        trials.measure(pending)


def planned_workloads(
    gates: Sequence[TriggerGate], trials: SharedTrials, used_clients: Collection[str]
) -> list[Workload]:
    """For the plan. A query counts once, however many skills have it."""
    following = {gate: gate.may_follow(client_is_used=gate.target.client.info.label in used_clients) for gate in gates}
    pending = {gate.shared[key] for gate in gates for key in gate.pending}
    spot_checks = {gate.shared[key] for gate in gates for key in gate.spot_checks} - pending
    rest = {gate.shared[key] for gate in gates for key in following[gate]} - pending - spot_checks
    journal = trials.in_journal(list(pending))
    settled = {query for query in pending if None not in journal.outcomes(query.cell)}
    suspects = {
        gate.shared[key]
        for gate in gates
        for key in (*gate.pending, *following[gate])
        if gate.may_regress(key) and not (gate.shared[key] in settled and gate.passes_in(journal, key))
    }
    return [
        *trials.workloads(pending - settled),
        *trials.workloads(settled, likely=0, most=0),
        *trials.workloads(spot_checks, likely=1),
        *trials.workloads(rest, likely=0),
        *(each for round in RERUNS for each in trials.workloads(suspects, round, likely=0)),
    ]


def _in_turn(gates: Sequence[TriggerGate], keys_of: Callable[[TriggerGate], Sequence[QueryKey]]) -> list[SharedQuery]:
    return in_turn(gate.in_order(keys_of(gate)) for gate in gates)
