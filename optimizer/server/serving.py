"""Starts the service and runs it until it is told to stop."""

import os
import secrets
import socket
from collections.abc import Callable

import uvicorn

from optimizer.base.errors import InputError
from optimizer.server.access import TOKEN_VARIABLE
from optimizer.server.app import create_app
from optimizer.server.context import Service
from optimizer.server.guard import LOOPBACK_NAMES
from optimizer.server.settings import ServeSettings
from optimizer.trials.choice import open_clients


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service = service

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._service.close()  # First, as uvicorn waits for open replies, and this ends the event streams.
        await super().shutdown(sockets)


def serve(settings: ServeSettings, say: Callable[[str], None]) -> None:
    # Taken out of the environment, which workers and their clients inherit.
    given = os.environ.pop(TOKEN_VARIABLE, "").strip()
    token = given or secrets.token_urlsafe(32)
    if settings.client:
        open_clients(settings)  # A wrong name or option fails now, and not in every job.
    with _listen(settings.host, settings.port) as listener:
        app = create_app(settings, token)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        say(f"Serving {settings.root.resolve()}. Stop with Ctrl-C.")
        if settings.host not in LOOPBACK_NAMES:
            say("Other machines can connect, and the token travels unencrypted. Put a TLS proxy or a tunnel in front.")
        say(f"Open {url}?token= followed by the value of {TOKEN_VARIABLE}" if given else f"Open {url}?token={token}")
        # No access log: the link holds the token.
        config = uvicorn.Config(
            app, access_log=False, log_level="warning", ws="none", proxy_headers=False, server_header=False
        )
        _Server(config, app.state.service).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {str(error.strerror).partition(' (')[0]}.",
            "Check --host, or choose another --port; 0 takes any free one.",
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each kept-alive reply waits 40 ms.
    return listener
