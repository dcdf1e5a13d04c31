"""The settings and result of `inspect`."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from optimizer.base.documents import Document, Many, Notice, Record
from optimizer.clients.protocol import ClientInfo, ListingStatus
from optimizer.skills.model import SkillSummary
from optimizer.trials.settings import ClientSettings


class InspectSettings(ClientSettings):
    skill: Path
    catalog: Many[Path] = ()
    timeout: float = Field(90, gt=0, le=86_400)


class Fullness(Record):
    """The whole listing, the client's bundled skills included."""

    chars: int
    skills: int
    name_only: int


class OtherCopy(Record):
    """A skill of the same name that the client would use in place of this one."""

    path: Path
    same_description: bool


class Inspection(Record):
    client: str
    info: ClientInfo
    status: ListingStatus
    shown: str
    """The description as the model gets it."""
    cause: str
    cure: str
    listing: Fullness
    shadowed_by: tuple[OtherCopy, ...]


class Unchecked(Record):
    client: str
    message: str
    next_step: str


class InspectResult(Document):
    kind: Literal["inspect"] = "inspect"
    skill: SkillSummary
    neighbours: int
    results: tuple[Inspection, ...]
    unchecked: tuple[Unchecked, ...] = ()
    notices: tuple[Notice, ...] = ()
