"""The result of `usage`. It holds the user's own words, so it is shown and never stored."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Notice, Record
from optimizer.clients.stores import Unread

MissEvidence = Literal["invoked_by_hand", "estimate"]
ShownThen = Literal["full", "truncated", "other_text", "name_only", "absent"]
"""What the model saw of a description, as it is now. `other_text` is most often an earlier description."""

CALLED_NEXT = "Next you invoked the skill by hand, or asked for it by name."
SHOWN_WORDS: dict[ShownThen, str] = {
    "full": "The model was shown the whole description.",
    "truncated": "The description was cut short at the time.",
    "other_text": "The model was shown another description than today's.",
    "name_only": "The model was shown only the skill's name, with no description.",
    "absent": "The skill was not listed to the model at all.",
}


def local_time(time: datetime) -> str:
    """The time on the user's own clock, to the minute."""
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


class Miss(Record):
    """A request for which the agent did not load a skill, and perhaps should have."""

    query: str
    client: str
    time: datetime
    evidence: MissEvidence
    shown: ShownThen | None
    """None where the store has no listing."""
    project: str
    score: float | None = None
    """For `estimate`: how well the request fits, from 0 to 1."""


class Period(Record):
    """The time for which a skill had one description. The first has no start."""

    start: datetime | None
    change: Literal["applied", "undone"] | None
    run_dir: Path | None
    requests: int
    automatic: int
    explicit: int


class SkillUsage(Record):
    name: str
    path: Path
    clients: tuple[str, ...]
    """The agent CLIs that have it installed."""
    automatic: int
    explicit: int
    last_used: datetime | None
    listing_tokens: int
    """What its entry adds to every conversation, estimated from its length."""
    manual_only: bool
    misses: tuple[Miss, ...]
    """The strongest few."""
    miss_counts: dict[MissEvidence, int]
    periods: tuple[Period, ...]
    """Empty unless a run has changed its description."""


class UsageResult(Document):
    kind: Literal["usage"] = "usage"
    skills: tuple[SkillUsage, ...]
    """The most used first."""
    conversations: dict[str, int]
    """By agent CLI, for each one whose store was looked for."""
    requests: int
    first_request: datetime | None
    other_skills: dict[str, int]
    """The loads of skills that are not installed here, such as built-in ones and those of other projects."""
    unread: dict[Unread, int]
    estimate: str
    """What ranked the suspected misses, as it is called after "the"."""
    notices: tuple[Notice, ...]


class FromUsage(Record):
    """What came of the real requests that `queries --from-usage` offered. It has none of their text."""

    offered: int
    accepted: int
    dropped: int
    path: Path | None
    """The file that has the accepted ones."""
    notices: tuple[Notice, ...] = ()
