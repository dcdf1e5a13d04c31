"""Checks `--client-option` values."""

import math
from collections.abc import Collection, Mapping

from optimizer.base.errors import InputError


def refuse_unknown(client: str, options: Mapping[str, str], known: Collection[str]) -> None:
    for key in options:
        if key not in known:
            takes = f"It takes: {', '.join(known)}." if known else "It takes none."
            raise InputError(
                f"The {client} client has no option {key!r}.", f"{takes} CLIENT:KEY=VALUE goes to one client."
            )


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
