"""What the operator decides at start-up. No request can change it."""

from pathlib import Path

from pydantic import Field

from optimizer.base.documents import Many
from optimizer.trials.settings import ClientSettings


class ServeSettings(ClientSettings):
    root: Path = Path()
    host: str = "127.0.0.1"
    port: int = Field(8765, ge=0, le=65_535)
    allow_host: Many[str] = ()
    max_trials: int = Field(2000, ge=0)
    max_cost: float | None = Field(None, ge=0)
    """Like `max_trials`, for one job: all of its clients together, across restarts."""
    jobs: int = Field(8, ge=1, le=64)
    workers: int = Field(2, ge=1, le=32)
    max_queue: int = Field(32, ge=1)
    max_body: int = Field(2 * 2**20, ge=1)
    allow_checkers: bool = False
    allow_unconfined: bool = False
