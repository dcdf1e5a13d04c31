"""The flags that commands share. One that is not given is None or False, and its job's default holds."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

SkillArgument = Annotated[Path, Argument(metavar="SKILL", help="The skill's folder, or its SKILL.md.")]


def _flag(kind: Any, panel: str, metavar: str, text: str, *names: str, default: str | bool = False) -> Any:
    return Annotated[
        kind | None, Option(*names, metavar=metavar, help=text, show_default=default, rich_help_panel=panel)
    ]


def _switch(panel: str, name: str, text: str) -> Any:
    return Annotated[bool | None, Option(name, help=text, rich_help_panel=panel)]


_INPUT, _CLIENT, _METHOD, _LIMITS, _OUTPUT = "Input", "Client", "Method", "Limits", "Output"

SHARED_FLAGS = {
    "queries": _flag(
        list[Path], _INPUT, "FILE", "A trigger set. Repeatable.", "--queries", "--eval-set", default="found in evals/"
    ),
    "catalog": _flag(list[Path], _INPUT, "DIR", "Neighbours to install. Repeatable."),
    "fixtures": _flag(Path, _INPUT, "DIR", "Files for the trial folder."),
    "client": _flag(
        list[str],
        _CLIENT,
        "NAME[:MODEL]",
        "claude-code, codex, gemini, opencode, copilot, anthropic, offline or command:EXECUTABLE. Repeatable. "
        "Naming one is consent to spend.",
    ),
    "model": _flag(str, _CLIENT, "MODEL", "The model of a single client."),
    "client_option": _flag(
        list[str], _CLIENT, "KEY=VALUE", "A setting for the clients; CLIENT:KEY=VALUE for one of them. Repeatable."
    ),
    "writer": _flag(str, _CLIENT, "NAME[:MODEL]", "The model that writes and grades.", default="the first client"),
    "runs": _flag(int, _METHOD, "N", "Repeats of each query or case.", default="3"),
    "threshold": _flag(
        float, _METHOD, "RATE", "The trigger rate at which a query counts as triggering.", default="0.5"
    ),
    "window": _flag(int, _METHOD, "N", "Model turns to watch.", default="3"),
    "schedule": _flag(
        str, _METHOD, "lean|full", "lean stops paying once an answer is decided.", default="full for eval, else lean"
    ),
    "iterations": _flag(int, _METHOD, "N", "Descriptions to measure. The first is the original.", default="5"),
    "holdout": _flag(float, _METHOD, "SHARE", "The share of queries that the writer never sees.", default="0.4"),
    "seed": _flag(int, _METHOD, "N", "Seeds the split and the offline writer.", default="0"),
    "jobs": _flag(int, _LIMITS, "N", "Sessions at once, for each client.", default="4"),
    "timeout": _flag(float, _LIMITS, "SECONDS", "The time limit of one session."),
    "max_trials": _flag(int, _LIMITS, "N", "Stop a client after this many paid trials."),
    "max_cost": _flag(float, _LIMITS, "USD", "Stop a client before it costs more than this."),
    "dry_run": _switch(_LIMITS, "--dry-run", "Show the plan and its cost, and stop."),
    "yes": _switch(_LIMITS, "--yes", "Agree to spend without being asked."),
    "workspace": _flag(Path, _OUTPUT, "DIR", "Where results go.", default="NAME-workspace, beside the input"),
    "fresh": _switch(_OUTPUT, "--fresh", "Ignore journaled trials."),
    "strict": _switch(_METHOD, "--strict", "Exit 1 on lint warnings too."),
    "ignore": _flag(list[str], _METHOD, "RULE", "Leave out a lint rule. Repeatable."),
    "no_checkers": _switch(_METHOD, "--no-checkers", "Run none of the skill's checkers. Their assertions go unscored."),
    "junit": _flag(Path, _OUTPUT, "FILE", "Write JUnit XML."),
    "sarif": _flag(Path, _OUTPUT, "FILE", "Write the lint findings as SARIF."),
    "markdown": _flag(Path, _OUTPUT, "FILE", "Write a summary for a pull request."),
    "annotations": _switch(_OUTPUT, "--annotations", "Print GitHub annotations."),
    "isolated": _switch(_INPUT, "--isolated", "Ignore the project's settings file."),
    "json": _switch(_OUTPUT, "--json", "Print one JSON document on standard output."),
}

CI_FLAGS = ("junit", "sarif", "markdown", "annotations")
CLIENT_FLAGS = ("client", "model", "client_option", "isolated")
SPEND_FLAGS = (*CLIENT_FLAGS, "jobs", "timeout", "max_trials", "max_cost", "dry_run", "yes", "workspace", "fresh")
TRIAL_FLAGS = ("catalog", "fixtures", *SPEND_FLAGS, "runs", "threshold", "window")

Command = Callable[..., None]


def with_flags(*names: str) -> Callable[[Command], Command]:
    """Give a command these shared flags and `--json`, which arrive in its `**flags`."""

    def add(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in SHARED_FLAGS.items()
            if name in (*names, "json")
        ]
        command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*own, *shared)}
        return command

    return add


def execute(kind: str, **flags: Any) -> None:
    """Run a job with the flags that were given, show its result, and exit with its code."""
    from optimizer.cli.execution import run_command  # Late, so that --help stays quick.

    given = {name: value for name, value in flags.items() if value is not None and value is not False}
    if given.pop("no_checkers", False):
        given["checkers"] = False
    run_command(kind, given)
