"""The sentences of a skill's body that could stand in its description: what it does, and when to use it."""

import re
from collections.abc import Iterator
from itertools import pairwise

from optimizer.scoring.sentences import is_exclusion, split_sentences

_MAX_BODY_CHARS = 40_000
_MIN_CHARS, _MAX_CHARS = 30, 320

_SCOPE_HEADING = re.compile(
    r"\W*(?:overview|purpose|about|summary|description|introduction|scope|goal|what (?:it|this)\b.*"
    r"|when to (?:use|apply|activate|invoke|trigger)\b.*)\W*",
    re.IGNORECASE,
)
_WHEN = r"(?:when(?:ever)?|for|to|if|after|before)(?: you)? "
_USE_THIS_SKILL = re.compile(rf"(?:(?:Use|Apply|Invoke|Load|Activate) this skill|This skill should be used) {_WHEN}")
_USE_IT = re.compile(rf"(?:Use|Reach for)(?: this| it)? {_WHEN}")
_VERBS = (
    "add analyse analyze answer assess audit automate build calculate check choose classify clean collect compare "
    "compose compute configure convert cover create debug deploy design detect develop diagnose draft edit evaluate "
    "explain export extract fill find fix format generate give guide handle help identify implement import improve "
    "inspect install investigate maintain make manage map measure merge migrate monitor optimise optimize organize "
    "parse plan prepare process produce profile provide publish query rank recommend reconcile refactor render "
    "repair research resolve review rewrite scaffold scan schedule score search send set summarise summarize "
    "teach test track train transform translate triage troubleshoot turn update upgrade validate verify write"
)
_WHAT = re.compile(rf"(?:This skill |It )?(?:{'|'.join(_VERBS.split())})(?:s|es)?,? ", re.IGNORECASE)
# Orders to the agent, pointers into the body, and what is left of code, paths and templates.
_DEBRIS = re.compile(
    r"\b(?:you|your|i|we|our|must|always|never|below|above|following|these|those|here|steps?|section|see|make sure"
    r"|first|no|not|only|they|this (?:file|document|guide|page))\b|[<>{}|*$\\=→]|https?:|\w/\w+/|\.(?:md|py|sh)\b|\.\.\.|---| \w\.$",
    re.IGNORECASE,
)
_LEANS_ON_THE_LAST = re.compile(
    r"(?:Also|These|Those|They|Them|That|Such|Then|Otherwise|But|And|Or|Both|Each|For (?:that|those|these|example)"
    r"|This (?:includes|means|covers|applies)|E\.g)\b"
)


def statements(body: str) -> list[str]:
    """Whole sentences of the body, in order and without their markup."""
    found = [
        sentence
        for paragraph, on_scope, listed in _paragraphs(body[:_MAX_BODY_CHARS])
        for place, sentence in enumerate(split_sentences(paragraph))
        if _is_clean(sentence)
        and (
            _USE_THIS_SKILL.match(sentence)
            or (on_scope and _USE_IT.match(sentence))
            or (on_scope and not listed and _says_what(sentence, opens=place == 0))
        )
    ]
    return list(dict.fromkeys(found))


def leans_on_the_last(sentence: str) -> bool:
    """Whether a sentence makes no sense without the one before it."""
    return bool(_LEANS_ON_THE_LAST.match(sentence))


def _says_what(sentence: str, *, opens: bool) -> bool:
    # Past a paragraph's first sentence, a bare verb is an order ("Check the logs") and "Checks the logs" is not.
    verb = _WHAT.match(sentence)
    return bool(verb and (opens or verb[0].rstrip(", ").lower() not in _VERBS.split()))


def _is_clean(sentence: str) -> bool:
    opening = _USE_THIS_SKILL.match(sentence) or _USE_IT.match(sentence)
    whole = sentence[0].isupper() and sentence.rstrip("\"”')").endswith(".")
    balanced = sentence.count("(") == sentence.count(")") and sentence.count('"') % 2 == 0
    fits = _MIN_CHARS <= len(sentence) <= _MAX_CHARS
    return (
        whole
        and balanced
        and fits
        and not _DEBRIS.search(sentence, opening.end() if opening else 0)
        and not is_exclusion(sentence)
    )


def _paragraphs(body: str) -> Iterator[tuple[str, bool, bool]]:
    """Each paragraph's text, whether it is in the opening or a section on scope, and whether it is in a list."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().enable("table").parse(body)
    on_scope, titled = True, False
    for opening, inline in pairwise(tokens):
        words = (part.content or " " * part.type.endswith("break") for part in inline.children or ())
        if opening.type == "heading_open":
            on_scope = (opening.tag == "h1" and not titled) or bool(_SCOPE_HEADING.fullmatch("".join(words)))
            titled = True
        elif opening.type == "paragraph_open":
            yield "".join(words), on_scope, opening.level > 0
