"""Reads and writes Codex's TOML settings, and makes the flags that override them for one session."""

import json
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError


def option_flags(options: Mapping[str, str], locked: Collection[str]) -> list[str]:
    """The flags for `--client-option`, whose keys are those of config.toml, and `profile`."""
    flags = []
    for key, text in options.items():
        if any(f"{key}.".startswith(f"{name}.") or name.startswith(f"{key}.") for name in locked):
            raise InputError(
                f"The codex option {key!r} cannot be set: trials fix it to stay isolated and harmless.", "Leave it out."
            )
        if key == "profile":
            flags.append(f"--profile={text}")
        elif key.startswith("features.") and key.count(".") == 1:
            if text not in ("true", "false"):
                raise InputError(f"The client option {key} is {text!r}.", "Give true or false.")
            # `-c` takes only the features that are older than these two flags.
            flags.append(f"{'--enable' if text == 'true' else '--disable'}={key.removeprefix('features.')}")
        else:
            flags.append(f"--config={key}={text}")
    return flags


def overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"--config={key}={_inline(value)}" for key, value in settings.items()]


def toml_text(settings: Mapping[str, object]) -> str:
    return "".join(f"{_inline(key)} = {_inline(value)}\n" for key, value in settings.items())


def _inline(value: object) -> str:
    """A value as inline TOML, which spells strings, numbers and booleans as JSON does."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{_inline(key)}={_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_inline, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")


def option_value(text: str) -> Any:
    """An option's value as Codex reads it: TOML, or else plain text."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, RecursionError) as error:
        raise InputError(f"Codex's settings in {file} cannot be read: {error}.", "Correct that file.") from error
