"""Every failure as an HTTP status and the error document that `--json` prints."""

from collections.abc import Mapping
from typing import Any, Literal

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from optimizer.base.documents import Document, Record
from optimizer.base.errors import Error, InputError, from_os_error
from optimizer.reports.failure import failure_document
from optimizer.server.errors import Refusal
from optimizer.server.replies import JsonReply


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


def error_reply(error: Error) -> JsonReply:
    kind = error if isinstance(error, Refusal) else Refusal
    return JsonReply(failure_document(error), kind.status, kind.headers)


def handle_errors(app: FastAPI) -> None:
    """Routes raise `Error` or `OSError` as any job does."""
    for kind in (Error, OSError, UnicodeError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _reply)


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
    what = "no such setting here" if problem["type"] == "extra_forbidden" else problem["msg"]
    return InputError(f"{where}: {what.removeprefix('Value error, ').rstrip('.')}.", "See /openapi.json.")
