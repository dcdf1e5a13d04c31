"""Reads one reply as it is streamed, and can leave it at any moment."""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator

from optimizer.clients.api_agent.wire import TIMED_OUT, Arrival, Reply
from optimizer.clients.events import Failed

POLL_SECONDS = 0.1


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
