"""Decides whether a request reaches a route, from its Host, its Origin, its token and its size."""

import hmac
import re
import secrets
from collections.abc import Collection

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from optimizer.server.errors import Forbidden, Refusal, TooLarge, Unauthorized
from optimizer.server.replies import error_page, error_reply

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
TOKEN_VARIABLE = "OPTIMIZE_DESCRIPTION_TOKEN"
_READ_METHODS = ("GET", "HEAD")
# This is a page and not a redirect, since a Strict cookie is withheld from a redirect that began on another site.
_LANDING = """<!doctype html>
<meta charset="utf-8">
<title>optimize-description</title>
<noscript>The app needs JavaScript.</noscript>
<script nonce="{nonce}">localStorage.setItem("write-key", "{key}"); location.replace("/" + location.hash);</script>
"""


class AccessGuard:
    """Wraps the whole app, so that a new route is guarded too. A route may set any default header itself."""

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str], max_body: int) -> None:
        self._app = app
        self._access = _Access(token)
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
                if request.method not in _READ_METHODS:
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
        """Read the body up to the limit, and return a channel that gives it again. A chunked body states no length."""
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


class _Access:
    """Checks the token, or the cookie and write key that a browser holds in its place.

    A browser sends a cookie to every port of a host, so any other local server may see it. The cookie therefore only
    allows reading. A change also needs the write key, which is in local storage, where only this origin can read it.
    """

    def __init__(self, token: str) -> None:
        self._token = token
        self._cookie, self._write_key = (
            hmac.new(token.encode(), purpose, "sha256").hexdigest() for purpose in (b"cookie", b"write")
        )

    def landing_page(self, request: Request) -> HTMLResponse | None:
        """If this is the printed link, a page that signs the browser in and takes the token out of the address."""
        is_link = request.method == "GET" and request.scope["path"] == "/" and "token" in request.query_params
        if not is_link or not _same(request.query_params["token"], self._token):
            return None
        nonce = secrets.token_urlsafe()
        page = HTMLResponse(
            _LANDING.format(nonce=nonce, key=self._write_key),
            headers={"Content-Security-Policy": f"default-src 'none'; script-src 'nonce-{nonce}'"},
        )
        page.set_cookie(_cookie_name(request), self._cookie, httponly=True, samesite="strict")
        return page

    def require(self, request: Request) -> None:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(token.strip(), self._token):
            return
        if scheme or not _same(request.cookies.get(_cookie_name(request), ""), self._cookie):
            raise Unauthorized(
                "The token is missing or wrong.",
                "Open the link that the server last printed. A program sends the header Authorization: Bearer TOKEN.",
            )
        if request.method not in _READ_METHODS and not _same(request.headers.get("x-write-key", ""), self._write_key):
            raise Forbidden("A cookie alone cannot change anything.", "Open the link that `serve` printed again.")


def _cookie_name(request: Request) -> str:
    """The name holds the port, so that two servers do not sign each other's browser out."""
    port = request.headers["host"].rpartition(":")[2]
    return f"optimize-description-{port if port.isdecimal() else 'default'}"


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
