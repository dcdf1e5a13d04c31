"""The offline estimate: how well a query's wording fits a skill's name and description. No model, and no labels."""

from collections.abc import Sequence
from typing import Any

from optimizer.scoring.sentences import is_exclusion, split_sentences

THRESHOLD = 0.16
"""A skill is estimated to load at this score or above."""
VERSION = "1"


def _vectors(texts: Sequence[str]) -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(analyzer="char_wb", ngram_range=(3, 5), alternate_sign=False).transform(texts)


class Estimator:
    """Skills, as (name, description), made ready to be scored against many queries."""

    def __init__(self, skills: Sequence[tuple[str, str]]) -> None:
        texts = [
            " ".join([name.replace("-", " "), *(s for s in split_sentences(description) if not is_exclusion(s))])
            for name, description in skills
        ]
        self._skills = _vectors(texts).T.tocsr()

    def scores(self, queries: Sequence[str]) -> Any:
        """An array with a row for each query and a column for each skill."""
        return (_vectors(queries) @ self._skills).toarray()


def estimate(name: str, description: str, queries: Sequence[str]) -> list[float]:
    """A score from 0 to 1 for each query. It depends on that query and this skill alone."""
    return Estimator([(name, description)]).scores(queries)[:, 0].tolist() if queries else []
