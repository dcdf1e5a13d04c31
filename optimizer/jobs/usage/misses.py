"""Finds the requests that a skill may have missed, and says what the model was shown of the skill at the time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from optimizer.base.monitor import Monitor, Progress
from optimizer.base.text import encodable
from optimizer.clients.listings import status_of
from optimizer.clients.local.judge import Pair, probability
from optimizer.clients.stores import Listed
from optimizer.jobs.catalog.budget import is_offered
from optimizer.jobs.usage.activity import Activity, Turn, latest_first
from optimizer.jobs.usage.known import KnownSkill, KnownSkills
from optimizer.jobs.usage.results import Miss, ShownThen
from optimizer.offline.estimate import Estimator
from optimizer.queries.model import Message, folded

if TYPE_CHECKING:
    from optimizer.clients.local.client import LocalClient

_LEAST_FIT = 0.25
"""A request that scores less has nothing to do with the skill, and would not even be a near miss."""
_JUDGED_CHARS = 1000
_BATCH = 200
_MOST_LOCAL_PAIRS = 200


class RequestFit(NamedTuple):
    turn: Turn
    score: float
    would_load: bool
    """The estimate would load the skill, with the user's other skills installed."""


def earlier_turns(turn: Turn) -> tuple[Message, ...]:
    """The exchange before a request, if it had one."""
    texts = zip(("user", "assistant"), turn.earlier or (), strict=False)
    return tuple(Message.model_validate({"role": role, "content": encodable(text)}) for role, text in texts)


def called_after(known: KnownSkill, activity: Activity) -> list[Turn]:
    """The requests after which the user invoked the skill or asked for it by name, the latest first."""
    name = known.skill.name
    return latest_first([turn for turn in activity.before_call[name].values() if name not in turn.loaded])


def suspected(known: KnownSkill, fits: Sequence[RequestFit], activity: Activity) -> list[RequestFit]:
    """Those of the requests that fit the skill, loaded nothing, and are not known to be misses already."""
    proven = {folded(turn.text) for turn in called_after(known, activity)}
    return [fit for fit in fits if fit.would_load and not (fit.turn.loaded or folded(fit.turn.text) in proven)]


def fitting(skills: KnownSkills, activity: Activity) -> dict[KnownSkill, list[RequestFit]]:
    """For each subject, the recent requests that are near it in wording and did not have it, best first.

    A request that was made several times comes once, with its latest time. Each is judged without its earlier turns,
    or every "thanks" would be as suspect as the request before it.
    """
    fits: dict[KnownSkill, dict[str, RequestFit]] = {known: {} for known in skills.subjects}
    offered = [known for known in skills.every if is_offered(known.skill)]
    if offered and activity.recent:
        estimator = Estimator([(known.skill.name, known.skill.description) for known in offered])
        for start in range(0, len(activity.recent), _BATCH):
            turns = activity.recent[start : start + _BATCH]
            scores = estimator.scores([turn.text[:_JUDGED_CHARS] for turn in turns])
            loading = estimator.loading(scores)
            for row, column in zip(*(scores >= _LEAST_FIT).nonzero(), strict=True):
                turn, known = turns[row], offered[column]
                lacked_it = known in fits and known.skill.name not in turn.skills_seen
                if lacked_it and known.is_installed_in(turn.place.folder):
                    fit = RequestFit(turn, round(float(scores[row, column]), 3), bool(loading[row, column]))
                    fits[known].setdefault(turn.text, fit)
    return {known: _best_first(list(found.values())) for known, found in fits.items()}


def judged_locally(
    fits: Mapping[KnownSkill, Sequence[RequestFit]], client: LocalClient, monitor: Monitor
) -> dict[KnownSkill, list[RequestFit]]:
    """The best few of each skill, scored again by a local model. No journal is kept, as it would be of private text."""
    most = max(_MOST_LOCAL_PAIRS // max(sum(map(bool, fits.values())), 1), 1)
    pairs = {
        (known, turn): Pair(
            known.skill.name, known.skill.description, encodable(turn.text[:_JUDGED_CHARS]), earlier_turns(turn)
        )
        for known, found in fits.items()
        for turn, *_ in found[:most]
    }
    odds: dict[Pair, object] = {}
    for batch in client.judge(list(dict.fromkeys(pairs.values())), monitor) if pairs else ():
        odds |= batch
        monitor.progress(Progress(phase="Judging requests", done=len(odds), total=len(pairs)))
    judged: dict[KnownSkill, list[RequestFit]] = {known: [] for known in fits}
    for (known, turn), pair in pairs.items():
        if isinstance(value := odds[pair], float):
            judged[known].append(RequestFit(turn, probability(value), value >= 0))
    return {known: _best_first(found) for known, found in judged.items()}


def miss_of(known: KnownSkill, turn: Turn, score: float | None = None) -> Miss:
    """With no score, the evidence is a call by hand."""
    return Miss(
        query=encodable(turn.text),
        client=turn.place.client,
        time=turn.time,
        evidence="invoked_by_hand" if score is None else "estimate",
        shown=shown_in(turn.listing, known),
        project=encodable(turn.place.folder),
        score=score,
    )


def shown_in(listing: Listed | None, known: KnownSkill) -> ShownThen | None:
    if listing is None:
        return None
    entry = known.entry_in(_entries(listing.entries_of, listing.text))
    if not entry:
        return "absent" if entry is None else "name_only"
    descriptions = [" ".join(copy.description.split()) for copy in known.copies]
    if any(status_of(entry, description) == "full" for description in descriptions):
        return "full"
    # An earlier description may be the start of today's. Unlike a cut one, it ends with its own full stop.
    is_start = not entry.endswith(".") and any(each.startswith(" ".join(entry.split())) for each in descriptions)
    return "truncated" if is_start or entry.endswith(("…", "...")) else "other_text"


@lru_cache(maxsize=16)
def _entries(entries_of: Callable[[str], Mapping[str, str]], text: str) -> Mapping[str, str]:
    return entries_of(text)


def _best_first(fits: Sequence[RequestFit]) -> list[RequestFit]:
    return sorted(fits, key=lambda fit: -fit.score)
