"""How a job talks to whoever started it: its plan, then its notes, progress and questions."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from optimizer.base.documents import Document, Notice, Record


class ClientPlan(Record):
    client: str
    paid: bool
    max_trials: int
    max_usd: float | None
    model: str | None = None
    """The model that was asked for, else the one that answered last time. None where neither is known."""
    picked: bool = False
    """The user named no client, so this one was chosen for them."""
    likely_trials: int = 0
    likely_usd: float | None = None
    own_server: bool = False
    """It is an API client that the user has pointed at a server of their choice, which may charge nothing."""


class Plan(Document):
    """What a run is likely to spend, and the most that it can, beyond what the journal already has."""

    kind: Literal["plan"] = "plan"
    job: str
    clients: tuple[ClientPlan, ...]
    max_trials: int
    max_writer_calls: int
    max_usd: float | None
    """For trials and writer calls together. None until the journal has a price for each client that is used."""
    writer: ClientPlan | None = None
    """The client that writes, where it is paid. Its dollars are those of the writer calls, and it has no trials."""
    likely_trials: int = 0
    likely_writer_calls: int = 0
    likely_usd: float | None = None
    cached_trials: int = 0
    """Trials that the journal already has. They are in none of the other figures."""
    notices: tuple[Notice, ...] = ()
    """What to know before agreeing, such as a limit that is too low to finish."""

    @classmethod
    def free(cls, job: str) -> "Plan":
        return cls(job=job, clients=(), max_trials=0, max_writer_calls=0, max_usd=None)


@dataclass(frozen=True)
class PreparedJob:
    """What a job's `prepare` returns. Its inputs are read and checked, and nothing is yet spent or written."""

    run: Callable[[], Document]
    plan: Plan | None = None
    """None for a job that can never spend, such as `lint`."""


class Progress(Record):
    phase: str
    done: int
    total: int


class Monitor:
    """Receives a job's plan, notes and progress, and answers its questions.

    This base class shows nothing and agrees to nothing. The terminal and the service have subclasses.
    """

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        """Set it from any thread to stop the job with `Interrupted`."""

    @property
    def is_attended(self) -> bool:
        """Whether a person is there to answer, as at a terminal."""
        return False

    def note(self, message: str) -> None:
        """Tell the user something at once, such as which client was picked."""

    def plan(self, plan: Plan) -> None:
        """Called once, before the job spends or writes anything."""

    def progress(self, progress: Progress) -> None:
        """Called as trials finish, from any thread."""

    def ask(self, question: str) -> bool:
        """Ask for consent."""
        return False

    def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """Ask the user to pick one of the choices. Returns None if nobody answers."""
        return None
