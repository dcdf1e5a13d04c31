"""A change to a skill that a run proposes."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Record

Part = Literal["description", "body"]


class Edit(Record):
    path: Path
    """The skill's SKILL.md, or its folder."""
    part: Part
    before: str
    """`Skill.description` or `Skill.body`, as the run saw it."""
    after: str
