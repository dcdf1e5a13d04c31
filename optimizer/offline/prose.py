"""Cut a body's text into sentences and their parts, and tell which of those can stand outside the body."""

import re

from optimizer.offline.outline import NOT_PROSE
from optimizer.offline.sentences import split_sentences, without_quotations

_MARKUP = re.compile(
    rf"[{NOT_PROSE}<>{{}}\[\]|*`$\\=_#~^@]|://|(?<!\w)/\w|\(\w\)|\w/[\w.-]+/|\.\.\.|…|--|\s\+\s|[^\x20-\u024f—–‘’“”]"
)
_RUN_ON = re.compile(r"[a-z)]\.(?:the|an?|and|or|what|how) |\.md\b")
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:below|above|(?:the|as) follow\w+|these|those|here|see|(?:step|phase|stage|section|chapter) \d"
    r"|(?:this|last|previous|next) (?:file|document|guide|page|section|table|row))\b",
    re.IGNORECASE,
)
_ASIDE = re.compile(r" ?\([^()]*\)")
_SHORT_ASIDE = 30
_BREAK = re.compile(r"\s*(?:[—→⇒]|->|=>)\s*|\s(?:–|--?)\s|[:;]\s")


def whole_sentences(text: str) -> list[str]:
    """As `split_sentences`, but the initial in "Ada K. Lee" does not end one."""
    found: list[str] = []
    for each in split_sentences(text):
        found.append(f"{found.pop()} {each}" if found and re.search(r"[A-Z]\w+ [A-Z]\.$", found[-1]) else each)
    return found


def trimmed(text: str) -> str:
    """A text without its closing mark, and without the asides that are long, hold markup or point to another skill."""

    def is_kept(aside: str) -> bool:
        return len(aside) <= _SHORT_ASIDE and is_prose(aside) and not re.search(r"\b(?:use|skill)\b", aside)

    text = _ASIDE.sub(lambda aside: aside[0] if is_kept(aside[0]) else "", text).rstrip(".,;:! ")
    return re.sub(r"[,;] (?:and|or)$|[.,](?=[\"”]$)", "", text, flags=re.IGNORECASE)


def parts(text: str) -> list[str]:
    """A sentence divided at its dashes, arrows, colons and semicolons, each part `trimmed`."""
    text = trimmed(text)
    masked = _ASIDE.sub(lambda aside: "_" * len(aside[0]), without_quotations(text))
    edges = [0, *(edge for found in _BREAK.finditer(masked) for edge in found.span()), len(text)]
    return [trimmed(text[start:end]) for start, end in zip(edges[::2], edges[1::2], strict=True)]


def is_prose(text: str) -> bool:
    """Whether a text is free of markup, code and pointers to the rest of the body, and closes what it opens."""
    closed = text.count("(") == text.count(")") and text.count('"') % 2 == 0 and text.count("“") == text.count("”")
    pointing = _POINTS_ELSEWHERE.search(without_quotations(text))
    return closed and not (pointing or _MARKUP.search(text) or _RUN_ON.search(text))


def without_asides(text: str) -> str:
    return _ASIDE.sub("", text)
