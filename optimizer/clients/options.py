"""Checks `--client-option` values."""

import math
from collections.abc import Collection, Mapping

from optimizer.base.errors import InputError


class UnknownOption(InputError):
    """This client has no such option. Another in the same run may have."""

    def __init__(self, client: str, key: str, takes: str) -> None:
        super().__init__(f"The {client} client has no option {key!r}.", takes)
        self.key = key


def refuse_unknown(client: str, options: Mapping[str, str], known: Collection[str]) -> None:
    for key in options:
        if key not in known:
            raise UnknownOption(client, key, f"It takes: {', '.join(known)}." if known else "It takes none.")


def number(options: Mapping[str, str], key: str) -> float | None:
    """The value of an option that is a number of zero or more. None where it is not given."""
    if key not in options:
        return None
    try:
        value = float(options[key])
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise InputError(f"The client option {key} is {options[key]!r}.", "Give a number of zero or more.")
    return value
