"""The settings of the `quality` job."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from optimizer.base.documents import Many
from optimizer.trials.settings import SpendSettings


class QualitySettings(SpendSettings):
    skill: Path
    cases: Many[Path] = ()
    catalog: Many[Path] = ()
    fixtures: Path | None = None
    brief: str = ""
    """The output contract, added to the prompt in every arm."""
    brief_file: Path | None = None
    baseline: str | None = None
    """An older version: a skill's folder, an iteration's folder, or a git ref."""
    writer: str | None = None
    runs: int = Field(3, ge=1, le=100)
    timeout: float = Field(900, gt=0, le=86_400)
    max_turns: int = Field(50, ge=1, le=1000)
    checker_timeout: float = Field(60, gt=0, le=3600)
    checkers: bool = True
    """False leaves `script` assertions unscored, for a skill whose code is not trusted."""
    unconfined: bool = False
    draft_assertions: bool = False
    compare: bool = False
    dimension: Many[str] = ()
    revise: bool = False
    feedback: Path | None = None

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        conflicts = (
            (len(set(self.client)) > 1, "quality measures one client at a time, so give --client once"),
            (self.revise and self.baseline, "--revise compares with the present version, so leave --baseline out"),
            (self.feedback and not self.revise, "--feedback is read only by --revise"),
            (self.dimension and not self.compare, "--dimension is read only by --compare"),
        )
        for found, problem in conflicts:
            if found:
                raise ValueError(problem)
        return self
