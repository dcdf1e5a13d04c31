"""Telling a description that an author could ship from the other things that a model says."""

import re
import unicodedata

from optimizer.base.words import copied_phrases
from optimizer.writer.replies import Refused

_LEAD_IN = re.compile(
    r"\A(?:(?:sure|certainly|of course|okay|ok)\b[,.!]?\s*)?here(?:'s|’s| is)\b[^\n:]{0,100}:\s*", re.IGNORECASE
)
_LABEL = re.compile(
    r"\A\**(?:(?:new|improved|revised|updated|proposed) )?description\**:\**\s*(?:[>|]-?\n)?", re.IGNORECASE
)
# A small model may write a good paragraph and then go on to copy the sections of the body.
_LATER_SECTIONS = re.compile(r"(?<=[.!?。])\s+(?:#{1,6} |[\w ]{1,30}: 1\. ).*", re.DOTALL)
_QUOTED = re.compile(r"\A[\"“]([^\"“”]*)[\"”]\Z")
# Descriptions quote what users say, and a user may well say "I can't log in".
_QUOTATION = re.compile(r"\"[^\"\n]*\"|“[^”\n]*”|(?<!\w)['‘](?:[^'’\n]|(?<=\w)['’](?=\w))*['’](?!\w)|`[^`\n]+`")
_START = r"(?:^|(?<=[.!?] ))"

_SPEECH = {
    "is a refusal or an error message": (
        rf"{_START}(?:sorry|unfortunately|as an ai|i apologi[sz]e|i(?:'m|’m| am) (?:sorry|unable|not able|afraid)"
        r"|i (?:cannot|can['’]t|won['’]t|will not|must decline|refuse))\b"
        r"|\A(?:api )?error(?::| \d)|\Atraceback \("
    ),
    "talks to the reader": (
        rf"{_START}(?:(?:sure|certainly|of course|okay|ok|hello|hi|hmm|well|thanks|thank you)[,.!]"
        r"|here(?:'s|’s| is| are)\b|let me\b|(?:i )?hope (?:this|that)\b|feel free\b|please (?:provide|share|let)\b"
        r"|(?:would|could|can|do) you\b"
        r"|i(?:['’](?:ve|d|ll|m)| (?:am|have|will|would|think|need|do|don['’]t|made|added|kept|changed|rewrote))\b"
        r"|(?:this|the|my) (?:(?:new|revised|improved|updated|current|original) )?(?:description|rewrite|revision)"
        r" (?:is|was|should|now|adds|keeps|has|makes|covers|focuses|clarifies)\b)"
    ),
}
_SHAPES = {
    "holds a placeholder": r"\A\W*\{\w+\}|\{\w*description\}|\[(?:your|insert|new|the) [^\]]*\]|lorem ipsum",
    "holds markup": r"</?[A-Za-z][\w-]*(?:\s[^<>]*)?/?>|```|\*\*|\[\[ ##|<\||^#{1,6} |^---|^\s*(?:[-*•]|\d+\.) ",
    "is data and not prose": r"\A\s*(?:\{|\[\s*[\"{\[\d])|^name: ",
}
_FLAGS = re.IGNORECASE | re.MULTILINE
_ECHO_WORDS = 6
_MIN_LETTERS = 10


def clean_description(reply: str, *, original: str, instructions: str) -> str:
    """The description in a reply, on one line. Raises `Refused` for anything else.

    What the author's `original` already holds, such as a `<file>` placeholder, is not held against the writer.
    """
    text = _QUOTED.sub(r"\1", _LABEL.sub("", _LEAD_IN.sub("", _LATER_SECTIONS.sub("", reply).strip())).strip())
    line = " ".join(text.split())
    unquoted = _QUOTATION.sub("…", text)
    for faults, subject in ((_SPEECH, unquoted), (_SHAPES, text)):
        for fault, pattern in faults.items():
            if any(match[0].strip() not in original for match in re.finditer(pattern, subject, _FLAGS)):
                raise Refused(fault)
    if any(unicodedata.category(char) in ("Cc", "Cf", "Cs") and char not in original for char in line):
        raise Refused("holds control characters")
    if sum(map(str.isalpha, line)) < _MIN_LETTERS or (line.isascii() and len(line.split()) < 3):
        raise Refused("is too short to be a description")
    if copied_phrases(line, instructions, _ECHO_WORDS, original=original):
        raise Refused("repeats the instructions")
    return line
