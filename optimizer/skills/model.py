"""A skill as read from its folder, and a change that a run proposes to one."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from optimizer.base.digest import digest
from optimizer.base.documents import Record
from optimizer.skills.frontmatter import SkillText

SKILL_FILE = "SKILL.md"
EVALS_FOLDER = "evals"
MAX_DESCRIPTION_CHARS = 1024

Part = Literal["description", "body"]


def folder_of(path: Path) -> Path:
    """The folder of a skill that is given by its folder or by its SKILL.md."""
    return path.parent if path.name.lower() == SKILL_FILE.lower() else path


class SkillSummary(Record):
    """How a result names its skill."""

    name: str
    description: str
    hash: str
    path: Path


@dataclass(frozen=True)
class Skill:
    folder: Path
    name: str
    description: str
    body: str
    fields: Mapping[str, Any]
    """The frontmatter other than `description`, as plain JSON values."""
    files_hash: str
    """A hash of the helper files: all but SKILL.md and `evals/`."""
    source: SkillText | None = field(default=None, repr=False, compare=False)
    """SKILL.md as it was read, which staged copies are made from. None for a skill that was built in code."""

    @property
    def file(self) -> Path:
        return self.folder / SKILL_FILE

    @cached_property
    def hash(self) -> str:
        """A hash of all that a client can see of the skill. Where the skill is kept does not count."""
        return digest(self.name, self.description, self.body, dict(self.fields), self.files_hash, self._flaws)

    @cached_property
    def frontmatter_hash(self) -> str:
        """A short hash of the frontmatter other than the description, with the flaws in how it is written."""
        return digest(self.name, dict(self.fields), self._flaws)[:12]

    @cached_property
    def listing_hash(self) -> str:
        """A short hash of all that can change how a client lists the skill. The body and helper files cannot."""
        return digest(self.name, self.description, self.frontmatter_hash)[:12]

    @property
    def _flaws(self) -> list[str]:
        return self.source.flaws(self.description) if self.source else []

    def with_description(self, description: str) -> "Skill":
        """The same skill under a candidate description. No file changes."""
        return replace(self, description=description)

    def summary(self) -> SkillSummary:
        return SkillSummary(name=self.name, description=self.description, hash=self.hash, path=self.folder)


class Edit(Record):
    """A change to a skill that a run proposes."""

    path: Path
    """The skill's SKILL.md, or its folder."""
    part: Part
    before: str
    """`Skill.description` or `Skill.body`, as the run saw it."""
    after: str
