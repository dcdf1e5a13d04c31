"""The settings that every job with a client shares."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from optimizer.base.documents import Many, Settings

Schedule = Literal["lean", "full"]


class ClientSettings(Settings):
    client: Many[str] = ()
    model: str | None = None
    client_option: dict[str, str] = Field(default_factory=dict)
    """A key of the form `CLIENT:KEY` goes to that client alone."""

    @field_validator("client_option", mode="before")
    @classmethod
    def _from_pairs(cls, value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        if not all(isinstance(pair, str) and "=" in pair[1:] for pair in value):
            raise ValueError("write each as KEY=VALUE")
        return dict(pair.split("=", 1) for pair in value)


class SpendSettings(ClientSettings):
    """`max_trials` and `max_cost` hold for each client, in one invocation."""

    jobs: int = Field(4, ge=1, le=64)
    timeout: float = Field(120, gt=0, le=86_400)
    max_trials: int | None = Field(None, ge=0)
    max_cost: float | None = Field(None, ge=0)
    workspace: Path | None = None
    fresh: bool = False
    yes: bool = False


class TrialSettings(SpendSettings):
    catalog: Many[Path] = ()
    fixtures: Path | None = None
    runs: int = Field(3, ge=1, le=100)
    threshold: float = Field(0.5, gt=0, le=1)
    window: int = Field(3, ge=1, le=50)
