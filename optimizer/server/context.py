"""What every route can ask for."""

from dataclasses import dataclass
from typing import Annotated, cast

from fastapi import Depends, Request

from optimizer.server.root import Root
from optimizer.server.settings import ServeSettings


@dataclass(frozen=True)
class Service:
    settings: ServeSettings
    root: Root


async def _service(request: Request) -> Service:
    return cast("Service", request.app.state.service)


Served = Annotated[Service, Depends(_service)]
