"""Nested JSON settings, as Gemini CLI and OpenCode keep them. A key is a dotted path, such as `skills.disabled`."""

import json
from collections.abc import Iterable, Mapping
from functools import reduce
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.clients.options import UnknownOption

Settings = dict[str, Any]


def read_settings(path: Path) -> Settings:
    """A file that is missing has no settings."""
    return parse_settings(path.read_text(encoding="utf-8-sig", errors="replace"), path) if path.is_file() else {}


def parse_settings(text: str, source: Path | str) -> Settings:
    """A JSON object that may hold comments and trailing commas, or nothing at all."""
    next_step = "Correct it, since the client reads it too."
    try:
        settings = _loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        reason = str(error).replace("<string>:", "line ")
        raise InputError(f"{source} is not valid JSON: {reason}.", next_step) from None
    if not isinstance(settings, dict):
        raise InputError(f"{source} does not hold a JSON object.", next_step)
    return settings


def from_options(client: str, options: Mapping[str, str], allowed: Iterable[str]) -> Settings:
    """`--client-option` values at or under the `allowed` keys. A value is JSON, or else plain text."""
    allowed = tuple(allowed)
    for key, text in options.items():
        if "apikey" in f"{key}={text}".lower() and "{env:" not in text and "{file:" not in text:
            raise InputError(
                f"The option {key} would record an API key with the result.", "Keep the key in the client's own login."
            )
        if not any(f"{key}.".startswith(f"{parent}.") for parent in allowed):
            takes = f"It takes these settings, and any dotted key under them: {', '.join(allowed)}."
            raise UnknownOption(client, key, takes)
    return nested({key: _value(text) for key, text in options.items()})


def nested(values: Mapping[str, Any]) -> Settings:
    """Settings that hold each value at its dotted key."""
    return merged(*(reduce(_under, reversed(key.split(".")), value) for key, value in values.items()))


def merged(*layers: Mapping[str, Any]) -> Settings:
    """Objects are merged key by key. For anything else the last layer wins."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def value_at(settings: object, key: str) -> Any:
    """The value at a dotted key, or None."""
    for part in key.split("."):
        settings = settings.get(part) if isinstance(settings, Mapping) else None
    return settings


def picked(settings: Mapping[str, Any], keys: Iterable[str]) -> Settings:
    return nested({key: value for key in keys if (value := value_at(settings, key)) is not None})


def _loads(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        import json5  # Slow to import, and far slower to parse.

        return json5.loads(text)


def _under(value: Any, key: str) -> Any:
    return {key: value}


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
