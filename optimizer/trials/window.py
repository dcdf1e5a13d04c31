"""How long a trigger trial is watched for a load."""

from dataclasses import dataclass

from optimizer.clients.events import Action, Event, Load, TurnEnded
from optimizer.clients.protocol import AgentCli, Client

WORKING_TURNS = 4
"""In published sessions of a hosted model, 94 of 98 loads came within this many, and none came after a write."""

_MOST_TURNS = 16
"""The end of the default window, for an agent that never gets to work."""


@dataclass(frozen=True)
class Window:
    turns: int = 3
    working: bool = False
    """Only turns of work count, and the window closes at the agent's first attempt to change a file."""

    @classmethod
    def of(cls, turns: int | None, client: Client | None = None) -> "Window":
        """The window for `--window`, which is None by default.

        A `command:` client and the estimates answer in one step, so the default changes nothing for them.
        """
        if turns is not None:
            return cls(turns)
        has_turns = client is None or client.info.evidence == "api" or isinstance(client, AgentCli)
        return cls(WORKING_TURNS, working=True) if has_turns else cls()

    @property
    def most_turns(self) -> int:
        """The limit on turns of any kind."""
        return _MOST_TURNS if self.working else self.turns

    def __str__(self) -> str:
        return f"{self.turns} working turns" if self.working else str(self.turns)


class TurnCounter:
    """Follows one session's events, and tells when its window has closed."""

    def __init__(self, window: Window) -> None:
        self.closed = False
        self.goes_on = False
        """Whether the last turn to end will be followed by another, as it made a call or was cut off."""
        self._window = window
        self._all = self._counted = 0
        self._kinds: set[str] = set()

    @property
    def turn(self) -> int:
        """The number of the turn that is under way, among those that count."""
        return self._counted + 1

    def follow(self, event: Event) -> None:
        window = self._window
        if isinstance(event, Action | Load):
            self._kinds.add(event.kind if isinstance(event, Action) else "prepare")
            self.closed |= window.working and "write" in self._kinds
        elif isinstance(event, TurnEnded):
            # A turn that only loads another skill is no more work than one that only fetches a tool.
            idle = event.cut_off or self._kinds == {"prepare"}
            self._all += 1
            self._counted += not (window.working and idle)
            self.closed |= self._counted >= window.turns or self._all >= window.most_turns
            self.goes_on = not self.closed and (event.cut_off or bool(self._kinds))
            self._kinds = set()
