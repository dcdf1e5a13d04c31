"""Base models for what goes into a job and what comes out of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PrivateAttr, ValidationError

from optimizer.base.errors import InputError

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return (value,) if isinstance(value, str | Path) else value


Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A repeatable flag: one value, or several."""


class Settings(BaseModel):
    """A job's input. Fields are named as the flags are."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    _origins: dict[str, Path] = PrivateAttr(default_factory=dict)

    @property
    def origins(self) -> Mapping[str, Path]:
        """The settings file that each value came from, by field. A value that the user gave directly has no entry."""
        return self._origins

    @property
    def output_files(self) -> tuple[Path, ...]:
        """The files outside the workspace that this run writes, which its trials must not see."""
        return ()

    @classmethod
    def parse(cls, command: str, values: Mapping[str, Any], origins: Mapping[str, Path] | None = None) -> Self:
        """Validate values that are named as the flags are. `origins` has the file of each that came from one.

        Raises `InputError`, which names the flag, or the key and its file.
        """
        origins = dict(origins or {})
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            problem = first["msg"].removeprefix("Value error, ").rstrip(".")
            if first["loc"]:
                key = str(first["loc"][0])
                name = key.replace("_", "-")
                problem = f"{name} in {origins[key]}: {problem}" if key in origins else f"--{name}: {problem}"
            raise InputError(f"{problem}.", f"See `optimize-description {command} --help`.") from error
        settings._origins = origins
        return settings

    def with_origins(self, origins: Mapping[str, Path]) -> Self:
        """A copy that knows which of its values came from a settings file."""
        copy = self.model_copy()
        copy._origins = dict(origins)
        return copy


class Record(BaseModel):
    """An immutable part of a result or of a stored file."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Document(Record):
    """A job's result, or a stored file. A subclass fixes `kind`, and raises `format_version` with a migration."""

    format_version: int = 1
    kind: str

    @property
    def exit_code(self) -> int:
        """1 where a gate failed, else 0."""
        return 0


class RunDocument(Document):
    """A result that is stored in a run folder. `Workspace.store` fills both fields."""

    run_dir: Path | None = None
    created: str = ""


class Notice(Record):
    """Something that the reader of a result should know. `code` is stable; the wording is not."""

    code: str
    message: str
    next_step: str = ""
    evidence: tuple[str, ...] = ()


_MAX_EVIDENCE = 20
_MAX_EVIDENCE_CHARS = 300


def notice(code: str, message: str, next_step: str = "", evidence: Sequence[str] = ()) -> Notice:
    """A notice that stays readable however large the set is."""
    shown = [text if len(text) <= _MAX_EVIDENCE_CHARS else text[:_MAX_EVIDENCE_CHARS] + "…" for text in evidence]
    if len(shown) > _MAX_EVIDENCE:
        shown[_MAX_EVIDENCE:] = [f"and {len(shown) - _MAX_EVIDENCE:,} more"]
    return Notice(code=code, message=message, next_step=next_step, evidence=tuple(shown))
