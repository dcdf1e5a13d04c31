"""Shorter versions of each description, and the choice among them that fits a budget with the least loss."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from optimizer.base.text import clip_at_word
from optimizer.jobs.catalog.budget import entry_chars
from optimizer.offline.shortening import Clauses, estimated_losses, openings
from optimizer.skills.model import MAX_DESCRIPTION_CHARS, Skill
from optimizer.writer.descriptions import OfflineWriter, shorter_versions
from optimizer.writer.protocol import UnusableReply, Writer

_VERSIONS = 8
_FEWEST_CHARS = 60
"""A model is not asked to say what a skill is for in less."""
_PRICE_OF_AN_EDIT = 0.01
_STEEPNESS = 4
"""A large loss costs more than its size, or the least sum would gut one skill to spare the rest."""


@dataclass(frozen=True)
class Version:
    text: str
    loss: float
    whole: bool = True
    """False where it stops in mid-sentence. It then stands for what a model could write at that length."""


Menu = Mapping[str, Sequence[Version]]
"""Each skill's versions, by name."""


def shortest_text(skill: Skill, *, by_model: bool) -> str:
    """The least that a description can come to. Unlike its versions, it takes no search to find."""
    clauses = Clauses.of(skill.description)
    text = min(skill.description, clauses.without(clauses.spans), *openings(skill.description), key=len)
    return clip_at_word(text, _FEWEST_CHARS) if by_model else text


def versions(skill: Skill, seed: int, *, by_model: bool) -> list[Version]:
    """The description, and what is left of it as clauses or its end go. No query takes part, so all can judge."""
    found = shorter_versions(skill, (), MAX_DESCRIPTION_CHARS, OfflineWriter(), count=_VERSIONS, seed=seed)
    shortest = shortest_text(skill, by_model=False)
    texts = dict.fromkeys([*(each.description for each in found), *openings(skill.description), shortest], True)
    if by_model:
        for chars in range(_FEWEST_CHARS, len(shortest), max(len(shortest) // _VERSIONS, _FEWEST_CHARS // 3)):
            texts.setdefault(clip_at_word(shortest, chars), False)
    texts.pop(skill.description, None)
    losses = estimated_losses(skill, (), list(texts))
    menu = [Version(skill.description, 0)]
    menu += [Version(text, loss, whole) for (text, whole), loss in zip(texts.items(), losses, strict=True)]
    return [each for each in menu if len(each.text) <= MAX_DESCRIPTION_CHARS] or [min(menu, key=lambda v: len(v.text))]


def reworded(skill: Skill, version: Version, writer: Writer) -> Version | None:
    """A model's wording of a version, no longer than it. None where the model gives none that can be used."""
    try:
        text = writer.repair(skill, version.text, len(version.text))
    except UnusableReply:
        return None
    return Version(text, estimated_losses(skill, (), [text])[0])


def least_loss(menu: Menu, originals: Mapping[str, str], available: int) -> dict[str, Version] | None:
    """One version of each skill, within the budget. None where no choice fits.

    It is a multiple-choice knapsack, which an integer program solves exactly where a sampler could only come near.
    """
    import numpy as np
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import csr_array

    if sum(min(entry_chars(name, each.text) for each in options) for name, options in menu.items()) > available:
        return None
    flat = [(row, name, each) for row, (name, options) in enumerate(menu.items()) for each in options]
    costs = [v.loss + _STEEPNESS * v.loss**2 + _PRICE_OF_AN_EDIT * (v.text != originals[name]) for _, name, v in flat]
    chars = np.array([[entry_chars(name, each.text) for _, name, each in flat]])
    one_each = csr_array((np.ones(len(flat)), ([row for row, _, _ in flat], range(len(flat)))))
    constraints = [LinearConstraint(one_each, 1, 1), LinearConstraint(chars, 0, available)]
    solved = milp(costs, constraints=constraints, integrality=1, bounds=Bounds(0, 1))
    return {name: each for (_, name, each), taken in zip(flat, solved.x, strict=True) if taken > 0.5}
