"""What a script sees and says, whatever the protocol."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Request:
    protocol: str
    path: str
    body: dict[str, Any]
    model: str = ""
    query: str = ""
    """What the user typed, without the client's own additions."""
    system: str = ""
    listing: Mapping[str, str] = field(default_factory=dict)
    """Each listed skill's description as shown: empty for a name alone."""
    tools: tuple[str, ...] = ()
    turn: int = 1
    """One more than the model's earlier turns in this conversation."""
    results: tuple[str, ...] = ()
    """The tool results so far, oldest first."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """Names are in lower case. The server fills them in."""

    @property
    def text(self) -> str:
        """The whole body, for checking that something is nowhere in it."""
        return json.dumps(self.body, ensure_ascii=False)


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class LoadSkill:
    """Load a skill the way this client's model would."""

    name: str


@dataclass(frozen=True)
class ListFiles:
    pass


@dataclass(frozen=True)
class ReadFile:
    path: str


@dataclass(frozen=True)
class WriteFile:
    path: str
    content: str


@dataclass(frozen=True)
class RunCommand:
    command: str


@dataclass(frozen=True)
class CallTool:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


Step = Say | LoadSkill | ListFiles | ReadFile | WriteFile | RunCommand | CallTool


@dataclass(frozen=True)
class StoppedSay(Say):
    """Text that ends because it reached the limit on tokens, the model refused to go on, or the service paused it."""

    reason: Literal["length", "refusal", "pause"] = "length"


@dataclass(frozen=True)
class HttpError:
    status: int
    message: str = "scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Hang:
    """Send nothing until the server stops."""


@dataclass(frozen=True)
class CutStream:
    """Start a text reply, and drop the connection half way."""


@dataclass(frozen=True)
class WithHeaders:
    """A healthy turn whose response has more headers, such as those that tell of a usage limit."""

    steps: Sequence[Step]
    headers: Mapping[str, str]


@dataclass(frozen=True)
class Slowly:
    """A healthy turn that is sent piece by piece, with a pause of so many seconds before each piece but the first."""

    steps: Sequence[Step]
    pause: float


Reply = Step | Sequence[Step] | HttpError | Hang | CutStream | WithHeaders | Slowly
"""Several steps are one model turn."""

Script = Callable[[Request], Reply]

INPUT_TOKENS = 100
OUTPUT_TOKENS = 10
"""The usage that every protocol reports for one reply."""


def turns(*replies: Reply) -> Script:
    """Give these replies, one a turn, and then say "Done."."""
    return lambda request: replies[request.turn - 1] if request.turn <= len(replies) else Say("Done.")


def loads_when(name: str, wanted: Callable[[Request], bool]) -> Script:
    """Load a skill on the first turn where the query names it, as the control does, or where `wanted` holds."""

    def script(request):
        if request.turn == 1 and name in request.listing and (name in request.query or wanted(request)):
            return LoadSkill(name)
        return Say("Done.")

    return script
