"""Holds a job to the operator's caps. A job's own limits are for each client, in one invocation; the caps are not."""

from collections.abc import Sequence

from optimizer.base.errors import LimitReached
from optimizer.base.monitor import Plan
from optimizer.server.settings import ServeSettings
from optimizer.trials.budget import Prices
from optimizer.trials.journal import Journal
from optimizer.trials.session import Session
from optimizer.trials.settings import SpendSettings


def capped(settings: SpendSettings, operator: ServeSettings, earlier_starts: Sequence[float] = ()) -> SpendSettings:
    """The paid clients share each cap evenly. What an interrupted job has spent comes off its limits."""
    clients = _paid(settings.client)
    spenders = _paid([*(settings.client or [""]), *filter(None, [getattr(settings, "writer", None)])])
    jobs = min(settings.jobs, operator.jobs)
    trials, usd = _spent(settings, earlier_starts, jobs) if earlier_starts else (0, 0.0)

    trial_limits = (settings.max_trials, operator.max_trials // clients)
    cost_limits = (settings.max_cost, None if operator.max_cost is None else operator.max_cost / spenders)
    max_trials = min(limit for limit in trial_limits if limit is not None)
    max_cost = min((limit for limit in cost_limits if limit is not None), default=None)
    return settings.model_copy(
        update={
            "jobs": jobs,
            "max_trials": max(max_trials - trials, 0),
            "max_cost": None if max_cost is None else max(max_cost - usd, 0),
        }
    )


def check_writer_calls(plan: Plan, operator: ServeSettings) -> None:
    """A writer's calls are no trials, so nothing else would bound them where there is no cap on cost."""
    if plan.max_writer_calls > operator.max_trials:
        raise LimitReached(
            f"This job could call its writer {plan.max_writer_calls} times, over this server's cap of "
            f"{operator.max_trials}. Nothing was spent.",
            "Ask for fewer iterations or cases, or ask the operator to raise --max-trials.",
        )


def _paid(specs: Sequence[str]) -> int:
    return max(sum(spec.partition(":")[0] != "offline" for spec in set(specs)), 1)


def _spent(settings: SpendSettings, starts: Sequence[float], jobs: int) -> tuple[int, float]:
    """The most trials and dollars of any one client: those journaled, and those that each stop may have cut off."""
    assert settings.workspace
    trials: dict[str, int] = {}
    sessions: dict[str, list[Session]] = {}
    for entry in Journal(settings.workspace, "", fresh=False).entries:
        if entry.session and entry.time >= starts[0]:
            sessions.setdefault(entry.client, []).append(entry.session)
            trials[entry.client] = trials.get(entry.client, 0) + (entry.kind != "complete")
    cut_off = jobs * len(starts)
    costs = []
    for each in sessions.values():
        prices = Prices(each)
        costs.append(sum(prices.of(session) or 0 for session in each) + cut_off * (prices.highest or 0))
    return max(trials.values(), default=0) + cut_off, max(costs, default=0)
