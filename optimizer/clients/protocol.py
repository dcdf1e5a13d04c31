"""What every client must offer, and the values that pass between a client and the trials that use it."""

import re
import uuid
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from optimizer.base.documents import Record
from optimizer.clients.events import Event
from optimizer.queries.model import Message

Evidence = Literal["client", "api", "offline", "local"]


class ClientInfo(Record):
    """A client's identity, as results record it."""

    name: str
    model: str | None
    version: str | None
    evidence: Evidence
    options: dict[str, str] = {}  # noqa: RUF012
    settings_hash: str = ""
    """A hash of the user's variables and settings that decide which model answers, or how. "" if they have none."""
    notes: tuple[str, ...] = ()
    """How a trial differs from daily use, such as a shorter tool list."""

    @property
    def label(self) -> str:
        return f"{self.name}:{self.model}" if self.model else self.name

    @property
    def paid(self) -> bool:
        """Whether its trials are an agent's real sessions. The two estimates are free, and show no behaviour."""
        return self.evidence in ("client", "api")

    @property
    def has_model(self) -> bool:
        return self.evidence != "offline"

    @property
    def estimate(self) -> str:
        """What a result calls a client that is not paid, after "the"."""
        return "local model's estimate" if self.has_model else "offline estimate"


@dataclass(frozen=True, eq=False)
class StagedSkill:
    """A worker's trials share these. They compare by identity, so that thousands make a quick key for a cache."""

    name: str
    description: str
    path: Path
    """The staged SKILL.md."""
    plugin: str = ""
    """The plugin that it is staged in, if any."""

    @property
    def stated_name(self) -> str:
        """Its own name. `name` has its plugin's name in front where another skill of the set-up has the same one."""
        return self.name.removeprefix(f"{self.plugin}:") if self.plugin else self.name.rpartition(":")[2]

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        """The names that a client may know it by, the most exact first."""
        bare = self.path.parent.name, self.stated_name
        dashed = re.sub(r"[^\w-]", "-", self.stated_name, flags=re.ASCII)
        return (*(f"{self.plugin}:{name}" for name in (*bare, dashed) if self.plugin), *bare, self.name)


@dataclass(frozen=True)
class StagedPlugin:
    name: str
    root: Path


def names_by_spelling(skills: Sequence[StagedSkill]) -> dict[str, str]:
    """Each staged skill's `name`, by every way to spell it. A bare name that several have means the loose skill."""
    in_order = sorted(skills, key=lambda skill: (bool(skill.plugin), skill.name != skill.stated_name))
    return {spelling: skill.name for skill in reversed(in_order) for spelling in skill.spellings}


_names_by_spelling = lru_cache(maxsize=32)(names_by_spelling)


@dataclass(frozen=True)
class Task:
    """One fresh session.

    A `trigger` task only finds out whether a skill loads, so every tool must be harmless. A `complete` task is one
    reply from the writer, with no tools. A `run` task is real work, confined to `folder` and without a network unless
    `unconfined` is set.
    """

    kind: Literal["trigger", "complete", "run"]
    prompt: str
    folder: Path
    """The trial folder, where the client starts."""
    scratch: Path
    """A private folder outside `folder`, for a temporary HOME and settings. Nothing written there reaches another
    session."""
    skills: tuple[StagedSkill, ...] = ()
    plugins: tuple[StagedPlugin, ...] = ()
    in_project: bool = False
    """`folder` is a copy of the user's project, whose instructions the model must get."""
    instruction: str = ""
    """A line that has been added to the instruction file in `folder`, which the model must get too."""
    run_hooks: bool = False
    """The staged hooks may run. They are only those that run as a session starts or a prompt is sent."""
    opened: tuple[str, ...] = ()
    """Files in `folder` that the agent has been shown as the prompt arrives."""
    history: tuple[Message, ...] = ()
    """The turns before the prompt. No request is made for them."""
    max_turns: int = 3
    ends_at_write: bool = False
    """The session is stopped at the agent's first attempt to change a file."""
    timeout: float = 120
    system: str = ""
    """For `complete`: the system prompt."""
    control: bool = False
    invoke: str | None = None
    """For `run`: the skill to load on purpose. The client asks for it in its own way."""
    unconfined: bool = False
    endpoint: str | None = None
    """A capture server on loopback, to use with a dummy key in place of the user's service and login."""
    expired: Callable[[], bool] = lambda: False
    """True once the session is cancelled or out of time. A client that starts no process must watch it."""

    @property
    def has_instructions(self) -> bool:
        return self.in_project or bool(self.instruction)

    @property
    def is_confined(self) -> bool:
        """Whether this is real work that must stay in a sandbox."""
        return self.kind == "run" and not self.unconfined

    @property
    def invoked(self) -> StagedSkill | None:
        return next((skill for skill in self.skills if skill.name == self.invoke), None)

    @property
    def session_id(self) -> str:
        """An id that all of one worker's trials have. Some clients put it in the prompt, or choose a cache by it."""
        return str(uuid.uuid5(uuid.NAMESPACE_URL, self.scratch.as_uri()))

    @property
    def skill_names(self) -> Mapping[str, str]:
        """Each staged skill's name, by every way to spell it."""
        return _names_by_spelling(self.skills)


@dataclass(frozen=True)
class Launch:
    argv: Sequence[str]
    env: Mapping[str, str]
    stdin: str = ""
    is_stuck: Callable[[str], bool] | None = None
    """While the process is silent, this is given the end of its standard error, and says whether to end it."""


class Process(Protocol):
    def lines(self) -> Iterator[str]:
        """Standard output, to its very end. It ends early at the deadline."""

    def wait(self) -> int:
        """The exit code, once `lines` has ended."""

    @property
    def stderr(self) -> str:
        """The end of standard error."""


Spawn = Callable[[Launch], Process]
"""Starts a process in the trial folder. The caller of `Client.events` keeps the deadline and ends the whole tree."""


class Client(Protocol):
    info: ClientInfo
    login_hint: str
    """The next step after an `auth` failure."""

    def skills_folder(self, folder: Path, scratch: Path) -> Path:
        """Where to stage skills for a task with this folder and scratch."""

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        """Run one session, yielding events as they happen. It is called from many threads, and may be closed early.

        A session that yields neither `Finished` nor `Failed` is an unrecognised trace.
        """


@runtime_checkable
class ReadsInstructions(Protocol):
    """A client that takes a project's instructions from files of its own choice."""

    def instruction_files(self, folder: Path) -> Sequence[str]:
        """The main instruction files of a project, first the one that is best for a new line. Only it may be absent.

        It is empty where the user has switched such files off.
        """


ListingStatus = Literal["full", "truncated", "name_only", "absent"]

Cause = tuple[str, str]
"""Why a skill is not shown in full, and what to do about it."""


@dataclass(frozen=True)
class Listing:
    """The skills that a request offers the model."""

    entries: Mapping[str, str]
    """Each description as shown, bundled skills included: empty for a name alone. A staged skill's key is `name`."""
    chars: int
    causes: Mapping[str, Cause] = field(default_factory=dict)
    """One for each staged skill that is not shown in full."""
    has_instruction: bool = False
    """Whether the request also holds the line that the task adds to the instructions."""


@runtime_checkable
class AgentCli(Client, Protocol):
    """A client that is an agent product, whose first request can be captured."""

    def read_listing(self, request: Mapping[str, Any], skills: Sequence[StagedSkill]) -> Listing | None:
        """The listing in a request's JSON body. None where this is a side request, and not the agent's first turn."""

    def plugin_folder(self, name: str, folder: Path, scratch: Path) -> Path:
        """Where to stage the plugin of this name, for a task with this folder and scratch."""

    def usual_folders(self, home: Path, project: Path) -> Sequence[Path]:
        """Where this client finds skills in daily use, the winner of a name clash first."""

    def missing_sandbox(self) -> str | None:
        """Why a `run` task cannot be confined here, with the cure. None where it can."""
