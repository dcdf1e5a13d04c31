"""The settings of `catalog`."""

from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from optimizer.base.documents import Many
from optimizer.trials.settings import Schedule, TrialSettings


class CatalogSettings(TrialSettings):
    catalog: ClassVar[tuple[Path, ...]] = ()  # type: ignore[misc]
    """No setting here: `dirs` is the catalog."""
    dirs: Many[Path] = Field(min_length=1)
    queries: Many[Path] = ()
    """Routing files, whose rows have an `expected_skill`. The skills' own trigger sets are always read."""
    pairs: int | None = Field(None, ge=0)
    alone: bool = False
    add: Path | None = None
    fix: bool = False
    fit: bool = False
    budget: int | None = Field(None, ge=1)
    fail_on_collision: bool = False
    accept: tuple[tuple[str, str], ...] = ()
    """Known pairs, each written as "one,other" or as a list of two names."""
    apply: bool = False
    writer: str | None = None
    schedule: Schedule = "lean"
    iterations: int = Field(5, ge=1, le=100)
    holdout: float = Field(0.4, gt=0, lt=1)
    seed: int = Field(0, ge=0, lt=2**32)

    @property
    def needs_client(self) -> bool:
        """False for the free screen alone."""
        asked = self.client or self.queries or self.pairs or self.alone or self.add or self.fix or self.fit
        return bool(asked) and self.pairs != 0

    @field_validator("accept", mode="before")
    @classmethod
    def _as_pairs(cls, value: Any) -> Any:
        pairs = []
        for pair in value if isinstance(value, list | tuple) else [value]:
            names = pair.split(",") if isinstance(pair, str) else pair
            if not isinstance(names, list | tuple) or len(names) != 2 or not all(str(name).strip() for name in names):
                raise ValueError("write each pair as two skill names with a comma between them")
            pairs.append(sorted(str(name).strip() for name in names))
        return pairs

    @model_validator(mode="after")
    def _flags_agree(self) -> Self:
        if self.fix and self.fit:
            raise ValueError("--fix and --fit both rewrite descriptions. Run --fit and apply it, then run --fix")
        if self.apply and not (self.fix or self.fit):
            raise ValueError("--apply needs --fix or --fit")
        if self.fix and self.iterations < 2:
            raise ValueError("--fix needs --iterations 2 or more, as the first measures the originals")
        if self.pairs == 0 and (self.fix or self.fit or self.alone):
            raise ValueError("--pairs 0 is the screen alone, which leaves nothing for --fix, --fit or --alone")
        return self
