"""Shorter versions of a description: the offline estimate chooses the cuts, and a writer mends the wording."""

from collections.abc import Sequence

from optimizer.base.documents import Record
from optimizer.offline.shortening import best_cuts, estimated_losses, finalists
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.skills.upload import without_tags
from optimizer.writer.protocol import UnusableReply, Writer

FINALISTS = 3
"""How many shorter versions of a description a search tries."""


class Shorter(Record):
    """A shorter version of a description."""

    description: str
    loss: float
    """How much of the original's reach the offline estimate finds missing, from 0 to 1. It is no measurement."""


class Front(Record):
    """What a description loses at each length, by the offline estimate."""

    cuts: tuple[Shorter, ...]
    """Each cut text that loses less than every shorter one, shortest first."""
    candidates: tuple[Shorter, ...]
    """The candidates that got trials, on the same scale. A writer's or a user's wording may do better than any cut."""

    @classmethod
    def of(cls, skill: Skill, train: Sequence[Query], candidates: Sequence[str], seed: int) -> "Front":
        """With the same queries and seed, these are the cuts from which `shorter_versions` chooses."""
        source = without_tags(skill)
        cuts = best_cuts(source, train, seed)
        tried = zip(candidates, estimated_losses(source, train, candidates), strict=True)
        return cls(
            cuts=tuple(Shorter(description=text, loss=loss) for text, loss in cuts.items()),
            candidates=tuple(Shorter(description=text, loss=loss) for text, loss in tried),
        )


def shorter_versions(
    skill: Skill, train: Sequence[Query], max_chars: int, writer: Writer, *, count: int = FINALISTS, seed: int = 0
) -> list[str]:
    """Up to `count` shorter descriptions within `max_chars`, longest first. No trial is paid for.

    The offline estimate chooses the cuts, and the writer is asked to mend each result. `train` may be empty. The list
    is empty where nothing can be cut, or where no cut is deep enough and the writer cannot do better.
    """
    drafts = finalists(skill, best_cuts(skill, train, seed), max_chars, count)
    repaired = dict.fromkeys(_repaired(writer, skill, draft, room) for draft, room in drafts.items())
    texts = [text for text in repaired if len(text) <= max_chars and len(text) < len(skill.description)]
    return sorted(texts, key=len, reverse=True)


def _repaired(writer: Writer, skill: Skill, draft: str, room: int) -> str:
    try:
        return writer.repair(skill, draft, room)
    except UnusableReply:
        if len(draft) > room:
            raise
        return draft  # The cuts left it grammatical, so it can be used unmended.
