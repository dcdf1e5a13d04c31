"""The one way that jobs spend: plan and consent, then parallel, journaled, limited trials."""

import itertools
import math
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import TypeVar

from optimizer.base.digest import digest
from optimizer.base.errors import Error, InputError, Interrupted, MeasureError, from_os_error
from optimizer.base.monitor import ClientPlan, Monitor, Plan, Progress
from optimizer.base.workspace import Workspace
from optimizer.clients.protocol import Client, ClientInfo
from optimizer.clients.registry import open_client
from optimizer.queries.model import Query
from optimizer.trials.budget import Account, Spend, usual_cost
from optimizer.trials.choice import open_among, open_clients, options_for
from optimizer.trials.journal import Journal
from optimizer.trials.session import Request, Session, run_session
from optimizer.trials.settings import SpendSettings, TrialSettings
from optimizer.trials.setup import Setup, files_of
from optimizer.trials.supervisor import Supervisor, Trial
from optimizer.trials.workers import in_parallel

T = TypeVar("T")
R = TypeVar("R")

_FEWEST_WRITER_SECONDS = 300


class WriterFailed(MeasureError):
    """The writer's client gave no reply. What was measured before still holds."""


class Runner:
    """A job's trials and writer calls. Use it in a `with` block, and call `approve` before anything is spent."""

    def __init__(
        self,
        job: str,
        settings: SpendSettings,
        workspace: Workspace,
        monitor: Monitor,
        clients: Sequence[Client] | None = None,
        *,
        max_age: float | None = None,
    ) -> None:
        self.settings = settings
        self.workspace = workspace
        self.monitor = monitor
        self.clients = tuple(clients or open_clients(settings))
        self._job = job
        command = digest(job, settings.fresh, max_age, [client.info.label for client in self.clients])[:8]
        self._journal = Journal(workspace.folder, command, fresh=settings.fresh, max_age=max_age)
        self._lanes: dict[str, Supervisor] = {}
        self._seen: dict[str, Session] = {}
        self._models: dict[str, set[str]] = {}
        self._phase = "", 0
        self._agreed = bool(settings.client or settings.yes or clients)
        if not settings.client and not clients:
            monitor.note(f"Using {self.clients[0].info.label}, as no --client was given.")
        if damaged := self._journal.damaged_lines:
            monitor.note(f"Passed over {damaged} damaged line(s) of the journal. Those trials will run again.")

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        """Whatever ends the job early, its error says what was spent."""
        if error is None and not self.outages:
            self._journal.end_run()
        elif isinstance(error, Error):
            error.spend = self.spend
        elif isinstance(error, OSError | KeyboardInterrupt):
            worded = from_os_error(error) if isinstance(error, OSError) else Interrupted()
            worded.spend = self.spend
            raise worded from error

    def writer_client(self, spec: str | None) -> Client:
        """The client that `--writer` names; by default the first one."""
        if spec is None:
            return self.clients[0]
        for client in self.clients:
            if spec in (client.info.name, client.info.label):
                return client
        if any(client.info.name == spec.partition(":")[0] for client in self.clients):
            return open_among(spec, None, self.settings, several=len(self.clients) > 1)
        return open_client(spec, None, options_for(spec, self.settings, scoped_only=True))

    def approve(self, trials: int, writer: Client | None = None, writer_calls: int = 0, kind: str = "trigger") -> None:
        """Show the plan and get consent. `trials` is the most for each client, without the control and retries."""
        plans = tuple(self._plan_for(client, trials, kind) for client in self.clients)
        paid = [plan for plan in plans if plan.max_trials]
        costs = [plan.max_usd for plan in paid if plan.max_usd is not None]
        calls = writer_calls if writer and writer.info.paid else 0
        self.monitor.plan(
            Plan(
                job=self._job,
                clients=plans,
                max_trials=sum(plan.max_trials for plan in paid),
                max_writer_calls=calls,
                max_usd=round(sum(costs), 4) if costs and len(costs) == len(paid) else None,
            )
        )
        picked = self.clients[0]
        if self._agreed or not picked.info.paid or not (trials or (calls and writer is picked)):
            return
        if not self.monitor.ask(f"Spend this on {picked.info.label}?"):
            raise InputError(
                f"{picked.info.label} was picked automatically, and using it costs money or quota. Nothing was spent.",
                f"Pass --yes or --client {picked.info.name} to agree, or --client offline for a free estimate.",
            )
        self._agreed = True

    def trigger(self, client: Client, stage: Setup, query: Query, repeat: int, until: str | None) -> Trial:
        """A trial of one query. It stops when `until` loads; with None it records every load in the window."""
        window = self.settings.window if isinstance(self.settings, TrialSettings) else Request.max_turns
        request = Request(
            query.text, until=until, files=files_of(query), max_turns=window, timeout=self.settings.timeout
        )
        return Trial(client, stage, request, repeat)

    def run(self, trials: Sequence[Trial], phase: str, *, partial: bool = False) -> list[Session]:
        """A session for each trial, in order, from the journal where it has one.

        An outage is raised once the other clients' trials are done. With `partial` it is left in `outages`, and that
        client's remaining trials are unknown.
        """
        lines: dict[str, dict[str, Trial]] = {}
        for trial in trials:
            self.lane(trial.client).prompts.add(trial.request.prompt)
            if not self._recall(trial):
                lines.setdefault(trial.client.info.label, {})[trial.key] = trial
        # A lean schedule comes in small batches, so the count goes on for as long as the phase does.
        before = self._phase[1] if self._phase[0] == phase else 0
        total, done = before + sum(map(len, lines.values())), itertools.count(before + 1)
        self._phase = phase, total

        def perform(trial: Trial) -> None:
            self._seen[trial.key] = self.lane(trial.client).perform(trial)
            self.monitor.progress(Progress(phase=phase, done=next(done), total=total))

        if lines:
            self.monitor.progress(Progress(phase=phase, done=before, total=total))
        in_parallel(
            perform, [list(line.values()) for line in lines.values()], self.settings.jobs, self.monitor.cancelled
        )
        for trial in trials:
            if not partial and (outage := self.lane(trial.client).outage):
                raise outage
            if (model := self._seen[trial.key].model) and trial.request.kind != "complete":
                self._models.setdefault(trial.client.info.label, set()).add(model)
        return [self._seen[trial.key] for trial in trials]

    def complete(self, client: Client, system: str, prompt: str, sample: int = 0) -> str:
        """One reply from a writer, journaled. Another `sample` number gives another reply to the same prompt."""
        trial = self._writer_call(client, system, prompt, sample)
        lane = self.lane(client)
        session = self._journal.find(trial.key) or lane.perform(trial)
        if session.failure:
            error = lane.outage or lane.explain("failed as the writer", session.failure)
            raise WriterFailed(error.message, error.next_step)
        return session.text

    def has_reply(self, client: Client, system: str, prompt: str, sample: int = 0) -> bool:
        """Whether `complete` would answer from the journal."""
        return self._journal.find(self._writer_call(client, system, prompt, sample).key) is not None

    def map(self, work: Callable[[T], R], items: Sequence[T], phase: str) -> list[R]:
        """Do `work`, such as a writer call, on each item in parallel."""
        done = itertools.count(1)

        def counted(item: T) -> R:
            result = work(item)
            self.monitor.progress(Progress(phase=phase, done=next(done), total=len(items)))
            return result

        return in_parallel(counted, [items], self.settings.jobs, self.monitor.cancelled)[0]

    def lane(self, client: Client) -> Supervisor:
        label = client.info.label
        if label not in self._lanes:
            account = Account(label, self.settings.max_trials, self.settings.max_cost)
            if all(label != each.info.label for each in self.clients):  # A writer gets no allowance of its own.
                payer = next((each for each in self.clients if each.info.paid), None)
                if payer:
                    account.share_limit(self.lane(payer).account)
            self._lanes.setdefault(label, Supervisor(client, account, self._journal, self.monitor.cancelled))
        return self._lanes[label]

    def info(self, client: Client) -> ClientInfo:
        """The client's identity, with the model that answered where none was asked for."""
        models = ", ".join(sorted(self._models.get(client.info.label, ())))
        return client.info.model_copy(update={"model": client.info.model or models or None})

    @property
    def outages(self) -> dict[str, MeasureError]:
        return {label: lane.outage for label, lane in self._lanes.items() if lane.outage}

    @property
    def spend(self) -> Spend:
        return Spend.of({label: lane.account.spend() for label, lane in self._lanes.items()})

    def _recall(self, trial: Trial) -> bool:
        """Find a trial's session without paying. One that stayed unknown is not tried again in this invocation."""
        if self.monitor.cancelled.is_set():
            raise Interrupted
        until = trial.request.until
        if (seen := self._seen.get(trial.key)) and (seen.failure or seen.settles(until)):
            return True
        if not trial.client.info.paid:
            self._seen[trial.key] = run_session(trial.client, trial.stage, trial.request)
            return True
        if (known := self._journal.find(trial.key)) and known.settles(until):
            self._seen[trial.key] = known
            self.lane(trial.client).account.cached += 1
            return True
        return False

    def _writer_call(self, client: Client, system: str, prompt: str, sample: int) -> Trial:
        timeout = max(self.settings.timeout, _FEWEST_WRITER_SECONDS)
        return Trial(client, Setup(), Request(prompt, "complete", system=system, max_turns=1, timeout=timeout), sample)

    def _plan_for(self, client: Client, trials: int, kind: str) -> ClientPlan:
        label, settings = client.info.label, self.settings
        most = trials + 1 if trials and client.info.paid else 0
        most = most if settings.max_trials is None else min(most, settings.max_trials)
        earlier = [
            entry for entry in self._journal.entries if entry.client == label and entry.kind in (kind, "control")
        ]
        each = usual_cost([entry.session for entry in earlier[-200:] if entry.session])
        allowed = math.inf if settings.max_cost is None else settings.max_cost
        usd = None if each is None or not most else round(min(each * most, allowed), 4)
        return ClientPlan(client=label, paid=client.info.paid, max_trials=most, max_usd=usd)
