"""The kinds of reply that routes share."""

import json
from typing import Any

from fastapi.responses import HTMLResponse, JSONResponse

_SANDBOXED = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"


class JsonReply(JSONResponse):
    """ASCII, as `--json` prints it, so that a lone surrogate in a user's text cannot break the reply."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()


def sandboxed_page(html: str | bytes) -> HTMLResponse:
    """Generated HTML. In a frame or a tab of its own, it has no origin, runs no script and loads nothing."""
    return HTMLResponse(html, headers={"Content-Security-Policy": _SANDBOXED})
