"""What the agent needs of a model's API, and the values that pass between the two.

Tool definitions, stop reasons and token counts have the names that the Messages API gives them.
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from optimizer.clients.api_agent.tools import ToolResult
from optimizer.clients.events import Failed, Used

Turn = dict[str, Any]
"""One entry of a request's `messages`."""


@dataclass(frozen=True)
class Conversation:
    """All that one request says. Only `messages` changes from one turn to the next."""

    system: Sequence[str]
    """The system prompt, in parts that can be cached."""
    tools: Sequence[Mapping[str, Any]]
    messages: Sequence[Turn]


@dataclass(frozen=True)
class Started:
    """The model has begun its reply, so the input is paid for."""

    model: str
    counts: Mapping[str, Any]


@dataclass(frozen=True)
class Piece:
    """Some more of a reply's text, its reasoning or a call's arguments."""

    text: str = ""
    new_call: str = ""
    """The name of the tool whose call begins with this piece."""


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: Mapping[str, object]


@dataclass(frozen=True)
class Reply:
    text: str
    calls: Sequence[Call]
    """Without a call that was cut off."""
    stop_reason: str
    counts: Mapping[str, Any] | None
    """None where the server gave none."""
    turn: Turn | None
    """The reply as the next request repeats it. None where there is nothing to repeat."""


Arrival = Started | Piece | Reply | Failed

TIMED_OUT = Failed("timeout", "The service did not answer in time.")


class Wire(Protocol):
    """One API's format for requests and replies, and the meaning of its errors. Many threads use one at once."""

    login_hint: str
    """The next step after an `auth` failure."""

    def send(self, conversation: Conversation, timeout: float) -> Generator[Arrival, None, None]:
        """Make one request, and yield its reply as it arrives. The last item is the whole `Reply`, or a `Failed`."""

    def answers(self, results: Sequence[tuple[Call, ToolResult]], remark: str) -> list[Turn]:
        """The messages that give the model its calls' results, and then a remark of the user's if there is one."""

    def input_cost(self, used: Used, price: float) -> float:
        """The cost of the input at this price for a plain token, with what was cached at its own price."""
