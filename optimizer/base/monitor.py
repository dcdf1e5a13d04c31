"""How a running job talks to whoever started it."""

import threading
from collections.abc import Sequence
from typing import Literal

from optimizer.base.documents import Document, Record


class ClientPlan(Record):
    client: str
    paid: bool
    max_trials: int
    max_usd: float | None


class Plan(Document):
    """The most that a run can spend. Journaled trials and early stops make it less."""

    kind: Literal["plan"] = "plan"
    job: str
    clients: tuple[ClientPlan, ...]
    max_trials: int
    max_writer_calls: int
    max_usd: float | None


class Progress(Record):
    phase: str
    done: int
    total: int


class Monitor:
    """The silent monitor, which agrees to nothing. The terminal and the service override it."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        """Set it from any thread to stop the job with `Interrupted`."""

    def note(self, message: str) -> None:
        """Something to know now, such as which client was picked."""

    def plan(self, plan: Plan) -> None:
        """Called once, before the job spends or writes anything."""

    def progress(self, progress: Progress) -> None:
        """Called as trials finish, from any thread."""

    def ask(self, question: str) -> bool:
        """Ask for consent."""
        return False

    def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """One of the choices, or None where nobody answers."""
        return None
