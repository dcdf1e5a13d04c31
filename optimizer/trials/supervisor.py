"""One client's share of a run: its retries, its back-off, its control and its outage."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from optimizer.base.digest import digest, hash_files
from optimizer.base.errors import Interrupted, MeasureError
from optimizer.clients.events import Failed, FailureKind
from optimizer.clients.protocol import Client, Listing
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE
from optimizer.trials.budget import Account
from optimizer.trials.journal import Journal
from optimizer.trials.session import Collect, Request, Session, run_session
from optimizer.trials.setup import Setup

RETRY_PAUSES: Mapping[FailureKind, tuple[float, ...]] = {
    "rate_limit": (2, 6),
    "server": (0.5, 2),
    "crash": (0, 0.5),
    "model_switched": (0.5, 2),
    "timeout": (0,),
    "unrecognised": (0,),
}
"""Seconds before each retry. Other failures would only come again."""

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


@dataclass(frozen=True)
class Trial:
    client: Client
    stage: Setup
    request: Request
    repeat: int = 0
    collect: Collect | None = None

    @cached_property
    def key(self) -> str:
        """All that can change the answer. `until` is not in it, as a session watched to its end serves every skill."""
        info, request = self.client.info, self.request
        return digest(
            [info.name, info.model, info.version, info.options],
            [self.stage.hash, hash_files(request.files)],
            [request.kind, request.system, request.prompt, request.invoke, request.max_turns, request.unconfined],
            self.repeat,
        )


class Supervisor:
    def __init__(self, client: Client, account: Account, journal: Journal, stop: threading.Event) -> None:
        self.client = client
        self.account = account
        self.outage: MeasureError | None = None
        self.subject: tuple[Setup, str] | None = None
        """What the control asks for. By default, the skill of the first paid trial."""
        self.listings: dict[str, Listing] = {}
        """What the client shows of each stage that was checked, by the stage's hash."""
        self.prompts: set[str] = set()
        self._journal = journal
        self._stop = stop
        self._resume_at = 0.0
        self._control_lock = threading.Lock()
        self._control: Trial | None = None
        self._streak = 0
        self._answered: set[str] = set()
        self._lost: set[str] = set()

    def perform(self, trial: Trial) -> Session:
        """Pay for a trial, after the control, and journal it if it settles. During an outage it is unknown."""
        if trial.request.kind != "complete":
            self._pass_control(trial)
        session = self._with_retries(trial)
        if session.settles(trial.request.until):
            self._journal.record(trial.key, self.client.info.label, trial.request.kind, session)
            self._streak = 0
            self._answered.add(trial.request.prompt)
        elif trial.request.kind != "complete" and session.failure:
            self._look_for_outage(trial, session.failure)
        return session

    def explain(self, what: str, failure: Failed) -> MeasureError:
        usual = "Mend the cause and run the same command again to go on."
        next_step = self.client.login_hint if failure.kind == "auth" else _NEXT_STEPS.get(failure.kind, usual)
        cause = f"{failure.kind.replace('_', ' ')}: {failure.message.strip().rstrip('.')}"
        return MeasureError(f"{self.client.info.label} {what} ({cause}).", next_step)

    def _with_retries(self, trial: Trial, *, retry: bool = True) -> Session:
        attempt = 0
        while True:
            self._wait_until(lambda: self._resume_at)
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
        self._journal.require_writable()
        self.account.reserve(trial=trial.request.kind != "complete")
        session = None
        try:
            session = run_session(self.client, trial.stage, trial.request, cancelled=self._stop, collect=trial.collect)
            return session
        finally:
            self.account.settle(session)

    def _back_off(self, failure: Failed, pause: float) -> None:
        until = time.monotonic() + (pause if failure.retry_after is None else failure.retry_after)
        if failure.kind == "rate_limit":
            self._resume_at = max(self._resume_at, until)
        else:
            self._wait_until(lambda: until)

    def _wait_until(self, moment: Callable[[], float]) -> None:
        while not self._stop.wait(max(moment() - time.monotonic(), 0)):
            if time.monotonic() >= moment():
                return
        raise Interrupted

    def _pass_control(self, trial: Trial) -> None:
        with self._control_lock:
            if self._control or self.outage or not (self.subject or trial.stage.skills):
                return
            stage, name = self.subject or (trial.stage, trial.request.until or trial.stage.skills[0].name)
            request = Request(
                f"Use the {name} skill now. Load it, then reply with the word OK and do nothing else.",
                control=True,
                max_turns=_CONTROL_TURNS,
                timeout=trial.request.timeout,
            )
            control = Trial(self.client, stage, request)
            # A resumed run keeps its control for a while, so that a kill costs only the trials in flight.
            key = digest(control.key, self._journal.run)
            if known := self._journal.find(key, max_age=_CONTROL_VALID_SECONDS):
                self.account.prices.learn(known)
            elif (session := self._with_retries(control)).load_of(name):
                self._journal.record(key, self.client.info.label, "control", session)
            else:
                self.outage = self.outage or self._control_failed(name, session)
            self._control = replace(control, request=replace(request, until=name))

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
        with self._control_lock:
            if self.outage:
                return
            self._streak += 1
            self._lost.add(trial.request.prompt)
            lost = len(self._lost - self._answered)
            if lost >= _FEWEST_LOST_PROMPTS and lost > 2 * MAX_UNKNOWN_SHARE * len(self.prompts):
                self.outage = self.explain(f"gave no answer to {lost} queries, so the run stopped early", failure)
            elif self._streak >= _SUSPICIOUS_STREAK and self._control:
                self._streak = 0
                if failed_again := self._with_retries(self._control, retry=False).failure:
                    self.outage = self.outage or self.explain("stopped answering", failed_again)
