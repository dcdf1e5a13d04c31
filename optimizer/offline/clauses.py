"""Turn the items of a list into clauses that can follow "Use" or "Do not use", and join those into a sentence."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from optimizer.base.words import stems
from optimizer.offline.grammar import Form, Grammar, is_finished
from optimizer.offline.prose import is_prose, parts, whole_sentences
from optimizer.offline.sentences import is_exclusion, quoted_phrases, without_quotations
from optimizer.queries.sample import in_turn

_MAX_CHARS = 170
_FEWEST_LABEL_WORDS = 3

_SAYS = "when the user says"
_LEADS: dict[Form | None, str] = {
    "clause": "when",
    "gerund": "when",
    "command": "when asked to",
    "noun": "for",
    "adverbial": "",
}
_MARKER = re.compile(r"^(?:\[[ xX]\]|[^\w\"“'‘(\ufffc])*")
_CONDITION = re.compile(r"(?:use (?:this skill |this |it )?)?(?:when(?:ever)?|if) ", re.IGNORECASE)
_NAMES_A_NEED = re.compile(r"(?:when(?:ever)?|if|you|(?:the )?user|[a-z]{3,}ing) ", re.IGNORECASE)
_ABOUT_THE_SKILL = re.compile(r"this |the skill |it (?!is )")
_HAS_A_SUBJECT = re.compile(r"(?:the|an?|\w+[^s]s) ", re.IGNORECASE)
_REDIRECTION = re.compile(r",([\"”]?) (?:use|see|prefer|try) .*")
_ONLY_QUOTATIONS = re.compile(r"(?:[\w-]+: )?(?P<quotations>[\"“].*)")


class Clause(NamedTuple):
    lead: str
    """Such as "when", "for" or "when the user asks to". Empty where the text opens with such a word itself."""
    text: str


def list_clauses(items: Sequence[str], lead_in: str, grammar: Grammar) -> list[Clause]:
    """A clause for each item whose grammar can be told. `lead_in` is the author's words between "Use" and it."""
    phrases = [_phrase(item) for item in items if not _ONLY_QUOTATIONS.match(item)]
    # The items of a list are parallel, so one whose form cannot be told is likely to have that of most of the others.
    # A command is the hardest to tell, so half of them are enough.
    forms = Counter(filter(None, map(grammar.form, phrases)))
    usual = next((form for form, count in forms.items() if 2 * count + (form == "command") > forms.total()), None)
    likely: Form | None = "noun" if lead_in == "for" else usual or ("clause" if lead_in == "when" else None)
    told = (grammar.form(phrase, likely or ("clause" if _HAS_A_SUBJECT.match(phrase) else None)) for phrase in phrases)
    clauses = (_clause(phrase, form, lead_in, grammar) for phrase, form in zip(phrases, told, strict=True))
    return [each for each in clauses if each and _is_usable(each.text)] + quoted_clauses(items)


def quoted_clauses(items: Sequence[str]) -> list[Clause]:
    """A clause for each quotation of what a user might say. The items take turns, as each tends to be one need."""
    quoting = (parts(match["quotations"])[0] for item in items if (match := _ONLY_QUOTATIONS.match(item)))
    said = (text.rstrip(".,") for text in in_turn(map(quoted_phrases, quoting)))
    return [Clause(_SAYS, f'"{text}"') for text in said if _is_usable(f'"{text}"')]


def sentence(opening: str, clauses: Sequence[Clause]) -> str:
    """One sentence, with the clauses that start with "when" first. A lead of several words is said only once."""
    phrases = []
    for lead in sorted(dict.fromkeys(each.lead for each in clauses), key=lambda lead: not lead.startswith("when")):
        texts = [each.text for each in clauses if each.lead == lead]
        phrases += [f"{lead} {_either(texts)}"] if " " in lead else [f"{lead} {text}".strip() for text in texts]
    return f"{opening} {_either(phrases)}."


def _either(phrases: Sequence[str]) -> str:
    *others, last = phrases
    if len(others) == 1 and not re.search(r", | or | and ", others[0]):
        return f"{others[0]} or {last}"
    mark = "; " if any(", " in without_quotations(each) for each in others) else ", "
    return f"{mark.join(others)}{mark}or {last}" if others else last


def _phrase(item: str) -> str:
    """The part of an item that names the need: its start, or a condition that follows a label such as "Imports:"."""
    if len(re.findall("→|->", item)) > 1:  # A chain of stages, which has no start that stands alone.
        return ""
    first, *rest = parts(next(iter(whole_sentences(_MARKER.sub("", item))), ""))
    is_title = first.istitle() and " " in first
    if rest and (is_title or len(first.split()) < _FEWEST_LABEL_WORDS) and _NAMES_A_NEED.match(rest[0]):
        first = rest[0]
    elif is_title:
        return ""
    return _REDIRECTION.sub(r"\1", first)


def _clause(phrase: str, form: Form | None, lead_in: str, grammar: Grammar) -> Clause | None:
    if condition := _CONDITION.match(phrase):
        # In "If it fails, run it again" the comma opens an order, and in "If it fails, stalls or hangs" it does not.
        ordering = any(grammar.form(after) == "command" for after in phrase.split(", ")[1:2]) and " to " not in phrase
        return None if ordering else Clause("when", phrase[condition.end() :])
    text = grammar.in_mid_sentence(phrase, form)
    if lead_in not in ("", "when", "for") and form != "adverbial" and not re.match(r"(?:you|(?:the )?user) ", text):
        return Clause(lead_in, text)
    if re.match(r"(?:need|want)s? ", text):
        return Clause("when", f"{'the user' if text[4] == 's' else 'you'} {text}")
    if re.match(r"asked (?:to|for|about) ", text):
        return Clause("when", text)
    if form not in _LEADS or _ABOUT_THE_SKILL.match(text) or (form == "noun" and lead_in == "when"):
        return None
    # "For" suits both readings of two words, as in "debugging tests" and "recurring invoices".
    lead = "for" if form == "gerund" and (lead_in == "for" or text.count(" ") == 1) else _LEADS[form]
    return Clause(lead, f"the {text}" if form == "clause" and re.match(r"user(?:['’]s)? ", text) else text)


def _is_usable(text: str) -> bool:
    return (
        len(text) <= _MAX_CHARS
        and bool(stems(text))
        and is_prose(text)
        and is_finished(text)
        and not is_exclusion(text)
    )
