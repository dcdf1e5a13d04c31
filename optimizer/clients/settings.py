"""Reads `--client-option` values and the user's own settings for a client, and hashes the ones that matter.

Settings are nested objects. A key is a dotted path into them, such as `skills.disabled`.
"""

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

from optimizer.base.digest import digest
from optimizer.base.errors import InputError

SettingsTable = dict[str, Any]

_CREDENTIAL = re.compile(
    r"(?<![a-z])key|apikey|key[^.]*$|secret|password|credential|header|authorization|token(?:\.|$)", re.IGNORECASE
)
"""Matches the dotted key of a value that may be a credential, but not `max_tokens` or `provider.portkey.baseURL`."""
_URL = re.compile(r"(\w+://)(?:.*@)?([^?#]*)")
_ASSIGNMENT = re.compile(r"^[ \t]*(?:export +)?(\w+)[ \t]*=[ \t]*(.*?)\s*$", re.MULTILINE)


class UnknownOption(InputError):
    """This client has no such option, although another client in the same run may have it."""

    def __init__(self, client: str, key: str, takes: str) -> None:
        super().__init__(f"The {client} client has no option {key!r}.", takes)
        self.key = key


def refuse_unknown(client: str, options: Mapping[str, str], known: Collection[str]) -> None:
    """Raise `UnknownOption` for the first option that is not among the `known` keys."""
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


def from_options(client: str, options: Mapping[str, str], allowed: Iterable[str]) -> SettingsTable:
    """`--client-option` values at or under the `allowed` keys. A value is JSON, or else plain text."""
    allowed = tuple(allowed)
    for key, text in options.items():
        if "apikey" in f"{key}={text}".lower() and "{env:" not in text and "{file:" not in text:
            raise InputError(
                f"The option {key} would record an API key with the result.", "Keep the key in the client's own login."
            )
        if not _is_under(key, allowed):
            takes = f"It takes these settings, and any dotted key under them: {', '.join(allowed)}."
            raise UnknownOption(client, key, takes)
    return nested({key: _json_or_text(text) for key, text in options.items()})


def read_settings(path: Path) -> SettingsTable:
    """The settings in a JSON file. A missing file has none."""
    return parse_settings(path.read_text(encoding="utf-8-sig", errors="replace"), path) if path.is_file() else {}


def read_each(
    files: Mapping[str, Path], read: Callable[[Path], SettingsTable] = read_settings
) -> tuple[dict[str, SettingsTable], list[str]]:
    """The settings in each of a project's files, by its name, and a phrase for each file that cannot be read."""
    readable, unread = {}, []
    for name, file in files.items():
        try:
            readable[name] = read(file)
        except InputError:
            unread.append(f"{name}, which cannot be read")
    return readable, unread


def parse_settings(text: str, source: Path | str) -> SettingsTable:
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


def read_variables(path: Path) -> dict[str, str]:
    """The variables that a `.env` file sets, as they are written. A missing file sets none."""
    return dict(_ASSIGNMENT.findall(path.read_text(encoding="utf-8-sig", errors="replace"))) if path.is_file() else {}


def settings_hash(own: Mapping[str, Any], deciding: Iterable[str], overridden: Iterable[str] = ()) -> str:
    """The value of `ClientInfo.settings_hash`, from the user's `own` variables and settings that reach a session.

    Only values at or under a `deciding` key count, and that key may hold `*`. A value does not count where the run
    has `overridden` it, or where its name marks it as a credential. A URL counts without its user, password and
    query. Its port counts even on loopback, since two local servers may serve different models under one name.
    """
    deciding, overridden = tuple(deciding), tuple(overridden)
    values = {
        key: _public_part(value)
        for key, value in _leaves(own)
        if value != "" and _is_under(key, deciding) and not _is_under(key, overridden) and not _CREDENTIAL.search(key)
    }
    return digest(values) if values else ""


def nested(values: Mapping[str, Any]) -> SettingsTable:
    """Settings that hold each value at its dotted key."""
    return merged(*(reduce(_under, reversed(key.split(".")), value) for key, value in values.items()))


def merged(*layers: Mapping[str, Any]) -> SettingsTable:
    """The layers as one. Objects are merged key by key, and for any other value the last layer wins."""
    result: SettingsTable = {}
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


def table_at(settings: Mapping[str, Any], *keys: str) -> Mapping[str, Any]:
    """The object under these keys, which may hold dots. It is empty where something else is there, or nothing."""
    for key in keys:
        settings = settings[key] if isinstance(settings.get(key), Mapping) else {}
    return settings


def objects_at(table: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """The objects in the list under a key."""
    value = table.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def strings_in(value: object) -> Iterator[str]:
    """Every string in a JSON value, in order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def picked(settings: Mapping[str, Any], keys: Iterable[str]) -> SettingsTable:
    """Only the settings at these dotted keys."""
    return nested({key: value for key in keys if (value := value_at(settings, key)) is not None})


def _loads(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        import json5  # Slow to import, and far slower to parse.

        return json5.loads(text)


def _under(value: Any, key: str) -> Any:
    return {key: value}


def _json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value with its dotted key. An empty list is a value too: it can mean that no tool is offered."""
    if isinstance(value, Mapping) or (isinstance(value, list) and value):
        for part, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _leaves(item, f"{key}.{part}" if key else str(part))
    else:
        yield key, value


def _is_under(key: str, parents: Iterable[str]) -> bool:
    return any(fnmatchcase(f"{key}.", f"{parent}.*") for parent in parents)


def _public_part(value: Any) -> str:
    url = _URL.match(str(value).strip("\"'"))
    return (url[1] + url[2]).rstrip("/") if url else str(value)
