"""The base of every job's settings, and the way to declare one of them.

A setting is declared once, as a field. Its flag, its key in a settings file, its key in a request to the service and
its place on the app's form all follow from that.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, ValidationError

from optimizer.base.errors import InputError

PANELS = INPUT, CLIENT, METHOD, LIMITS, OUTPUT = "Input", "Client", "Method", "Limits", "Output"
"""The headings under which `--help` groups the flags that commands share."""

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | Path) else value


Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A repeatable flag: one value, or several."""


class Settings(BaseModel):
    """A job's input. Its fields are named as the flags are, and each is declared with `setting` or `argument`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    _origins: dict[str, Path] = PrivateAttr(default_factory=dict)

    @property
    def origins(self) -> Mapping[str, Path]:
        """The settings file that each value came from, by field. A value that the user gave directly has no entry."""
        return self._origins

    @property
    def output_files(self) -> tuple[Path, ...]:
        """The files outside the workspace that this run writes, which its trials must not see."""
        return ()

    @property
    def job_module(self) -> str | None:
        """The module under `optimizer.jobs` that takes these settings, where that is not the job's usual one."""
        return None

    @classmethod
    def parse(cls, command: str, values: Mapping[str, Any], origins: Mapping[str, Path] | None = None) -> Self:
        """Validate values that are named as the flags are. `origins` has the file of each that came from one.

        Raises `InputError`, which names the flag, or the key and its file.
        """
        origins = dict(origins or {})
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ").rstrip(".")
            if first["loc"]:
                key = str(first["loc"][0])
                name = key.replace("_", "-")
                problem = f"{name} in {origins[key]}: {problem}" if key in origins else f"--{name}: {problem}"
            raise InputError(f"{problem}.", f"See `optimize-description {command} --help`.") from error
        settings._origins = origins
        return settings


@dataclass(frozen=True)
class Declaration:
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
        form: Its label on the app's start form, if it is in view there. The rest are under "More settings".
        flag: False for a setting that the command line does not offer.
        alias: A second name for the flag and for the request's key.
        shown_default: What `--help` gives as the default, where the value itself would not explain it.
    """
    declaration = Declaration(help, metavar, panel, file, request, form, flag, alias, shown_default)
    return _declare(Field(default, description=help, **limits), declaration)


def argument(metavar: str, help: str, **limits: Any) -> Any:
    """The field that a command takes without a flag: the skill, folders or run that it works on."""
    return _declare(Field(description=help, **limits), Declaration(help, metavar, is_argument=True))


def _declare(field: Any, declaration: Declaration) -> Any:
    field.metadata.append(declaration)
    return field


def declared(model: type[Settings]) -> dict[str, Declaration]:
    """The declaration of each field, by name."""
    fields = model.model_fields.items()
    return {name: each for name, field in fields for each in field.metadata if isinstance(each, Declaration)}


def argument_name(model: type[Settings]) -> str:
    """The name of the field that `argument` declared."""
    return next(name for name, each in declared(model).items() if each.is_argument)
