"""Declares a setting once, as a field of a job's settings.

Its flag, its key in a settings file, its key in a request to the service and its place on the app's form all follow
from that one declaration.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

PANELS = INPUT, CLIENT, METHOD, LIMITS, OUTPUT = "Input", "Client", "Method", "Limits", "Output"
"""The headings under which `--help` groups the flags that commands share."""


@dataclass(frozen=True)
class Setting:
    """How a field is offered to users. `setting` describes each part."""

    help: str
    metavar: str = ""
    panel: str | None = None
    file: bool = False
    request: bool = False
    form: str = ""
    flag: bool = True
    alias: str = ""
    shown_default: str = ""
    is_argument: bool = False


def setting(
    default: Any,
    help: str,
    metavar: str = "",
    panel: str | None = None,
    *,
    file: bool = False,
    request: bool = False,
    form: str = "",
    flag: bool = True,
    alias: str = "",
    shown_default: str = "",
    **limits: Any,
) -> Any:
    """A field that is also a flag. `limits` are pydantic's, such as `ge=1`.

    Args:
        metavar: What `--help` calls the value, such as FILE. A switch has none.
        panel: The heading in `--help`. A command's own flags have none.
        file: Whether a project's settings file may set it. That file can come with a cloned repository, so it must not
            be able to run a program, edit a skill or agree to spend.
        request: Whether a request to the service may set it.
        form: Its label on the app's start form, if it is there.
        flag: False for a setting that the command line does not offer.
        alias: A second name for the flag and for the request's key.
        shown_default: What `--help` gives as the default, where the value itself would not explain it.
    """
    declaration = Setting(help, metavar, panel, file, request, form, flag, alias, shown_default)
    return _declare(Field(default, description=help, **limits), declaration)


def argument(metavar: str, help: str, **limits: Any) -> Any:
    """The field that a command takes without a flag: the skill, folders or run that it works on."""
    return _declare(Field(description=help, **limits), Setting(help, metavar, is_argument=True))


def _declare(field: Any, declaration: Setting) -> Any:
    field.metadata.append(declaration)
    return field


def declared(model: type[BaseModel]) -> dict[str, Setting]:
    """The declaration of each field, by name."""
    fields = model.model_fields.items()
    return {name: each for name, field in fields for each in field.metadata if isinstance(each, Setting)}


def argument_name(model: type[BaseModel]) -> str:
    """The name of the field that `argument` declared."""
    return next(name for name, each in declared(model).items() if each.is_argument)
