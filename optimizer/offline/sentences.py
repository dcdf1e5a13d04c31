"""The sentences of a description, and which of their words say what the skill is not for."""

import re
from typing import NamedTuple

_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|vs|cf|incl|approx|esp)\.$", re.IGNORECASE)
_BOUNDARY = re.compile(
    r"""
      (?: [.!?] | [.!?]["'”’)*]{1,3} (?!\s+[a-z]) ) (?=\s)   # a quoted question can stand inside a sentence
    | [。！？] (?![」』”）])
    | \n (?= [ \t]* (?: \n | [-*•]\s | [A-Z][A-Za-z ]{0,30}: ) )   # a paragraph, a bullet or a label
    """,
    re.VERBOSE,
)
_QUOTED = re.compile(
    r"""
      ["“] ([^"“”\n]{2,120}) ["”]
    | [「『] ([^」』\n]{2,120}) [」』]
    | (?<!\w) ['‘] ( (?: [^'‘’\n] | (?<=\w)['’](?=\w) ){2,120} ) ['’] (?!\w)   # an apostrophe does not close it
    """,
    re.VERBOSE,
)

# "Never skip this" and "not only for X" invite requests, though they open as exclusions do.
_INVITES = r"(?!\s+(?:only|just|limited|skip|wait|hesitate|forget|miss)\b)"
_REFUSES = rf"""
    (?: (?:do|does|should|must|will)(?:\s+not|n['’]t) | never ) \s+ (?:be\s+)?
    (?: used? | trigger(?:ed)? | invoked? | activated? | load(?:ed)? | fire | apply | cover | handle ) \b
  | not \s+ (?:(?:intended|meant|suitable|designed|used)\s+)? for \b {_INVITES}
"""
_OPENS_EXCLUSION = re.compile(
    rf"""^\W{{0,8}} (?:
        (?: (?:it|this(?:\s+skill)?) \s+ (?:is\s+)? )? (?: (?:do|does)(?:\s+not|n['’]t) | never | not ) \b {_INVITES}
      | (?: avoid | skip | refuse ) \s+ (?: for | when | if | and | it | this | using ) \b
      | (?: excludes? | out\s+of\s+scope | anti-triggers? | when\s+not\s+to\s+use ) \b
      | route \b .{{0,120}} \b elsewhere \b
      | (?: for | if | when | to ) \b .{{1,250}} \b (?: use | see | prefer ) \s+ (?!this\b|it\b) (?:the\s+)?
        (?: [`/$] | \w+[-:]\w | \w+\s+skill\b | \w+\W*$ )
      | (?: no\s+(?:lo\s+)?(?:usar|uses?) | não\s+(?:use|usar) | ne\s+pas | nicht\s+(?:für|verwenden) ) \b
      | .{{0,250}} (?: 使わない | 使用しない | 対象外 | 사용하지 )
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOSES_EXCLUSION = re.compile(
    rf"""
      (?: [,;:—–(] | \s- | \bbut | \band ) \s* (?: it\s+ (?:is\s+)? )? (?: {_REFUSES} )
    | (?: [,;—–] | \bbut ) \s* not \s+ (?: when | if | to ) \b
    | ; \s* for \b [^;]{{1,200}} \b (?: use | see ) \b
    | 不适用 | 不適用 | 不要用 | 不用于 | 不用於 | 请勿 | 請勿
    """,
    re.IGNORECASE | re.VERBOSE,
)
_INSTEAD = re.compile(r"\binstead\b(?!\s+of)[^,;]{0,3}$|^\W*use\b.{1,60}\binstead\s+(?:for|when|if)\b", re.IGNORECASE)
_THIS_SKILL = re.compile(r"\buse\s+(?:this|it|when)\b", re.IGNORECASE)
_LEANS_ON_THE_LAST = re.compile(
    r"(?:Also|These|Those|They|Them|That|Such|Then|Otherwise|But|And|Or|Both|Each|For (?:that|those|these|example)"
    r"|This (?:includes|means|covers|applies)|E\.g)\b"
)


class DescriptionScope(NamedTuple):
    """A text divided into the sentences or clauses that invite requests, and those that turn them away."""

    offered: list[str]
    excluded: list[str]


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
    """Whether the sentence, or its closing clause, turns requests away or sends them to another skill."""
    return _exclusion_start(sentence) < len(sentence)


def leans_on_the_last(sentence: str) -> bool:
    """Whether a sentence makes no sense without the one before it."""
    return bool(_LEANS_ON_THE_LAST.match(sentence))


def read_scope(description: str) -> DescriptionScope:
    """Divide a description into what it offers and what it excludes. A list under an exclusion is excluded too."""
    scope, listing_exclusions = DescriptionScope([], []), False
    for sentence in split_sentences(description):
        if listing_exclusions and sentence[0] in "-*•":
            scope.excluded.append(sentence)
            continue
        start = _exclusion_start(sentence)
        if start:
            scope.offered.append(sentence[:start])
        if start < len(sentence):
            scope.excluded.append(sentence[start:])
        listing_exclusions = start < len(sentence) and sentence.endswith(":")
    return scope


def quoted_phrases(text: str) -> list[str]:
    """What stands in quotation marks, which is how authors give trigger phrases."""
    return [match[match.lastindex or 0] for match in _QUOTED.finditer(text)]


def without_quotations(text: str) -> str:
    """The text at the same length, with underscores in place of each quotation."""
    return _QUOTED.sub(lambda match: "_" * len(match[0]), text)


def _exclusion_start(sentence: str) -> int:
    """Where the exclusion begins: 0 for the whole sentence, and its length where there is none."""
    # A quoted "do not use" is the user speaking, and not the author.
    unquoted = without_quotations(sentence)
    if _OPENS_EXCLUSION.match(unquoted):
        return 0
    if closing := _CLOSES_EXCLUSION.search(unquoted):
        return closing.start()
    return 0 if _INSTEAD.search(unquoted) and not _THIS_SKILL.search(unquoted) else len(sentence)
