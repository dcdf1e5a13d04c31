"""The settings of the `queries` job."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from optimizer.base.documents import Many
from optimizer.trials.settings import SpendSettings


class QueriesSettings(SpendSettings):
    skill: Path
    queries: Many[Path] = ()
    catalog: Many[Path] = ()
    writer: str | None = None
    draft: int | None = Field(None, ge=1, le=200)
    for_confirm: bool = False
    review: bool = False
    export: Path | None = None

    @model_validator(mode="after")
    def _confirmation_is_a_draft(self) -> Self:
        if self.for_confirm and not self.draft:
            raise ValueError("--for-confirm says where drafts go, so it needs --draft N")
        return self
