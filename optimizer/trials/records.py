"""What one session showed, and the rule that turns it into an outcome."""

from typing import Any, Literal

from optimizer.base.documents import Record
from optimizer.clients.events import Action, Failed, Load, Used

Outcome = Literal["triggered", "not_triggered", "unknown"]


class Session(Record):
    loads: tuple[Load, ...] = ()
    """Each skill's first load, in order."""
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

    def load_of(self, skill: str) -> Load | None:
        return next((load for load in self.loads if load.skill == skill), None)

    def outcome(self, skill: str) -> Outcome:
        if self.load_of(skill):
            return "triggered"
        return "not_triggered" if self.watched else "unknown"

    def settles(self, skill: str | None) -> bool:
        """Whether this answers a trial for one skill or, given None, for every skill."""
        return self.watched or (skill is not None and self.load_of(skill) is not None)
