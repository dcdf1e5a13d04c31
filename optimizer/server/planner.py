"""Cost previews, on a worker of their own so that they never wait for a job."""

import asyncio
from typing import Any

from optimizer.server.errors import QueueFull
from optimizer.server.pool import Worker
from optimizer.server.records import Outcome
from optimizer.server.settings import ServeSettings
from optimizer.server.worker import Order


class Planner:
    def __init__(self, operator: ServeSettings) -> None:
        self._operator = operator
        self._worker = Worker()
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def plan(self, request: dict[str, Any]) -> Outcome:
        if self._waiting >= self._operator.max_queue:
            raise QueueFull("Too many plans are being made.", "Send it again later.")
        self._waiting += 1
        try:
            async with self._turn:
                await self._worker.start()
                outcome = await self._worker.perform(Order(operator=self._operator, request=request), lambda _: None)
        finally:
            self._waiting -= 1
        assert outcome
        return outcome

    async def close(self) -> None:
        await self._worker.stop()
