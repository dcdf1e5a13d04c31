"""The `optimize-description` program."""

import io
import sys
from collections.abc import Callable, Collection, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

from optimizer.jobs.table import JOBS

_SERVE = """Serve the review app and the HTTP API.

The token comes from OPTIMIZE_DESCRIPTION_TOKEN. Without it, one is made and printed in a link.
"""
_FOLLOW = "Wait for a run that was started with --background, and show its progress or its result."
_COMMANDS = {job.name: job.summary for job in JOBS.values()} | {"follow": _FOLLOW, "serve": _SERVE}
_OWN_FLAGS = ("--help", "-h", "--version")


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Each argument as it is declared. Typer would put more brackets around it."""
        return ["[OPTIONS]", *(str(each.metavar) for each in self.params if isinstance(each, TyperArgument))]


class _Program(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


def _with_bare_switches(parameters: list[Any]) -> list[Any]:
    """Typer's help puts `<bool>` after a switch, as if it took a value."""
    for each in parameters:
        if getattr(each, "is_flag", False):
            each.metavar = ""
    return parameters


def main(argv: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # A legacy code page cannot show every query.
    first = arguments[0]
    if first not in (*_COMMANDS, *_OWN_FLAGS):
        if (near := get_close_matches(first, _COMMANDS, n=1, cutoff=0.75)) and not Path(first).exists():
            _usage_error(f"There is no command or folder named {first}.", f"Did you mean {near[0]}?", arguments)
        arguments.insert(0, "optimize")
    try:
        code = build_app(arguments[:1])(arguments, prog_name="optimize-description", standalone_mode=False)
    except typer.TyperException as error:
        _usage_error(error.format_message(), f"See `optimize-description {arguments[0]} --help`.", arguments)
    raise SystemExit(code or 0)


def build_app(with_flags: Collection[str] = tuple(_COMMANDS)) -> typer.Typer:
    """Every command is listed, but only those in `with_flags` can run.

    Flags come from the settings, which import pydantic. Leaving them out keeps the top-level `--help` quick.
    """
    app = typer.Typer(
        cls=_Program,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    for name, summary in _COMMANDS.items():
        app.command(name, cls=_Command, help=summary)(_command(name) if name in with_flags else lambda: None)
    return app


def _command(name: str) -> Callable[..., None]:
    from optimizer.cli.flags import follow_command, job_command, serve_command

    if name == "follow":
        return follow_command
    return job_command(JOBS[name]) if name in JOBS else serve_command()


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("optimize-description"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Measure when an agent loads a skill, and find a description that loads it at the right times.

    `optimize-description SKILL` is short for `optimize-description optimize SKILL`.
    """


def _usage_error(message: str, next_step: str, arguments: Sequence[str]) -> NoReturn:
    from optimizer.base.errors import InputError
    from optimizer.cli.execution import fail

    fail(InputError(message, next_step), as_json="--json" in arguments)
