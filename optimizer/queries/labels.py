"""Read a label from a value, a key or a heading."""

import re
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from optimizer.queries.vocabulary import (
    DEV_WORDS,
    HELD_OUT_WORDS,
    LIST_WORDS,
    NOTE_WORDS,
    TRAIN_WORDS,
    key,
    table,
    words,
)


class Strength(IntEnum):
    HINT = 1
    """`triggers` or `near miss`: any other label overrules it."""
    PLAIN = 2
    """`negative` or `yes`: a label, but not surely about triggering."""
    EXPLICIT = 3
    """`should trigger` or `no-fire`."""


class Label(NamedTuple):
    value: bool
    strength: Strength


_ANSWERS = {
    **dict.fromkeys(table("true t yes y 1 1.0 1,0 wahr ja vrai oui verdadero sí si sim vero waar 是 ✓ ✔ ✅"), True),
    **dict.fromkeys(table("false f no n 0 0.0 0,0 falsch nein faux non falso não onwaar nee 否 ✗ ✘ ❌"), False),
}
_SURE_VERBS = r"trigg?er(?:s|ing)?|fires?|activat(?:es?|ion)|invokes?|invocation"
_OTHER_VERBS = r"match(?:es)?|loads?|uses?|select|apply"
_SURE_PARTICIPLES = table("triggered fired activated invoked loaded")
_PARTICIPLES = _SURE_PARTICIPLES | table("used selected matched")
_GLUED = re.compile(
    rf"(skill)?(should|must|expected|expect)?(not|nt|non|no|anti)?({_SURE_VERBS}|{_OTHER_VERBS})(prompts|queries)?"
)
_MODALS = table("should must expect expects expected will")
_NEGATIONS = table("not nt no non none never anti dont shouldnt negative")
_ELSEWHERE = table("other others another different sibling instead")
_REVERSAL = re.compile(
    r"\b((should|must) not|not (these|for)|instead|elsewhere|alone|near miss(es)?|counter(examples?)?|except|avoid|anti"
    r"|never)\b"
)
_PHRASES = {
    **dict.fromkeys(table("positive positives pos truepositive truepositives inscope"), Label(True, Strength.PLAIN)),
    **dict.fromkeys(
        table("negative negatives neg truenegative truenegatives outofscope offtopic unrelated irrelevant"),
        Label(False, Strength.PLAIN),
    ),
    **dict.fromkeys(
        table(
            "nearmiss nearmisses nearneighbor nearneighbors nearneighbour nearneighbours distractor distractors decoy "
            "decoys falsepositives skip ignore"
        ),
        Label(False, Strength.HINT),
    ),
    "should": Label(True, Strength.HINT),
    **dict.fromkeys(table("shouldnot mustnot anti"), Label(False, Strength.PLAIN)),
    **{
        modal + quiet: Label(False, Strength.PLAIN)
        for modal in ("should", "must")
        for quiet in ("skip", "ignore", "staysilent", "stayquiet")
    },
    "应该触发": Label(True, Strength.EXPLICIT),
    "应触发": Label(True, Strength.EXPLICIT),
    "不应触发": Label(False, Strength.EXPLICIT),
    "不应该触发": Label(False, Strength.EXPLICIT),
}
_FILLER = (
    LIST_WORDS
    | TRAIN_WORDS
    | HELD_OUT_WORDS
    | DEV_WORDS
    | table(
        "a an the this that these which it is be to do does for on of skill user control controls always auto hard "
        "easy clear obvious explicit implicit direct indirect contextual casual formal edge extra more paraphrased"
    )
)


def answer(value: Any) -> bool | None:
    """A boolean as JSON, a spreadsheet or a person writes it."""
    if isinstance(value, int | float):
        return bool(value) if value in (0, 1) else None
    return _ANSWERS.get(value.strip(" \t\xa0*`'\"\ufe0f").casefold()) if isinstance(value, str) else None


def value_label(value: Any, skill: str = "") -> Label | None:
    """The label that a value states, with nothing else in it but a tick, or a remark after a bracket or dash."""
    if (stated := answer(value)) is not None:
        return Label(stated, Strength.PLAIN)
    if not isinstance(value, str):
        return None
    head = re.split(r"[(—–]| - ", value[:300])[0].strip(" ✓✔✅✗✘❌\ufe0f")
    if (stated := answer(head)) is not None:
        return Label(stated, Strength.PLAIN)
    # "triggered" is a label as a value. As a key it is the result of a run.
    found = tuple("trigger" if word in _SURE_PARTICIPLES else word for word in words(head))
    return _label_of(found, words(skill), lenient=False)


@lru_cache(maxsize=4096)
def key_label(name: str, skill: str = "") -> Label | None:
    """What `true` means under a row's key."""
    return None if key(name) in ("skip", "ignore") else _label_of(words(name.partition("(")[0]), words(skill), False)


@lru_cache(maxsize=4096)
def title_label(title: str, skill: str = "") -> Label | None:
    """The label that a heading, or the name of a list, sheet or file, gives to the queries under it."""
    if key(title) in ("true", "false", "yes", "no"):
        return value_label(title)
    parts = re.split(r"[(\[:—–,]| - ", title[:300])
    if NOTE_WORDS.intersection(words(parts[0])):
        return None
    found = [label for part in parts if (label := _label_of(words(part), words(skill), lenient=True))]
    return max(found, key=lambda label: label.strength, default=None)


def reverses(title: str, label: Label) -> bool:
    """Whether a subheading, such as "Counter-examples", may turn the label above it round without stating another."""
    said = " ".join(words(title[:200]))
    if label.value:
        return bool(_REVERSAL.search(said))
    return bool(re.search(r"\b(should|must)$", said))


def _label_of(found: tuple[str, ...], skill: tuple[str, ...], lenient: bool) -> Label | None:
    said = f" {' '.join(found)} ".replace(f" {' '.join(skill)} ", " skill ") if skill else " ".join(found)
    split = [part for word in said.split() for part in _unglued(word)]
    rest = [word for word in split if word not in _FILLER and not word.isdigit()]
    if "".join(rest) in _PHRASES:
        return _PHRASES["".join(rest)]
    modal = bool(_MODALS.intersection(rest))
    verbs = [w for w in rest if re.fullmatch(f"{_SURE_VERBS}|{_OTHER_VERBS}", w) or (modal and w in _PARTICIPLES)]
    if len(verbs) != 1:
        return None
    sure = "skill" in split or bool(re.match("trig|fire|activat|invo", verbs[0]))
    negated = bool(_NEGATIONS.intersection(rest))
    elsewhere = bool(_ELSEWHERE.intersection(rest))
    unknown = set(rest) - _MODALS - _NEGATIONS - _ELSEWHERE - {verbs[0], "positive"}
    # Extra words cannot turn "should not trigger" round, but "should trigger pdf" may be about another skill.
    if (negated and elsewhere) or (unknown and not (lenient and sure and modal and (negated or elsewhere))):
        return None
    if not (modal or negated or elsewhere or "positive" in rest):
        return Label(True, Strength.HINT)
    return Label(not (negated or elsewhere), Strength.EXPLICIT if sure else Strength.PLAIN)


def _unglued(word: str) -> list[str]:
    match = _GLUED.fullmatch(word)
    return [part for part in match.groups() if part] if match else [word]
