"""Keeps credentials out of what is shown or stored. Some gateways quote the key that they refuse."""

import os
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

HIDDEN = "***"
SECRET_NAME = r"(?:key|token|secret|password|credential|auth|authorization|header|cookie)s?(?![a-z])"

_SECRET_VARIABLE = re.compile(SECRET_NAME, re.IGNORECASE)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/\s:]*:([^/\s]+)@")
_SHORTEST_KEY = 7
"""Servers that need no key are often given a word such as "ollama", which must stay readable in their messages."""


def without_secrets(
    text: str, environments: Sequence[Mapping[str, str]] = (os.environ,), shortest: int = _SHORTEST_KEY
) -> str:
    """Hide the value of each variable that is named as a secret, and the password of each that holds an address."""
    secrets: list[str] = []
    for name, value in (variable for environment in environments for variable in environment.items()):
        secrets += map(str.strip, value.splitlines()) if _SECRET_VARIABLE.search(name) else ()
        secrets += map(unquote, _PASSWORD_IN_ADDRESS.findall(value))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= shortest:
            text = text.replace(secret, HIDDEN)
    return text
