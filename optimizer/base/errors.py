"""Expected failures. Each says what happened and what to do, and maps to one exit code."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from optimizer.base.documents import Document, Record


class Error(Exception):
    """A failure that the user can act on. `result` holds what was measured before it, if anything."""

    exit_code: ClassVar[int] = 2

    def __init__(self, message: str, next_step: str = "", *, result: Document | None = None) -> None:
        super().__init__(f"{message} {next_step}".strip())
        self.message = message
        self.next_step = next_step
        self.result = result
        self.spend: Record | None = None
        """What the run had spent, if it had begun."""


class InputError(Error):
    """A file, flag or setting is wrong."""


class MeasureError(Error):
    """A client could not give a true measurement."""

    exit_code = 3


class LimitReached(Error):
    """The run stopped at `max_trials` or `max_cost`, or before paid overage. The same call goes on from there."""

    exit_code = 4


class Interrupted(Error):
    """The run was cancelled. The same call goes on from there."""

    exit_code = 130

    def __init__(self) -> None:
        super().__init__("Interrupted. Finished trials are saved.", "Run the same command again to go on.")


def from_os_error(error: OSError) -> InputError:
    """Turn an error from the operating system into a message with a next step."""
    where = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return InputError(
            f"The disk is full{where}. Saved trials and your files are intact.",
            "Free some space and run the same command again.",
        )
    return InputError(
        f"{error.strerror or error}{where}.",
        "Check the path and its permissions. --workspace DIR puts results elsewhere.",
    )
