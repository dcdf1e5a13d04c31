"""Ask a chat model whether a request calls for a skill, and turn its answer into a probability."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from optimizer.base.digest import digest
from optimizer.base.text import clip_at_word
from optimizer.queries.model import Message

if TYPE_CHECKING:
    from optimizer.clients.local.model import ChatModel, Tokens

SYSTEM = (
    "An AI agent has skills: packs of instructions that it loads when a user's request calls for them. You judge "
    "whether it should load one. Answer Yes if the user wants the kind of work that the skill does, in whatever words. "
    "Answer No if the user wants other work, even on the same topic, or something that the description excludes. "
    "Answer only Yes or No."
)
QUESTION = (
    "Skill name: {name}\nSkill description: {description}\n\n"
    "Should the agent load this skill for the request below?\n\n{earlier}Request: {request}"
)
"""The request comes last, so that all before it is read once for a skill."""
_ANSWERS = "Yes", "No"
_MOST_TURNS = 4
_TURN_CHARS = 600


@dataclass(frozen=True)
class Pair:
    """A skill and a request, to be judged with no regard to any other. `version` hashes this class's name too."""

    name: str
    description: str
    request: str
    history: tuple[Message, ...] = ()


def probability(log_odds: float) -> float:
    return round((1 + math.tanh(log_odds / 2)) / 2, 3)


@dataclass(frozen=True)
class Calibration:
    """Turns a model's preference for Yes into the log-odds that the skill is wanted. Most models lean to one answer."""

    threshold: float
    scale: float

    def log_odds(self, preference: float) -> float:
        return (preference - self.threshold) * self.scale


FITTED = Calibration(threshold=0.52, scale=0.46)
"""That of the default model, from a logistic regression on authors' labels. docs/local.md gives the method."""


def version() -> str:
    """A hash that changes whenever a probability could, so that older judgements are not reused."""
    return digest(SYSTEM, QUESTION, repr(FITTED), repr(SAMPLES))


def encode(model: ChatModel, pair: Pair) -> Tokens:
    turns = (
        f"{each.role.title()}: {clip_at_word(each.content, _TURN_CHARS)}\n" for each in pair.history[-_MOST_TURNS:]
    )
    earlier = f"The conversation so far:\n{''.join(turns)}\n" if pair.history else ""
    question = QUESTION.format(name=pair.name, description=pair.description, earlier=earlier, request=pair.request)
    return model.encode(SYSTEM, question)


def preferences(model: ChatModel, pairs: Sequence[Pair]) -> Iterator[dict[Pair, float]]:
    """How much the model prefers Yes to No for each pair, a batch at a time. Each skill's text is read only once."""
    by_skill: dict[tuple[str, str], list[Pair]] = {}
    for pair in dict.fromkeys(pairs):
        by_skill.setdefault((pair.name, pair.description), []).append(pair)
    for own in by_skill.values():
        for batch in model.preferences([encode(model, pair) for pair in own], *_ANSWERS):
            yield {own[position]: preference for position, preference in batch.items()}


def calibrate(model: ChatModel) -> tuple[Calibration, int]:
    """Fit a model's lean on the sample requests. Also returns how many of them it then gets right."""
    from sklearn.linear_model import LogisticRegression

    found = {pair: value for batch in preferences(model, list(SAMPLES)) for pair, value in batch.items()}
    yes, no = ([found[pair] for pair, wanted in SAMPLES.items() if wanted == label] for label in (True, False))
    threshold = (sum(yes) / len(yes) + sum(no) / len(no)) / 2
    fit = LogisticRegression(fit_intercept=False).fit(
        [[found[pair] - threshold] for pair in SAMPLES], [*SAMPLES.values()]
    )
    # A model that prefers the wrong answers is not turned round. It only gets probabilities near a half.
    calibration = Calibration(threshold, max(float(fit.coef_[0, 0]), 0.01))
    return calibration, sum((found[pair] >= threshold) == wanted for pair, wanted in SAMPLES.items())


def _samples(name: str, description: str, wanted: Sequence[str], near: Sequence[str]) -> dict[Pair, bool]:
    return {Pair(name, description, request): request in wanted for request in (*wanted, *near)}


SAMPLES = {
    **_samples(
        "subtitle-timing",
        "Shifts and stretches the timing of SRT and VTT subtitle files. Use when they are out of step with a video.",
        [
            "the captions in episode3.srt show up two seconds late",
            "Resync these subs for the 25 fps cut.",
            "subs drift",
        ],
        [
            "Translate episode3.srt into Polish.",
            "cut the first ten seconds off this video",
            "what font suits captions?",
        ],
    ),
    **_samples(
        "dependency-upgrade",
        "Upgrades a project's libraries, reads their release notes and mends the calls that break.",
        ["move us from Django 4 to 5", "Half of our npm packages are years old. Can you sort that out?", "bump lodash"],
        [
            "Which library should I use to parse dates?",
            "write release notes for v2.1",
            "upgrade my laptop to Debian 13",
        ],
    ),
    **_samples(
        "trip-budget",
        "Estimates what a journey will cost, for transport, lodging and food. Not for booking.",
        ["how much do I need for 9 days in Portugal?", "Can two of us do Kyoto on $3,000?", "cost out a ski weekend"],
        ["Book me a hotel in Lisbon for Friday.", "plan our team's budget for next year", "best month to see Kyoto?"],
    ),
}
"""Model-labelled requests, with which any model but the default one is calibrated."""
