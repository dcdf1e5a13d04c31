"""The `optimize-description` program."""

import io
import sys
from collections.abc import Sequence
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Annotated, NoReturn

import typer

_COMMANDS = (
    "optimize",
    "eval",
    "apply",
    "report",
    "queries",
    "lint",
    "inspect",
    "catalog",
    "quality",
    "check",
    "history",
    "serve",
)
_OWN_FLAGS = ("--help", "-h", "--version")


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["--help", "-h"]},
    )
    app.callback()(_root)
    for name in _COMMANDS:
        app.command(name)(import_module(f"optimizer.cli.commands.{name}").command)
    return app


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
        code = build_app()(arguments, prog_name="optimize-description", standalone_mode=False)
    except typer.TyperException as error:
        _usage_error(error.format_message(), f"See `optimize-description {arguments[0]} --help`.", arguments)
    raise SystemExit(code or 0)


def _usage_error(message: str, next_step: str, arguments: Sequence[str]) -> NoReturn:
    from optimizer.base.errors import InputError
    from optimizer.cli.execution import fail

    fail(InputError(message, next_step), as_json="--json" in arguments)
