"""One fresh session: stage it, watch its events, and stop as soon as the outcome is settled."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from optimizer.base.documents import Record
from optimizer.base.errors import Interrupted
from optimizer.base.secrets import without_secrets
from optimizer.base.verbose import SessionLog
from optimizer.clients.events import Action, Answering, Event, Failed, Finished, Load, Quota, Said, TurnEnded, Used
from optimizer.clients.protocol import Client, Launch, Process, Task
from optimizer.queries.model import Message, query_key
from optimizer.trials.deadline import Deadline
from optimizer.trials.process import Child
from optimizer.trials.setup import Setup
from optimizer.trials.staging import Stage, staged
from optimizer.trials.window import TurnCounter, Window

Outcome = Literal["triggered", "not_triggered", "unknown"]


class Session(Record):
    """What happened in one session, as the journal keeps it."""

    loads: tuple[Load, ...] = ()
    """Each skill's first load, in order."""
    load_turns: dict[str, int] = {}  # noqa: RUF012
    """The turn of each of those loads, counted as its window counts turns."""
    actions: tuple[Action, ...] = ()
    text: str = ""
    """The last thing that the model said."""
    turns: int = 0
    usage: Used | None = None
    model: str | None = None
    seconds: float = 0
    window: str = str(Window())
    """How long it was to be watched, on which its cost depends."""
    watched: bool = False
    """A healthy session ended or its window closed, so a skill that is not in `loads` did not load."""
    failure: Failed | None = None
    collected: dict[str, Any] = {}  # noqa: RUF012
    """What the job took from the trial folder before it was removed."""
    probabilities: dict[str, float] = Field({}, exclude=True)
    """From a local model: how likely it is that each skill which it judged is wanted."""
    quota: Quota | None = Field(None, exclude=True)
    """The last that it heard of a usage limit."""
    from_run: str = Field("", exclude=True)
    """The earlier run that paid for it. Empty for a session of the present run."""

    def load_of(self, skill: str) -> Load | None:
        return next((load for load in self.loads if load.skill == skill), None)

    def outcome(self, skill: str) -> Outcome:
        if self.load_of(skill):
            return "triggered"
        return "not_triggered" if self.watched else "unknown"

    def settles(self, skill: str | None) -> bool:
        """Whether this answers a trial for one skill or, given None, for every skill."""
        return self.watched or (skill is not None and self.load_of(skill) is not None)


_KEPT_CHARS = 400
_KEPT_ACTIONS = 200

Collect = Callable[[Path, list[Event]], dict[str, Any]]
"""Takes what it needs from the trial folder and the events of a healthy session, once its processes have ended."""


Brake = Callable[[Session], str | None]
"""Given a session so far, before it pays for another turn: the reason to stop it, if there is one."""


@dataclass(frozen=True)
class Request:
    """What to ask of a session. `Task` explains the fields that it shares."""

    prompt: str
    kind: Literal["trigger", "complete", "run"] = "trigger"
    until: str | None = None
    """Stop when this skill loads. With None the whole window is watched."""
    files: Mapping[str, Path] = field(default_factory=dict)
    """More fixtures, by their path in the trial folder."""
    history: tuple[Message, ...] = ()
    window: Window = field(default_factory=Window)
    """For a task of another kind than `trigger`, the limit on turns."""
    timeout: float | None = None
    """The limit on the whole session. With None, it is timed out on silence."""
    system: str = ""
    control: bool = False
    invoke: str | None = None
    unconfined: bool = False
    endpoint: str | None = None

    @property
    def key(self) -> str:
        """Tells this query from one with the same words after other turns."""
        return query_key(self.prompt, self.history)

    def task(self, client: Client, setup: Setup, stage: Stage) -> Task:
        own = ("until", "files", "window", "timeout")
        shared = {name: value for name, value in vars(self).items() if name not in own}
        return Task(
            folder=stage.folder,
            scratch=stage.scratch,
            skills=stage.skills,
            plugins=stage.plugins,
            in_project=setup.project is not None,
            instruction=setup.instruction,
            run_hooks=setup.run_hooks and self.endpoint is None,
            opened=setup.layout(client).opened,
            ends_at_write=self.kind == "trigger" and self.window.working,
            max_turns=self.window.most_turns,
            **shared,
        )


def run_session(
    client: Client,
    setup: Setup,
    request: Request,
    *,
    cancelled: threading.Event | None = None,
    collect: Collect | None = None,
    brake: Brake | None = None,
) -> Session:
    """Run one session with no retry and no journal. Its files and processes are gone when this returns."""
    if not client.info.paid:
        task = request.task(client, setup, Stage(Path(), Path(), Path(), setup.in_place, ()))
        return _summarize(list(_watch(client.events(task, _no_process), request)), request, seconds=0)
    with staged(client, setup, request.files, works=request.kind == "run") as stage:
        started = time.monotonic()
        log = SessionLog(client.info.label, request.prompt)
        task = request.task(client, setup, stage)
        events = _run(client, request, task, stage.guard, cancelled or threading.Event(), log, brake)
        session = _summarize(events, request, time.monotonic() - started)
        log.outcome(_in_words(session, request), session.seconds)
        if collect and session.watched:
            return session.model_copy(update={"collected": collect(stage.folder, events)})
        return session


def _run(
    client: Client,
    request: Request,
    task: Task,
    guard: Path,
    cancelled: threading.Event,
    log: SessionLog,
    brake: Brake | None,
) -> list[Event]:
    deadline = Deadline(request.kind, request.timeout)
    children: list[Child] = []
    cut_short: str | None = None

    def expired() -> bool:
        nonlocal cut_short
        cut_short = cut_short or ("Cancelled." if cancelled.is_set() else deadline.missed())
        return bool(cut_short)

    def spawn(launch: Launch) -> Process:
        log.command(launch.argv, launch.env)
        try:
            children.append(Child(launch, task.folder, guard, expired, deadline.heard))
        except (OSError, ValueError) as error:
            raise _CannotStart(f"Could not start {launch.argv[0]}: {error}") from error
        deadline.listen_to(children[-1])
        return children[-1]

    events: list[Event] = []
    with contextlib.closing(client.events(replace(task, timeout=deadline.overall, expired=expired), spawn)) as stream:
        try:
            for event in _watch(stream, request, brake):
                deadline.heard()
                events.append(event)
        except _CannotStart as error:
            events.append(Failed("rejected", str(error)))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            events.append(Failed("unrecognised", f"The client's trace could not be read: {error!r}"))
        finally:
            for child in children:
                child.close()
    if cut_short and isinstance(events[-1], Failed | Finished):
        if cancelled.is_set():
            raise Interrupted
        # Whatever the client made of its cut trace, the cause is the deadline.
        events[-1] = Failed("timeout", cut_short)
    return events


def _watch(stream: Iterator[Event], request: Request, brake: Brake | None = None) -> Iterator[Event]:
    """The events up to the one that settles the session: the awaited load, `Finished` or `Failed`."""
    counter = TurnCounter(request.window)
    seen: list[Event] = []
    for event in stream:
        yield event
        if isinstance(event, Failed | Finished) or (isinstance(event, Load) and event.skill == request.until):
            return
        seen.append(event)
        counter.follow(event)
        if request.kind == "trigger" and counter.closed:
            yield Finished()
            return
        pays_again = isinstance(event, TurnEnded) and counter.goes_on
        if brake and pays_again and (reason := brake(_summarize(seen, request, seconds=0))):
            yield Failed("limit", reason)
            return
    yield Failed("unrecognised", "The client's trace ended without a result.")


def _summarize(events: list[Event], request: Request, seconds: float) -> Session:
    last = {type(event): event for event in events}
    said, used, answering, end = last.get(Said), last.get(Used), last.get(Answering), events[-1]
    quota = last.get(Quota)
    loads: dict[str, Load] = {}
    load_turns: dict[str, int] = {}
    counter = TurnCounter(request.window)
    for event in events:
        if isinstance(event, Load):
            loads.setdefault(event.skill, event)
            load_turns.setdefault(event.skill, counter.turn)
        counter.follow(event)
    actions = [replace(event, detail=event.detail[:_KEPT_CHARS]) for event in events if isinstance(event, Action)]
    text = said.text if isinstance(said, Said) else ""
    return Session(
        loads=tuple(loads.values()),
        load_turns=load_turns,
        actions=tuple(actions[:_KEPT_ACTIONS]),
        text=text[:_KEPT_CHARS] if request.kind == "trigger" else text,
        turns=sum(isinstance(event, TurnEnded) for event in events),
        usage=used if isinstance(used, Used) else None,
        model=answering.model if isinstance(answering, Answering) else None,
        seconds=round(seconds, 3),
        window=str(request.window),
        watched=isinstance(end, Finished),
        quota=quota if isinstance(quota, Quota) else None,
        failure=replace(end, message=without_secrets(end.message)[-_KEPT_CHARS:]) if isinstance(end, Failed) else None,
    )


def _in_words(session: Session, request: Request) -> str:
    if session.failure:
        return f"failed ({session.failure.cause})"
    if request.kind == "complete":
        return f"replied with {len(session.text):,} characters"
    return f"loaded {', '.join(load.skill for load in session.loads) or 'no skill'}"


class _CannotStart(Exception):
    """The client's program could not be started."""


def _no_process(launch: Launch) -> Process:
    raise RuntimeError("A free client has no trial folder to start a process in.")
