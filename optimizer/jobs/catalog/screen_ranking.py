"""Scores all pairs of a catalog a block at a time, and keeps the worst. Imports scikit-learn: import it late."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from optimizer.base.words import content_words
from optimizer.jobs.catalog.screen_profiles import Profile

_BLOCK_CELLS = 4_000_000
_NAME_WEIGHT = 2
_PHRASE_EVIDENCE = 0.35
"""The score of one shared trigger phrase, by itself."""
_QUERY_EVIDENCE = 0.8
"""The score of losing every query to the other skill, by itself."""
_LEAST_FIT = 0.15
_RIVALS_PER_QUERY = 3


@dataclass(frozen=True)
class Pair:
    first: int
    second: int
    score: float
    taken: tuple[Sequence[str], Sequence[str]]
    """The first's queries that fit the second at least as well, and the reverse."""
    weigh: Callable[[str], float]
    """How rare a stem is in this catalog."""


def rank_pairs(profiles: Sequence[Profile], threshold: float, per_skill: int) -> list[Pair]:
    """Worst first. Wording, trigger phrases and queries count as independent evidence; one name is a sure clash."""
    stems = [[word.stem for word in profile.words] for profile in profiles]
    vectorizer, wording = _vectors(
        [_NAME_WEIGHT * _stems(profile.skill.name) + own for profile, own in zip(profiles, stems, strict=True)]
    )
    nameless = vectorizer.transform(stems)
    _, phrases = _vectors([list(profile.quoted) for profile in profiles], use_idf=False, norm=None)
    taken = _taken_queries(profiles, vectorizer, wording)
    losses = _losses(profiles, taken)
    _, names = np.unique([profile.name_key for profile in profiles], return_inverse=True)
    wording_columns, nameless_columns, phrase_columns = wording.T.tocsr(), nameless.T.tocsr(), phrases.T.tocsr()
    scores: dict[tuple[int, int], float] = {}
    for rows in _blocks(len(profiles), len(profiles)):
        # A new name must not hide a copy. Squared, the cosine without names counts only where it is high.
        copies = (nameless[rows] @ nameless_columns).toarray() ** 2
        block = np.maximum((wording[rows] @ wording_columns).toarray(), copies)
        claims = phrases[rows] @ phrase_columns
        claims.data = 1 - (1 - _PHRASE_EVIDENCE) ** claims.data
        for evidence in (claims.tocoo(), losses[rows].tocoo()):
            block[evidence.row, evidence.col] += (1 - block[evidence.row, evidence.col]) * evidence.data
        block.clip(max=0.99, out=block)
        block[names[rows, None] == names] = 1
        np.fill_diagonal(block[:, rows], 0)
        for row, column in _highest(block, threshold, per_skill):
            first, second = sorted((rows.start + row, column))
            scores[first, second] = round(float(block[row, column]), 3)
    rarity = dict(zip(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_.tolist(), strict=True))
    return [
        Pair(*pair, score, (taken.get(pair, ()), taken.get(pair[::-1], ())), rarity.__getitem__)
        for pair, score in sorted(scores.items(), key=lambda item: (-item[1], item[0]))
    ]


def _stems(text: str) -> list[str]:
    return [word.stem for word in content_words(text)]


def _vectors(documents: Sequence[list[str]], **options: Any) -> tuple[Any, Any]:
    vectorizer = TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32, **options)
    # The vectorizer refuses an empty vocabulary, so it is fitted with one document that matches nothing.
    return vectorizer, vectorizer.fit_transform([*documents, [""]])[:-1]


def _taken_queries(profiles: Sequence[Profile], vectorizer: Any, wording: Any) -> dict[tuple[int, int], list[str]]:
    """By (owner, rival): the owner's queries that fit the rival at least as well."""
    owned = [(owner, query) for owner, profile in enumerate(profiles) for query in profile.queries]
    columns = wording.T.tocsr()
    taken = defaultdict(list)
    for rows in _blocks(len(owned), len(profiles)):
        owners, queries = zip(*owned[rows], strict=True)
        fits = (vectorizer.transform(map(_stems, queries)) @ columns).toarray()
        own = np.arange(len(owners)), np.array(owners)
        fits[fits < fits[own][:, None]] = 0
        fits[own] = 0
        for row, rival in _highest(fits, _LEAST_FIT, _RIVALS_PER_QUERY):
            taken[owners[row], rival].append(queries[row])
    return taken


def _losses(profiles: Sequence[Profile], taken: dict[tuple[int, int], list[str]]) -> Any:
    """The evidence from queries for each pair, in whichever direction is worse."""
    owners, rivals = np.array(list(taken), dtype=int).reshape(-1, 2).T
    # One is added so that a skill's only query is not as telling as ten of ten.
    shares = [len(lost) / (len(profiles[owner].queries) + 1) for (owner, _), lost in taken.items()]
    losses = csr_array((_QUERY_EVIDENCE * np.array(shares), (owners, rivals)), shape=(len(profiles), len(profiles)))
    return losses.maximum(losses.T).tocsr()


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(_BLOCK_CELLS // columns, 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def _highest(block: Any, least: float, count: int) -> Iterator[tuple[int, int]]:
    """The row and column of each row's few highest cells, of those above zero and no lower than `least`."""
    for row, cells in enumerate(block):
        [columns] = (cells >= max(least, 1e-6)).nonzero()
        for column in columns[np.argsort(-cells[columns], kind="stable")[:count]].tolist():
            yield row, column
