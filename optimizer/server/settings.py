"""What the operator decides at start-up. No request can change it."""

from pathlib import Path

from optimizer.base.settings import Many, argument, setting
from optimizer.trials.settings import VERBOSE_HELP, ClientSettings

_ADDRESS, _ALLOWED, _CAPS = "Address", "What requests may use", "Caps"


class ServeSettings(ClientSettings):
    root: Path = argument("ROOT", "The folder to serve. Nothing outside it is used.", default=Path())
    verbose: bool = setting(False, VERBOSE_HELP)
    host: str = setting("127.0.0.1", "The address to listen on.", "ADDRESS", _ADDRESS)
    port: int = setting(8765, "0 takes any free port.", "N", _ADDRESS, ge=0, le=65_535)
    allow_host: Many[str] = setting((), "Another Host to answer to.", "NAME", _ADDRESS)
    client: Many[str] = setting(
        (),
        "The first is used where a request names none. A command:EXECUTABLE must be named here.",
        "NAME[:MODEL]",
        _ALLOWED,
    )
    model: str | None = setting(None, "The operator names a model as part of a client.", flag=False)
    client_option: dict[str, str] = setting(
        {}, "An option for the clients. CLIENT:KEY=VALUE gives it to one of them.", "KEY=VALUE", _ALLOWED
    )
    yes: bool = setting(False, "Download a local model without being asked.", panel=_ALLOWED)
    allow_checkers: bool = setting(False, "Run skills' script assertions.", panel=_ALLOWED)
    allow_unconfined: bool = setting(False, "Let a request lift the sandbox.", panel=_ALLOWED)
    allow_usage: bool = setting(False, "Offer real requests from your stored conversations as queries.", panel=_ALLOWED)
    max_trials: int = setting(2000, "Paid trials of one job, over all its clients and restarts.", "N", _CAPS, ge=0)
    max_cost: float | None = setting(
        None, "The cost of one job, over all its clients and restarts.", "USD", _CAPS, ge=0
    )
    jobs: int = setting(8, "The most --jobs that a request may have.", "N", _CAPS, ge=1, le=64)
    workers: int = setting(2, "Jobs that run at once.", "N", _CAPS, ge=1, le=32)
    max_queue: int = setting(32, "Jobs that are queued or running.", "N", _CAPS, ge=1)
    max_body: int = setting(2 * 2**20, "The size of a request's body.", "BYTES", _CAPS, shown_default="2 MiB", ge=1)
