"""The token, and what a browser holds in its place.

A browser sends a cookie to every port of a host, so any other local server may see it. The cookie therefore only reads.
Changing anything also takes the write key, which lives in local storage, where only this origin can read it.
"""

import hmac
import secrets

from starlette.requests import Request
from starlette.responses import HTMLResponse

from optimizer.server.errors import Forbidden, Unauthorized

TOKEN_VARIABLE = "OPTIMIZE_DESCRIPTION_TOKEN"
READ_METHODS = ("GET", "HEAD")

# A page and not a redirect: a Strict cookie is withheld from a redirect that began on another site.
_LANDING = """<!doctype html>
<meta charset="utf-8">
<title>optimize-description</title>
<noscript>The app needs JavaScript.</noscript>
<script nonce="{nonce}">localStorage.setItem("write-key", "{key}"); location.replace("/" + location.hash);</script>
"""


class Access:
    def __init__(self, token: str) -> None:
        self._token = token
        self._cookie, self._write_key = (
            hmac.new(token.encode(), purpose, "sha256").hexdigest() for purpose in (b"cookie", b"write")
        )

    def landing_page(self, request: Request) -> HTMLResponse | None:
        """For the printed link: a page that signs the browser in and takes the token out of the address."""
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
        if request.method not in READ_METHODS and not _same(request.headers.get("x-write-key", ""), self._write_key):
            raise Forbidden("A cookie alone cannot change anything.", "Open the link that `serve` printed again.")


def _cookie_name(request: Request) -> str:
    """Named for the port, so that two servers do not sign each other's browser out."""
    port = request.headers["host"].rpartition(":")[2]
    return f"optimize-description-{port if port.isdecimal() else 'default'}"


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
