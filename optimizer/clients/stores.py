"""The conversations that an agent CLI keeps on the user's disk, in one form for all clients.

Each agent CLI's package has a `store.py` that is a `StoreReader`. Only `usage` and `queries --from-usage` call one.
No client promises its format, so whatever does not fit is passed over and counted, and never stops the reading.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from pydantic import AwareDatetime, Field
from pydantic.dataclasses import dataclass as checked_dataclass
from pydantic_core import from_json

Row = dict[str, Any]
Unread = Literal["torn_line", "unknown_record", "unreadable_store"]
"""A line that is no JSON object; a record of an unknown kind or shape; a file or database that cannot be read now."""

Time = Annotated[AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))]
"""The records check their own fields. Give this one as the client stores it: an ISO text, or milliseconds."""


@checked_dataclass(frozen=True, slots=True)
class Typed:
    """What the user typed, without the client's additions. For a skill invoked by hand, it is `/name arguments`."""

    id: str
    """The same in every copy of the record, such as a resumed or forked conversation holds."""
    time: Time
    text: str
    replaces: str = ""
    """Where the user rewound the conversation, the `id` of the request in whose place this one was made."""


@checked_dataclass(frozen=True, slots=True)
class Replied:
    """Text that the agent showed to the user."""

    text: str


@checked_dataclass(frozen=True, slots=True)
class Loaded:
    """A skill's instructions reached the model. It follows the `Typed` that led to it."""

    id: str
    time: Time
    name: str
    """As the client spells it, perhaps after a plugin's name and a colon."""
    folder: str = ""
    """The skill's folder, where the store has it."""
    by_hand: bool = False


@checked_dataclass(frozen=True, slots=True)
class Opened:
    """The agent read a SKILL.md as a plain file, to follow it or to work on it. That is neither a load nor a miss."""

    name: str
    folder: str


@checked_dataclass(frozen=True, slots=True)
class Listed:
    """The whole list of skills that the model is shown from here on."""

    text: str
    entries_of: Callable[[str], Mapping[str, str]]
    """Gives each listed skill's description from that text. It is called only where a miss needs it."""


StoredRecord = Typed | Replied | Loaded | Opened | Listed


@dataclass
class StoredConversation:
    """One conversation, or one subagent's part of it."""

    id: str
    folder: str = ""
    """The folder that the client was started in."""
    parent: str = ""
    """For a subagent, the `id` of the conversation that started it. Only its loads count."""
    records: list[StoredRecord] = field(default_factory=list)


@dataclass
class StoreAccess:
    """What a reader uses to go through a store. It only ever reads."""

    home: Path
    since: datetime | None = None
    """A reader may skip what has not changed since then. Older records that it does return are left out later."""
    unread: Counter[Unread] = field(default_factory=Counter)

    def files(self, folder: Path, pattern: str) -> Iterator[Path]:
        """The ordinary files that match, least recently changed first, so that an original comes before its copies."""
        changed = {}
        for file in folder.glob(pattern):
            try:
                changed[file] = file.stat().st_mtime if file.is_file() else None
            except OSError:
                self.unread["unreadable_store"] += 1
        oldest = self.since.timestamp() if self.since else float("-inf")
        recent = [(time, file) for file, time in changed.items() if time is not None and time >= oldest]
        return (file for _, file in sorted(recent))

    def rows(self, file: Path) -> Iterator[Row]:
        """The objects in a file of JSON lines, one at a time."""
        try:
            with file.open("rb", buffering=2**20) as lines:
                yield from self.rows_in(lines)
        except OSError:
            self.unread["unreadable_store"] += 1

    def rows_in(self, lines: Iterable[bytes | str]) -> Iterator[Row]:
        for line in lines:
            if isinstance(row := _parsed(line), dict):
                yield row
            elif line.strip():
                self.unread["torn_line"] += 1

    def read_each(self, rows: Iterable[Row], read: Callable[[Row], object]) -> None:
        """Call `read` on each row. It may index freely, since a row that makes it fail counts as an unknown record."""
        for row in rows:
            try:
                read(row)
            except (LookupError, TypeError, AttributeError, ValueError):
                self.unread["unknown_record"] += 1


def _parsed(line: bytes | str) -> object:
    """Pydantic's parser is twice as quick as Python's, but refuses half an emoji, which a client's cut can leave."""
    try:
        return from_json(line, cache_strings="keys")
    except (ValueError, TypeError):
        with suppress(ValueError, RecursionError):
            return json.loads(line)
    return None


class StoreReader(Protocol):
    def conversations(self, access: StoreAccess) -> Iterator[StoredConversation]:
        """Each stored conversation, one at a time. There are none where the client has no store."""
