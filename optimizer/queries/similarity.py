"""Find queries that say nearly the same. Import this module late: scikit-learn takes two seconds to load.

Similarity is the cosine of two texts' sets of word stems. No weight is learnt from the set, so the figure for a pair
stays the same as the set grows.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

PARAPHRASE = 0.7

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Indic vowel signs are not `\w`, and would cut each word into single letters. A version number is one word.
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff]|(?<=\d)\.(?=\d))+)")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|s)$")
_FILLER = ENGLISH_STOP_WORDS | {"d", "did", "does", "help", "hey", "hi", "just", "ll", "m", "need", "pls", "s", "t"}
_FILLER |= {"kindly", "like", "thank", "thanks", "ve", "want"}
_STEM_CHARS = 6

_ALL_PAIRS_UP_TO = 400
_BLOCKS_PER_TEXT = 5
_NEIGHBOURS_PER_BLOCK = 8
_BATCH_TERMS = 400_000

Terms = frozenset[str]


def terms(text: str) -> Terms:
    """The stems of a text's content words, and pairs of characters in scripts without spaces."""
    words: set[str] = set()
    found: set[str] = set()
    for run, word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        found.update(run[start : start + 2] for start in range(max(len(run) - 1, bool(run))))
        words.add(word)
    words.discard("")
    found.update(_ENDING.sub("", word)[:_STEM_CHARS] if word.isalpha() else word for word in words - _FILLER)
    return frozenset(found or words or {text})


def similarity(one: Terms, other: Terms) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other))


def paraphrases(texts: Sequence[Terms]) -> Iterator[tuple[int, int]]:
    """Pairs of indexes whose texts are at least `PARAPHRASE` alike, most alike first."""
    if len(texts) < 2:
        return
    matrix = CountVectorizer(analyzer=list, dtype=np.int8).fit_transform(texts).tocsr()
    matrix.sort_indices()
    first, second = np.triu_indices(len(texts), 1) if len(texts) <= _ALL_PAIRS_UP_TO else _blocked_pairs(matrix)
    sizes = np.diff(matrix.indptr).astype(np.int64)
    scores = np.empty(len(first))
    batches = np.cumsum(sizes[first] + sizes[second]) // _BATCH_TERMS
    for batch in np.split(np.arange(len(first)), np.flatnonzero(np.diff(batches)) + 1):
        left, right = first[batch], second[batch]
        scores[batch] = matrix[left].multiply(matrix[right]).getnnz(axis=1) / np.sqrt(sizes[left] * sizes[right])
    close = np.flatnonzero(scores >= PARAPHRASE)
    for index in close[np.argsort(-scores[close], kind="stable")]:
        yield int(first[index]), int(second[index])


def _blocked_pairs(matrix: Any) -> tuple[Any, Any]:
    """A bounded number of pairs for each text: its next few neighbours among the texts that share a rare term."""
    count = matrix.shape[0]
    rows, columns = matrix.nonzero()
    frequency = np.bincount(columns)
    rows, columns = rows[frequency[columns] > 1], columns[frequency[columns] > 1]
    by_rarity = np.lexsort((frequency[columns], rows))
    rows, columns = rows[by_rarity], columns[by_rarity]
    rarest = np.arange(len(rows)) - np.searchsorted(rows, rows) < _BLOCKS_PER_TEXT
    rows, columns = rows[rarest].astype(np.int64), columns[rarest]
    by_block = np.lexsort((rows, columns))
    rows, columns = rows[by_block], columns[by_block]
    pairs = [
        (rows[:-gap] * count + rows[gap:])[columns[:-gap] == columns[gap:]]
        for gap in range(1, _NEIGHBOURS_PER_BLOCK + 1)
    ]
    first, second = np.divmod(np.unique(np.concatenate(pairs)), count)
    return first, second
