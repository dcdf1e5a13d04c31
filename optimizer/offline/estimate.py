"""The offline estimate: how well a query's wording fits a skill's name and description, with no model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

from optimizer.base.digest import digest
from optimizer.base.documents import Record
from optimizer.base.words import stems

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from optimizer.offline.features import ScoreMatrix
    from optimizer.queries.model import Message

THRESHOLD = 0.5
"""A skill with no neighbours is estimated to load at this score or above."""
WEIGHTS_FILE = "weights.json"
REVISION = 1
"""Raise it with any change of code that moves a score, so that no stored trial or baseline outlives the change."""

_FEWEST_WORDS_ALONE = 3


class Weights(Record):
    """A logistic regression over the features, in log-odds. scripts/bench_offline.py fits it."""

    features: dict[str, float]
    bias: float
    lead: float
    """A skill does not load if a neighbour's log-odds exceed its own by more than this."""

    def log_odds(self, tables: Mapping[str, ScoreMatrix]) -> ScoreMatrix:
        """The log-odds that each query loads each skill, from the tables of features."""
        first, *rest = (weight * tables[name] for name, weight in self.features.items())
        odds = sum(rest, first) + self.bias
        # A quoted trigger phrase always loads. One such as "what should we do" has no word that the features count.
        odds[(tables["quoted_phrase"] > 0) & (odds < 0)] = 0
        return odds

    def loading(self, odds: ScoreMatrix) -> NDArray[np.bool_]:
        """Which skills each query loads, when all are installed."""
        least: ScoreMatrix = (odds.max(axis=1, keepdims=True) - self.lead).clip(min=0)
        return odds >= least


@cache
def shipped_weights() -> Weights:
    return Weights.model_validate_json(files("optimizer.offline").joinpath(WEIGHTS_FILE).read_bytes())


@cache
def version() -> str:
    """A short hash that changes whenever a score could, so that older trials are not reused."""
    return digest(REVISION, shipped_weights().model_dump_json())[:12]


class Estimator:
    """Scores many queries against one or more skills, each given as (name, description)."""

    def __init__(self, skills: Sequence[tuple[str, str]]) -> None:
        from optimizer.offline.features import Features

        self._features = Features(skills)
        self._weights = shipped_weights()

    def scores(self, queries: Sequence[str]) -> ScoreMatrix:
        """Scores from 0 to 1, with a row for each query and a column for each skill, as if each skill were alone."""
        from scipy.special import expit

        scores: ScoreMatrix = expit(self._weights.log_odds(self._features.of(queries)))
        return scores

    def loading(self, scores: ScoreMatrix) -> NDArray[np.bool_]:
        """From those scores, which skills each query would load when all are installed."""
        from scipy.special import logit

        return self._weights.loading(logit(scores))

    def loads(self, query: str) -> list[int]:
        """The positions of the skills that would load when all are installed, best first."""
        odds = self._weights.log_odds(self._features.of([query]))
        [loaded] = self._weights.loading(odds)[0].nonzero()
        return sorted(loaded.tolist(), key=lambda position: -odds[0, position])


def judged_text(query: str, history: Sequence[Message]) -> str:
    """What the estimate judges of a query that may have earlier turns.

    It cannot follow a conversation. A query with a subject of its own is judged alone, since the subject may have
    changed. A short reply such as "yes please" is judged together with the exchange that it answers.
    """
    if not history or len(stems(query)) >= _FEWEST_WORDS_ALONE:
        return query
    return "\n".join([*(message.content for message in history[-2:]), query])


def estimate(name: str, description: str, queries: Sequence[str]) -> list[float]:
    """A score from 0 to 1 for each query. It depends on that query and this skill alone."""
    return Estimator([(name, description)]).scores(queries)[:, 0].tolist() if queries else []
