"""The errors that the service answers with an HTTP status other than 422."""

from collections.abc import Mapping
from typing import ClassVar

from optimizer.base.errors import InputError


class Refusal(InputError):
    """An error with a status of its own. Any other `Error` is a 422."""

    status: ClassVar[int] = 422
    headers: ClassVar[Mapping[str, str]] = {}


class Unauthorized(Refusal):
    status = 401
    headers: ClassVar = {"WWW-Authenticate": "Bearer"}


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class QueueFull(Refusal):
    status = 429
    headers: ClassVar = {"Retry-After": "5"}
