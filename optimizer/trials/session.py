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
from optimizer.base.verbose import SessionLog
from optimizer.clients.events import Action, Answering, Event, Failed, Finished, Load, Said, TurnEnded, Used
from optimizer.clients.protocol import Client, Launch, Process, Task
from optimizer.queries.model import Message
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
    watched: bool = False
    """A healthy session ended or its window closed, so a skill that is not in `loads` did not load."""
    failure: Failed | None = None
    collected: dict[str, Any] = {}  # noqa: RUF012
    """What the job took from the trial folder before it was removed."""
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
    timeout: float = 120
    system: str = ""
    control: bool = False
    invoke: str | None = None
    unconfined: bool = False
    endpoint: str | None = None

    def task(self, client: Client, setup: Setup, stage: Stage) -> Task:
        shared = {name: value for name, value in vars(self).items() if name not in ("until", "files", "window")}
        return Task(
            folder=stage.folder,
            scratch=stage.scratch,
            skills=stage.skills,
            plugins=stage.plugins,
            in_project=setup.project is not None,
            run_hooks=setup.run_hooks and self.endpoint is None,
            opened=setup.layout(client).opened,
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
) -> Session:
    """Run one session with no retry and no journal. Its files and processes are gone when this returns."""
    if not client.info.paid:
        task = request.task(client, setup, Stage(Path(), Path(), Path(), setup.in_place, ()))
        return _summarize(list(_watch(client.events(task, _no_process), request)), request, seconds=0)
    with staged(client, setup, request.files, works=request.kind == "run") as stage:
        started = time.monotonic()
        log = SessionLog(client.info.label, request.prompt)
        task = request.task(client, setup, stage)
        events = _run(client, request, task, stage.guard, cancelled or threading.Event(), log)
        session = _summarize(events, request, time.monotonic() - started)
        log.outcome(_in_words(session, request), session.seconds)
        if collect and session.watched:
            return session.model_copy(update={"collected": collect(stage.folder, events)})
        return session


def _run(
    client: Client, request: Request, task: Task, guard: Path, cancelled: threading.Event, log: SessionLog
) -> list[Event]:
    deadline = time.monotonic() + request.timeout
    children: list[Child] = []
    cut_short = False

    def expired() -> bool:
        nonlocal cut_short
        cut_short = cut_short or cancelled.is_set() or time.monotonic() > deadline
        return cut_short

    def spawn(launch: Launch) -> Process:
        log.command(launch.argv, launch.env)
        try:
            children.append(Child(launch, task.folder, guard, expired))
        except (OSError, ValueError) as error:
            raise _CannotStart(f"Could not start {launch.argv[0]}: {error}") from error
        return children[-1]

    events: list[Event] = []
    with contextlib.closing(client.events(replace(task, expired=expired), spawn)) as stream:
        try:
            for event in _watch(stream, request):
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
        events[-1] = Failed("timeout", f"No answer within {request.timeout:g} s.")
    return events


def _watch(stream: Iterator[Event], request: Request) -> Iterator[Event]:
    """The events up to the one that settles the session: the awaited load, `Finished` or `Failed`."""
    counter = TurnCounter(request.window)
    for event in stream:
        yield event
        if isinstance(event, Failed | Finished) or (isinstance(event, Load) and event.skill == request.until):
            return
        counter.follow(event)
        if request.kind == "trigger" and counter.closed:
            yield Finished()
            return
    yield Failed("unrecognised", "The client's trace ended without a result.")


def _summarize(events: list[Event], request: Request, seconds: float) -> Session:
    last = {type(event): event for event in events}
    said, used, answering, end = last.get(Said), last.get(Used), last.get(Answering), events[-1]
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
        watched=isinstance(end, Finished),
        failure=Failed(end.kind, end.message[-_KEPT_CHARS:], end.retry_after) if isinstance(end, Failed) else None,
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
