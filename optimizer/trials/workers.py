"""Parallel work that stops promptly."""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from optimizer.base.errors import Interrupted

T = TypeVar("T")
R = TypeVar("R")

_GRACE_SECONDS = 3


def in_parallel(
    work: Callable[[T], R], lines: Sequence[Sequence[T]], jobs: int, stop: threading.Event
) -> list[list[R]]:
    """Work through each line of items with up to `jobs` threads of its own, and return the results in order.

    An error ends its own line once the items in flight there are done, and is raised when the other lines are too.
    The threads are daemons, unlike an executor's, so that a hung API call cannot hold up Ctrl-C.
    """
    results: list[dict[int, R]] = [{} for _ in lines]
    errors: dict[int, BaseException] = {}

    def drain(number: int, pending: queue.SimpleQueue[tuple[int, T]]) -> None:
        while number not in errors and not stop.is_set():
            try:
                index, item = pending.get_nowait()
            except queue.Empty:
                return
            try:
                results[number][index] = work(item)
            except BaseException as error:
                errors.setdefault(number, error)

    threads = []
    for number, line in enumerate(lines):
        pending: queue.SimpleQueue[tuple[int, T]] = queue.SimpleQueue()
        for pair in enumerate(line):
            pending.put(pair)
        threads += [threading.Thread(target=drain, args=(number, pending), daemon=True) for _ in line[:jobs]]
    _run_to_end(threads, stop)
    if errors:
        raise errors[min(errors)]
    return [[done[index] for index in sorted(done)] for done in results]


def _run_to_end(threads: Sequence[threading.Thread], stop: threading.Event) -> None:
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive() and not stop.is_set():
                thread.join(0.1)
    except KeyboardInterrupt:
        stop.set()
    if stop.is_set():
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in filter(threading.Thread.is_alive, threads):
            thread.join(max(deadline - time.monotonic(), 0))
        raise Interrupted
