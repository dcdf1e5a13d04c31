"""The approaches that a model can take to a description, and which of them the train results call for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

from optimizer.offline.sentences import read_scope
from optimizer.offline.vagueness import is_vague
from optimizer.queries.sample import in_turn
from optimizer.skills.model import Skill
from optimizer.writer.protocol import EarlierCandidate, Strategy, TrainResult

MistakeKind = Literal["unaided", "taken", "loaded_wrongly"]

STRATEGIES: Mapping[Strategy, str] = {
    "intent": (
        "Describe what users want to get done, in the words that they would use, and not how the skill works. Include "
        "requests that state a problem or a goal and never name the task."
    ),
    "order": (
        "Word it as an order to the agent: always load this skill before starting such a task, and do not do the task "
        "directly. Name exactly which tasks, so that the order reaches no others."
    ),
    "looks_simple": (
        "The agent skips a skill where it thinks that it can manage alone. Say that such a request may only look like "
        "a quick answer or a plain edit, also where its material is a file of the project, and name what the skill "
        "knows that the agent would get wrong."
    ),
    "boundary": (
        "Draw the line around the skill. Say what sets its requests apart from those that look alike, and name the "
        "kinds of work that belong elsewhere. Rule out nothing that the skill does."
    ),
    "specifics": (
        "Be concrete. Name the inputs, the results and the situations that are peculiar to this skill, in place of "
        "general words that fit other work too. Do not pile up keywords."
    ),
    "amend": (
        "Change as little as you can. Keep the sentences of the current text, and add or reword only what the "
        "failures call for."
    ),
    "positive": (
        "A sentence that turns requests away can keep an agent from loading a skill at all. Use none, and keep the "
        "same limits by saying exactly what the skill is for."
    ),
}

COMPACT_STRATEGIES: Mapping[Strategy, str] = {
    "intent": 'Say what the skill does. Then write "Use when the user wants to" and list their goals in plain words.',
    "order": 'Begin with "Always use this skill before you" and list its tasks. Then say what it does.',
    "looks_simple": 'Say what the skill does. Then write "Use it even for a quick request to" and list small tasks.',
    "boundary": 'Say what the skill does. Then write "Use when" and the needs. End with "Not for" and the other work.',
    "specifics": 'Say what the skill takes in and what it makes. Then write "Use when" and list typical situations.',
    "amend": 'Copy the current text. Then add one sentence that starts "Also use when" or "Not for".',
    "positive": 'Say what the skill does. Then write "Use only when" and list the needs. Do not write "Not for".',
}
"""A small model cannot act on an approach, but it can fill in a form."""

# The best first. An order, or an appeal to what only looks simple, brings more loads, so it cannot cure a wrong one.
_CURES: Mapping[MistakeKind, tuple[Strategy, ...]] = {
    "unaided": ("intent", "order", "looks_simple", "amend", "positive", "specifics"),
    "taken": ("boundary", "intent", "amend", "specifics", "order"),
    "loaded_wrongly": ("boundary", "amend", "specifics", "intent"),
}
_WITHOUT_FAILURES: tuple[Strategy, ...] = ("intent", "specifics", "boundary", "amend")


def failure_of(result: TrainResult) -> MistakeKind | None:
    if not result.failed:
        return None
    return "taken" if result.taken_by else "unaided" if result.should_trigger else "loaded_wrongly"


def choose_strategies(
    skills: Sequence[Skill], train: Sequence[TrainResult], attempts: Sequence[EarlierCandidate], count: int
) -> list[Strategy]:
    """Up to `count` strategies for rewriting the present descriptions of these skills, the most promising first.

    The kinds of failure take turns, the commonest first, so that each gets its best cure. Strategies that no attempt
    has used come before the rest, but the one that has helped most keeps the second place.
    """
    failures = Counter(filter(None, map(failure_of, train)))
    cures = in_turn(_CURES[kind] for kind in sorted(_CURES, key=lambda kind: -failures[kind]) if failures[kind])
    suited = [each for each in dict.fromkeys((*cures, *_WITHOUT_FAILURES)) if _applies(each, skills)]
    best = {each.strategy: _merit(each) for each in sorted(attempts, key=_merit)}
    unused = [each for each in suited if each not in best]
    used = sorted((each for each in suited if each in best), key=best.__getitem__, reverse=True)
    helped = [each for each in used[:1] if best[each] > (0, 0)]
    return list(dict.fromkeys([*unused[:1], *helped, *unused, *used]))[:count]


def _applies(strategy: Strategy, skills: Sequence[Skill]) -> bool:
    if strategy == "amend":
        return not all(map(is_vague, skills))
    return strategy != "positive" or any(read_scope(skill.description).excluded for skill in skills)


def _merit(attempt: EarlierCandidate) -> tuple[int, float]:
    """Not every attempt has a score, so the queries that it gained come first."""
    return len(attempt.fixed) - len(attempt.broke), attempt.train_score or 0
