"""Looks after one client during a run: its control, its retries, its pauses, and noticing that it has stopped."""

import threading
import time
from collections.abc import Mapping
from dataclasses import replace

from optimizer.base.errors import MeasureError
from optimizer.clients.events import LONGEST_PAUSE, Failed, FailureKind, next_step_after
from optimizer.clients.protocol import Client, Listing
from optimizer.scoring.confusion import MAX_UNKNOWN_SHARE
from optimizer.trials.budget import ClientBudget, Reservation
from optimizer.trials.journal import Journal
from optimizer.trials.pacing import Pacing, in_words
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

WAITING_PAUSES = tuple(min(2.0**doublings, 900) for doublings in range(1, 34))
"""Under `--wait`, the least seconds before each further retry of a rate limit. Together they outlast five hours."""

NOT_TRIED = Session(failure=Failed("rejected", "Not tried: the client had stopped answering."))

_WHATEVER_IS_ASKED: frozenset[FailureKind] = frozenset({"auth", "rate_limit", "no_tools", "no_credit"})
_SILENT_PAUSE = 10
_SUSPICIOUS_STREAK = 3
_FEWEST_LOST_PROMPTS = 5
_CONTROL_VALID_SECONDS = 3600
_CONTROL_TURNS = 3


class Supervisor:
    """Every paid session of one client goes through `perform`, from any thread."""

    def __init__(
        self, client: Client, budget: ClientBudget, pacing: Pacing, journal: Journal, stop: threading.Event
    ) -> None:
        self.client = client
        self.budget = budget
        self.outage: MeasureError | None = None
        """Why the client can no longer be used in this invocation."""
        self.last_failure: Failed | None = None
        """The latest failure of a control or a writer call, or the long wait that the client has asked for."""
        self.control_subject: tuple[Setup, str] | None = None
        """The set-up and the skill that the control asks for. By default, those of the first paid trial."""
        self.listings: dict[str, Listing] = {}
        """What the client shows its model of each set-up that was checked, by the set-up's hash."""
        self.prompts: set[str] = set()
        """The key of every query that the job has asked of this client, paid for or not."""
        self._journal = journal
        self._stop = stop
        self.pacing = pacing
        self._checking = threading.Lock()
        self._control: Trial | None = None
        self._failures_in_a_row = 0
        self._answered: set[str] = set()
        self._unanswered: set[str] = set()

    @property
    def is_barred(self) -> bool:
        """Whether the client has failed in a way that another skill's job would meet too, as when it is logged out."""
        failure = self.last_failure
        return bool(failure and (failure.kind in _WHATEVER_IS_ASKED or (failure.retry_after or 0) > LONGEST_PAUSE))

    def follow(self, earlier: "Supervisor") -> None:
        """Go on where an earlier job of this command left the client: with its spending, pauses and listings."""
        self.budget.follow(earlier.budget)
        self.pacing, self.listings = earlier.pacing, earlier.listings
        if earlier.outage and earlier.is_barred:
            self.outage, self.last_failure = earlier.outage, earlier.last_failure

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
            self._answered.add(trial.request.key)
        elif trial.request.kind != "complete" and session.failure:
            self._look_for_outage(trial, session.failure)
        return session

    def explain(self, what: str, failure: Failed) -> MeasureError:
        """The error for a failure, with the next step that fits its kind."""
        next_step = self.client.login_hint if failure.kind == "auth" else next_step_after(failure.cause)
        return MeasureError(f"{self.client.info.label} {what} ({failure.cause}).", next_step)

    def _with_retries(self, trial: Trial, *, retry: bool = True) -> Session:
        attempt = 0
        waiting = iter(WAITING_PAUSES if self.pacing.waits else ())
        while True:
            self.pacing.await_turn()
            if self.outage:
                return NOT_TRIED
            session = self._paid_session(trial)
            failure = session.failure
            if failure and failure.kind == "limit":
                continue  # The limit that stopped it now ends the run, or is waited for, or is lifted.
            if failure is None or (trial.request.control and session.loads):
                return session
            asked = failure.retry_after or 0
            pauses = RETRY_PAUSES.get(failure.kind, ()) if retry else ()
            if attempt < len(pauses) and asked <= LONGEST_PAUSE:
                self._back_off(failure, pauses[attempt])
                attempt += 1
            elif (asked > LONGEST_PAUSE or failure.kind == "rate_limit") and (least := next(waiting, None)) is not None:
                self.pacing.pause(max(asked, least), f"has met a limit ({failure.cause})")
            else:
                if asked > LONGEST_PAUSE:
                    self.outage = self._told_to_wait(failure, asked)
                if asked > LONGEST_PAUSE or trial.request.control or trial.request.kind == "complete":
                    self.last_failure = failure
                return session

    def _paid_session(self, trial: Trial) -> Session:
        request, session = trial.request, None
        kind = "control" if request.control else request.kind
        self._journal.require_writable()
        reservation = self._reserve(kind)

        def brake(so_far: Session) -> str | None:
            if so_far.quota and so_far.quota.state == "overage" and not self.pacing.allows_overage:
                return "Stopped, as its next turn would be paid overage."
            return None if self.budget.affords_turn(reservation, so_far) else "Stopped at --max-cost."

        try:
            session = run_session(
                self.client, trial.setup, request, cancelled=self._stop, collect=trial.collect, brake=brake
            )
            useful = session.load_of(trial.skill or "") if request.control else session.settles(request.until)
            key, contents = trial.key if useful else "", trial.contents_seen(session)
            self._journal.record(key, self.client.info.label, kind, session, contents)
            self.pacing.learn(session)
        finally:
            self.budget.settle(reservation, session)
        return session

    def _reserve(self, kind: str) -> Reservation:
        reservation = self.budget.reserve(kind)
        try:
            self.pacing.await_turn()  # A limit may have shown while this session waited for room in the budget.
        except BaseException:
            self.budget.release(reservation)
            raise
        return reservation

    def _back_off(self, failure: Failed, pause: float) -> None:
        """A rate limit pauses every worker of this client. Any other failure pauses only its own."""
        seconds = pause if failure.retry_after is None else failure.retry_after
        if failure.kind == "rate_limit":
            self.pacing.pause(seconds, f"has met a limit ({failure.cause})" if seconds > _SILENT_PAUSE else "")
        else:
            self.pacing.sleep(seconds)

    def _told_to_wait(self, failure: Failed, seconds: float) -> MeasureError:
        return MeasureError(
            f"{self.client.info.label} asks for a wait of {seconds:.0f} s ({failure.cause}). "
            f"The limit resets at {in_words(time.time() + seconds)}.",
            "Run the same command again then, or now with --wait. Finished trials are saved.",
        )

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
            self._failures_in_a_row += failure.kind != "refusal"
            self._unanswered.add(trial.request.key)
            lost = len(self._unanswered - self._answered)
            if lost >= _FEWEST_LOST_PROMPTS and lost > 2 * MAX_UNKNOWN_SHARE * len(self.prompts):
                self.outage = self.explain(f"gave no answer to {lost} queries, so the run stopped early", failure)
            elif self._failures_in_a_row >= _SUSPICIOUS_STREAK and self._control:
                self._failures_in_a_row = 0
                if failed_again := self._with_retries(self._control, retry=False).failure:
                    self.outage = self.outage or self.explain("stopped answering", failed_again)
