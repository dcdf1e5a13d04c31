"""The settings of `check`."""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator, model_validator

from optimizer.base.documents import Many
from optimizer.trials.settings import TrialSettings


class CheckSettings(TrialSettings):
    paths: Many[Path] = Field(min_length=1)
    queries: Many[Path] = ()
    update_baseline: bool = False
    max_age: float | None = Field(None, ge=0)
    """In days."""
    strict: bool = False
    ignore: Many[str] = ()
    fail_on_collision: bool = False
    changed_since: str | None = None
    shard: str | None = None
    quality: bool = False
    writer: str | None = None
    unconfined: bool = False
    checkers: bool = True

    @field_validator("shard")
    @classmethod
    def _is_a_share(cls, shard: str | None) -> str | None:
        match = re.fullmatch(r"([1-9][0-9]{0,3})/([1-9][0-9]{0,3})", shard or "")
        if shard is not None and (not match or int(match[1]) > int(match[2])):
            raise ValueError("write it as I/N with I from 1 to N, such as 2/3")
        return shard

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.unconfined and not self.quality:
            raise ValueError("--unconfined is read only by --quality")
        return self
