"""The sentences of a description, and which of them say what the skill is not for."""

import re

_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|vs|cf|incl|approx|esp|no)\.$", re.IGNORECASE)
_BOUNDARY = re.compile(
    r"[.!?][\"'”’)\]*]*(?=\s)|[。！？]+[」』”）]*|\n\s*\n|\n(?=\s*(?:[-*•]\s|[A-Z][A-Za-z ]{0,30}:))"
)
_EXCLUSION = re.compile(
    r"^\W*(?:do not|don't|never|not|avoid|skip)\b|\b(?:do not|don't|never) (?:use|trigger|invoke)\b|\binstead\W*$",
    re.IGNORECASE,
)


def split_sentences(text: str) -> list[str]:
    """Whole sentences in order, each on one line and with its closing mark."""
    sentences, start = [], 0
    for boundary in _BOUNDARY.finditer(text):
        if not _ABBREVIATION.search(text, max(start, boundary.end() - 8), boundary.end()):
            sentences.append(text[start : boundary.end()])
            start = boundary.end()
    sentences.append(text[start:])
    return [" ".join(words) for sentence in sentences if (words := sentence.split())]


def is_exclusion(sentence: str) -> bool:
    """Whether the sentence turns requests away, or sends them to another skill."""
    return bool(_EXCLUSION.search(sentence))
