"""Find queries that say nearly the same. Import this module late: scikit-learn takes two seconds to load.

Similarity is the cosine of two texts' sets of word stems. No weight is learnt from the set, so the figure for a pair
stays the same as the set grows.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from optimizer.base.words import paired_words, stem

PARAPHRASE = 0.7

# These are not the stop words of `content_words`. "Explain what a skill is" and "Explain what a workflow is" are
# different requests, and so are "step 1" and "step 2". A change here regroups users' trigger sets.
_FILLER = ENGLISH_STOP_WORDS | {"d", "did", "does", "help", "hey", "hi", "just", "ll", "m", "need", "pls", "s", "t"}
_FILLER |= {"kindly", "like", "thank", "thanks", "ve", "want"}
_POINT_IN_A_NUMBER = re.compile(r"(?<=\d)\.(?=\d)")

_ALL_PAIRS_UP_TO = 400
_BLOCKS_PER_TEXT = 5
_NEIGHBOURS_PER_BLOCK = 8
_BATCH_TERMS = 400_000

Terms = frozenset[str]


def terms(*texts: str) -> Terms:
    """The stems of these texts' words, without filler. A version number is one word. The set is never empty."""
    text = "\n".join(texts)
    words = paired_words(_POINT_IN_A_NUMBER.sub("", text))
    return frozenset([stem(word) for word in words if word not in _FILLER] or words or [text])


def similarity(one: Terms, other: Terms) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other))


def paraphrases_any(own: Terms, others: Iterable[Terms]) -> bool:
    return any(similarity(own, other) >= PARAPHRASE for other in others)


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
    """The pairs worth comparing in a large set: each text with the next few that share one of its rarest terms."""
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
