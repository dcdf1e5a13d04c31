"""The parts of a description that can be cut with the rest still grammatical."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise

from optimizer.offline.sentences import is_exclusion, split_sentences
from optimizer.writer.statements import leans_on_the_last

Span = tuple[int, int]

_MAX_ITEM_WORDS = 7
_MIN_HEAD_WORDS = 4
_MIN_OPENING_CHARS = 40

_ENCLOSED = re.compile(
    r"\((?:[^()]|\([^()]*\))*\)|\"[^\"]*\"|“[^”]*”|`[^`]*`|(?<!\w)['‘](?:[^'’]|(?<=\w)['’](?=\w))*['’](?!\w)|（[^）]*）"
)
_ASIDE = re.compile(r" \(_*\)|（_*）")
_TAIL = re.compile(
    r";\s| [—–] | -- |—|,? (?:including|such as|even (?:if|when)|especially|e\.g\.|for example|as well as)[ ,]"
    r"|, (?:or when|or if|and when|then|with|using|covering|plus|so that) |；"
)
_DASH = re.compile(r" [—–] | -- |—")
# Not a comma beside a one-word item: the verbs of "create, edit or merge PDFs" share what follows them.
_PAUSE = re.compile(r", (?![\w-]+(?:,| or | and ))|; | [—–] |[，；]")
_LONE_WORD = re.compile(r"(?:,|\bto) [\w-]+$")
_SEPARATOR = re.compile(r",(?= )|(?<=,[\"”'])(?= )|、")
_CONJUNCTION = re.compile(r"\b(?:and|or)\b|\betc\b|[、或和]")
# An item with one of these words opens a clause or a list of its own, which the next items may hang from.
_STRUCTURE = re.compile(
    r"^(?:and|or|but|not|then)\b|:|[;—–]|\b(?:when(?:ever)?|if|that|which|where|including|such as|like|e\.g|use|is|are"
    r"|says?|asks?|mentions?|wants?|needs?|between|either)\b",
    re.IGNORECASE,
)
_FRONTED = re.compile(r"(?:when(?:ever)?|if|for|given|after|before|once|while|to|in|on|from|with)\b", re.IGNORECASE)
_PARTICIPLE = re.compile(r"(?:and |or )?[a-z]+ing ")
_WEAK_END = re.compile(r"\b(?:a|an|the|of|to|for|and|or|when|says?|asks?|things|phrases|\w+ly)$", re.IGNORECASE)


@dataclass(frozen=True)
class Clauses:
    """A description on one line, and the spans that can go. Spans may nest."""

    text: str
    spans: tuple[Span, ...]

    @classmethod
    def of(cls, description: str) -> "Clauses":
        sentences = split_sentences(description)
        text, spans = "", []
        for place, sentence in enumerate(sentences):
            start = len(text)
            text += " " * bool(place) + sentence
            offset = len(text) - len(sentence)
            if place:
                spans.append((start, len(text) + _leaning_chars(sentences[place + 1 :])))
            spans += [(offset + begin, offset + end) for begin, end in _inner_spans(sentence)]
        return cls(text, tuple(dict.fromkeys(spans)))

    def without(self, cuts: Collection[Span]) -> str:
        kept, position = "", 0
        for start, end in sorted(cuts):
            kept += self.text[position:start]
            position = max(position, end)
            # A list that is down to two items needs no comma.
            if self.text.startswith((", and ", ", or "), position) and "," not in kept.rpartition(". ")[2]:
                position += 1
        return kept + self.text[position:]


def openings(description: str) -> list[str]:
    """The description, ended early at each sentence and each pause. Authors put what matters most first."""
    found, before = [], ""
    for sentence in split_sentences(description):
        # Ended at its comma, "For spreadsheets, use the other skill" would invite what it rules out.
        if not is_exclusion(sentence) and not _FRONTED.match(sentence):
            for pause in _PAUSE.finditer(_ENCLOSED.sub(_mask, sentence)):
                head, wide = sentence[: pause.start()], pause[0] in "，；"
                unfinished = len(head.split()) < _MIN_HEAD_WORDS or _WEAK_END.search(head) or _LONE_WORD.search(head)
                if wide or not unfinished:
                    found.append(before + head + ("。" if wide else "."))
        found.append(before + sentence)
        before += f"{sentence} "
    return [text for text in found[:-1] if len(text) >= _MIN_OPENING_CHARS]


def _leaning_chars(following: list[str]) -> int:
    """A sentence takes with it those that make no sense alone."""
    count = next((place for place, one in enumerate(following) if not leans_on_the_last(one)), len(following))
    return sum(len(one) + 1 for one in following[:count])


def _inner_spans(sentence: str) -> Iterator[Span]:
    masked = _ENCLOSED.sub(_mask, sentence)
    yield from (aside.span() for aside in _ASIDE.finditer(masked))
    # The tail of an exclusion often holds its point: "For spreadsheets — use the other skill".
    if not is_exclusion(sentence) and not _FRONTED.match(sentence):
        yield from _tails(masked)
    yield from _list_items(masked)


def _mask(enclosed: re.Match[str]) -> str:
    """Hide the punctuation inside quotes and brackets, but for the comma of a list written as "this," "that,"."""
    text = enclosed[0]
    closing = text[-2:] if text[-2] == "," else text[-1]
    return text[0] + "_" * (len(text) - 1 - len(closing)) + closing


def _tails(masked: str) -> Iterator[Span]:
    end = len(masked.rstrip(".!?。"))
    dashes = list(_DASH.finditer(masked))
    if len(dashes) == 2:
        # A pair of dashes holds an aside, and the sentence goes on after it.
        masked = masked[: dashes[0].start()] + "_" * (dashes[1].end() - dashes[0].start()) + masked[dashes[1].end() :]
    for tail in _TAIL.finditer(masked):
        head = masked[: tail.start()]
        if len(head.split()) >= _MIN_HEAD_WORDS and not _WEAK_END.search(head):
            yield tail.start(), end


def _list_items(masked: str) -> Iterator[Span]:
    """The middle items of a list. The first holds the words that lead in, and the last the conjunction."""
    marks = [separator.start() for separator in _SEPARATOR.finditer(masked)]
    for place, (start, end) in enumerate(pairwise(marks)):
        item = masked[start:end].strip(", 、")
        main_clause = place == 0 and _FRONTED.match(masked)
        in_list = _CONJUNCTION.search(masked, end) or len(marks) > 2
        same_style = (masked[start] == " ") == (masked[end] == " ")
        # In "…, covering tables, charts and maps" the participle leads a list, and is no item of one.
        leads = _PARTICIPLE.match(item) and not _PARTICIPLE.match(masked[end:].lstrip(", "))
        plain = len(item.split()) <= _MAX_ITEM_WORDS and not (main_clause or leads or _STRUCTURE.search(item))
        if in_list and same_style and plain:
            yield start, end
