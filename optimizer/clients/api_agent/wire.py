"""What the agent needs of a model's API, the values that pass between the two, and how a reply is awaited.

Tool definitions, stop reasons and token counts have the names that the Messages API gives them.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from optimizer.clients.api_agent.tools import ToolResult
from optimizer.clients.events import Failed, Used

ApiMessage = dict[str, Any]
"""One entry of a request's `messages`."""


@dataclass(frozen=True)
class ModelRequest:
    """All that one request says. Only `messages` changes from one turn to the next."""

    system: Sequence[str]
    """The system prompt, in parts that can be cached."""
    tools: Sequence[Mapping[str, Any]]
    messages: Sequence[ApiMessage]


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
    turn: ApiMessage | None
    """The reply as the next request repeats it. None where there is nothing to repeat."""


Arrival = Started | Piece | Reply | Failed

TIMED_OUT = Failed("timeout", "The service did not answer in time.")
POLL_SECONDS = 0.1


class Wire(Protocol):
    """One API's format for requests and replies, and the meaning of its errors. Many threads use one at once."""

    model: str
    sdk_version: str
    own_server: str
    """The address that the user has set in place of the maker's own service. Otherwise empty."""
    login_hint: str
    """The next step after an `auth` failure."""

    def send(self, conversation: ModelRequest, timeout: float) -> Generator[Arrival, None, None]:
        """Make one request, and yield its reply as it arrives. The last item is the whole `Reply`, or a `Failed`."""

    def answers(self, results: Sequence[tuple[Call, ToolResult]], remark: str) -> list[ApiMessage]:
        """The messages that give the model its calls' results, and then a remark of the user's if there is one."""

    def input_cost(self, used: Used, price: float) -> float:
        """The cost of the input at this price for a plain token, with what was cached at its own price."""


def until_expired(
    arrivals: Generator[Arrival, None, None], expired: Callable[[], bool]
) -> Generator[Arrival, None, None]:
    """The same arrivals, with no end but a `Reply` or a `Failed`, which is a time-out once `expired` says so.

    A thread reads them, and is abandoned at the deadline, as an SDK's own time-out covers only each read. Closing this
    drops the connection, so that the rest of the reply is not paid for.
    """
    arrived: queue.SimpleQueue[Arrival] = queue.SimpleQueue()
    left = threading.Event()
    if not expired():
        threading.Thread(target=_read, args=(arrivals, arrived, left), daemon=True).start()
    try:
        while not expired():
            try:
                item = arrived.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            yield item
            if isinstance(item, Reply | Failed):
                return
        yield TIMED_OUT
    finally:
        left.set()


def _read(arrivals: Generator[Arrival, None, None], arrived: queue.SimpleQueue[Arrival], left: threading.Event) -> None:
    try:
        with contextlib.closing(arrivals):
            for item in arrivals:
                if left.is_set():
                    return
                arrived.put(item)
        arrived.put(Failed("server", "The reply has no end."))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        arrived.put(Failed("unrecognised", f"The reply could not be read: {error!r}"))
    except Exception as error:  # An SDK passes on the errors of its HTTP library.
        arrived.put(Failed("server", str(error) or repr(error)))
