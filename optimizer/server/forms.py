"""The app's start form, and how a run's page lists the settings that it had. Both follow from the job's settings."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from optimizer.base.documents import Record
from optimizer.base.settings import Settings, declared
from optimizer.server.requests import SERVED
from optimizer.server.root import Root

_NOT_OFFERED = {"yes", "apply", "checkers", "unconfined"}
"""The app has buttons for the first two, and the operator decides the others."""


class FormField(Record):
    """One control of the start form."""

    name: str
    label: str
    help: str
    more: bool = True
    """Whether it is folded away under "More settings"."""
    type: str
    """A type of JSON Schema, such as `integer` or `boolean`."""
    default: JsonValue = None
    shown_default: str = ""
    from_file: JsonValue = None
    """What the settings file gives it."""
    minimum: float | None = None
    maximum: float | None = None


_ISOLATED = FormField(name="isolated", label="Ignore the settings file", help="", type="boolean", default=False)


@functools.cache
def form_fields(kind: str) -> dict[str, FormField]:
    """A control for each flag that a request may have, by name. Those with a `form` label are in view."""
    schemas, fields = SERVED[kind].model_json_schema()["properties"], {}
    for name, each in declared(SERVED[kind]).items():
        if each.request and each.flag and name not in _NOT_OFFERED:
            schema = schemas[name] | schemas[name].get("anyOf", [{}])[0]  # The value's own schema, and not null's.
            label = each.form or name.replace("_", " ").capitalize()
            own = {"name": name, "label": label, "help": each.help, "shown_default": each.shown_default}
            fields[name] = FormField.model_validate(schema | own | {"more": not each.form})
    return fields | {_ISOLATED.name: _ISOLATED}


def form_value(value: Any, root: Root) -> Any:
    """A setting's value as the form holds it: a path from ROOT, and a pair with a comma between its names."""
    if isinstance(value, list | tuple):
        return [",".join(each) if isinstance(each, list | tuple) else form_value(each, root) for each in value]
    if isinstance(value, Path):
        return root.relative(value) if value.is_relative_to(root.folder) else value.name
    return value


class ShownSetting(Record):
    label: str
    value: str
    file: str | None = None
    """The settings file that gave it."""


def shown_settings(
    kind: str, values: Mapping[str, Any], root: Root, origins: Mapping[str, Path] | None = None
) -> tuple[ShownSetting, ...]:
    """Those of the values that the form has in view, and any other that is not its default."""
    shown = []
    for name, field in form_fields(kind).items():
        value, file = form_value(values.get(name), root), (origins or {}).get(name)
        is_telling = value != field.default or file or (not field.more and value is not False)
        if name in values and is_telling:
            shown.append(ShownSetting(label=field.label, value=_in_words(name, value), file=form_value(file, root)))
    return tuple(shown)


def settings_of(kind: str, settings: Settings, request: Mapping[str, Any], root: Root) -> tuple[ShownSetting, ...]:
    """What a job runs with. Its workspace is left out unless somebody chose it."""
    values = dict(settings)
    if "workspace" not in {*request, *settings.origins}:
        del values["workspace"]
    return shown_settings(kind, values, root, settings.origins)


def _in_words(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value in (None, []):
        return {"max_cost": "no limit", "model": "the client's default"}.get(name, "none")
    if isinstance(value, list):
        return "\n".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)
