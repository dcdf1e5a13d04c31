"""What the screen compares: each skill's own wording, without its exclusions or the catalog's boilerplate."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from optimizer.base.words import Word, all_words, content_words
from optimizer.offline.sentences import quoted_phrases, read_scope
from optimizer.queries.model import Query
from optimizer.skills.model import Skill

_BOILERPLATE_WORDS = 4
_ALWAYS_BOILERPLATE = 8
"""A run of words in this many different descriptions is a template, however large the catalog."""
_LEAST_OWN_WORDS = 3
_MOST_PHRASES = 8
_WITHIN_PHRASE = re.compile(r"[ -]?")


@dataclass(frozen=True)
class Profile:
    skill: Skill
    name_key: str
    text: str
    """The part of the description that invites requests."""
    words: list[Word]
    """Those of `text`, boilerplate aside."""
    stems: frozenset[str]
    pairs: frozenset[tuple[str, str]]
    quoted: Mapping[str, str]
    """Trigger phrases as written, by their bare letters."""
    queries: tuple[str, ...]
    """Those that should trigger it."""


def read_profiles(skills: Sequence[Skill], queries: Mapping[Path, Sequence[Query]]) -> list[Profile]:
    texts = [" ".join(read_scope(skill.description).offered) for skill in skills]
    # Copies of one text count once: they are a collision, and do not make it boilerplate.
    words = {text: content_words(text) for text in texts}
    runs = Counter(run for each in words.values() for run in set(_runs(each)))
    common = min(max(3, math.ceil(0.6 * len(words))), _ALWAYS_BOILERPLATE)
    boilerplate = {run for run, count in runs.items() if count >= common}
    profiles = []
    for skill, text in zip(skills, texts, strict=True):
        own = _own_words(skill.name, words[text], boilerplate)
        stems = [word.stem for word in own]
        quoted = {" ".join(all_words(phrase)): phrase.strip(" ,.") for phrase in quoted_phrases(text)}
        positives = tuple(query.text for query in queries.get(skill.folder, ()) if query.should_trigger)
        profiles.append(
            Profile(
                skill,
                skill.name.casefold(),
                text,
                own,
                frozenset(stems),
                frozenset(pairwise(stems)),
                {key: phrase for key, phrase in quoted.items() if key and _within(phrase, stems)},
                positives,
            )
        )
    return profiles


def overlap(first: Profile, second: Profile) -> float:
    """The share of adjacent word pairs that the two have in common, from 0 to 1."""
    total = len(first.pairs) + len(second.pairs)
    return 2 * len(first.pairs & second.pairs) / total if total else float(first.text == second.text)


def shared_phrases(first: Profile, second: Profile, weigh: Callable[[str], float]) -> list[list[str]]:
    """The most telling wording in common: each phrase in the forms that it takes, such as singular and plural."""
    forms: dict[tuple[str, ...], dict[str, str]] = {}
    for profile, other in ((first, second), (second, first)):
        for run in _shared_runs(profile, other):
            written = profile.text[run[0].start : run[-1].end]
            forms.setdefault(tuple(word.stem for word in run), {}).setdefault(written.casefold(), written)
    phrases = [[phrase, second.quoted[key]] for key, phrase in first.quoted.items() if key in second.quoted]
    covered: set[str] = set()
    for stems in sorted(forms, key=lambda stems: -sum(map(weigh, stems))):
        if not covered.issuperset(stems):
            covered.update(stems)
            phrases.append(list(forms[stems].values()))
    return [list(dict.fromkeys(phrase)) for phrase in phrases[:_MOST_PHRASES]]


def _shared_runs(profile: Profile, other: Profile) -> list[list[Word]]:
    runs: list[list[Word]] = []
    for word in profile.words:
        if word.stem in other.stems:
            last = runs[-1][-1] if runs else None
            if last and (last.stem, word.stem) in other.pairs and _adjoin(last, word, profile.text):
                runs[-1].append(word)
            else:
                runs.append([word])
    return runs


def _adjoin(first: Word, second: Word, text: str) -> bool:
    return bool(_WITHIN_PHRASE.fullmatch(text[first.end : second.start]))


def _runs(words: Sequence[Word]) -> Iterator[tuple[str, ...]]:
    stems = [word.stem for word in words]
    return zip(*(stems[offset:] for offset in range(_BOILERPLATE_WORDS)), strict=False)


def _own_words(name: str, words: list[Word], boilerplate: set[tuple[str, ...]]) -> list[Word]:
    starts = [start for start, run in enumerate(_runs(words)) if run in boilerplate]
    dropped = {start + offset for start in starts for offset in range(_BOILERPLATE_WORDS)}
    own = [word for position, word in enumerate(words) if position not in dropped]
    # A template is filled in with the skill's subject. With only a stray word left over, it is one of many near copies.
    named = {word.stem for word in content_words(name)}
    return own if len(own) >= _LEAST_OWN_WORDS or any(word.stem in named for word in own) else words


def _within(phrase: str, stems: Sequence[str]) -> bool:
    return all(word.stem in stems for word in content_words(phrase))
