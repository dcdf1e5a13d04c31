"""Why a candidate is not worth a trial."""

import re
from collections.abc import Iterable

_FEWEST_WORDS = 4
"""A shorter query, such as "release notes", is a phrase that any description may hold."""
_COPIED_WORDS = 10
# Scripts without spaces are counted two characters to a word.
_WORD = re.compile(r"[\u2e80-\u9fff\u0e00-\u0e7f]|[^\W_\u2e80-\u9fff\u0e00-\u0e7f]+")
_UNSPACED = re.compile(r"[\u2e80-\u9fff\u0e00-\u0e7f]")


def plain(text: str) -> str:
    """A text without its case, punctuation and spacing."""
    return " ".join(_WORD.findall(text.casefold())) or text


def copies_a_query(text: str, original: str, queries: Iterable[str]) -> bool:
    """Whether a text holds a whole query, or a long run of one, that the author's own description does not."""
    new, old = f" {plain(text)} ", f" {plain(original)} "
    for query in queries:
        words = plain(query).split()
        scale = 2 if _UNSPACED.search(query) else 1
        if len(words) < _FEWEST_WORDS * scale:
            continue
        length = min(len(words), _COPIED_WORDS * scale)
        runs = (f" {' '.join(words[start : start + length])} " for start in range(len(words) - length + 1))
        if any(run in new and run not in old for run in runs):
            return True
    return False
