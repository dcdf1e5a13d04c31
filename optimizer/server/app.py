"""Puts the service together."""

import contextlib
from collections.abc import AsyncIterator
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from optimizer.server.access import Access
from optimizer.server.context import Service
from optimizer.server.failures import ERROR_RESPONSES, ErrorDocument, handle_errors
from optimizer.server.guard import HEALTH_PATH, Guard
from optimizer.server.replies import JsonReply
from optimizer.server.review.routes import router as review_router
from optimizer.server.routes import router
from optimizer.server.settings import ServeSettings

_STATIC = Path(__file__).with_name("static")


def create_app(settings: ServeSettings, token: str) -> FastAPI:
    service = Service(settings)

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.queue.start()
        yield
        await service.close()

    app = FastAPI(
        lifespan=lifespan,
        title="optimize-description",
        version=version("optimize-description"),
        docs_url=None,  # Both viewers load their scripts from the network.
        redoc_url=None,
        default_response_class=JsonReply,
        responses=ERROR_RESPONSES,
    )
    app.state.service = service
    app.add_middleware(
        Guard, access=Access(token), hosts=(settings.host, *settings.allow_host), max_body=settings.max_body
    )
    handle_errors(app)

    @app.get(HEALTH_PATH, responses={403: {"model": ErrorDocument, "description": "A foreign Host or Origin."}})
    async def health() -> dict[str, str]:
        """The one route that needs no token."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    documented_token = [Depends(HTTPBearer(auto_error=False))]  # The guard is what checks it.
    app.include_router(router, dependencies=documented_token)
    app.include_router(review_router, dependencies=documented_token)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app
