"""The screen: which pairs of skills are likely to compete, judged from wording alone. Suspicion, not proof."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from optimizer.jobs.catalog.results import Collision, CollisionKind
from optimizer.jobs.catalog.screen_profiles import Profile, overlap, read_profiles, shared_phrases
from optimizer.queries.model import Query
from optimizer.skills.model import Skill

THRESHOLD = 0.25
PER_SKILL = 5
_NEAR_COPY = 0.6
_TELLING_LOSS = 0.2
"""The share of a skill's queries that, lost to the other, says more than their shared wording."""


def screen(
    skills: Sequence[Skill],
    queries: Mapping[Path, Sequence[Query]],
    *,
    threshold: float = THRESHOLD,
    per_skill: int = PER_SKILL,
) -> list[Collision]:
    """Each skill's worst few pairs at or above the threshold, worst first.

    `queries` is by skill folder, and may leave skills out. Only the text of should-trigger queries is read.
    """
    if len(skills) < 2:
        return []
    from optimizer.jobs.catalog.screen_ranking import rank_pairs

    profiles = read_profiles(sorted(skills, key=lambda skill: (skill.name, skill.folder)), queries)
    collisions = []
    for pair in rank_pairs(profiles, threshold, per_skill):
        first, second = profiles[pair.first], profiles[pair.second]
        phrases = shared_phrases(first, second, pair.weigh)
        kind, reason = _explain(first, second, pair.taken, [forms[0] for forms in phrases])
        collisions.append(
            Collision(
                skills=(first.skill.name, second.skill.name),
                paths=(first.skill.folder, second.skill.folder),
                score=pair.score,
                kind=kind,
                reason=reason,
                phrases=tuple(form for forms in phrases for form in forms),
                queries=(*pair.taken[0], *pair.taken[1]),
            )
        )
    return collisions


def _explain(
    first: Profile, second: Profile, taken: tuple[Sequence[str], Sequence[str]], phrases: Sequence[str]
) -> tuple[CollisionKind, str]:
    """The plainest evidence that the pair has."""
    if first.name_key == second.name_key:
        return "same_name", f"Both are named {first.skill.name}, so a client may list only one."
    if overlap(first, second) >= _NEAR_COPY:
        return "near_copy", "One description is a copy of the other, or nearly."
    if quoted := [phrase for key, phrase in first.quoted.items() if key in second.quoted]:
        return "trigger_phrases", f"Both claim {_listed(quoted)}."
    wording = f"Both speak of {_listed(phrases)}." if phrases else ""
    for lost, owner, rival in sorted([(taken[0], first, second), (taken[1], second, first)], key=lambda s: -len(s[0])):
        if lost and (len(lost) >= _TELLING_LOSS * len(owner.queries) or not phrases):
            fit = f"{rival.skill.name} fits {len(lost)} of {len(owner.queries)} queries for {owner.skill.name}"
            return "queries_fit", f"{fit} at least as well. {wording}".strip()
    return "same_topic", wording or "The name of one shares words with the other."


def _listed(phrases: Sequence[str]) -> str:
    *others, last = (f'"{phrase}"' for phrase in phrases[:3])
    return f"{', '.join(others)} and {last}" if others else last
