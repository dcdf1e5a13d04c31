"""The settings of `optimize`."""

from pathlib import Path

from pydantic import Field

from optimizer.base.documents import Many
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.trials.settings import Schedule, TrialSettings


class OptimizeSettings(TrialSettings):
    skill: Path
    queries: Many[Path] = ()
    confirm: Many[Path] = ()
    candidates: Path | None = None
    writer: str | None = None
    schedule: Schedule = "lean"
    iterations: int = Field(5, ge=1, le=100)
    holdout: float = Field(0.4, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)
    max_chars: int = Field(MAX_DESCRIPTION_CHARS, ge=1, le=MAX_DESCRIPTION_CHARS)
    shorten: bool = False
    apply: bool = False
