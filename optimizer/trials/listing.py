"""What a client really shows the model, read from its first request to a capture server. It costs nothing."""

import json
import threading
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from optimizer.base.errors import Interrupted, MeasureError
from optimizer.clients.events import Event
from optimizer.clients.listings import status_of
from optimizer.clients.protocol import AgentCli, Cause, Listing, ListingStatus, Spawn, StagedSkill, Task
from optimizer.clients.receiver import receiving
from optimizer.clients.settings import strings_in
from optimizer.skills.model import Skill
from optimizer.trials.session import Request, run_session
from optimizer.trials.setup import Layout, Setup

_PROMPT = "Which files are in this folder?"
_REFUSAL = json.dumps({"error": {"type": "invalid_request_error", "message": "No model is behind this address."}})
_TELLING_CHARS = 60

_USUAL_CAUSES: dict[ListingStatus, Cause] = {
    "full": ("", ""),
    "truncated": ("The client cuts the description.", "Shorten it, and put what matters first."),
    "name_only": ("The client lists the skill by name alone.", "Install fewer skills, or shorten their descriptions."),
    "absent": ("The client did not load the skill.", "Run `optimize-description lint` on it."),
}


@dataclass(frozen=True)
class Shown:
    status: ListingStatus
    shown: str
    """The description as the model gets it."""
    cause: str
    cure: str


def capture_listing(
    client: AgentCli, setup: Setup, *, timeout: float, cancelled: threading.Event | None = None
) -> Listing:
    """Start the client with a dummy key against loopback. Raises MeasureError where no listing arrives."""
    capture = _Capture(client, cancelled or threading.Event())
    failure = None
    with receiving(capture.receive, 400, _REFUSAL.encode()) as address:
        request = Request(_PROMPT, timeout=timeout, endpoint=address)
        try:
            failure = run_session(capture, setup, request, cancelled=capture).failure
        except Interrupted:
            if capture.listing is None:
                raise
    if capture.listing is None:
        reason = capture.problem or (failure.message if failure else "It ended without one.")
        raise MeasureError(
            f"{client.info.label} sent no request with a readable skill listing. {reason}",
            "Check that the client starts by hand. Its version or set-up may be one that this check does not know.",
        )
    return _without_commands(capture.listing, setup, setup.layout(client))


def _without_commands(listing: Listing, setup: Setup, layout: Layout) -> Listing:
    """An entry under a skill's name may be that of a command of the same name, which hides the skill."""
    entries, causes = dict(listing.entries), dict(listing.causes)
    commands = {(place.plugin, PurePosixPath(place.path).stem): place for place in layout.commands}
    for skill in setup.skills if commands else ():
        own, shown = layout.places.get(skill.name), entries.get(skill.name, "")
        place = commands.get((own.plugin if own else "", skill.folder.name))
        start = shown[:_TELLING_CHARS].rstrip("…")
        if not place or start in skill.description or status_of(shown, skill.description) == "full":
            continue
        if start.encode(errors="replace") in setup.snapshot.file(layout.commands[place]).path.read_bytes():
            entries[f"/{skill.name}"] = entries.pop(skill.name)
            cause = f"The command {place.path} has the skill's name, and is listed in its place."
            causes[skill.name] = cause, "Remove or rename that command."
    return replace(listing, entries=entries, causes=causes)


def describe(listing: Listing, skill: Skill) -> Shown:
    shown = listing.entries.get(skill.name)
    status = status_of(shown, skill.description)
    usual = _USUAL_CAUSES[status]
    return Shown(status, shown or "", *(usual if status == "full" else listing.causes.get(skill.name, usual)))


class _Capture(threading.Event):
    """Plays two parts in `run_session`.

    As the client, it wraps the real one to learn where the skills were staged. As the event that cancels the session,
    it is set once the listing has come.
    """

    def __init__(self, client: AgentCli, cancelled: threading.Event) -> None:
        super().__init__()
        self.listing: Listing | None = None
        self.problem = ""
        self._client = client
        self._cancelled = cancelled
        self._skills: tuple[StagedSkill, ...] = ()
        self._instruction = ""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def is_set(self) -> bool:
        return self.listing is not None or self._cancelled.is_set()

    def events(self, task: Task, spawn: Spawn) -> Generator[Event, None, None]:
        self._skills, self._instruction = task.skills, task.instruction
        return self._client.events(task, spawn)

    def receive(self, path: str, body: bytes) -> None:
        try:
            request = json.loads(body)
            if self.listing is None and isinstance(request, dict):
                listing = self._client.read_listing(request, self._skills)
                found = bool(self._instruction) and any(self._instruction in text for text in strings_in(request))
                self.listing = listing and replace(listing, has_instruction=found)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            self.problem = f"A request could not be read: {error!r}"
