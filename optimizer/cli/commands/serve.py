from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _option(panel: str, metavar: str, text: str, default: str | bool = False) -> Any:
    return Option(metavar=metavar, help=text, show_default=default, rich_help_panel=panel)


_ADDRESS, _ALLOWED, _CAPS = "Address", "What requests may use", "Caps"


def command(
    root: Annotated[Path, Argument(metavar="ROOT", help="The folder to serve. Nothing outside it is used.")] = Path(),
    port: Annotated[int | None, _option(_ADDRESS, "N", "0 takes any free port.", "8765")] = None,
    host: Annotated[str | None, _option(_ADDRESS, "ADDRESS", "The address to listen on.", "127.0.0.1")] = None,
    allow_host: Annotated[list[str] | None, _option(_ADDRESS, "NAME", "Another Host to answer to. Repeatable.")] = None,
    client: Annotated[
        list[str] | None,
        _option(
            _ALLOWED,
            "NAME[:MODEL]",
            "The first is used where a request names none. A command:EXECUTABLE must be named here. Repeatable.",
        ),
    ] = None,
    client_option: Annotated[
        list[str] | None, _option(_ALLOWED, "KEY=VALUE", "A setting for the clients; CLIENT:KEY=VALUE for one.")
    ] = None,
    allow_checkers: Annotated[
        bool, Option("--allow-checkers", help="Run skills' script assertions.", rich_help_panel=_ALLOWED)
    ] = False,
    allow_unconfined: Annotated[
        bool, Option("--allow-unconfined", help="Let a request lift the sandbox.", rich_help_panel=_ALLOWED)
    ] = False,
    max_trials: Annotated[int | None, _option(_CAPS, "N", "Paid trials of one job, over all clients.", "2000")] = None,
    max_cost: Annotated[float | None, _option(_CAPS, "USD", "The cost of one job, over all clients.")] = None,
    jobs: Annotated[int | None, _option(_CAPS, "N", "The most --jobs that a request may have.", "8")] = None,
    workers: Annotated[int | None, _option(_CAPS, "N", "Jobs that run at once.", "2")] = None,
    max_queue: Annotated[int | None, _option(_CAPS, "N", "Jobs that are queued or running.", "32")] = None,
    max_body: Annotated[int | None, _option(_CAPS, "BYTES", "The size of a request's body.", "2 MiB")] = None,
) -> None:
    """Serve the review app and the HTTP API.

    The token comes from OPTIMIZE_DESCRIPTION_TOKEN. Without it, one is made and printed in a link.
    """
    flags = {name: value for name, value in locals().items() if value is not None}
    from optimizer.cli.serving import run_service  # Late, so that --help stays quick.

    run_service(flags)
