"""Shorter versions of a description: the offline estimate chooses the cuts, and a writer mends the wording."""

from collections.abc import Sequence
from dataclasses import dataclass

from optimizer.offline.shortening import estimated_losses, shorter_drafts
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.writer.protocol import UnusableReply, Writer

FINALISTS = 3
"""How many shorter versions of a description a search tries."""


@dataclass(frozen=True)
class Shorter:
    """A shorter version of a description."""

    description: str
    loss: float
    """How much of the original's reach the offline estimate finds missing, from 0 to 1. It is no measurement."""


def shorter_versions(
    skill: Skill, train: Sequence[Query], max_chars: int, writer: Writer, *, count: int = FINALISTS, seed: int = 0
) -> list[Shorter]:
    """Up to `count` shorter descriptions within `max_chars`, longest first. No trial is paid for.

    The offline estimate chooses the cuts, and the writer is asked to mend each result. `train` may be empty. The list
    is empty where nothing can be cut, or where no cut is deep enough and the writer cannot do better.
    """
    drafts = shorter_drafts(skill, train, max_chars, count=count, seed=seed)
    repaired = dict.fromkeys(_repaired(writer, skill, draft, room) for draft, room in drafts.items())
    texts = [text for text in repaired if len(text) <= max_chars and len(text) < len(skill.description)]
    texts.sort(key=len, reverse=True)
    return [Shorter(*pair) for pair in zip(texts, estimated_losses(skill, train, texts), strict=True)]


def _repaired(writer: Writer, skill: Skill, draft: str, room: int) -> str:
    try:
        return writer.repair(skill, draft, room)
    except UnusableReply:
        if len(draft) > room:
            raise
        return draft  # The cuts left it grammatical, so it can be used unmended.
