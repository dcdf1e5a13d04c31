"""One trial, and the key under which the journal keeps its session.

The key must hold all that the session saw, or a stale session would answer. It should hold no more, or users would
pay again after a change that cannot matter.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from optimizer.base.digest import digest
from optimizer.clients.protocol import Client
from optimizer.trials.session import Collect, Request, Session
from optimizer.trials.setup import Setup

_OLDER_FIRST_REPEATS = {"": 0, "fit": 0, "fresh": 1000, "second look": 2000, "rerun 1": 1_000_000, "rerun 2": 2_000_000}
"""An older key has no name for a round. It numbers each round's repeats from here."""


@dataclass(frozen=True)
class Trial:
    client: Client
    setup: Setup
    request: Request
    repeat: int = 0
    round: str = ""
    """A trial of a named round is never answered by one of another round, such as one that chose a winner."""
    skill: str | None = None
    """The skill under test. An edit to anything of it that is staged makes this trial run again."""
    collect: Collect | None = None
    is_usable: Callable[[Session], bool] = lambda session: True
    """Whether an earlier session will do. It will not where the files that it made have since been deleted."""

    wanted: frozenset[str] = frozenset()
    """The skills that should load. A local model judges only a few of a catalog, and must not pass over these."""

    @cached_property
    def key(self) -> str:
        """A hash of what is known before the session starts. `contents_seen` has the rest.

        `until` is not in it, since a session that was watched to its end answers for every skill.
        """
        info = self.client.info
        client = [info.name, info.model, info.version, info.options, info.settings_hash]
        setup_hash = self.setup.hash_for(self.client, works=self.request.kind == "run")
        return digest(client, [setup_hash, self._files_hash], self._asked, self.round, self.repeat)

    def contents_seen(self, session: Session) -> dict[str, str]:
        """The hash of each skill whose contents this session may have seen, by name.

        Those are the skill under test, the skills that it loaded, and any that its tool calls name. A `command:`
        client only reports which skills it would load, and so has not read them.
        """
        works = self.request.kind == "run"
        names = {self.skill, *(load.skill for load in session.loads if works or load.evidence != "reported")}
        if calls := " ".join(action.detail for action in session.actions):
            names.update(name for name in self.setup.by_name if name in calls)
        staged = sorted(name for name in names if name and name in self.setup.by_name)
        return {name: self.setup.contents_hash(name, defuse=not works) for name in staged}

    def is_answered_by(self, session: Session, contents: Mapping[str, str]) -> bool:
        """Whether an earlier session with this key, which saw skills with these `contents`, still holds."""
        if not session.settles(self.request.until) or not self.is_usable(session):
            return False
        return all(contents.get(name, now) == now for name, now in self.contents_seen(session).items())

    @property
    def older_key(self) -> str | None:
        """The key under which an older journal has this trial, made from every skill's whole contents.

        It knows nothing of the user's own client settings, a plugin or a project, so it is None where there are any.
        """
        info, first_repeat = self.client.info, _OLDER_FIRST_REPEATS.get(self.round)
        if info.settings_hash or first_repeat is None or self._has_surroundings:
            return None
        setup_hash = digest(sorted(skill.hash for skill in self.setup.skills), self.setup.fixtures_hash)
        client = [info.name, info.model, info.version, info.options]
        return digest(client, [setup_hash, self._files_hash], self._asked, first_repeat + self.repeat)

    @property
    def _has_surroundings(self) -> bool:
        return bool(self.setup.surroundings(self.client.info.name) or self.setup.layout(self.client).unseen)

    @property
    def _files_hash(self) -> str:
        return self.setup.snapshot.hash(self.request.files)

    @property
    def _asked(self) -> list[object]:
        """Earlier turns and a window of working turns are added only where there are any, so other keys stay valid."""
        request, window = self.request, self.request.window
        turns = str(window) if window.working else window.turns
        asked: list[object] = [request.kind, request.system, request.prompt, request.invoke, turns, request.unconfined]
        return asked + [[message.role, message.content] for message in request.history]
