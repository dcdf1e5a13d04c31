"""What a search asks of a writer, and everything that a writer is allowed to know."""

import re
from dataclasses import dataclass
from typing import Literal, Protocol

from optimizer.base.errors import MeasureError
from optimizer.queries.model import Message, Query, query_key
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill

Strategy = Literal["intent", "order", "looks_simple", "boundary", "specifics", "amend", "positive"]
"""The approach that a model is asked to take in one description. `strategies.py` words and chooses them."""

_LOADED = re.compile(r"(?:^|, then )loaded (?!no skill$|nothing$)([^,]+)")


class UnusableReply(MeasureError):
    """The writer answered every try with something that cannot be used. Earlier measurements still hold."""


class NothingNew(Exception):
    """The writer has no description left that has not been tried. It is an ordinary end of a search."""


@dataclass(frozen=True)
class TrainResult:
    """One train query, with its label and what was observed for it."""

    query: str
    should_trigger: bool
    triggered: bool | None
    """The query's vote, or None where it was not measured."""
    instead: str = ""
    """What the agent did when it did not load the skill, such as "loaded changelog" or "answered unaided"."""
    history: tuple[Message, ...] = ()
    drafted: bool = False
    """A model wrote and labelled it, and the user has not reviewed it."""
    real: bool = False

    @classmethod
    def of(cls, query: Query, triggered: bool | None, instead: str = "") -> "TrainResult":
        return cls(query.text, query.should_trigger, triggered, instead, query.history, query.unreviewed, query.real)

    @property
    def key(self) -> str:
        return query_key(self.query, self.history)

    @property
    def taken_by(self) -> list[str]:
        """The other skills that loaded, where this one was missed."""
        return _LOADED.findall(self.instead.partition('said "')[0]) if self.failed and self.should_trigger else []

    @property
    def failed(self) -> bool:
        return self.triggered is not None and self.triggered != self.should_trigger


@dataclass(frozen=True)
class EarlierCandidate:
    """An earlier candidate as the writer sees it. It has no held-out score, so none can reach a prompt."""

    description: str
    train_score: float | None = None
    refusal: str = ""
    """Why it got no trials, or was dropped on train."""
    strategy: Strategy | None = None
    fixed: tuple[str, ...] = ()
    """The `Query.key` of each train query that the original fails and it passes, as far as it was tried."""
    still_fails: tuple[str, ...] = ()
    """Likewise, those that both fail."""
    broke: tuple[str, ...] = ()
    """Likewise, those that the original passes and it fails."""


@dataclass(frozen=True)
class Brief:
    """All that a writer is told when it proposes a description. It holds no held-out query or score."""

    skill: Skill
    """The skill with its author's description."""
    current: str
    """The description that `train` was measured under: the best so far on train."""
    train: tuple[TrainResult, ...]
    neighbours: tuple[Skill, ...] = ()
    attempts: tuple[EarlierCandidate, ...] = ()
    max_chars: int = MAX_DESCRIPTION_CHARS
    shown_chars: int | None = None
    """How many characters of a description the client shows the model, where it cuts them."""
    insist: bool = True
    """Whether to make new tries where an earlier run got no usable reply. Not if the search went on without one."""


@dataclass(frozen=True)
class Written:
    """One description from a writer."""

    description: str
    strategy: Strategy | None = None
    """None from the offline writer."""
    altered: str = ""
    """A sentence for the report, where the model's reply was changed beyond its white space."""


class Writer(Protocol):
    """Something that writes descriptions: a model, or the offline writer."""

    def propose(self, brief: Brief, count: int) -> list[Written]:
        """From one to `count` different descriptions, the most promising first.

        The same brief gives the same ones, so a resumed run pays nothing twice. One may break the length limit, repeat
        an attempt or copy a query: the search refuses those, and says why in the next brief. Where there is none, this
        raises `UnusableReply` or `NothingNew`.
        """

    def propose_instruction(self, brief: Brief) -> str:
        """One line for a project's instruction file, which tells the agent to load the skill for tasks like the misses.

        A model that gives no usable line is replaced by `fixed_instruction`.
        """

    def repair(self, skill: Skill, clipped: str, max_chars: int) -> str:
        """Smooth the wording of a description that has lost clauses, within `max_chars`. Raises `UnusableReply`."""
