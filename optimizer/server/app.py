"""Puts the service together, and runs it until it is told to stop."""

import contextlib
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import Depends, FastAPI, Response
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.clients.local.client import LocalClient
from optimizer.reports.html import style_sheet
from optimizer.server.advice import reword_for_browsers
from optimizer.server.guard import HEALTH_PATH, LOOPBACK_NAMES, TOKEN_VARIABLE, AccessGuard
from optimizer.server.pages import catalog, catalog_data, offers, queries, results, review, skills, start, trying
from optimizer.server.replies import ERROR_RESPONSES, ErrorDocument, JsonReply, handle_errors
from optimizer.server.routes import router
from optimizer.server.service import Service
from optimizer.server.settings import ServeSettings
from optimizer.trials.choice import open_clients

_STATIC = Path(__file__).with_name("static")


def serve(settings: ServeSettings, say: Callable[[str], None], monitor: Monitor | None = None) -> None:
    """Listen, give `say` the link that signs a browser in, and answer requests until a signal ends the server."""
    # The token is taken out of the environment, which workers and their clients inherit.
    given = os.environ.pop(TOKEN_VARIABLE, "").strip()
    token = given or secrets.token_urlsafe(32)
    # A wrong name or option fails now, and not in every job. Only now is there someone to ask about a download.
    for client in open_clients(settings) if settings.client else ():
        if isinstance(client, LocalClient):
            client.fetch(monitor or Monitor(), agreed=settings.yes)
    with _listen(settings.host, settings.port) as listener:
        app = create_app(settings, token)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        say(f"Serving {settings.root.resolve()}. Stop with Ctrl-C.")
        if settings.host not in LOOPBACK_NAMES:
            say("Other machines can connect, and the token travels unencrypted. Put a TLS proxy or a tunnel in front.")
        say(f"Open {url}?token= followed by the value of {TOKEN_VARIABLE}" if given else f"Open {url}?token={token}")
        # There is no access log, because the link holds the token.
        config = uvicorn.Config(
            app, access_log=False, log_level="warning", ws="none", proxy_headers=False, server_header=False
        )
        _ClosingServer(config, app.state.service).run([listener])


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
        dependencies=[Depends(reword_for_browsers)],
    )
    app.state.service = service
    app.add_middleware(
        AccessGuard, token=token, hosts=(settings.host, *settings.allow_host), max_body=settings.max_body
    )
    handle_errors(app)

    @app.get(HEALTH_PATH, responses={403: {"model": ErrorDocument, "description": "A foreign Host or Origin."}})
    async def health() -> dict[str, str]:
        """The one route that needs no token."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def index() -> FileResponse:
        return FileResponse(_STATIC / "index.html")

    @app.get("/static/report.css", include_in_schema=False)
    def report_style() -> Response:
        """The reports' style sheet, which the app's builds on."""
        return Response(style_sheet(), media_type="text/css")

    documented_token = [Depends(HTTPBearer(auto_error=False))]  # The guard is what checks it.
    app.include_router(router, dependencies=documented_token)
    for page in (skills, trying, start, queries, results, catalog, catalog_data, review, offers):
        app.include_router(page.router, prefix="/api", tags=["app"], dependencies=documented_token)
    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {str(error.strerror).partition(' (')[0]}.",
            "Check --host, or choose another --port; 0 takes any free one.",
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or a kept-alive reply would wait 40 ms.
    return listener


class _ClosingServer(uvicorn.Server):
    """Closes the service first, which ends the event streams. Otherwise uvicorn would wait for them."""

    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._service.close()
        await super().shutdown(sockets)
