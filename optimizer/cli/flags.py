"""Makes a command for typer from a model of settings, with a flag for each field."""

import inspect
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, get_args, get_origin

from pydantic.fields import FieldInfo
from typer import Argument, Option

from optimizer.base.settings import INPUT, LIMITS, OUTPUT, PANELS, Declaration, Settings, declared
from optimizer.jobs.table import Job
from optimizer.trials.settings import VERBOSE_HELP, ClientSettings, SpendSettings

Command = Callable[..., None]


def job_command(job: Job) -> Command:
    """The job's settings as flags, with the switches that only the command line has."""
    model, switches = job.settings_model, {}
    if any(each.file for each in declared(model).values()):
        switches["isolated"] = Declaration("Ignore the project's settings file.", panel=INPUT)
    if issubclass(model, SpendSettings):
        switches["dry_run"] = Declaration("Show the plan and its cost, and stop.", panel=LIMITS)
        switches["background"] = Declaration("Go on after this shell ends. `follow` shows the result.", panel=LIMITS)
    if issubclass(model, ClientSettings):
        switches["verbose"] = Declaration(VERBOSE_HELP, panel=OUTPUT)
    switches["json"] = Declaration("Print one JSON document on standard output.", panel=OUTPUT)

    def command(**flags: Any) -> None:
        # Imported late, so that the command's --help stays quick.
        if flags.pop("background", None):
            from optimizer.cli.background import start as run
        else:
            from optimizer.cli.execution import run_command as run
        run(job.name, _given(flags))

    return _with_flags(command, model, switches)


def serve_command() -> Command:
    from optimizer.server.settings import ServeSettings

    def command(**flags: Any) -> None:
        from optimizer.cli.execution import run_service

        run_service(_given(flags))

    return _with_flags(command, ServeSettings, {})


def follow_command(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="The folder that --background printed.")],
    seconds: Annotated[int, Option(metavar="N", min=0, help="The longest to wait.")] = 25,
    stop: Annotated[bool, Option("--stop", help="Stop the run, as Ctrl-C would.")] = False,
) -> None:
    from optimizer.cli.background import follow

    follow(folder, seconds, stop=stop)


def _given(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that the user gave. The others arrive as None, and are left to the settings file or the default."""
    return {name: value for name, value in flags.items() if value is not None}


def _with_flags(command: Command, model: type[Settings], switches: Mapping[str, Declaration]) -> Command:
    """Give the function the signature from which typer reads its flags."""
    rows = [(name, each, model.model_fields[name]) for name, each in declared(model).items() if each.flag]
    rows += [(name, each, FieldInfo(annotation=bool, default=False)) for name, each in switches.items()]
    # The command's own flags come first, and then the shared ones under their headings.
    rows.sort(key=lambda row: PANELS.index(row[1].panel) if row[1].panel in PANELS else -1)
    parameters = [_parameter(*row) for row in rows]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command


def _parameter(name: str, declaration: Declaration, field: FieldInfo) -> inspect.Parameter:
    parsed = _parsed_type(field.annotation)
    if declaration.is_argument:
        annotation: Any = Annotated[parsed, Argument(metavar=declaration.metavar, help=declaration.help)]
        default = inspect.Parameter.empty if field.is_required() else field.default
    else:
        option = Option(
            *_flag_names(name, declaration, field),
            metavar=declaration.metavar or None,
            help=f"{declaration.help} Repeatable." if get_origin(parsed) is list else declaration.help,
            show_default=declaration.shown_default or _shown_default(field.default),
            rich_help_panel=declaration.panel,
        )
        annotation, default = Annotated[parsed | None, option], None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _flag_names(name: str, declaration: Declaration, field: FieldInfo) -> list[str]:
    """A switch has a `--no-` form where it may already be on, by default or from a settings file."""
    words = [word.replace("_", "-") for word in (name, declaration.alias) if word]
    if field.annotation is bool and (declaration.file or field.default):
        return [f"--{word}/--no-{word}" for word in words]
    return [f"--{word}" for word in words]


def _parsed_type(annotation: Any) -> Any:
    """The type that typer parses for a field. The settings check the rest, such as a choice or a KEY=VALUE pair."""
    if get_origin(annotation) is UnionType:
        [annotation] = (each for each in get_args(annotation) if each is not NoneType)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is dict or ... in parts:
        return list[Path] if parts[0] is Path else list[str]
    return annotation if origin in (None, tuple) and annotation is not datetime else str


def _shown_default(default: Any) -> str | bool:
    return str(default) if type(default) in (int, float, str) and default != "" else False
