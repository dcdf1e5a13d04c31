"""Enough English grammar to tell what kind of phrase a text is.

There is no dictionary. The rules rest on word order, endings, the closed classes of words, and how the body itself uses
a word. Where they cannot tell, they say so, and the text is left out.
"""

import re
from itertools import pairwise, takewhile
from typing import Literal

from optimizer.offline.prose import parts, without_asides
from optimizer.offline.sentences import without_quotations

Form = Literal["clause", "gerund", "command", "predicate", "noun", "adverbial"]
"""As in "a total is wrong", "fixing a total", "fix a total", "fixes a total", "wrong totals" and "before an audit"."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DETERMINERS = _words("a an the any each every all some another several multiple many your their its my our one two")
_SUBJECTS = _words("you they we i it there someone somebody anyone something nothing nobody user users")
_OBJECTS = _words("it them you up out how what whether which why")
_AUXILIARIES = _words(
    "is are was were has have had does do did can cannot could will would should must may might need needs want wants"
)
PREPOSITIONS = _words(
    "about across after against as at before between by during for from in into of on onto over per through to under "
    "upon via with within without"
)
_SUBORDINATORS = _words("that which who whose where when whenever while if whether what how why because so once unless")
_CONJUNCTIONS = _words("and or but nor , / &")
_CLOSED = _DETERMINERS | _SUBJECTS | _AUXILIARIES | PREPOSITIONS | _SUBORDINATORS | _CONJUNCTIONS | {"no", "not"}
_NEEDS_MORE = _CLOSED - _SUBJECTS - {"why"} | _words("like including than says mentions")
_OPENS_A_CLAUSE = _SUBORDINATORS | _SUBJECTS - {"user", "users"} | _words("after before until")
_OPENS_AN_ADVERBIAL = _words("after before during while once for to as at on upon following")

_WORD = re.compile(r"[^\s,]+|,")
_GERUND = re.compile(r"(?:re-)?(?!\w*thing$)[a-z]*[aeiouy][a-z]*ing")
_ENDS_IN_S = re.compile(r"[a-z-]{2,}[^su'’i]s")
_VERB_ENDING = re.compile(r"[a-z]{3,}(?:i[sz]e|y[sz]e|ify|[^l]ate)")
_NOUN_OR_ADJECTIVE = re.compile(
    r"[a-z]{3,}(?:[ts]ion|ity|ness|[ae]nce|al|ive|ic|ous|ful|[ai]ble|[^e]ed|[^p]ly)|.*[-'’].*"
)

# Words of obligation, sequence and address mark an order to the agent, and a negation marks a remark or a limit.
_INSTRUCTS = _words("must should always never first then next you i me we not no don't")
_SUBJECT_WORDS = 5


def is_finished(text: str) -> bool:
    """Whether a text ends as a statement can, and not with a question mark or a word that needs another."""
    words = _WORD.findall(text.lower())
    return bool(words) and words[-1] not in _NEEDS_MORE and not text.endswith("?")


def instructs(text: str, form: Form | None) -> bool:
    """Whether a sentence tells the agent how to work. In a statement, only the main clause can."""
    words = _WORD.findall(without_quotations(text).lower())
    if form == "command":
        return not {*_INSTRUCTS, "only", "before", "after", "when", "if", "unless"}.isdisjoint(words)
    return any(not _INSTRUCTS.isdisjoint(_main_clause(_WORD.findall(part))) for part in parts(" ".join(words)))


def is_third_person(word: str) -> bool:
    """Whether a word is spelled as "converts" is. A plural noun is too."""
    return bool(_ENDS_IN_S.fullmatch(word)) and word not in _CLOSED


def refers_back(text: str) -> bool:
    """Whether a sentence opens with a word that stands for something before it, as in "Captures that signal"."""
    return not _words("that their them its it this such both").isdisjoint(text.lower().split()[1:2])


def is_remark(text: str) -> bool:
    """Whether a sentence passes judgement, as in "Speed is vital", where "A brief is a page" defines."""
    main = _main_clause(_WORD.findall(text.lower()))
    return any(word == "is" and not re.fullmatch(r"an?|the|.*['’]s", after) for word, after in pairwise(main))


def subject_words(text: str) -> list[str]:
    """The first words of a sentence, among which its subject must be."""
    return list(takewhile(lambda word: word not in _AUXILIARIES | PREPOSITIONS, text.split()[:_SUBJECT_WORDS]))


def is_followed_by_a_verb(words: list[str]) -> bool:
    """Whether the second word could be the verb of the first, as in "brief states the aim" and "briefs state aims"."""
    noun, word, *rest = words + [""] * 3
    could_be_a_verb = word.isalpha() and word.islower() and word not in _CLOSED and not word.endswith(("ing", "ed"))
    agrees = noun.isalnum() and is_third_person(noun.lower()) != is_third_person(word)
    return could_be_a_verb and agrees and rest[0] not in PREPOSITIONS and not _bare_noun([word, *rest[:2]])


class Grammar:
    """Tells the forms of one body's phrases, from how that body uses its words."""

    def __init__(self, prose: str) -> None:
        self._lower = set(re.findall(r"\b[a-z]+\b", prose))
        self._names = set(re.findall(r"(?<=[a-z,] )[A-Z][a-z]+\b", prose))
        marked = re.findall(r"\b(?:can|will|should|must|(?:how|needs?|wants?|asks?) to) ([a-z]+)", prose.lower())
        self._verbs = {*marked, *re.findall(r"\b([a-z]+) (?=(?:an?|the|your) )", prose.lower())}

    def in_mid_sentence(self, text: str, form: Form | None) -> str:
        """The text with a small first letter, unless it opens with a name or an acronym."""
        word = re.split(r"[\s,/'’-]", text)[0]
        always = word.lower() not in self._lower or re.match(r"\w+ [A-Z][a-z]", text)
        named = word in self._names and always and word.lower() not in _CLOSED and form in ("clause", "noun", None)
        return text if named or word == "I" or word[1:] != word[1:].lower() else text[:1].lower() + text[1:]

    def form(self, text: str, likely: Form | None = None) -> Form | None:
        """What kind of phrase a text is. Where that cannot be told, it is `likely` if it could be, and else None."""
        written = _WORD.findall(without_asides(without_quotations(text)))
        words = [word.lower() for word in written]
        if len(words) < 2 or words[0] in _SUBORDINATORS - _OPENS_AN_ADVERBIAL | _CONJUNCTIONS:
            return None
        first = words[0]
        if first in _OPENS_AN_ADVERBIAL:
            return "adverbial"
        if first in _AUXILIARIES | PREPOSITIONS | {"no", "not"}:
            return None
        has_object = first not in _CLOSED and words[1] in ("a", "an", "the")
        if not has_object and (_has_auxiliary(words) or _opens_with_a_subject(words)):
            return "clause"
        if _GERUND.fullmatch(first) or (first.endswith("ing") and "-" in first and words[1] in _DETERMINERS):
            return "gerund"
        plain = first not in _DETERMINERS and written[0][1:].islower()
        if plain and self._opens_with_a_verb(words):
            return "predicate" if is_third_person(first) else "command"
        return _form_by_nouns(words, likely, plain=plain)

    def _opens_with_a_verb(self, words: list[str]) -> bool:
        first, second, *rest = words
        if first.endswith(("ed", "ly")) and not first.endswith(("eed", "ply")):
            return False
        if second in _DETERMINERS | _OBJECTS:
            return True
        if second in _CONJUNCTIONS and len(rest) > 1 and is_third_person(first) == is_third_person(rest[0]):
            return self._is_verb(first) or self._opens_with_a_verb(rest)
        noun = _bare_noun(words)
        return second != "of" and self._is_verb(first) and (not noun or is_third_person(noun) or first.endswith("s"))

    def _is_verb(self, word: str) -> bool:
        base = word.removesuffix("s") if is_third_person(word) else word
        inflected = {base.removesuffix("e") + "ing", base + base[-1] + "ing"}
        return bool(_VERB_ENDING.fullmatch(base) or {word, base} & self._verbs or inflected & self._lower)


def _form_by_nouns(words: list[str], likely: Form | None, *, plain: bool) -> Form | None:
    """The form of a phrase with no sure verb at its start. `plain` says that its first word could still be one."""
    first = words[0]
    if _has_finite_verb(words):
        return "clause"
    if first[0].isdigit() or (words[1] in PREPOSITIONS and first.endswith(("ed", "y")) and words[1] != "of"):
        return None
    nominal = not plain or is_third_person(first) or _NOUN_OR_ADJECTIVE.fullmatch(first)
    if likely == "command" and plain and _takes_an_object(words) and (is_third_person(first) or not nominal):
        return "predicate" if is_third_person(first) else "command"
    if _may_hold_a_verb(words):
        return likely if likely in ("clause", "noun") else None
    if likely == "command" and "-" in first:  # As in "double-check totals", and also "year-end totals".
        return None
    return "noun" if nominal or likely == "noun" else None


def _takes_an_object(words: list[str]) -> bool:
    """Whether an object could follow the first word, or a series such as "reads and writes"."""
    after = next((word for before, word in pairwise(words) if _CONJUNCTIONS.isdisjoint((before, word))), "of")
    return after not in PREPOSITIONS - {"as"} and not re.search(r"^\d+$|ing$", after) and not _bare_noun(words)


def _bare_noun(words: list[str]) -> str:
    """The word "guide" in "complete guide to the API", where what looks like a verb may be an adjective. Else ""."""
    run = list(takewhile(lambda word: word not in _CLOSED, words[1:4]))
    after = " ".join(words[len(run) + 1 : len(run) + 3])
    return run[-1] if run and re.match(r"(?:for|of|to the|to \w+ing)\b", after) else ""


def _main_clause(words: list[str]) -> list[str]:
    """The words before any clause that hangs from them."""
    ends = (at for at, word in enumerate(words) if at and word in _OPENS_A_CLAUSE)
    return words[: next(ends, len(words))]


def _has_auxiliary(words: list[str]) -> bool:
    main = _main_clause(words)
    return any(
        (word in _AUXILIARIES or re.search("n['’]t$", word)) and before not in _DETERMINERS | {"to"}
        for before, word in pairwise(main)
    )


def _opens_with_a_subject(words: list[str]) -> bool:
    first, second, *_ = words[1:] if words[0] in ("a", "the") and len(words) > 2 else words
    if first == "user":  # As in "user asks", and not "user research".
        return is_third_person(second) or second.endswith(("ly", "ed"))
    return re.split("['’]", first)[0] in _SUBJECTS


def _has_finite_verb(words: list[str]) -> bool:
    """Whether a verb shows itself by what follows it, or by ending in s after a subject that is marked as singular."""
    main = _main_clause(words)
    for at, word in enumerate(main[1:], 1):
        if word in PREPOSITIONS:
            return False
        if word in _CLOSED or main[at - 1] in _DETERMINERS | _CONJUNCTIONS or word.endswith(("ing", "ly")):
            continue
        singular = words[0] in ("a", "an", "one", "each", "every", "another")
        if (singular and is_third_person(word)) or (_DETERMINERS | _OBJECTS).intersection(words[at + 1 : at + 2]):
            return True
    return False


def _may_hold_a_verb(words: list[str]) -> bool:
    """In "totals look wrong" and "the total looks wrong", a word that ends in s does not end the noun phrase."""
    main = _main_clause(words)
    head = main[: next((at for at, word in enumerate(main) if word in PREPOSITIONS), len(main))]
    if head == words and words[-1].endswith("ed"):
        return True
    if words[0] in _DETERMINERS and any(is_third_person(word) or re.fullmatch(r"\w+ed", word) for word in head[2:]):
        return True
    return any(is_third_person(word) and after not in _CONJUNCTIONS | {"not"} for word, after in pairwise(head))
