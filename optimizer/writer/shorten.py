"""Shorter versions of a description, found on the offline estimate before any trial is paid for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from optimizer.base.words import stems
from optimizer.offline.estimate import Estimator
from optimizer.offline.sentences import read_scope
from optimizer.queries.model import Query
from optimizer.skills.model import Skill
from optimizer.writer.clauses import Clauses
from optimizer.writer.protocol import UnusableReply, Writer
from optimizer.writer.subsets import estimated_fits, search_subsets

FINALISTS = 3

_SAYS_WHEN = re.compile(r"\bwhen(?:ever)?\b|^(?:use|trigger)", re.IGNORECASE)
_MAX_CUTS = 40
_LONGEST_SHARE = 0.85
"""A version over this share of the original's length is not worth a trial, unless a limit calls for it."""


@dataclass(frozen=True)
class Shorter:
    description: str
    loss: float
    """How much of the original's reach the offline estimate finds missing, from 0 to 1. It is no measurement."""


def shorter_versions(
    skill: Skill, train: Sequence[Query], max_chars: int, writer: Writer, *, count: int = FINALISTS, seed: int = 0
) -> list[Shorter]:
    """Up to `count` versions within `max_chars`, longest first, each with the least loss found for its length.

    `train` may be empty. The writer is asked once for each version. The list is empty where nothing can be cut, or
    where no cut is deep enough and the writer cannot do better.
    """
    clauses = Clauses.of(skill.description)
    cuts = sorted(clauses.spans, key=lambda span: span[0] - span[1])[:_MAX_CUTS]
    tried = search_subsets(
        len(cuts),
        lambda chosen: clauses.without([cuts[place] for place in chosen]),
        lambda texts: estimated_losses(skill, train, texts),
        seed=seed,
    )
    shortest = min(tried, key=len)
    longest = (
        max_chars if max_chars < len(clauses.text) else max(int(len(clauses.text) * _LONGEST_SHARE), len(shortest))
    )
    if len(shortest) > longest:
        drafts = {shortest: longest}
    else:
        # The shortest possible text is rarely of use, so the steps stop short of it.
        rooms = [longest - (longest - len(shortest)) * step // max(count - 0.5, 1) for step in range(count)]
        drafts = {_best_within(tried, int(room)): int(room) for room in rooms}
        drafts.pop(clauses.text, None)
    repaired = dict.fromkeys(_repaired(writer, skill, draft, room) for draft, room in drafts.items())
    texts = [text for text in repaired if len(text) <= max_chars and len(text) < len(skill.description)]
    texts.sort(key=len, reverse=True)
    return [Shorter(*pair) for pair in zip(texts, estimated_losses(skill, train, texts), strict=True)]


def estimated_losses(skill: Skill, train: Sequence[Query], texts: Sequence[str]) -> list[float]:
    """What each text loses against the skill's description.

    Each phrase of the description stands for the requests that it was written to catch, and loses what its score
    falls by. The estimate does not read exclusions, so they lose the share of their words that is gone. With train
    queries, the fall in their fit is added.
    """
    if not texts:
        return []
    scope = read_scope(skill.description)
    excluded = _words(" ".join(scope.excluded))
    weights = _phrase_weights(scope.offered) or {skill.name: 1}
    both = [skill.description, *texts]
    before, *after = Estimator([(skill.name, text) for text in both]).scores(list(weights)).T.tolist()
    fit_before, *fits = estimated_fits(skill.name, both, [(query.text, query.should_trigger) for query in train])
    exclusion_share = sum(map(len, scope.excluded)) / max(len(skill.description), 1)
    losses = []
    for text, scores, fit in zip(texts, after, fits, strict=True):
        falls = [max(1 - new / old, 0) if old else 0 for old, new in zip(before, scores, strict=True)]
        gone = len(excluded - _words(text)) / max(len(excluded), 1)
        lost = (1 - exclusion_share) * fmean(falls, list(weights.values())) + exclusion_share * gone
        losses.append(min(lost + max(fit_before - fit, 0), 1))
    return losses


def _phrase_weights(sentences: Sequence[str]) -> dict[str, float]:
    """Longer phrases weigh more, and so do those that say when to use the skill, which is what an agent asks."""
    return {
        phrase: len(_words(phrase)) ** 0.5 * (2 if _SAYS_WHEN.search(sentence) else 1)
        for sentence in sentences
        for phrase in re.split(r"[,;:()—、，]", sentence)
        if _words(phrase)
    }


def _best_within(tried: dict[str, float], room: int) -> str:
    return min((text for text in tried if len(text) <= room), key=lambda text: (tried[text], len(text)))


def _repaired(writer: Writer, skill: Skill, draft: str, room: int) -> str:
    try:
        return writer.repair(skill, draft, room)
    except UnusableReply:
        if len(draft) > room:
            raise
        return draft  # It is grammatical as it stands.


def _words(text: str) -> set[str]:
    return set(stems(text))
