"""The one way that a job spends: in parallel, within its limits, and through the journal."""

import itertools
import json
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import TracebackType
from typing import Self, TypeVar

from optimizer.base.digest import digest
from optimizer.base.documents import Partial, RunDocument
from optimizer.base.errors import Error, Interrupted, LimitReached, MeasureError, from_os_error
from optimizer.base.monitor import Monitor, Plan, Progress
from optimizer.base.workspace import Workspace
from optimizer.clients.local.client import LocalClient, ReplyForm
from optimizer.clients.protocol import Client, ClientInfo
from optimizer.trials.budget import ClientBudget, ClientSpend, Spend, spend_on
from optimizer.trials.choice import deciding_clients, open_clients, open_writer_client
from optimizer.trials.handover import Handover
from optimizer.trials.journal import COPIED_KIND, Journal
from optimizer.trials.local_work import LOCAL_KIND, LocalWork
from optimizer.trials.pacing import Pacing
from optimizer.trials.plan import Work, Workload, make_plan
from optimizer.trials.session import Request, Session, run_session
from optimizer.trials.settings import SetupSettings, SpendSettings
from optimizer.trials.setup import Setup
from optimizer.trials.snapshot import Snapshot
from optimizer.trials.supervisor import NOT_TRIED, Supervisor
from optimizer.trials.trial import Trial
from optimizer.trials.window import Window
from optimizer.trials.workers import in_parallel

T = TypeVar("T")
R = TypeVar("R")

_UNPAID = (LOCAL_KIND, COPIED_KIND)
_FEWEST_WRITER_SECONDS = 300
_SHORTER_PROMPTS = "Or ask for shorter prompts: give the writer's context, or less, as --writer-context TOKENS."

_MAY_CHANGE_ON_RESUMING = {
    *("jobs", "timeout", "max_trials", "max_cost", "wait", "allow_overage"),
    *("yes", "verbose", "apply", "workspace", "batch_workspace", "writer_context"),
}
_NAME_THE_CLIENTS = {"client", "model"}


class WriterFailed(MeasureError):
    """The writer's client gave no reply. What was measured before still holds."""


class Runner:
    """A job's trials and writer calls. Making one and asking for its `plan` spends and writes nothing.

    The job spends inside a `with` block. `subject` is any JSON value that tells this job's subject from another's in
    the same workspace, such as the hash of its skill. A stopped run is resumed only by the same job and settings, on
    the same subject and clients. A job that `decides` on a change leaves out an estimate beside a real client.
    Runners with the same `handover` have one writer and one set of limits.
    """

    def __init__(
        self,
        job: str,
        settings: SpendSettings,
        workspace: Workspace,
        monitor: Monitor,
        clients: Sequence[Client] | None = None,
        *,
        subject: object = None,
        max_age: float | None = None,
        decides: bool = False,
        handover: Handover | None = None,
    ) -> None:
        self.settings = settings
        self.workspace = workspace
        self.monitor = monitor
        self.clients = tuple(clients or open_clients(settings))
        if decides:
            self.clients = deciding_clients(self.clients, monitor)
        self.snapshot = Snapshot()
        """For a job that builds its set-ups more than once, so that they all have the same files."""
        self._job = job
        self.command = _command_hash(job, settings, subject, self.clients)
        """The same for a run and for the one that resumes it."""
        self._journal = Journal(workspace.folder, self.command, fresh=settings.fresh, max_age=max_age)
        self._work = Work((), self._journal)
        self.handover = handover or Handover()
        self.handover.journals.append(self._journal)
        self._journals = any(client.info.has_model for client in self.clients)
        self._writer: Client | None = None
        self._local: dict[str, LocalWork] = {}
        self._supervisors: dict[str, Supervisor] = {}
        self._sessions: dict[tuple[str, Setup], Session] = {}
        """Each session that this invocation has used, the failed ones too, by its trial's key and set-up."""
        self._own_rounds: set[tuple[str, str]] = set()
        self._models: dict[str, set[str]] = {}
        self._limits: dict[str, LimitReached] = {}
        self._phase = "", 0
        self.recalled_replies = 0
        """How many of the writer's replies so far were made by an earlier run."""
        if not settings.client and not clients:
            monitor.note(f"Using {self.clients[0].info.label}, as no --client was given.")
        if damaged := self._journal.damaged_lines:
            monitor.note(f"Passed over {damaged} damaged line(s) of the journal. Those trials will run again.")

    def writer_client(self, spec: str | None) -> Client:
        """The client that `--writer` names. By default, the first that has a model."""
        writer = self.handover.writer or open_writer_client(spec, self.clients, self.settings)
        self._writer = self.handover.writer = writer
        self._journals |= writer.info.has_model
        return writer

    @property
    def writer_context(self) -> int | None:
        """The tokens that the user says the writer can read. A job with no writer has no such setting."""
        return getattr(self.settings, "writer_context", None)

    def plan(self, workloads: Iterable[Workload], after: Iterable["Runner"] = ()) -> Plan:
        """What these workloads will cost beyond what the journal has, with all that the runners in `after` planned."""
        self._work = Work(list(workloads), self._journal)
        return make_plan(self._job, [each._work for each in (*after, self)], self.clients, self.settings)

    def __enter__(self) -> Self:
        if isinstance(self._writer, LocalClient):  # Ask about a download now, and not after trials were paid for.
            self.local(self._writer).fetch()
        if self._journals:
            try:
                self._journal.begin_run(self.monitor)
            except BaseException as error:
                self._add_spend(error)
                raise
            if self._journal.resumed:
                began = time.strftime("%H:%M on %d %B", time.localtime(self._journal.earlier_parts[0].time))
                self.monitor.note(f"Resuming the run that began at {began} and was stopped. Its trials are reused.")
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        """A run that reached its result has ended, even a failed one. Any other was stopped, and can be resumed."""
        finished = error is None or (isinstance(error, Error) and not isinstance(error, _STOPS))
        self._journal.leave_run(ended=finished and not self.stops)
        for supervisor in self._supervisors.values():
            supervisor.pacing.finish()
        self._add_spend(error)

    def run(self, trials: Sequence[Trial], phase: str, *, partial: bool = False) -> list[Session]:
        """A session for each trial, in order. Only those that the journal lacks are paid for.

        The trials of a named round, which are to be compared, all come from one run: an earlier one only if it has
        them all. An outage is raised once the other clients' trials are done. With `partial` it is left in `outages`,
        and that client's remaining trials are unknown.
        """
        limits: dict[str, LimitReached] = {}
        sessions = self._run(trials, phase, limits)
        for limit in limits.values():
            raise limit
        for label in dict.fromkeys(trial.client.info.label for trial in trials):
            if not partial and (outage := self.outages.get(label)):
                raise outage
        return sessions

    def run_until_stopped(self, trials: Sequence[Trial], phase: str) -> list[Session | None]:
        """As `run`, but a limit or an outage is left in `stops`, and a trial that it kept from running gives None.

        A job that uses this puts `partial` in its result, stores it, and ends with `raise_stop`.
        """
        return [None if session is NOT_TRIED else session for session in self._run(trials, phase, self._limits)]

    def keep_limit(self, client: Client, limit: LimitReached) -> None:
        """Put a limit that `run` or a writer call raised into `stops`, for a job that goes on to its result."""
        self._limits.setdefault(client.info.label, limit)

    def partial(self, finished: int, unfinished: int) -> Partial | None:
        """What marks a result as partial, given its counts of queries. None unless a client was stopped."""
        for stop in self.stops.values():
            return Partial(cause=stop.message, exit_code=stop.exit_code, finished=finished, unfinished=unfinished)
        return None

    def raise_stop(self, result: RunDocument) -> None:
        """If a client was stopped, raise the cause with the result, so that the command gives both."""
        for stop in self.stops.values():
            stop.result = result
            raise stop

    def complete(self, client: Client, system: str, prompt: str, sample: int = 0, form: ReplyForm | None = None) -> str:
        """One reply from a writer, journaled. Another `sample` number gives another reply to the same prompt.

        Only a local model can be held to a `form`.
        """
        if isinstance(client, LocalClient):
            return self.complete_together(client, system, [(prompt, sample)], form or ReplyForm())[0]
        trial, supervisor = self._writer_call(client, system, prompt, sample), self.supervisor(client)
        session = self._journal.find(trial) or supervisor.perform(trial)
        if session.failure:
            error = supervisor.outage or supervisor.explain("failed as the writer", session.failure)
            shorter = f" {_SHORTER_PROMPTS}" if "too long" in session.failure.cause.lower() else ""
            raise WriterFailed(error.message, error.next_step + shorter)
        self.recalled_replies += bool(session.from_run)
        return session.text

    def complete_together(
        self, client: LocalClient, system: str, prompts: Sequence[tuple[str, int]], form: ReplyForm
    ) -> list[str]:
        """As `complete`, for a batch of prompts, each with its `sample` number."""
        sessions = self.local(client).replies([self._writer_call(client, system, *each) for each in prompts], form)
        if failure := next((session.failure for session in sessions if session.failure), None):
            message = f"{client.info.label} failed as the writer. {failure.message}"
            raise WriterFailed(message, f"Name a model with a longer context. {_SHORTER_PROMPTS}")
        self.recalled_replies += sum(bool(session.from_run) for session in sessions)
        return [session.text for session in sessions]

    def recall(self, trial: Trial) -> Session:
        """The journal's session for a trial, else one whose outcome is unknown. Nothing is paid."""
        return self._journal.find(trial) or Session()

    def has_reply(self, client: Client, system: str, prompt: str, sample: int = 0) -> bool:
        """Whether `complete` would answer from the journal."""
        return self._journal.find(self._writer_call(client, system, prompt, sample)) is not None

    def map(self, work: Callable[[T], R], items: Sequence[T], phase: str) -> list[R]:
        """Do `work`, such as a writer call, on each item in parallel."""
        done = itertools.count(1)

        def counted(item: T) -> R:
            result = work(item)
            self.monitor.progress(Progress(phase=phase, done=next(done), total=len(items)))
            return result

        return in_parallel(counted, [items], self.settings.jobs, self.monitor.cancelled)[0]

    def local(self, client: LocalClient) -> LocalWork:
        work = LocalWork(client, self._journal, self.monitor, agreed=self.settings.yes)
        return self._local.setdefault(client.info.label, work)

    def supervisor(self, client: Client) -> Supervisor:
        label = client.info.label
        if label not in self._supervisors:
            budget = ClientBudget(label, self.settings.max_trials, self.settings.max_cost)
            payer = next((each for each in self.clients if each.info.paid), None)
            if payer and all(label != each.info.label for each in self.clients):  # A writer has no limit of its own.
                budget.share_limit(self.supervisor(payer).budget)
            pacing = Pacing(label, self.settings, self.monitor)
            supervisor = Supervisor(client, budget, pacing, self._journal, self.monitor.cancelled)
            if self._supervisors.setdefault(label, supervisor) is supervisor:
                self.handover.pass_to(supervisor)
        return self._supervisors[label]

    def info(self, client: Client) -> ClientInfo:
        """The client's identity, with the model that answered where none was asked for.

        A project's settings may choose another model than the user's usual one, unless the command names one.
        """
        if isinstance(client, LocalClient):
            return client.info.model_copy(update={"notes": tuple(self.local(client).notes)})
        settings, usual = self.settings, client.info.model
        models = ", ".join(sorted(self._models.get(client.info.label, ())))
        is_named = settings.model or client.info.label in settings.client
        may_differ = isinstance(settings, SetupSettings) and settings.project and not is_named
        return client.info.model_copy(update={"model": (models or usual if may_differ else usual or models) or None})

    def answering_model(self, client: Client) -> str | None:
        """The model that answered the client's control. None until this invocation has used one of its trials."""
        return self._journal.model_of(client.info.label) if client.info.label in self._models else None

    @property
    def oldest_trial(self) -> float:
        """When the oldest run began whose trials this invocation has reused. The present time if there is none."""
        runs = {session.from_run for session in self._sessions.values()}
        return next((entry.time for entry in self._journal.entries if entry.run in runs), time.time())

    @property
    def is_resumed(self) -> bool:
        """Whether this goes on with a recent run that was stopped."""
        return self._journal.resumed

    @property
    def withheld(self) -> tuple[Path, ...]:
        """What this run writes, which its trials must not see."""
        return (self.workspace.folder, *self.settings.output_files)

    @property
    def outages(self) -> dict[str, MeasureError]:
        """Why each client that has stopped answering did so, by its label."""
        return {label: each.outage for label, each in self._supervisors.items() if each.outage}

    @property
    def supervisors(self) -> list[Supervisor]:
        """One for each client that this run has used."""
        return list(self._supervisors.values())

    @property
    def stops(self) -> dict[str, Error]:
        """The limit or outage that stopped each client in `run_until_stopped`, by its label."""
        return {**self._limits, **self.outages}

    @property
    def spend(self) -> Spend:
        spend = Spend.of({label: each.budget.spend() for label, each in self._supervisors.items()})
        paid_earlier = any(entry.kind not in _UNPAID for entry in self._journal.earlier_parts if entry.session)
        return spend.model_copy(update={"whole_run": self._whole_run()}) if paid_earlier else spend

    def _run(self, trials: Sequence[Trial], phase: str, limits: dict[str, LimitReached]) -> list[Session]:
        """Each limit that is met goes into `limits`, by its client's label. Nothing more is paid on that client."""
        for client in self.clients:
            if isinstance(client, LocalClient):
                self.local(client).judge([trial for trial in trials if trial.client is client], phase)
        by_client: dict[str, list[Trial]] = {}
        for trial in trials:
            if trial.client.info.paid:
                by_client.setdefault(trial.client.info.label, []).append(trial)
        missing = {label: self._missing(line, limits) for label, line in by_client.items()}
        self._pay([line for label, line in missing.items() if label not in limits], phase, limits)
        sessions = [self._session_of(trial) for trial in trials]
        for trial, session in zip(trials, sessions, strict=True):
            if session.model:
                self._models.setdefault(trial.client.info.label, set()).add(session.model)
        return sessions

    def _missing(self, trials: Sequence[Trial], limits: dict[str, LimitReached]) -> list[Trial]:
        """Those of one client's trials that have no session yet. The control is passed first, if there are any."""
        supervisor, label = self.supervisor(trials[0].client), trials[0].client.info.label
        supervisor.prompts.update(trial.request.key for trial in trials)
        wanted = {(trial.key, trial.setup): trial for trial in trials if not self._is_settled(trial)}
        found = self._look_up(list(wanted.values()))
        if None in found and label not in limits:
            model = self._journal.model_of(label)
            try:
                supervisor.pass_control(trials[0])
            except LimitReached as limit:
                limits[label] = limit
            if model and model != (now := self._journal.model_of(label)):
                change = f"{label} now answers with {now}"
                if supervisor.budget.cached:
                    message = f"{change}, but this run has already used its earlier trials on {model}."
                    supervisor.outage = MeasureError(message, f"Run the same command again to measure all on {now}.")
                else:
                    self.monitor.note(f"{change}, so its earlier trials on {model} are not used.")
                found = self._look_up(list(wanted.values()))
        if label not in limits and not supervisor.outage:
            pairs = zip(wanted.values(), found, strict=True)
            found = [session or self.handover.copy_into(self._journal, trial) for trial, session in pairs]
        recalled = {name: session for name, session in zip(wanted, found, strict=True) if session}
        self._sessions |= recalled
        supervisor.budget.cached += len(recalled)
        return [trial for name, trial in wanted.items() if name not in recalled]

    def _is_settled(self, trial: Trial) -> bool:
        """A trial that stayed unknown is not tried again in this invocation."""
        session = self._sessions.get((trial.key, trial.setup))
        return session is not None and (session.failure is not None or session.settles(trial.request.until))

    def _look_up(self, trials: Sequence[Trial]) -> list[Session | None]:
        if not trials or not trials[0].round:
            return [self._journal.find(trial) for trial in trials]
        # Once this run has measured a part of a round, no earlier run may supply the rest.
        name = trials[0].client.info.label, trials[0].round
        found = self._journal.find_in_one_run(trials, own_only=name in self._own_rounds)
        if not all(session and session.from_run for session in found):
            self._own_rounds.add(name)
        return found

    def _pay(self, lines: Sequence[Sequence[Trial]], phase: str, limits: dict[str, LimitReached]) -> None:
        """Run each client's line of trials, side by side."""
        # A lean schedule comes in small batches, so the count goes on for as long as the phase does.
        before = self._phase[1] if self._phase[0] == phase else 0
        total, done = before + sum(map(len, lines)), itertools.count(before + 1)
        self._phase = phase, total

        def perform(trial: Trial) -> None:
            if (label := trial.client.info.label) in limits:
                return
            try:
                self._sessions[trial.key, trial.setup] = self.supervisor(trial.client).perform(trial)
            except LimitReached as limit:
                limits.setdefault(label, limit)
            else:
                self.monitor.progress(Progress(phase=phase, done=next(done), total=total))

        if any(lines):
            self.monitor.progress(Progress(phase=phase, done=before, total=total))
        in_parallel(perform, lines, self.settings.jobs, self.monitor.cancelled)

    def _session_of(self, trial: Trial) -> Session:
        """The offline estimate is neither staged nor journaled, and so runs here."""
        if self.monitor.cancelled.is_set():
            raise Interrupted
        if trial.client.info.paid:
            return self._sessions.get((trial.key, trial.setup), NOT_TRIED)
        self.supervisor(trial.client)  # It gets its line in `spend`.
        if isinstance(trial.client, LocalClient):
            return self.local(trial.client).session_of(trial)
        return run_session(trial.client, trial.setup, trial.request)

    def _writer_call(self, client: Client, system: str, prompt: str, sample: int) -> Trial:
        timeout = self.settings.timeout and max(self.settings.timeout, _FEWEST_WRITER_SECONDS)
        request = Request(prompt, "complete", system=system, window=Window(1), timeout=timeout)
        return Trial(client, Setup(), request, sample)

    def _whole_run(self) -> ClientSpend:
        sessions: dict[str, list[tuple[str, Session]]] = {}
        for entry in self._journal.entries:
            if entry.run == self._journal.run and entry.session and entry.kind not in _UNPAID:
                sessions.setdefault(entry.client, []).append((entry.kind, entry.session))
        return ClientSpend.total([spend_on(each, label) for label, each in sessions.items()])

    def _add_spend(self, error: BaseException | None) -> None:
        """Whatever ends a job early, its error says what was spent."""
        if isinstance(error, Error):
            error.spend = self.spend
        elif isinstance(error, OSError | KeyboardInterrupt):
            worded = from_os_error(error) if isinstance(error, OSError) else Interrupted()
            worded.spend = self.spend
            raise worded from error


_STOPS = (LimitReached, Interrupted, WriterFailed)


def _command_hash(job: str, settings: SpendSettings, subject: object, clients: Sequence[Client]) -> str:
    """A path counts by its last part alone, since the service gives a skill a new temporary folder each time."""
    asked = settings.model_dump(exclude=_MAY_CHANGE_ON_RESUMING | _NAME_THE_CLIENTS)
    text = json.dumps(asked, default=lambda value: value.resolve().name if isinstance(value, Path) else str(value))
    return digest(job, text, subject, [client.info.label for client in clients])[:12]
