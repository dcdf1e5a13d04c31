"""What each job takes."""

import re
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from optimizer.base.documents import Many, Settings
from optimizer.skills.model import MAX_DESCRIPTION_CHARS
from optimizer.trials.settings import ClientSettings, Schedule, SpendSettings, TrialSettings


class EvalSettings(TrialSettings):
    skill: Path
    queries: Many[Path] = ()
    description: str | None = None
    schedule: Schedule = "full"
    one_label: bool = False
    """Accept queries that all have one label, as when a single one is tried. Some scores are then None."""
    min_recall: float | None = Field(None, ge=0, le=1)
    min_precision: float | None = Field(None, ge=0, le=1)


class ApplySettings(Settings):
    run_dir: Path
    undo: bool = False


class CiSettings(Settings):
    """The formats for a CI system that a result can also be written in."""

    junit: Path | None = None
    sarif: Path | None = None
    markdown: Path | None = None
    annotations: bool = False

    @property
    def ci_files(self) -> dict[str, Path]:
        """The files that were asked for, by format."""
        files = {"junit": self.junit, "sarif": self.sarif, "markdown": self.markdown}
        return {name: file for name, file in files.items() if file}

    @property
    def output_files(self) -> tuple[Path, ...]:
        return tuple(self.ci_files.values())


class ReportSettings(CiSettings):
    run_dirs: Many[Path] = Field(min_length=1)
    workspace: Path | None = None
    """Where merged shards go. By default, beside the first of them."""


class LintSettings(CiSettings):
    paths: Many[Path] = Field(min_length=1)
    strict: bool = False
    ignore: Many[str] = ()
    fix: bool = False


class InspectSettings(ClientSettings):
    skill: Path
    catalog: Many[Path] = ()
    timeout: float = Field(90, gt=0, le=86_400)


class HistorySettings(Settings):
    skill: Path
    workspace: Path | None = None
    compare: tuple[str, str] | None = None
    """Two runs, each by its number in the history, its name or its folder."""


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


class CheckSettings(CiSettings, TrialSettings):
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
