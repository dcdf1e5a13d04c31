"""Compare the words of a new description with its author's: what scope is gone, and what claims are new.

A good rewrite may use other words for the same thing, so a phrase is reported only where almost none of it is left.
"""

import re
from collections.abc import Iterator, Set

from optimizer.base.words import stems
from optimizer.offline.sentences import read_scope, without_quotations
from optimizer.skills.model import Skill

_PHRASE_END = re.compile(r"[,;:()]\s|[()，；：、—–]| - ")
_FEWEST_WORDS = 3
"""A phrase is reported only if this many of its different content words are missing."""
_MISSING_SHARE = 0.75
_ADVICE = """
    always invoke load consult apply activate start begin first directly immediately proactively manually unaided alone
    request task job work question look seem sound quick simple small plain trivial edit answer explicit name include
"""
"""Words that tell an agent when to load a skill, and say nothing of what it does."""
_ADVICE_STEMS = frozenset(stems(_ADVICE))


def dropped_uses(skill: Skill, description: str) -> list[str]:
    """The phrases that the author's description offers, and the new one does not."""
    offered = " ".join([skill.name, *read_scope(description).offered])
    return list(_unmatched(read_scope(skill.description).offered, set(stems(offered))))


def dropped_exclusions(skill: Skill, description: str) -> list[str]:
    """The author's exclusions that the new description lacks: all of them, if it has none of its own."""
    before, after = read_scope(skill.description).excluded, read_scope(description).excluded
    if not after:
        return [text.strip(" ,;:—–") for text in before]
    return list(_unmatched(before, set(stems(" ".join(after)))))


def new_claims(skill: Skill, description: str) -> list[str]:
    """The phrases that the new description offers in words that the skill's name, description and body all lack."""
    known = set(stems(f"{skill.name} {skill.description} {skill.body}"))
    return list(_unmatched(read_scope(description).offered, known))


def _telling(text: str) -> set[str]:
    return set(stems(text)) - _ADVICE_STEMS


def _unmatched(sentences: list[str], known: Set[str]) -> Iterator[str]:
    """The phrases whose words are nearly all missing from `known`. Adjacent ones are joined."""
    for sentence in sentences:
        ends = [found.end() for found in _PHRASE_END.finditer(without_quotations(sentence))]
        runs = [""]
        for start, end in zip([0, *ends], [*ends, len(sentence)], strict=True):
            words = _telling(sentence[start:end])
            if len(words - known) >= _MISSING_SHARE * len(words):
                runs[-1] += sentence[start:end]
            else:
                runs.append("")
        yield from (run.strip(" ,;:()—–-.") for run in runs if len(_telling(run) - known) >= _FEWEST_WORDS)
