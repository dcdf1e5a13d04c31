"""Runs the service for the `serve` command."""

import contextlib
from typing import Any

from pydantic import ValidationError

from optimizer.base.errors import Error, InputError, from_os_error
from optimizer.cli.execution import fail
from optimizer.server.serving import serve
from optimizer.server.settings import ServeSettings


def run_service(flags: dict[str, Any]) -> None:
    try:
        with contextlib.suppress(KeyboardInterrupt):
            serve(_settings(flags), lambda line: print(line, flush=True))
    except Error as error:
        fail(error, as_json=False)
    except OSError as error:
        fail(from_os_error(error), as_json=False)


def _settings(flags: dict[str, Any]) -> ServeSettings:
    try:
        return ServeSettings(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        flag = str(first["loc"][0]).replace("_", "-")
        raise InputError(f"--{flag}: {first['msg']}.", "See `optimize-description serve --help`.") from error
