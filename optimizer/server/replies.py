"""The kinds of reply that routes share. A failure becomes an HTTP status and the document that `--json` prints."""

import html
import json
from collections.abc import Mapping
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from optimizer.base.documents import Document, Record
from optimizer.base.errors import Error, InputError, from_os_error
from optimizer.reports.render import failure_document
from optimizer.server.advice import reworded
from optimizer.server.errors import Refusal

_SANDBOXED = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
_ERROR_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>optimize-description</title>
<main style="font: 15px/1.5 system-ui, sans-serif; max-width: 40rem; margin: 3rem auto; padding: 1rem">
<h1>{message}</h1>
<p>{next_step}</p>
</main>
"""
_OTHER_WAYS = {
    "client_option": "Only the operator can set one, with `serve --client-option`.",
    "dry_run": "Send the same request to POST /api/plan.",
    "json": "Leave it out: every reply is JSON.",
}
"""What to do in place of each flag that a request cannot have."""


class JsonReply(JSONResponse):
    """JSON in ASCII, as `--json` prints it, so that a lone surrogate in a user's text cannot break the reply."""

    def render(self, content: Any) -> bytes:
        return json.dumps(reworded(content), separators=(",", ":")).encode()


def sandboxed_page(html: str | bytes) -> HTMLResponse:
    """Generated HTML. In a frame or a tab of its own, it has no origin, runs no script and loads nothing."""
    return HTMLResponse(html, headers={"Content-Security-Policy": _SANDBOXED})


class Problem(Record):
    message: str
    next_step: str
    exit_code: int


class ErrorDocument(Document):
    kind: Literal["error"] = "error"
    error: Problem


ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "description": "Refused. `error.message` says why, and what to do.",
        # Given as a `model`, it would be documented with each route's own media type.
        "content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{ErrorDocument.__name__}"}}},
    }
}


def handle_errors(app: FastAPI) -> None:
    """Let routes raise `Error` or `OSError`, as any job does."""
    for kind in (Error, OSError, UnicodeError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _reply)


def error_reply(error: Error) -> JsonReply:
    kind = error if isinstance(error, Refusal) else Refusal
    return JsonReply(failure_document(error), kind.status, kind.headers)


def error_page(refusal: Refusal) -> HTMLResponse:
    """A page for a person who cannot get into the app, and so cannot load its style sheet either."""
    return HTMLResponse(
        _ERROR_PAGE.format(message=html.escape(refusal.message), next_step=html.escape(refusal.next_step)),
        refusal.status,
        {**refusal.headers, "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"},
    )


async def _reply(request: Request, error: Exception) -> JsonReply:
    match error:
        case Error():
            return error_reply(error)
        case OSError():
            return error_reply(from_os_error(error))
        case RequestValidationError():
            return error_reply(_invalid(error.errors()[0]))
        case HTTPException():
            refusal = InputError(f"{error.detail}.", "See /openapi.json for the routes.")
            return JsonReply(failure_document(refusal), error.status_code, error.headers)
    return error_reply(InputError("The request holds text that is not valid Unicode.", "Send UTF-8."))


def _invalid(problem: Mapping[str, Any]) -> InputError:
    if problem["type"] == "union_tag_not_found":
        return InputError("The body has no `kind`.", 'Send an object such as {"kind": "eval", "skill": "my-skill"}.')
    where = ".".join(str(part) for part in problem["loc"][1:]) or "The body"
    if problem["type"] == "json_invalid" or isinstance(problem.get("input"), bytes):
        return InputError("The body is not JSON.", "Send a JSON object, with Content-Type: application/json.")
    if problem["type"] == "extra_forbidden":
        return InputError(f"{where}: no such setting here.", _OTHER_WAYS.get(problem["loc"][-1], "See /openapi.json."))
    if problem["type"] == "path_type":
        return InputError(f"{where}: this must be a path.", "Give a path from the served folder, as text.")
    return InputError(f"{where}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.", "See /openapi.json.")
