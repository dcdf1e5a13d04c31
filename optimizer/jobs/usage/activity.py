"""Goes through the stored conversations once, and keeps only what the counts and the misses need."""

import math
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from optimizer.base.errors import Interrupted
from optimizer.base.limits import MAX_QUERY_CHARS
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.registry import store_reader
from optimizer.clients.stores import Listed, Loaded, Opened, Replied, StoreAccess, StoredConversation, Typed
from optimizer.jobs.usage.courtesies import asks_for_nothing
from optimizer.jobs.usage.known import KnownSkills
from optimizer.trials.process import is_guarded

MOST_RECENT = 3000
"""How many of the latest requests are kept, to be compared with the skills' descriptions."""

_EARLIER_CHARS = 1000
_CALL_BY_NAME = re.compile(r"[/$]([\w.:-]+)(?:\s|$)")

# Times are kept as seconds since 1970, which are far quicker to compare than datetimes.


class Venue(NamedTuple):
    """Where a conversation was held."""

    client: str
    folder: str


class SkillUse(NamedTuple):
    seconds: float
    by_hand: bool
    place: Venue


@dataclass(slots=True, eq=False)
class Turn:
    """One request of the user's, with what the agent did about it."""

    id: str
    conversation: str
    place: Venue
    seconds: float = 0
    text: str = ""
    earlier: tuple[str, str] | None = None
    """The start of the request before it, and the end of the reply to that."""
    listing: Listed | None = None
    in_context: frozenset[str] = frozenset()
    """The skills that the conversation had loaded already, and that the agent so had no need to load."""
    loaded: frozenset[str] = frozenset()
    opened: frozenset[str] = frozenset()
    """The skills whose SKILL.md the agent read as a plain file."""
    named_a_skill: bool = False
    """It invoked a skill or asked for one by name, and so says nothing of any description."""
    until: float = math.inf

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.seconds, UTC)

    @property
    def skills_seen(self) -> frozenset[str]:
        """The skills whose instructions the agent had by the end of this turn."""
        return self.in_context | self.loaded | self.opened if self.loaded or self.opened else self.in_context


def latest_first(turns: Sequence[Turn]) -> list[Turn]:
    return sorted(turns, key=attrgetter("seconds"), reverse=True)


class Activity:
    """What the user asked and which skills loaded. A record that several conversations hold counts once."""

    def __init__(self, known: KnownSkills, since: datetime | None, project: Path | None) -> None:
        self.uses: dict[str, list[SkillUse]] = defaultdict(list)
        """By the skill's name."""
        self.request_times: dict[Venue, list[float]] = defaultdict(list)
        self.before_call: dict[str, dict[str, Turn]] = defaultdict(dict)
        """For each skill, the requests after which the user called for it by name, by their ids."""
        self.recent: list[Turn] = []
        self.has_older = False
        """Whether there were more requests than `recent` keeps."""
        self.conversations: Counter[str] = Counter()
        self.access = StoreAccess(Path.home(), since)
        self._known = known
        self._since = since.timestamp() if since else -math.inf
        self._roots = (project.absolute(), project.resolve()) if project else ()
        self._seen: set[int] = set()
        self._parents: dict[str, str] = {}
        self._delegated: list[tuple[str, float, str]] = []
        """Each load by a subagent, as its conversation, the time and the skill."""

    def read(self, clients: Sequence[str], monitor: Monitor) -> "Activity":
        for done, client in enumerate(clients):
            self.conversations[client] = 0
            monitor.progress(Progress(phase=f"Reading the conversations of {client}", done=done, total=len(clients)))
            for conversation in store_reader(client).conversations(self.access):
                if monitor.cancelled.is_set():
                    raise Interrupted
                if _is_wanted(conversation.folder, self._roots):
                    place = Venue(client, sys.intern(conversation.folder))
                    (self._add_subagent if conversation.parent else self._add)(conversation, place)
                if len(self.recent) > 2 * MOST_RECENT:
                    self._keep_only_recent()
        self._keep_only_recent()
        self._credit_subagents()
        return self

    @property
    def requests(self) -> int:
        return sum(map(len, self.request_times.values()))

    def _keep_only_recent(self) -> None:
        turns = latest_first([turn for turn in self.recent if not turn.named_a_skill])
        self.recent, self.has_older = turns[:MOST_RECENT], self.has_older or len(turns) > MOST_RECENT

    def _is_new(self, record: Typed | Loaded, seconds: float, place: Venue) -> bool:
        """Whether a record is in the period asked for, and has not been met before."""
        key = hash((place.client, type(record), record.id))
        is_new = key not in self._seen and seconds >= self._since
        self._seen.add(key)
        return is_new

    def _add_subagent(self, conversation: StoredConversation, place: Venue) -> None:
        self._parents[conversation.id] = conversation.parent
        for load in conversation.records:
            if isinstance(load, Loaded) and self._is_new(load, seconds := load.time.timestamp(), place):
                name = self._known.name_of(load.name, load.folder)
                self.uses[name].append(SkillUse(seconds, False, place))
                self._delegated.append((conversation.id, seconds, name))

    def _add(self, conversation: StoredConversation, place: Venue) -> None:
        turn = Turn("", conversation.id, place)  # It takes what comes before the first request.
        turns: dict[str, Turn] = {}
        before = {turn: turn}
        listing, reply, has_news = None, "", False
        for last, record in pairwise([None, *conversation.records]):
            if isinstance(record, Replied):
                reply = record.text
            elif isinstance(record, Typed):
                seconds = turn.until = record.time.timestamp()
                if replaced := turns.get(record.replaces):
                    previous, earlier, seen = replaced, replaced.earlier, replaced.in_context
                else:
                    previous, earlier, seen = turn, _exchange(turn.text, reply), turn.skills_seen
                text, reply = record.text[:MAX_QUERY_CHARS], ""
                turn = turns[record.id] = Turn(record.id, conversation.id, place, seconds, text, earlier, listing, seen)
                before[turn] = previous
                if self._is_new(record, seconds, place):
                    has_news = True
                    self.request_times[place].append(seconds)
                    self.recent.append(turn)
            elif isinstance(record, Loaded):
                self._add_load(record, turn, before)
            elif isinstance(record, Listed):
                listing = Listed(sys.intern(record.text), record.entries_of)
                if isinstance(last, Typed):  # A client may write the listing for a request just after it.
                    turn.listing = listing
            elif isinstance(record, Opened):
                turn.opened |= {self._known.name_of(record.name, record.folder)}
        self.conversations[place.client] += has_news

    def _add_load(self, load: Loaded, turn: Turn, before: Mapping[Turn, Turn]) -> None:
        """`before` has the turn that each one followed or replaced."""
        name, seconds = self._known.name_of(load.name, load.folder), load.time.timestamp()
        # Some clients pass `/name` on as plain text, and then it is the agent that loads the skill.
        call = _CALL_BY_NAME.match(turn.text) if name not in turn.loaded else None
        by_hand = load.by_hand or bool(call and self._known.name_of(call[1]) == name)
        is_named = by_hand or _asks_for(name, turn.text)
        turn.loaded |= {name}
        turn.named_a_skill |= is_named
        if self._is_new(load, seconds, turn.place):
            self.uses[name].append(SkillUse(seconds, by_hand, turn.place))
            if is_named and name not in before[turn].skills_seen:
                previous = before[turn]
                while previous.text and asks_for_nothing(previous.text, previous.earlier):
                    previous = before[previous]
                if previous.text and not previous.named_a_skill and name not in previous.skills_seen:
                    self.before_call[name][previous.id] = previous

    def _credit_subagents(self) -> None:
        """A skill that a subagent loaded was loaded for the request that it worked on, which so is no miss."""
        loads = defaultdict(list)
        for conversation, seconds, name in self._delegated:
            for _ in range(len(self._parents)):  # A subagent may start another.
                if conversation not in self._parents:
                    break
                conversation = self._parents[conversation]
            loads[conversation].append((seconds, name))
        for turn in (*self.recent, *(each for turns in self.before_call.values() for each in turns.values())):
            turn.loaded |= {name for at, name in loads.get(turn.conversation, ()) if turn.seconds <= at <= turn.until}


@lru_cache(maxsize=1024)
def _is_wanted(folder: str, roots: tuple[Path, ...]) -> bool:
    """Whether a conversation was no trial of this program's, and was held under one of the roots, if there are any."""
    path = Path(os.path.normpath(folder))
    return not is_guarded(path) and (not roots or any(map(path.is_relative_to, roots)))


def _exchange(request: str, reply: str) -> tuple[str, str] | None:
    end = reply[-_EARLIER_CHARS:].strip()
    return (request[:_EARLIER_CHARS], end) if request and end else None


def _asks_for(name: str, request: str) -> bool:
    """Whether a request says "the NAME skill", "skill NAME" or `/NAME` somewhere."""
    short, request = name.rpartition(":")[2].lower(), request.lower()
    if short not in request:
        return False
    word = re.escape(short)
    pattern = rf"(?<!\S)[/$]{word}(?![\w/-]|\.\w)|\b{word}\W? skill|\bskill:? \W?{word}\b"
    return bool(re.search(pattern, request))
