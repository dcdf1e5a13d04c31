"""What a skill is tested with: the labelled queries of a trigger set, and output cases."""

import hashlib
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from optimizer.base.digest import digest, hash_files
from optimizer.base.documents import Notice, Record
from optimizer.base.text import clip

Side = Literal["train", "held_out"]

NO_SKILL = "none"
"""The expected skill of a query for which no skill should load."""

LABEL_NAMES = {True: "should-trigger", False: "should-not-trigger"}


class Message(Record):
    """One earlier turn of a conversation."""

    role: Literal["user", "assistant"]
    content: str


class Query(Record):
    """A user's request, and whether the skill should load for it."""

    text: str
    should_trigger: bool
    group: str = ""
    """A name that close paraphrases share. It is never empty in a loaded trigger set."""
    side: Side | None = None
    """The side that the file states, if any."""
    expected_skill: str | None = None
    """The skill that should load, `NO_SKILL` where none should, or None where the file does not say."""
    files: tuple[Path, ...] = ()
    """Absolute paths of the fixture files that this query needs in its trial folder."""
    files_root: Path | None = None
    """The folder that `files` keep their paths relative to."""
    unreviewed: bool = False
    """A model drafted and labelled it, and the user has not accepted it yet."""
    history: tuple[Message, ...] = ()
    """The turns that come before it. They start with the user's, take turns, and end with the assistant's."""
    shared: bool = False
    """It is a negative of central data that belongs to no one skill, and holds for all."""
    real: bool = False
    """Somebody made this request of an agent. It was not written as a test."""

    @property
    def key(self) -> str:
        return query_key(self.text, self.history)

    @property
    def caption(self) -> str:
        return caption(self.text, self.history)

    @property
    def files_by_path(self) -> dict[str, Path]:
        """Its own fixtures, by their path in the trial folder."""
        return {file.relative_to(self.files_root or file.parent).as_posix(): file for file in self.files}

    @property
    def turns(self) -> tuple[str, ...]:
        """The text of each earlier turn, and then its own."""
        return (*(message.content for message in self.history), self.text)

    @property
    def wording(self) -> tuple[str, ...]:
        """The same for two queries that differ only in case and spacing."""
        return tuple(map(folded, self.turns))


def query_key(text: str, history: Sequence[Message] = ()) -> str:
    """What tells one query from another. The same words after other earlier turns are another query."""
    return digest(text, *([message.role, message.content] for message in history))[:12]


def caption(text: str, history: Sequence[Message] = ()) -> str:
    """What a list of texts calls a query. With earlier turns it has the key too, since two may end alike."""
    if not history:
        return text
    return f'{text} [after "{clip(history[-1].content, 60)}", #{query_key(text, history)[:6]}]'


def folded(text: str) -> str:
    """The query in lower case, with single spaces. Symbols stay, as "C++" and "C#" may ask for different skills."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class EditRow(Record):
    """A query as an editor shows it and sends it back. A row that has an `id` keeps each field that is not sent."""

    id: int | None = None
    """The row's number among the queries of the file as it was read. None for a new row."""
    text: str
    should_trigger: bool
    group: str = ""
    """The stated group. Empty leaves it to text similarity."""
    unreviewed: bool = False
    history: tuple[Message, ...] = ()
    expected_skill: str = ""
    """The skill that should load in place of this one, or `NO_SKILL`. A positive keeps it for when it is relabelled."""
    real: bool = False
    other_fields: str = "{}"
    """The rest of the row, such as its files and an author's notes, as a JSON object. Only a new row can set them."""


class SkippedRow(Record):
    row: str
    reason: str


class FaultyRow(SkippedRow):
    """A row that seems meant as a query of the skill in hand, and could not be read as one."""


class Source(Record):
    """What was read from one file."""

    path: Path
    shape: str
    positives: int
    negatives: int
    skipped: tuple[SkippedRow, ...] = ()


class TriggerSet(Record):
    queries: tuple[Query, ...]
    sources: tuple[Source, ...]
    notices: tuple[Notice, ...] = ()
    """Files that were passed over, duplicates, missing fixtures and the like."""


CaseKind = Literal["ordinary", "negative", "missing_input"]
Check = Literal["contains", "not_contains", "regex", "file_exists", "json_schema", "script", "not_loaded"]


@dataclass(frozen=True)
class Assertion:
    """One thing that must be true of a case's output."""

    text: str
    check: Check | None = None
    """How code checks it, or None where the writer model grades it."""
    value: Any = None
    """What the check needs: text, a pattern, a path in the trial folder, a schema, or the checker's `Path`."""
    file: str | None = None
    """The output to read, in place of the final answer."""
    ignore_case: bool = False
    unreviewed: bool = False
    negated: bool = False
    """It passes where its check fails."""

    def applies_to(self, arm: str) -> bool:
        """`not_loaded` applies only to the arm in which the agent chooses whether to load the skill."""
        return self.check != "not_loaded" or arm == "automatic"

    @property
    def hash(self) -> str:
        value = hash_files({"": self.value}) if self.check == "script" else self.value
        negation = [True] if self.negated else []  # Any other assertion keeps the hash that stored files have.
        return digest(self.text, self.check, value, self.file, self.ignore_case, *negation)


@dataclass(frozen=True)
class Case:
    """A task for the agent, with its input files and what is expected of its output."""

    id: int | str
    name: str
    prompt: str
    expected_output: str = ""
    kind: CaseKind = "ordinary"
    files: Mapping[str, Path] = field(default_factory=dict)
    """The inputs, by their path in the trial folder."""
    inline_files: Mapping[str, bytes] = field(default_factory=dict)
    """The inputs whose content the case itself gives."""
    assertions: tuple[Assertion, ...] = ()
    dimensions: tuple[str, ...] = ()
    history: tuple[Message, ...] = ()
    """The turns that come before the prompt, as in `Query`."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(sorted({*self.files, *self.inline_files}))

    @cached_property
    def hash(self) -> str:
        inline = {name: hashlib.sha256(content).hexdigest() for name, content in self.inline_files.items()}
        assertions = sorted(assertion.hash for assertion in self.assertions)
        earlier = (message.content for message in self.history)
        return digest(self.prompt, self.kind, hash_files(self.files), inline, assertions, *earlier)


@dataclass(frozen=True)
class CaseSet:
    cases: tuple[Case, ...]
    sources: tuple[Path, ...]
    withheld: tuple[Path, ...]
    """The case files, checkers and schemas, which no agent may see."""
    notices: tuple[Notice, ...] = ()

    @cached_property
    def hash(self) -> str:
        return digest(sorted(case.hash for case in self.cases))
