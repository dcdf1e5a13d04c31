"""Decides whether a request reaches a route: its Host, its Origin, its token and its size."""

import re
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optimizer.server.access import READ_METHODS, Access
from optimizer.server.errors import Forbidden, Refusal, TooLarge
from optimizer.server.failures import error_page, error_reply

HEALTH_PATH = "/api/health"
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")
_DEFAULT_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Wraps the whole app, so that a new route is guarded too. A route may set any default header itself."""

    def __init__(self, app: ASGIApp, access: Access, hosts: Collection[str], max_body: int) -> None:
        self._app = app
        self._access = access
        self._hosts = {host.lower().strip("[]") for host in (*LOOPBACK_NAMES, *hosts)}
        self._max_body = max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return

        async def send_with_defaults(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, answer = Request(scope), self._app
        try:
            self._check_source(request)
            if landing := self._access.landing_page(request):
                answer = landing
            elif scope["path"] != HEALTH_PATH:
                self._access.require(request)
                if request.method not in READ_METHODS:
                    receive = await self._read_body(request, receive)
        except Refusal as refusal:
            is_browser = scope["path"] == "/" and "text/html" in request.headers.get("accept", "")
            answer = error_page(refusal) if is_browser else error_reply(refusal)
        await answer(scope, receive, send_with_defaults)

    def _check_source(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        match = _HOST.fullmatch(host)
        if not match or (match[1] or match[2]) not in self._hosts:
            raise Forbidden("This server does not answer to that host name.", "The operator can add --allow-host NAME.")
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Forbidden("The request came from a page of another origin.", "Use the app that this server serves.")

    async def _read_body(self, request: Request, receive: Receive) -> Receive:
        """Counts what arrives, since a chunked body states no length. Returns a channel that gives it again."""
        too_large = TooLarge(
            f"The body is over this server's limit of {self._max_body:,} bytes.",
            "Send less, or ask the operator to raise --max-body.",
        )
        stated = request.headers.get("content-length", "")
        if stated.isdecimal() and int(stated) > self._max_body:
            raise too_large
        body = bytearray()
        while True:
            message = await receive()
            body += message.get("body", b"")
            if len(body) > self._max_body:
                raise too_large
            if not message.get("more_body"):
                break
        unread = [{**message, "body": bytes(body)}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return replay
