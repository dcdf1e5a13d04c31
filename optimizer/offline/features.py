"""The estimate's features: what a query has in common with a skill's name and description, as numbers.

This module imports scikit-learn, which takes seconds to load, so estimate.py imports it late.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction import DictVectorizer

from optimizer.base.words import Word, all_words, content_words
from optimizer.offline.sentences import quoted_phrases, read_scope

ScoreMatrix = NDArray[np.float64]
"""A row for each query, and a column for each skill."""
TermWeights = Mapping[str, float]

_WINDOW = 12
"""A long request is judged by its best stretch of this many words, so that its back story does not dilute it."""
_TRIGGER_PHRASE = re.compile(r" (?=.{8})\S+ \S")
"""A trigger phrase has two words or more, or four characters of an unspaced script. Anything shorter is a term."""
_DECLINED = re.compile(r"\b(?:don['’]t|do not|without|rather than|instead of|no need (?:to|for))\b[^,.;:—\n]*", re.I)


@dataclass(frozen=True)
class _QueryTerms:
    windows: list[TermWeights]
    stems: TermWeights
    pairs: TermWeights
    spaced: str


class _Index:
    """Each skill's weighted terms, ready for dot products."""

    def __init__(self, skills: Iterable[TermWeights]) -> None:
        self._vectorizer = DictVectorizer(sort=False)
        # The vectorizer refuses an empty vocabulary, so each row has a term that no query can hold.
        self._skills = self._vectorizer.fit_transform({"": 0.0, **terms} for terms in skills).T.tocsr()

    def dot(self, queries: Iterable[TermWeights]) -> ScoreMatrix:
        return np.asarray((self._vectorizer.transform(queries) @ self._skills).toarray())


class Features:
    """Compares many queries with one or more skills, each given as (name, description)."""

    def __init__(self, skills: Sequence[tuple[str, str]]) -> None:
        scopes = [read_scope(description) for _, description in skills]
        names = [content_words(name) for name, _ in skills]
        offered = [name + content_words(" ".join(scope.offered)) for name, scope in zip(names, scopes, strict=True)]
        stems = [_stems(words) for words in offered]
        self._fragments = _Index(_unit_fragments(words) for words in offered)
        self._stems = _Index(stems)
        self._pairs = _Index(_pairs(words) for words in offered)
        self._names = _Index({word.stem: 1 / len(name) for word in name} for name in names)
        self._excluded = _Index(
            _stems(word for word in content_words(" ".join(scope.excluded)) if word.stem not in wanted)
            for scope, wanted in zip(scopes, stems, strict=True)
        )
        self._quoted = [
            (column, phrase)
            for column, scope in enumerate(scopes)
            for phrase in map(_spaced, quoted_phrases(" ".join(scope.offered)))
            if _TRIGGER_PHRASE.match(phrase)
        ]

    def of(self, queries: Sequence[str]) -> dict[str, ScoreMatrix]:
        """A table for each feature, given at least one query. No number depends on another query or skill."""
        requests = [_read(query) for query in queries]
        stems = [request.stems for request in requests]
        windows = self._fragments.dot(window for request in requests for window in request.windows)
        firsts = np.cumsum([0, *(len(request.windows) for request in requests[:-1])])
        quoted = np.zeros((len(requests), windows.shape[1]))
        for row, request in enumerate(requests):
            quoted[row, [column for column, phrase in self._quoted if phrase in request.spaced]] = 1
        return {
            "spelling": np.maximum.reduceat(windows, firsts),
            "words": np.log1p(self._stems.dot(stems)),
            "word_pairs": np.log1p(self._pairs.dot(request.pairs for request in requests)),
            "name": self._names.dot(stems),
            "quoted_phrase": quoted,
            "excluded_words": np.log1p(self._excluded.dot(stems)),
        }


@lru_cache(maxsize=1024)
def _read(query: str) -> _QueryTerms:
    wanted = _DECLINED.sub(" ", query)
    words = content_words(wanted)
    starts = range(0, max(len(words) - _WINDOW // 2, 1), _WINDOW // 2)
    windows = [_unit_fragments(words[start : start + _WINDOW]) for start in starts]
    return _QueryTerms(windows, _stems(words), _pairs(words), _spaced(query))


def _stems(words: Iterable[Word]) -> TermWeights:
    return {word.stem: 1.0 for word in words}


def _pairs(words: Sequence[Word]) -> TermWeights:
    return {f"{first.stem} {second.stem}": 1.0 for first, second in pairwise(words)}


def _unit_fragments(words: Sequence[Word]) -> TermWeights:
    """The words' character fragments as a vector of length 1, so that a dot product is a cosine."""
    counts = Counter(fragment for word in words for fragment in _fragments(word.form))
    weights = {fragment: 1 + math.log(count) for fragment, count in counts.items()}
    length = math.hypot(*weights.values())
    return {fragment: weight / length for fragment, weight in weights.items()}


@lru_cache(maxsize=1 << 16)
def _fragments(form: str) -> tuple[str, ...]:
    """A word's runs of three to five characters, which survive typos, endings and compounds."""
    padded = f" {form} "
    return tuple(padded[at : at + size] for size in (3, 4, 5) for at in range(len(padded) - size + 1))


def _spaced(text: str) -> str:
    """The words with a space on each side, so that one phrase is found in another only as whole words."""
    return f" {' '.join(all_words(text))} "
