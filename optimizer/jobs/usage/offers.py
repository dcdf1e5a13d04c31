"""Offers a skill's real requests as queries. Nothing is kept until the user has seen it and accepted it."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from optimizer.base.digest import digest
from optimizer.base.documents import Document, Record
from optimizer.base.storage import read_document, write_document
from optimizer.base.text import printable
from optimizer.base.words import all_words, stems
from optimizer.base.workspace import Workspace
from optimizer.jobs.usage.activity import Turn
from optimizer.jobs.usage.job import Usage
from optimizer.jobs.usage.known import KnownSkill
from optimizer.jobs.usage.misses import called_after, earlier_turns, shown_in, suspected
from optimizer.jobs.usage.results import CALLED_NEXT, SHOWN_WORDS, MissEvidence, local_time
from optimizer.jobs.usage.sensitive import Sensitive, masked, sensitive_parts
from optimizer.queries.model import Message, Query, folded

DECLINED_FILE = "declined-requests.json"

Reason = MissEvidence | Literal["loaded", "near_miss"]

_REASONS: dict[Reason, str] = {
    "invoked_by_hand": CALLED_NEXT,
    "estimate": "It seems to fit the skill, and nothing loaded. That is only a suspicion.",
    "loaded": "The agent loaded the skill.",
    "near_miss": "It is near the skill in wording, and the skill did not load.",
}
_MOST_OF_EACH = 10
_MOST_CHARS = 2500
"""A longer request is mostly something pasted, which nobody would read through before accepting it."""
_POINTS_BACK = frozenset("again above also another instead it same that them these those too".split())  # noqa: SIM905
_STANDS_ALONE = 8
"""A request with this many words of content has a subject of its own, even where it says "it"."""
_STARTS_WITH_COMMAND = re.compile(r"[/$][\w:-]+(\s|$)")


class OfferedRequest(Record):
    id: str
    """A hash of the request, by which a declined one is remembered."""
    text: str
    earlier: tuple[Message, ...]
    """The exchange before it, shortened."""
    needs_earlier: bool
    should_trigger: bool
    explanation: str
    """When and where it was made, and why it is offered."""

    @property
    def private_parts(self) -> tuple[Sensitive, ...]:
        """What looks private in the text that would be kept."""
        return sensitive_parts(self.as_query().turns)

    def with_private_parts_hidden(self) -> "OfferedRequest":
        parts = sensitive_parts([self.text, *(each.content for each in self.earlier)])
        earlier = tuple(each.model_copy(update={"content": masked(each.content, parts)}) for each in self.earlier)
        return self.model_copy(update={"text": masked(self.text, parts), "earlier": earlier})

    def as_query(self) -> Query:
        history = self.earlier if self.needs_earlier else ()
        return Query(text=self.text, should_trigger=self.should_trigger, history=history, real=True)


class _Declined(Document):
    kind: Literal["declined_requests"] = "declined_requests"
    ids: tuple[str, ...] = ()


def offered_requests(usage: Usage, in_set: Sequence[Query], workspace: Workspace) -> list[OfferedRequest]:
    """The misses of the one skill that `usage` is for, then its real loads, and then its near misses.

    A request comes once, and not at all if the set has it or the user has declined it.
    """
    [known] = usage.known.subjects
    answered = answered_ids(in_set, workspace)
    offers: list[OfferedRequest] = []
    for reason, turns in _candidates(known, usage):
        count = 0
        for turn in turns:
            text = _as_shown(turn.text)
            is_fit = 0 < len(text) <= _MOST_CHARS and not _STARTS_WITH_COMMAND.match(text)
            if is_fit and count < _MOST_OF_EACH and request_id(text) not in answered:
                offers.append(_offer(known, turn, reason))
                answered.add(offers[-1].id)
                count += 1
    return offers


def answered_ids(in_set: Sequence[Query], workspace: Workspace) -> set[str]:
    """The ids of the requests that need no review, as the set has them or the user has declined them."""
    return {*_declined(workspace), *(request_id(query.text) for query in in_set)}


def decline(ids: Sequence[str], workspace: Workspace) -> None:
    """Never offer these again. Only their hashes are stored."""
    workspace.create()
    write_document(workspace.folder / DECLINED_FILE, _Declined(ids=tuple(sorted({*_declined(workspace), *ids}))))


def _declined(workspace: Workspace) -> tuple[str, ...]:
    file = workspace.folder / DECLINED_FILE
    return read_document(file, _Declined).ids if file.exists() else ()


def _candidates(known: KnownSkill, usage: Usage) -> Iterator[tuple[Reason, list[Turn]]]:
    activity, fits = usage.activity, usage.fits[known]
    suspects = suspected(known, fits, activity)
    yield "invoked_by_hand", called_after(known, activity)
    yield "estimate", [fit.turn for fit in suspects]
    yield "loaded", [turn for turn in activity.recent if known.skill.name in turn.loaded]
    taken = {fit.turn for fit in suspects}.union(called_after(known, activity))
    yield "near_miss", [fit.turn for fit in fits if fit.turn not in taken]


def _offer(known: KnownSkill, turn: Turn, reason: Reason) -> OfferedRequest:
    text = _as_shown(turn.text)
    earlier = [each.model_copy(update={"content": _as_shown(each.content)}) for each in earlier_turns(turn)]
    earlier = earlier if all(each.content for each in earlier) else []
    return OfferedRequest(
        id=request_id(text),
        text=text,
        earlier=tuple(earlier),
        needs_earlier=bool(earlier) and _leans_on_earlier(text),
        should_trigger=reason != "near_miss",
        explanation=_explanation(known, turn, reason),
    )


def _explanation(known: KnownSkill, turn: Turn, reason: Reason) -> str:
    others = _as_shown(", ".join(sorted(turn.loaded - {known.skill.name})))
    shown = shown_in(turn.listing, known) if reason in get_args(MissEvidence) else None
    said = [f"{local_time(turn.time)} on {turn.place.client}.", _REASONS[reason]]
    said += [f"The agent loaded {others}."] if others else []
    said += ["It came with a picture, which is not kept."] if "[Image" in turn.text else []
    return " ".join([*said, *([SHOWN_WORDS[shown]] if shown else [])])


def _leans_on_earlier(text: str) -> bool:
    content = len(stems(text))
    return content < 3 or (content < _STANDS_ALONE and not _POINTS_BACK.isdisjoint(all_words(text)))


def _as_shown(text: str) -> str:
    """Without the characters that a screen would hide, so that what is kept is what the user saw."""
    return printable(text).strip()


def request_id(text: str) -> str:
    return digest(folded(text))[:16]
