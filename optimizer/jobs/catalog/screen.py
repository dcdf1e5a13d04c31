"""The screen: which pairs of skills are likely to compete, judged from their wording alone.

A high score is a reason to test a pair with a client, and no proof. NumPy and SciPy are imported where they are used,
since they are slow to load and most runs of `check` never screen.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from optimizer.base.text import all_of
from optimizer.base.words import Word, all_words, content_words, stems
from optimizer.jobs.catalog.results import Collision, CollisionKind
from optimizer.offline.estimate import judged_text
from optimizer.offline.sentences import quoted_phrases, read_scope
from optimizer.queries.model import Query
from optimizer.skills.model import Skill

THRESHOLD = 0.25
PER_SKILL = 5

_BOILERPLATE_WORDS = 4
_ALWAYS_BOILERPLATE = 8
"""A run of words in this many different descriptions is a template, however large the catalog."""
_LEAST_OWN_WORDS = 3

_BLOCK_CELLS = 4_000_000
_NAME_WEIGHT = 2
_PHRASE_EVIDENCE = 0.35
"""The score of one shared trigger phrase, by itself."""
_QUERY_EVIDENCE = 0.8
"""The score of losing every query to the other skill, by itself."""
_LEAST_FIT = 0.15
_RIVALS_PER_QUERY = 3

_NEAR_COPY = 0.6
_TELLING_LOSS = 0.2
"""Where a skill loses this share of its queries to the other, that explains the pair better than shared wording."""
_MOST_PHRASES = 8
_WITHIN_PHRASE = re.compile(r"[ -]?")


@dataclass(frozen=True)
class _Profile:
    """What the screen compares of one skill: its own wording, without exclusions or the catalog's boilerplate."""

    skill: Skill
    name_key: str
    text: str
    """The part of the description that invites requests."""
    words: list[Word]
    """The content words of `text`, without boilerplate."""
    stems: frozenset[str]
    pairs: frozenset[tuple[str, str]]
    quoted: Mapping[str, str]
    """Each quoted trigger phrase as it is written, keyed by its words alone."""
    queries: tuple[str, ...]
    """The queries that should trigger the skill."""


@dataclass(frozen=True)
class _RankedPair:
    """Two skills, by their positions among the profiles, and how likely they are to compete."""

    first: int
    second: int
    score: float
    taken: tuple[Sequence[str], Sequence[str]]
    """The first's queries that fit the second at least as well, and the reverse."""
    weigh: Callable[[str], float]
    """How rare a stem is in this catalog."""


def screen(
    skills: Sequence[Skill],
    queries: Mapping[Path, Sequence[Query]],
    *,
    threshold: float = THRESHOLD,
    per_skill: int = PER_SKILL,
) -> list[Collision]:
    """The pairs that score `threshold` or more, highest first. Each skill contributes at most `per_skill` of them.

    `queries` is keyed by skill folder, and may leave skills out. Only should-trigger queries are read.
    """
    if len(skills) < 2:
        return []
    profiles = _read_profiles(sorted(skills, key=lambda skill: (skill.name, skill.folder)), queries)
    collisions = []
    for pair in _rank_pairs(profiles, threshold, per_skill):
        first, second = profiles[pair.first], profiles[pair.second]
        phrases = _shared_phrases(first, second, pair.weigh)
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


def _read_profiles(skills: Sequence[Skill], queries: Mapping[Path, Sequence[Query]]) -> list[_Profile]:
    texts = [" ".join(read_scope(skill.description).offered) for skill in skills]
    # Copies of one text count once: they are a collision, and do not make it boilerplate.
    words = {text: content_words(text) for text in texts}
    runs = Counter(run for each in words.values() for run in set(_runs(each)))
    common = min(max(3, math.ceil(0.6 * len(words))), _ALWAYS_BOILERPLATE)
    boilerplate = {run for run, count in runs.items() if count >= common}
    profiles = []
    for skill, text in zip(skills, texts, strict=True):
        own = _own_words(skill.name, words[text], boilerplate)
        own_stems = [word.stem for word in own]
        quoted = {" ".join(all_words(phrase)): phrase.strip(" ,.") for phrase in quoted_phrases(text)}
        labelled = queries.get(skill.folder, ())
        positives = tuple(judged_text(query.text, query.history) for query in labelled if query.should_trigger)
        profiles.append(
            _Profile(
                skill,
                skill.name.casefold(),
                text,
                own,
                frozenset(own_stems),
                frozenset(pairwise(own_stems)),
                {key: phrase for key, phrase in quoted.items() if key and set(stems(phrase)) <= set(own_stems)},
                positives,
            )
        )
    return profiles


def _runs(words: Sequence[Word]) -> Iterator[tuple[str, ...]]:
    """Each run of adjacent stems that is long enough to count as boilerplate."""
    in_order = [word.stem for word in words]
    return zip(*(in_order[offset:] for offset in range(_BOILERPLATE_WORDS)), strict=False)


def _own_words(name: str, words: list[Word], boilerplate: set[tuple[str, ...]]) -> list[Word]:
    """A description's words without the boilerplate, or all of them if too little would be left."""
    starts = [start for start, run in enumerate(_runs(words)) if run in boilerplate]
    dropped = {start + offset for start in starts for offset in range(_BOILERPLATE_WORDS)}
    own = [word for position, word in enumerate(words) if position not in dropped]
    # A filled-in template leaves the skill's subject. If only a stray word is left, the text is one of many near
    # copies, and must be compared whole.
    named = set(stems(name))
    return own if len(own) >= _LEAST_OWN_WORDS or any(word.stem in named for word in own) else words


def _rank_pairs(profiles: Sequence[_Profile], threshold: float, per_skill: int) -> list[_RankedPair]:
    """Score all pairs, a block of rows at a time to bound the memory, and return the highest first.

    Shared wording, shared trigger phrases and lost queries count as independent evidence. Only two skills with the same
    name score 1.
    """
    import numpy as np

    described = [[word.stem for word in profile.words] for profile in profiles]
    named = [_NAME_WEIGHT * stems(profile.skill.name) + own for profile, own in zip(profiles, described, strict=True)]
    quoted = [list(profile.quoted) for profile in profiles]
    vocabulary = _Vocabulary(named)
    wording, nameless = vocabulary.vectors(named), vocabulary.vectors(described)
    phrases = _Vocabulary(quoted).counts(quoted)
    taken = _taken_queries(profiles, vocabulary, wording)
    losses = _losses(profiles, taken)
    _, names = np.unique([profile.name_key for profile in profiles], return_inverse=True)
    wording_columns, nameless_columns, phrase_columns = wording.T.tocsr(), nameless.T.tocsr(), phrases.T.tocsr()
    scores: dict[tuple[int, int], float] = {}
    for rows in _blocks(len(profiles), len(profiles)):
        # A copy under a new name must still be found, so the cosine without names counts too. Squaring it keeps
        # it from mattering unless it is high.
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
    return [
        _RankedPair(*pair, score, (taken.get(pair, ()), taken.get(pair[::-1], ())), vocabulary.rarity.__getitem__)
        for pair, score in sorted(scores.items(), key=lambda item: (-item[1], item[0]))
    ]


class _Vocabulary:
    """The terms of some documents, and how rare each is among them.

    Its weights are those of scikit-learn's sublinear TF-IDF. Importing that would take a third of `status`'s time.
    """

    def __init__(self, documents: Sequence[list[str]]) -> None:
        found_in = Counter(term for document in documents for term in set(document))
        self.rarity = {term: 1 + math.log((len(documents) + 2) / (found_in[term] + 1)) for term in sorted(found_in)}
        self._columns = {term: column for column, term in enumerate(self.rarity)}

    def counts(self, documents: Sequence[list[str]]) -> Any:
        """A sparse matrix with a row for each document, and a column for each term."""
        import numpy as np
        from scipy.sparse import csr_array

        rows = [[self._columns[term] for term in document if term in self._columns] for document in documents]
        columns = np.fromiter(chain.from_iterable(rows), int)
        cells = np.ones(len(columns), np.float32), columns, np.cumsum([0, *map(len, rows)])
        counts = csr_array(cells, shape=(len(rows), len(self._columns)))
        counts.sum_duplicates()
        return counts

    def vectors(self, documents: Sequence[list[str]]) -> Any:
        """The counts, weighted by rarity and scaled so that the product of two rows is their cosine."""
        import numpy as np

        weights = self.counts(documents)
        weights.data = (1 + np.log(weights.data)) * np.fromiter(self.rarity.values(), np.float32)[weights.indices]
        weights.data /= np.repeat(np.sqrt((weights * weights).sum(axis=1)), np.diff(weights.indptr))
        return weights


def _taken_queries(
    profiles: Sequence[_Profile], vocabulary: _Vocabulary, wording: Any
) -> dict[tuple[int, int], list[str]]:
    """For each (owner, rival) pair of positions, the owner's queries that fit the rival at least as well."""
    owned = [(owner, query) for owner, profile in enumerate(profiles) for query in profile.queries]
    columns = wording.T.tocsr()
    taken = defaultdict(list)
    for rows in _blocks(len(owned), len(profiles)):
        owners, queries = zip(*owned[rows], strict=True)
        fits = (vocabulary.vectors(list(map(stems, queries))) @ columns).toarray()
        own = range(len(owners)), owners
        fits[fits < fits[own][:, None]] = 0
        fits[own] = 0
        for row, rival in _highest(fits, _LEAST_FIT, _RIVALS_PER_QUERY):
            taken[owners[row], rival].append(queries[row])
    return taken


def _losses(profiles: Sequence[_Profile], taken: dict[tuple[int, int], list[str]]) -> Any:
    """A symmetric matrix of the evidence from queries. Each pair gets that of the skill that loses more."""
    import numpy as np
    from scipy.sparse import csr_array

    owners, rivals = np.array(list(taken), dtype=int).reshape(-1, 2).T
    # Adding one makes the loss of a skill's only query count for less than the loss of ten out of ten.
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
        for column in columns[(-cells[columns]).argsort(kind="stable")[:count]].tolist():
            yield row, column


def _explain(
    first: _Profile, second: _Profile, taken: tuple[Sequence[str], Sequence[str]], phrases: Sequence[str]
) -> tuple[CollisionKind, str]:
    """The kind of collision and a sentence about it, from the clearest evidence that the pair has."""
    if first.name_key == second.name_key:
        return "same_name", f"Both are named {first.skill.name}, so a client may list only one."
    if _overlap(first, second) >= _NEAR_COPY:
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
    return all_of([f'"{phrase}"' for phrase in phrases[:3]])


def _overlap(first: _Profile, second: _Profile) -> float:
    """The share of adjacent word pairs that the two have in common, from 0 to 1."""
    total = len(first.pairs) + len(second.pairs)
    return 2 * len(first.pairs & second.pairs) / total if total else float(first.text == second.text)


def _shared_phrases(first: _Profile, second: _Profile, weigh: Callable[[str], float]) -> list[list[str]]:
    """The rarest phrases that the two share. Each is a list of its written forms, such as singular and plural."""
    forms: dict[tuple[str, ...], dict[str, str]] = {}
    for profile, other in ((first, second), (second, first)):
        for run in _shared_runs(profile, other):
            written = profile.text[run[0].start : run[-1].end]
            forms.setdefault(tuple(word.stem for word in run), {}).setdefault(written.casefold(), written)
    phrases = [[phrase, second.quoted[key]] for key, phrase in first.quoted.items() if key in second.quoted]
    covered: set[str] = set()
    for shared in sorted(forms, key=lambda shared: -sum(map(weigh, shared))):
        if not covered.issuperset(shared):
            covered.update(shared)
            phrases.append(list(forms[shared].values()))
    return [list(dict.fromkeys(phrase)) for phrase in phrases[:_MOST_PHRASES]]


def _shared_runs(profile: _Profile, other: _Profile) -> list[list[Word]]:
    """The words of `profile` that `other` has too, joined into phrases where they are adjacent in both."""
    runs: list[list[Word]] = []
    for word in profile.words:
        if word.stem in other.stems:
            last = runs[-1][-1] if runs else None
            gap = profile.text[last.end : word.start] if last else ""
            if last and (last.stem, word.stem) in other.pairs and _WITHIN_PHRASE.fullmatch(gap):
                runs[-1].append(word)
            else:
                runs.append([word])
    return runs
