"""The plan of a run: what it has still to pay for, what that is likely to cost, and the most that it can."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from optimizer.base.documents import Notice
from optimizer.base.monitor import ClientPlan, Plan
from optimizer.clients.api_agent.agent import ApiAgent
from optimizer.clients.local.client import LocalClient
from optimizer.clients.protocol import Client
from optimizer.trials.budget import Prices
from optimizer.trials.journal import Journal
from optimizer.trials.session import Session
from optimizer.trials.settings import SpendSettings, TrialSettings
from optimizer.trials.trial import Trial
from optimizer.trials.window import Window

_PRICED_SESSIONS = 200
"""Prices come from this many of a client's latest sessions."""


@dataclass(frozen=True)
class Workload:
    """The sessions of one kind that a job will ask of one client, counted as if the journal were empty."""

    client: Client
    kind: Literal["trigger", "run", "complete"]
    """`complete` is a call to the writer."""
    likely: int
    most: int
    known: Sequence[Trial] = ()
    """Those of the `most` that the job can name already. The plan leaves out each that the journal has."""
    replays: bool = False
    """The same command is likely to ask for the same sessions again. Only a resumed run is counted on to do so."""


@dataclass(frozen=True)
class _Remaining:
    """What is left of a workload, with the price of one session where the journal has any."""

    client: Client
    kind: str
    likely: int
    most: int
    cached: int
    prices: Sequence[float]
    borrowed_price: bool
    other_window: bool
    """Its price comes from trials that were watched for another window, and so is a rough one."""
    model: str | None
    """The model that answered last time."""
    job_number: int = 0
    """In a plan for several jobs, each of which has a control of its own."""

    @property
    def is_writer(self) -> bool:
        return self.kind == "complete"


@dataclass(frozen=True)
class Work:
    """One job's workloads, and the journal that may have some of them."""

    workloads: Sequence[Workload]
    journal: Journal


def make_plan(job: str, works: Sequence[Work], clients: Sequence[Client], settings: SpendSettings) -> Plan:
    """`clients` are those that run trials. Where the settings name none, the first was picked for the user."""
    workloads = [each for work in works for each in work.workloads]
    left = _with_shared_prices(list(_all_remaining(works, settings)))
    writing = [each for each in left if each.is_writer and each.most]
    trials = [[each for each in left if each.client is client and not each.is_writer] for client in clients]
    picked = None if settings.client else clients[0]

    def plan_for(client: Client, parts: Sequence[_Remaining]) -> ClientPlan:
        return _client_plan(client, parts, settings, picked=client is picked)

    plans = [plan_for(client, parts) for client, parts in zip(clients, trials, strict=True)]
    writer = plan_for(writing[0].client, writing) if writing else None
    paying = [plan for plan in plans if plan.max_trials] + ([writer] if writer else [])
    allowed = math.inf if settings.max_cost is None else settings.max_cost * max(sum(plan.paid for plan in plans), 1)
    return Plan(
        job=job,
        clients=tuple(plans),
        writer=writer,
        likely_trials=sum(plan.likely_trials for plan in plans),
        max_trials=sum(plan.max_trials for plan in plans),
        cached_trials=sum(each.cached for parts in trials for each in parts),
        likely_writer_calls=sum(each.likely for each in writing),
        max_writer_calls=sum(each.most for each in writing),
        likely_usd=_total([plan.likely_usd for plan in paying], allowed),
        max_usd=_total([plan.max_usd for plan in paying], allowed),
        notices=(*_notices(trials, writing, settings), *_downloads(each.client for each in workloads if each.most)),
    )


def _all_remaining(works: Sequence[Work], settings: SpendSettings) -> Iterator[_Remaining]:
    negatives: set[str] = set()
    for number, work in enumerate(works):
        journal, paid = work.journal, [each for each in work.workloads if each.client.info.paid]
        # A job of trigger trials counts as the same command even with another set-up. So if one of its first trials is
        # missing, then an input has changed or the last run hardly began, and little would be replayed.
        first = (trial for each in paid if each.replays and each.kind == "trigger" for trial in each.known)
        same_inputs = all(journal.find(trial) for trial in first if not trial.repeat)
        for each in paid:
            left = _remaining(each, journal, settings, replays=each.replays and same_inputs)
            # A negative that an earlier job has too is likely to be copied from that job's journal.
            certain = (trial for trial in each.known if not trial.repeat or each.likely == each.most)
            copied = sum(trial.key in negatives and not journal.find(trial) for trial in certain)
            yield replace(left, likely=max(left.likely - copied, 0), job_number=number)
        negatives.update(trial.key for each in paid for trial in each.known if not trial.wanted)


def _with_shared_prices(parts: Sequence[_Remaining]) -> list[_Remaining]:
    """A job whose journal has no price takes those of another job's sessions of the same kind."""
    priced = {(part.client, part.kind): part for part in parts if part.prices}

    def with_prices(part: _Remaining) -> _Remaining:
        other = part if part.prices else priced.get((part.client, part.kind), part)
        return replace(part, prices=other.prices, borrowed_price=other.borrowed_price, other_window=other.other_window)

    return list(map(with_prices, parts))


def _remaining(workload: Workload, journal: Journal, settings: SpendSettings, *, replays: bool) -> _Remaining:
    label, kind = workload.client.info.label, workload.kind
    replayed = journal.replayed_keys(label, kind) if replays else set()
    certain = replayed if journal.resumed else set()
    cached = len(certain) + sum(trial.key not in certain and bool(journal.find(trial)) for trial in workload.known)
    most = max(workload.most - cached, 0)
    likely = 0 if replayed and not journal.resumed else min(max(workload.likely - cached, 0), most)
    sessions = _sessions(journal, label, {kind})
    other_window = False
    if kind == "trigger" and isinstance(settings, TrialSettings):
        window = str(Window.of(settings.window, workload.client))
        alike = [session for session in sessions if session.window == window]
        sessions, other_window = alike or sessions, bool(sessions and not alike)
    prices = _prices(sessions + _sessions(journal, label, {"control"}) if kind == "trigger" else sessions)
    # A writer call has no price until one is made. Real work costs far more than a trial, so it borrows none.
    borrowed = _prices(_sessions(journal, label, {"trigger", "control"})) if kind == "complete" and not prices else []
    prices = [max(borrowed)] if borrowed else prices
    rough, model = other_window and bool(prices), journal.model_of(label)
    return _Remaining(workload.client, kind, likely, most, cached, prices, bool(borrowed), rough, model)


def _sessions(journal: Journal, client: str, kinds: set[str]) -> list[Session]:
    entries = (entry for entry in journal.entries if entry.key and entry.client == client and entry.kind in kinds)
    return [entry.session for entry in entries if entry.session][-_PRICED_SESSIONS:]


def _prices(sessions: Sequence[Session]) -> list[float]:
    prices = Prices(sessions)
    return [prices.of(session) or 0 for session in sessions] if prices.highest else []


def _client_plan(client: Client, parts: Sequence[_Remaining], settings: SpendSettings, *, picked: bool) -> ClientPlan:
    """The figures are cut to the run's limits. A writer's calls are counted in the `Plan`, and its dollars here."""
    is_writer = any(part.is_writer for part in parts)
    limit = math.inf if is_writer or settings.max_trials is None else settings.max_trials
    allowed = math.inf if settings.max_cost is None else settings.max_cost

    def amount(*, most: bool) -> tuple[int, float | None]:
        sessions, usd = _needs(parts, most=most)
        within = int(min(sessions, limit))
        usd = None if usd is None else round(min(usd * within / (sessions or 1), allowed), 4)
        return 0 if is_writer else within, usd

    (likely_trials, likely_usd), (max_trials, max_usd) = amount(most=False), amount(most=True)
    return ClientPlan(
        client=client.info.label,
        model=client.info.model or next((part.model for part in parts if part.model), None),
        paid=client.info.paid,
        picked=picked,
        likely_trials=likely_trials,
        max_trials=max_trials,
        likely_usd=likely_usd,
        max_usd=max_usd,
        own_server=isinstance(client, ApiAgent) and client.own_server,
    )


def _needs(parts: Sequence[_Remaining], *, most: bool) -> tuple[int, float | None]:
    """One client's sessions, with the controls, and their cost: the most at the dearest price, else at the mean."""
    parts = [part for part in parts if part.most]
    counts = [part.most if most else part.likely for part in parts]
    paying = {part.job_number: place for place, part in enumerate(parts) if counts[place] and not part.is_writer}
    for place in paying.values():
        counts[place] += 1
    if not parts or not all(part.prices for part in parts):
        return sum(counts), None
    each = [max(part.prices) if most else fmean(part.prices) for part in parts]
    return sum(counts), sum(count * price for count, price in zip(counts, each, strict=True))


def _total(costs: Sequence[float | None], allowed: float) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return round(min(sum(known), allowed), 4) if known and len(known) == len(costs) else None


def _notices(
    trials: Sequence[Sequence[_Remaining]], writing: Sequence[_Remaining], settings: SpendSettings
) -> Iterable[Notice]:
    if any(part.borrowed_price for part in writing):
        message = "No writer call has shown its price yet, so each is priced as the dearest trial. It may cost more."
        yield Notice(code="writer_unpriced", message=message, next_step="--max-cost sets a firm limit.")
    if any(part.other_window and part.most for parts in trials for part in parts):
        message = "The prices come from trials with another window, so these trials may cost more or less."
        yield Notice(code="window_unpriced", message=message, next_step="--max-cost sets a firm limit.")
    # The writer spends from the limit of the first client that is paid.
    writer_usd = _needs(writing, most=False)[1] or 0
    for parts in filter(None, trials if any(trials) else [writing]):
        sessions, usd = (0, 0.0) if parts is writing else _needs(parts, most=False)
        usd, writer_usd = (usd or 0) + writer_usd, 0
        if settings.max_trials is not None and settings.max_trials < sessions:
            yield _too_low(f"--max-trials {settings.max_trials}", parts[0].client, f"{sessions:,} trials")
        if settings.max_cost is not None and settings.max_cost < round(usd, 6):
            yield _too_low(f"--max-cost {settings.max_cost:g}", parts[0].client, f"${usd:.2f}")


def _downloads(clients: Iterable[Client]) -> Iterable[Notice]:
    for client in dict.fromkeys(clients):
        if isinstance(client, LocalClient) and not client.files.folder:
            message = f"{client.info.model} is not on this machine yet, and must first be downloaded."
            yield Notice(code="model_missing", message=message)


def _too_low(limit: str, client: Client, need: str) -> Notice:
    return Notice(
        code="limit_too_low",
        message=f"{limit} is too low to finish: {client.info.label} is likely to need {need}.",
        next_step="Raise the limit, or run the same command again after it stops. Nothing is paid for twice.",
    )
