"""What every route can ask for."""

import asyncio
from typing import Annotated, cast

from fastapi import Depends, Request

from optimizer.server.planner import Planner
from optimizer.server.queue import Queue
from optimizer.server.root import Root
from optimizer.server.runs import Runs
from optimizer.server.settings import ServeSettings


class Service:
    """It claims ROOT, until it is closed."""

    def __init__(self, settings: ServeSettings) -> None:
        self.root = Root(settings.root)
        self.settings = settings.model_copy(update={"root": self.root.folder})
        self.queue = Queue(self.root, self.settings)
        self.planner = Planner(self.settings)
        self.runs = Runs(self.root, self.queue)
        self.admitting = asyncio.Semaphore(2)
        """Checking a request walks folders. A burst of them must leave threads and time for status requests."""

    async def close(self) -> None:
        await self.planner.close()
        await self.queue.close()


async def _service(request: Request) -> Service:
    return cast("Service", request.app.state.service)


Served = Annotated[Service, Depends(_service)]
