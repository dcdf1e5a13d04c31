"""The changes that a run proposes, and the settings and result of making them."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Record, Settings

Part = Literal["description", "body"]


class Edit(Record):
    path: Path
    """The skill's SKILL.md, or its folder."""
    part: Part
    before: str
    """`Skill.description` or `Skill.body`, as the run saw it."""
    after: str


class ApplySettings(Settings):
    run_dir: Path
    undo: bool = False


class ApplyResult(Document):
    kind: Literal["apply"] = "apply"
    run_dir: Path
    status: Literal["applied", "already_applied", "undone", "already_undone", "nothing_to_apply"]
    edits: tuple[Edit, ...] = ()
    """What this call changed. For an undo, `after` is the restored text."""
