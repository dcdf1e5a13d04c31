"""Goes through the stored conversations once, and keeps only what the counts and the misses need."""

import heapq
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from optimizer.base.errors import Interrupted
from optimizer.base.limits import MAX_QUERY_CHARS
from optimizer.base.monitor import Monitor, Progress
from optimizer.clients.registry import store_reader
from optimizer.clients.stores import Listed, Loaded, Replied, StoreAccess, StoredConversation, Typed
from optimizer.jobs.usage.known import KnownSkills
from optimizer.trials.process import is_guarded

MOST_RECENT = 3000
"""How many of the latest requests are kept, to be compared with the skills' descriptions."""

_EARLIER_CHARS = 1000
_CALL_BY_NAME = re.compile(r"[/$]([\w.:-]+)(?:\s|$)")


class Use(NamedTuple):
    time: datetime
    by_hand: bool


@dataclass(slots=True, eq=False)
class Turn:
    """One request of the user's, with what the agent did about it."""

    id: str
    client: str
    conversation: str
    folder: str
    time: datetime
    text: str
    earlier: tuple[str, str] | None
    """The start of the request before it, and the end of the reply to that."""
    listing: Listed | None
    in_context: frozenset[str]
    """The skills that the conversation had loaded already, and that the agent so had no need to load."""
    loaded: set[str] = field(default_factory=set)
    by_hand: bool = False
    until: datetime | None = None

    def __lt__(self, other: "Turn") -> bool:
        return self.time < other.time


class Activity:
    """What the user asked and which skills loaded. A record that several conversations hold counts once."""

    def __init__(self, known: KnownSkills, since: datetime | None, project: Path | None) -> None:
        self.uses: dict[str, list[Use]] = defaultdict(list)
        """By the skill's name."""
        self.request_times: dict[str, list[datetime]] = defaultdict(list)
        """By the folder of the conversation."""
        self.before_call: dict[str, dict[str, Turn]] = defaultdict(dict)
        """For each skill, the requests after which the user invoked it by hand, by their ids."""
        self.recent: list[Turn] = []
        self.has_older = False
        """Whether there were more requests than `recent` keeps."""
        self.conversations: Counter[str] = Counter()
        self.access = StoreAccess(Path.home(), since)
        self._known = known
        self._roots = [project.absolute(), project.resolve()] if project else []
        self._seen: set[int] = set()
        self._parents: dict[str, str] = {}
        self._delegated: list[tuple[str, datetime, str]] = []
        """Each load by a subagent, as its conversation, the time and the skill."""

    def read(self, clients: Sequence[str], monitor: Monitor) -> "Activity":
        for done, client in enumerate(clients):
            self.conversations[client] = 0
            monitor.progress(Progress(phase=f"Reading the conversations of {client}", done=done, total=len(clients)))
            for conversation in store_reader(client).conversations(self.access):
                if monitor.cancelled.is_set():
                    raise Interrupted
                if self._is_wanted(conversation.folder):
                    (self._add_subagent if conversation.parent else self._add)(client, conversation)
        self._credit_subagents()
        self.recent.sort(reverse=True)
        return self

    @property
    def requests(self) -> int:
        return sum(map(len, self.request_times.values()))

    def _is_wanted(self, folder: str) -> bool:
        path = Path(os.path.normpath(folder))
        return not is_guarded(path) and (not self._roots or any(map(path.is_relative_to, self._roots)))

    def _is_new(self, client: str, record: Typed | Loaded) -> bool:
        """Whether a record is in the period asked for, and has not been met before."""
        key = hash((client, type(record), record.id))
        is_new = key not in self._seen and (not self.access.since or record.time >= self.access.since)
        self._seen.add(key)
        return is_new

    def _add_subagent(self, client: str, conversation: StoredConversation) -> None:
        self._parents[conversation.id] = conversation.parent
        for load in conversation.records:
            if isinstance(load, Loaded) and self._is_new(client, load):
                name = self._known.name_of(load.name, load.folder)
                self.uses[name].append(Use(load.time, by_hand=False))
                self._delegated.append((conversation.id, load.time, name))

    def _add(self, client: str, conversation: StoredConversation) -> None:
        previous, has_news = None, False
        for turn, typed, loads in self._turns(client, conversation):
            for load in loads:
                name = self._known.name_of(load.name, load.folder)
                by_hand = load.by_hand or (name not in turn.loaded and self._called_by_name(turn.text) == name)
                turn.loaded.add(name)
                turn.by_hand |= by_hand
                if self._is_new(client, load):
                    self.uses[name].append(Use(load.time, by_hand))
                    if by_hand and previous and previous.text and not previous.by_hand and name not in turn.in_context:
                        self.before_call[name][previous.id] = previous
            if typed and self._is_new(client, typed):
                has_news = True
                self.request_times[turn.folder].append(turn.time)
                if not turn.by_hand:
                    self.has_older = len(self.recent) == MOST_RECENT
                    (heapq.heappushpop if self.has_older else heapq.heappush)(self.recent, turn)
            previous = turn
        self.conversations[client] += has_news

    def _turns(
        self, client: str, conversation: StoredConversation
    ) -> Iterator[tuple[Turn, Typed | None, list[Loaded]]]:
        """Each turn's `loaded` must be filled before the next is asked for."""
        last, earlier, listing, in_context = None, None, None, frozenset[str]()
        for typed, records in _by_request(conversation):
            loads = [each for each in records if isinstance(each, Loaded)]
            # A client may write the listing for a request just after it, and one for the next request just before that.
            listings = [each for each in records if isinstance(each, Listed)]
            at_once = records[0] if records and isinstance(records[0], Listed) else listing
            if first := typed or next(iter(loads), None):
                text = typed.text[:MAX_QUERY_CHARS] if typed else ""
                where = client, conversation.id, sys.intern(conversation.folder)
                shown = at_once and Listed(sys.intern(at_once.text), at_once.entries_of)
                turn = Turn(first.id, *where, first.time, text, earlier, shown, in_context)
                if last:
                    last.until = turn.time
                yield turn, typed, loads
                reply = next((each.text.strip() for each in reversed(records) if isinstance(each, Replied)), "")
                earlier = (text[:_EARLIER_CHARS], reply[-_EARLIER_CHARS:]) if text and reply else None
                last, in_context = turn, in_context | turn.loaded if turn.loaded else in_context
            listing = listings[-1] if listings else listing

    def _called_by_name(self, text: str) -> str | None:
        """Some clients pass `/name` on as plain text, and then it is the agent that loads the skill."""
        return self._known.name_of(call[1]) if (call := _CALL_BY_NAME.match(text)) else None

    def _credit_subagents(self) -> None:
        """A skill that a subagent loaded was loaded for the request that it worked on, which so is no miss."""
        loads = defaultdict(list)
        for conversation, time, name in self._delegated:
            for _ in range(len(self._parents)):  # A subagent may start another.
                if conversation not in self._parents:
                    break
                conversation = self._parents[conversation]
            loads[conversation].append((time, name))
        for turn in (*self.recent, *(each for turns in self.before_call.values() for each in turns.values())):
            during = (n for time, n in loads.get(turn.conversation, ()) if turn.time <= time <= (turn.until or time))
            turn.loaded.update(during)


def _by_request(conversation: StoredConversation) -> Iterator[tuple[Typed | None, list[Replied | Loaded | Listed]]]:
    """Each request with the records that follow it. The first has no request, and holds what came before any."""
    typed, following = None, list[Replied | Loaded | Listed]()
    for record in conversation.records:
        if isinstance(record, Typed):
            yield typed, following
            typed, following = record, []
        else:
            following.append(record)
    yield typed, following
