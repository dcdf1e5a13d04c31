"""Looks after one client during a run: its control, its retries, its pauses, and noticing that it has stopped."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

from optimizer.base.errors import Interrupted, MeasureError
from optimizer.clients.events import Failed, FailureKind
from optimizer.clients.protocol import Client, Listing
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE
from optimizer.trials.budget import ClientBudget
from optimizer.trials.journal import Journal
from optimizer.trials.session import Request, Session, run_session
from optimizer.trials.setup import Setup
from optimizer.trials.trial import Trial
from optimizer.trials.window import Window

RETRY_PAUSES: Mapping[FailureKind, tuple[float, ...]] = {
    "rate_limit": (2, 6),
    "server": (0.5, 2),
    "crash": (0, 0.5),
    "model_switched": (0.5, 2),
    "timeout": (0,),
    "unrecognised": (0,),
}
"""The seconds to wait before each retry. Other kinds of failure would only come again."""

_LONGEST_WAIT = 120
_SUSPICIOUS_STREAK = 3
_FEWEST_LOST_PROMPTS = 5
_CONTROL_VALID_SECONDS = 3600
_CONTROL_TURNS = 3

_NEXT_STEPS: Mapping[FailureKind, str] = {
    "rate_limit": "Wait for the limit to lift, or lower --jobs, and run the same command again to go on.",
    "timeout": "Check the connection, or raise --timeout, and run the same command again to go on.",
    "rejected": "Check the model's name and the client's options.",
    "unsafe": "Use another client, or another version of this one.",
}


class Supervisor:
    """Every paid session of one client goes through `perform`, from any thread."""

    def __init__(self, client: Client, budget: ClientBudget, journal: Journal, stop: threading.Event) -> None:
        self.client = client
        self.budget = budget
        self.outage: MeasureError | None = None
        """Why the client can no longer be used in this invocation."""
        self.control_subject: tuple[Setup, str] | None = None
        """The set-up and the skill that the control asks for. By default, those of the first paid trial."""
        self.listings: dict[str, Listing] = {}
        """What the client shows its model of each set-up that was checked, by the set-up's hash."""
        self.prompts: set[str] = set()
        """Every prompt that the job has asked of this client, paid for or not."""
        self._journal = journal
        self._stop = stop
        self._paused_until = 0.0
        self._checking = threading.Lock()
        self._control: Trial | None = None
        self._failures_in_a_row = 0
        self._answered: set[str] = set()
        self._unanswered: set[str] = set()

    def pass_control(self, first: Trial) -> None:
        """Ask for a skill by name, once, before the `first` paid trial. A client that fails this has an outage."""
        if self._control or self.outage or not (self.control_subject or first.setup.skills):
            return
        setup, name = self.control_subject or (first.setup, first.skill or first.setup.skills[0].name)
        request = Request(
            f"Use the {name} skill now. Load it, then reply with the word OK and do nothing else.",
            control=True,
            window=first.request.window if first.request.window.working else Window(_CONTROL_TURNS),
            timeout=first.request.timeout,
        )
        control = Trial(self.client, setup, request, skill=name)
        # A resumed run keeps its control for a while, so that a kill costs only the trials that were running.
        if known := self._journal.find_control(control.key, _CONTROL_VALID_SECONDS):
            self.budget.prices.learn(known)
        elif not (session := self._with_retries(control)).load_of(name):
            self.outage = self.outage or self._control_failed(name, session)
        self._control = replace(control, request=replace(request, until=name))

    def perform(self, trial: Trial) -> Session:
        """Pay for a trial and journal it. During an outage nothing is paid, and its outcome is unknown."""
        session = self._with_retries(trial)
        if session.settles(trial.request.until):
            self._failures_in_a_row = 0
            self._answered.add(trial.request.prompt)
        elif trial.request.kind != "complete" and session.failure:
            self._look_for_outage(trial, session.failure)
        return session

    def explain(self, what: str, failure: Failed) -> MeasureError:
        """The error for a failure, with the next step that fits its kind."""
        usual = "Fix the cause and run the same command again to go on."
        next_step = self.client.login_hint if failure.kind == "auth" else _NEXT_STEPS.get(failure.kind, usual)
        return MeasureError(f"{self.client.info.label} {what} ({failure.cause}).", next_step)

    def _with_retries(self, trial: Trial, *, retry: bool = True) -> Session:
        attempt = 0
        while True:
            self._wait_until(lambda: self._paused_until)
            if self.outage:
                return Session(failure=Failed("rejected", "Not tried: the client had stopped answering."))
            session = self._paid_session(trial)
            failure = session.failure
            if failure is None or (trial.request.control and session.loads):
                return session
            if (failure.retry_after or 0) > _LONGEST_WAIT:
                self.outage = self.explain(f"asks for a wait of {failure.retry_after:.0f} s", failure)
                return session
            pauses = RETRY_PAUSES.get(failure.kind, ())
            if not retry or attempt >= len(pauses):
                return session
            self._back_off(failure, pauses[attempt])
            attempt += 1

    def _paid_session(self, trial: Trial) -> Session:
        request, session = trial.request, None
        self._journal.require_writable()
        self.budget.reserve(trial=request.kind != "complete")
        try:
            session = run_session(self.client, trial.setup, request, cancelled=self._stop, collect=trial.collect)
        finally:
            self.budget.settle(session)
        useful = session.load_of(trial.skill or "") if request.control else session.settles(request.until)
        kind, contents = "control" if request.control else request.kind, trial.contents_seen(session)
        self._journal.record(trial.key if useful else "", self.client.info.label, kind, session, contents)
        return session

    def _back_off(self, failure: Failed, pause: float) -> None:
        """A rate limit pauses every worker of this client. Any other failure pauses only its own."""
        until = time.monotonic() + (pause if failure.retry_after is None else failure.retry_after)
        if failure.kind == "rate_limit":
            self._paused_until = max(self._paused_until, until)
        else:
            self._wait_until(lambda: until)

    def _wait_until(self, moment: Callable[[], float]) -> None:
        while not self._stop.wait(max(moment() - time.monotonic(), 0)):
            if time.monotonic() >= moment():
                return
        raise Interrupted

    def _control_failed(self, name: str, session: Session) -> MeasureError:
        if session.failure:
            return self.explain("could not run the control trial", session.failure)
        said = f' It said: "{session.text[:160]}"' if session.text else ""
        return MeasureError(
            f"The control failed: asked for the skill {name} by name, {self.client.info.label} did not load it.{said}",
            "No score from this set-up would be true. Check that the model can call tools, and run "
            "`optimize-description lint` and `optimize-description inspect` on the skill.",
        )

    def _look_for_outage(self, trial: Trial, failure: Failed) -> None:
        """A few bad queries are no outage, so a streak of failures is checked by asking the control again."""
        with self._checking:
            if self.outage:
                return
            self._failures_in_a_row += 1
            self._unanswered.add(trial.request.prompt)
            lost = len(self._unanswered - self._answered)
            if lost >= _FEWEST_LOST_PROMPTS and lost > 2 * MAX_UNKNOWN_SHARE * len(self.prompts):
                self.outage = self.explain(f"gave no answer to {lost} queries, so the run stopped early", failure)
            elif self._failures_in_a_row >= _SUSPICIOUS_STREAK and self._control:
                self._failures_in_a_row = 0
                if failed_again := self._with_retries(self._control, retry=False).failure:
                    self.outage = self.outage or self.explain("stopped answering", failed_again)
