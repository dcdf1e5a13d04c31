"""Shorten a description with no model: find the clauses that can be cut, and choose among them on the estimate."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from optimizer.base.words import stems
from optimizer.offline.estimate import Estimator, judged_text
from optimizer.offline.sentences import is_exclusion, leans_on_the_last, read_scope, split_sentences
from optimizer.offline.subsets import estimated_fits, search_subsets
from optimizer.queries.model import Query
from optimizer.skills.model import Skill

CharRange = tuple[int, int]

_SAYS_WHEN = re.compile(r"\bwhen(?:ever)?\b|^(?:use|trigger)", re.IGNORECASE)
_MAX_CUTS = 40
_LONGEST_SHARE = 0.85
"""A version over this share of the original's length is not worth a trial, unless a limit calls for it."""

_MAX_NARROWING_CUTS = 30
_PRICE_OF_CUTTING_ALL = 0.08
"""What narrowing must gain on train, times the share cut: a clause may serve requests that no query stands for."""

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


def best_cuts(skill: Skill, train: Sequence[Query], seed: int) -> dict[str, float]:
    """The front of estimated loss against length: each cut text that loses less than all shorter ones found.

    Each is given with its loss, and the shortest comes first. It is empty where nothing can be cut.
    """
    cuttable = Cuttable.of(skill.description)
    cuts = sorted(cuttable.spans, key=lambda span: span[0] - span[1])[:_MAX_CUTS]
    tried = _search_cuts(cuttable, cuts, lambda texts: estimated_losses(skill, train, texts), seed)
    front, least = {}, math.inf
    for text in sorted(tried, key=lambda text: (len(text), tried[text])):
        if tried[text] < least and text != cuttable.text:
            front[text] = least = tried[text]
    return front


def finalists(skill: Skill, front: Collection[str], max_chars: int, count: int) -> dict[str, int]:
    """Up to `count` of the `best_cuts`, spread by length, each with the number of characters that it was chosen to fit.

    Each has the least estimated loss that was found for its length. Where no cut is deep enough for `max_chars`, the
    shortest text is returned all the same, for a model to condense.
    """
    uncut = Cuttable.of(skill.description).text
    shortest = min(front, key=len, default=uncut)
    longest = max_chars if max_chars < len(uncut) else max(int(len(uncut) * _LONGEST_SHARE), len(shortest))
    if len(shortest) > longest:
        return {shortest: longest}
    # The shortest possible text is rarely of use, so the lengths stop half a step above it.
    rooms = [int(longest - (longest - len(shortest)) * step // max(count - 0.5, 1)) for step in range(count)]
    return {max((text for text in front if len(text) <= room), key=len): room for room in rooms} if front else {}


def narrowed(skill: Skill, queries: Sequence[tuple[str, bool]], seed: int) -> str | None:
    """The description without the clauses that attract the wrong (query, should_trigger) pairs, or None if none does.

    No cut may remove one of the author's exclusions, or the last mention of when to use the skill.
    """

    def protected(text: str) -> tuple[list[str], bool]:
        return read_scope(text).excluded, " when" in text.lower()

    cuttable = Cuttable.of(skill.description)
    cuts = [span for span in cuttable.spans if protected(cuttable.without([span])) == protected(cuttable.text)]

    def costs(texts: Sequence[str]) -> list[float]:
        fits = estimated_fits(skill.name, texts, queries)
        shares = [1 - len(text) / len(cuttable.text) for text in texts]
        return [_PRICE_OF_CUTTING_ALL * share - fit for share, fit in zip(shares, fits, strict=True)]

    tried = _search_cuts(cuttable, cuts[:_MAX_NARROWING_CUTS], costs, seed)
    best = min(tried, key=lambda text: (tried[text], -len(text)))
    return None if best == cuttable.text else best


def estimated_losses(skill: Skill, train: Sequence[Query], texts: Sequence[str]) -> list[float]:
    """How much of the description's reach each text loses, from 0 to 1, by the offline estimate.

    Each phrase of the description is scored as a query, since it stands for the requests that it was written to catch.
    Its loss is the share by which its score falls. For exclusions, the loss is the share of their words that is gone.
    Any fall in the fit to the train queries is added.
    """
    if not texts:
        return []
    scope = read_scope(skill.description)
    excluded = set(stems(" ".join(scope.excluded)))
    weights = _phrase_weights(scope.offered) or {skill.name: 1}
    both = [skill.description, *texts]
    before, *after = Estimator([(skill.name, text) for text in both]).scores(list(weights)).T.tolist()
    labelled = [(judged_text(query.text, query.history), query.should_trigger) for query in train]
    fit_before, *fits = estimated_fits(skill.name, both, labelled)
    exclusion_share = sum(map(len, scope.excluded)) / max(len(skill.description), 1)
    losses = []
    for text, scores, fit in zip(texts, after, fits, strict=True):
        falls = [max(1 - new / old, 0) if old else 0 for old, new in zip(before, scores, strict=True)]
        gone = len(excluded.difference(stems(text))) / max(len(excluded), 1)
        lost = (1 - exclusion_share) * fmean(falls, list(weights.values())) + exclusion_share * gone
        losses.append(min(lost + max(fit_before - fit, 0), 1))
    return losses


def _search_cuts(
    cuttable: "Cuttable", cuts: Sequence[CharRange], costs: Callable[[Sequence[str]], Sequence[float]], seed: int
) -> dict[str, float]:
    return search_subsets(len(cuts), lambda chosen: cuttable.without([cuts[at] for at in chosen]), costs, seed=seed)


def _phrase_weights(sentences: Sequence[str]) -> dict[str, float]:
    """Longer phrases weigh more, and so do those that say when to use the skill, which is what an agent asks."""
    return {
        phrase: len(set(stems(phrase))) ** 0.5 * (2 if _SAYS_WHEN.search(sentence) else 1)
        for sentence in sentences
        for phrase in re.split(r"[,;:()—、，]", sentence)
        if stems(phrase)
    }


@dataclass(frozen=True)
class Cuttable:
    """A description on one line, and the spans that can be cut with the rest still grammatical. Spans may nest."""

    text: str
    spans: tuple[CharRange, ...]

    @classmethod
    def of(cls, description: str) -> "Cuttable":
        sentences = split_sentences(description)
        text, spans = "", []
        for place, sentence in enumerate(sentences):
            start = len(text)
            text += f" {sentence}" if place else sentence
            offset = len(text) - len(sentence)
            if place:
                spans.append((start, len(text) + _leaning_chars(sentences[place + 1 :])))
            spans += [(offset + begin, offset + end) for begin, end in _inner_spans(sentence)]
        return cls(text, tuple(dict.fromkeys(spans)))

    def without(self, cuts: Collection[CharRange]) -> str:
        kept, position = "", 0
        for start, end in sorted(cuts):
            kept += self.text[position:start]
            position = max(position, end)
            # A list that is down to two items needs no comma.
            if self.text.startswith((", and ", ", or "), position) and "," not in kept.rpartition(". ")[2]:
                position += 1
        return kept + self.text[position:]


def openings(description: str) -> list[str]:
    """Each way to end the description early, at a sentence or a pause. Authors put what matters most first."""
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
    """The length of the following sentences that make no sense alone, and so are cut with the one before."""
    count = next((place for place, one in enumerate(following) if not leans_on_the_last(one)), len(following))
    return sum(len(one) + 1 for one in following[:count])


def _inner_spans(sentence: str) -> Iterator[CharRange]:
    """What can be cut within one sentence: asides in brackets, trailing clauses, and items of a list."""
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


def _tails(masked: str) -> Iterator[CharRange]:
    """The spans from the start of each trailing clause to the end of the sentence."""
    end = len(masked.rstrip(".!?。"))
    dashes = list(_DASH.finditer(masked))
    if len(dashes) == 2:
        # A pair of dashes holds an aside, and the sentence goes on after it.
        masked = masked[: dashes[0].start()] + "_" * (dashes[1].end() - dashes[0].start()) + masked[dashes[1].end() :]
    for tail in _TAIL.finditer(masked):
        head = masked[: tail.start()]
        if len(head.split()) >= _MIN_HEAD_WORDS and not _WEAK_END.search(head):
            yield tail.start(), end


def _list_items(masked: str) -> Iterator[CharRange]:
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
