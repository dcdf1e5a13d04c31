"""Reads one reply as it is streamed, and can leave it at any moment."""

import queue
import threading
from collections.abc import Callable, Generator, Mapping
from typing import Any

import anthropic
from anthropic.types import Message

_POLL_SECONDS = 0.1


class BrokenStream(Exception):
    """The connection was lost in the middle of a reply."""


def stream_reply(
    api: anthropic.Anthropic, request: Mapping[str, Any], expired: Callable[[], bool]
) -> Generator[Any, None, None]:
    """The SDK's stream events, then the whole `Message`. Raises `TimeoutError` once `expired` says so.

    A thread reads them, and is abandoned at the deadline, as the SDK's own time-out covers only each read. Closing this
    drops the connection, so that the rest of the reply is not paid for.
    """
    arrived: queue.SimpleQueue[object] = queue.SimpleQueue()
    left = threading.Event()
    if not expired():
        threading.Thread(target=_read, args=(api, request, arrived, left), daemon=True).start()
    try:
        while not expired():
            try:
                item = arrived.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(item, Exception):
                raise item
            yield item
            if isinstance(item, Message):
                return
        raise TimeoutError
    finally:
        left.set()


def _read(
    api: anthropic.Anthropic, request: Mapping[str, Any], arrived: queue.SimpleQueue[object], left: threading.Event
) -> None:
    try:
        with api.messages.stream(**request) as stream:
            for event in stream:
                if left.is_set():
                    return
                arrived.put(event)
            arrived.put(stream.get_final_message())
    except AssertionError:  # This is how the SDK says that no message came.
        arrived.put(ValueError("The answer is no message."))
    except (anthropic.AnthropicError, LookupError, TypeError, ValueError, AttributeError) as error:
        arrived.put(error)
    except Exception as error:  # The SDK passes on the errors of its HTTP library.
        arrived.put(BrokenStream(error))
