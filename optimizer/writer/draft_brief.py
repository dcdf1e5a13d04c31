"""What a model is told when it drafts queries, and the rows that it gives back."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, field_validator

from optimizer.base.text import encodable
from optimizer.queries.rows import value_label
from optimizer.skills.model import Skill
from optimizer.writer.protocol import TrainResult

YES, NO = "yes", "no"
"""The labels of one skill's drafts. Between two skills, the labels are their names."""

_MAX_QUERY_CHARS = 2500
_MAX_GROUP_CHARS = 40

_USERS = (
    "someone who does this work every day",
    "a newcomer who does not know the usual terms",
    "someone in the middle of a larger job",
    "someone who has taken over another person's work",
    "someone who must put right what has gone wrong",
    "someone from another trade, who needs this only once",
)


def as_label(value: object) -> str:
    """A label as a model or a skill's name has it, in the one spelling in which labels are compared."""
    label = str(value).strip().lower()
    return {"true": YES, "false": NO}.get(label, label)


DraftLabel = Annotated[str, BeforeValidator(as_label)]


@dataclass(frozen=True)
class DraftBrief:
    """All that a drafting prompt is made from. In a search, nothing in it comes from a held-out query."""

    skills: Sequence[Skill]
    """The skill as its author wrote it, or the two skills that the drafts must tell apart."""
    wanted: Mapping[str, int]
    """How many drafts to write of each label."""
    number: int = 1
    """Briefs with different numbers give different prompts."""
    language: str | None = None
    neighbours: Sequence[Skill] = ()
    covered: Sequence[str] = ()
    """What is tested already."""
    failures: Sequence[TrainResult] = ()
    paths: Sequence[str] = ()
    """Some of the files that every trial has."""
    has_project: bool = False
    insist: bool = True
    """Whether to make new tries where an earlier run got no usable reply. A search must go the same way again."""

    @property
    def user(self) -> str:
        """Whose requests these are. It changes with the number, so that each round finds other needs."""
        return _USERS[(self.number - 1) % len(_USERS)]


class DraftedRow(BaseModel):
    """One query as the model wrote it."""

    query: str = Field(validation_alias=AliasChoices("query", "request", "prompt", "text"))
    files: dict[str, str] = {}
    group: str = ""
    label: DraftLabel = Field(validation_alias=AliasChoices("label", "should_trigger", "expected_skill"))

    @field_validator("query")
    @classmethod
    def _is_a_request(cls, text: str) -> str:
        hidden = any(unicodedata.category(char) in ("Cc", "Cs") and char not in "\n\t" for char in text)
        if hidden or len(text) > _MAX_QUERY_CHARS or sum(map(str.isalpha, text)) < 2:
            raise ValueError("this is no request")
        return text.strip()

    @field_validator("files", mode="before")
    @classmethod
    def _by_path(cls, files: Any) -> Any:
        """A word such as "none", or a list of names, brings no file."""
        return files if isinstance(files, dict) else {}

    @field_validator("group", mode="before")
    @classmethod
    def _as_name(cls, group: Any) -> str:
        name = "-".join(re.findall(r"[^\W_]+", str(group or "").lower()))[:_MAX_GROUP_CHARS]
        # A group such as "negative" names no need, and would be read from the file as a second label.
        return "" if value_label(name) else name

    @property
    def contents(self) -> dict[str, bytes]:
        """Each file as it is written to disk."""
        return {name: encodable(text).removesuffix("\n").encode() + b"\n" for name, text in self.files.items()}
