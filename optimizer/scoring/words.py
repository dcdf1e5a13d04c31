"""The words of a text that say what it is about, in any script."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

_FUNCTION_WORDS = """
    a about above after again against all almost along already also although always am an and another any anyone
    anything are aren around as at be because been before being below between both but by can cannot could couldn did
    didn do does doesn doing don done down during each eg either else etc even ever every everything few for from get
    give go got had has have having he her here him his how i ie if in instead into is isn it its itself just keep least
    less like ll made make many may me might more most much must my never next no nor not nothing now of off on once one
    only onto or other others our out over own per put rather re really same see several she should since so some
    someone something still such take than that the their them then there these they this those though three through to
    too two under until up upon us ve very via vs was we well were what whatever when whenever where whether which while
    who whose why will with within without won would yet you your
    al con como de del el en es esta este la las los para por que se un una y da das dos em não os um uma
    au avec ce dans des du est et le les pour qui sur une das dem den der die ein eine für ist mit und von wenn zu
    使用 用户 用戶 使用者 可以 需要 一个 一個 我们 我們 这个 這個 帮我 幫我 場合 ユーザー スキル
"""
# How descriptions and requests are framed, whatever they are about.
_FRAMING_WORDS = """
    use used uses using user users skill skills ask asks asked asking want wants need needs help helps trigger triggers
    say says mention mentions let please pls
"""
_STOP_WORDS = frozenset((_FUNCTION_WORDS + _FRAMING_WORDS).split())

# Han, Hangul, Thai, Lao, Myanmar and Khmer mark no word ends, or none that help: each two characters serve as a word.
_UNSPACED = "\u3400-\u9fff\uf900-\ufaff\uac00-\ud7af\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_KATAKANA = "\u30a1-\u30fa\u30fc\uff66-\uff9f"
_HIRAGANA = "\u3040-\u309f"  # mostly particles and endings, so it is left out as function words are
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"  # \w lacks accents and vowel signs
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|[{_KATAKANA}]+|(?:[^\W_{_UNSPACED}{_KATAKANA}{_HIRAGANA}]|[{_MARKS}])+")
_ENDINGS = (re.compile(r"(?<=\w{2}[^s])s$"), re.compile(r"(?<=\w{3})(?:ing|ied|ed|er|ion|ment|ly|ie|e|y)$"))
_STEM_CHARS = 6


class Word(NamedTuple):
    form: str
    """As written, but for letter case and accents."""
    stem: str
    start: int
    end: int


def content_words(text: str) -> list[Word]:
    """The words in order, without those that any text has."""
    words = []
    for token in _TOKEN.finditer(text):
        start, end = token.span()
        spans = [(at, at + 2) for at in range(start, end - 1)] if token[1] else [(start, end)]
        for start, end in spans:
            if forms := _forms(text[start:end]):
                words.append(Word(*forms, start, end))
    return words


def letters(text: str) -> str:
    """The text with no case or punctuation, for finding one phrase in another. Words have a space on each side."""
    spread = re.sub(rf"[{_UNSPACED}{_KATAKANA}{_HIRAGANA}]", r" \g<0> ", _fold(text))
    return " " + " ".join(re.findall(rf"(?:[^\W_]|[{_MARKS}{_UNSPACED}])+", spread)) + " "


@lru_cache(maxsize=1 << 16)
def fragments(form: str) -> tuple[str, ...]:
    """A word's runs of three to five characters, which survive typos, endings and compounds."""
    padded = f" {form} "
    return tuple(padded[at : at + size] for size in (3, 4, 5) for at in range(len(padded) - size + 1))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold())))


@lru_cache(maxsize=1 << 16)
def _forms(word: str) -> tuple[str, str] | None:
    stem = form = _fold(word)
    if len(form) < 2 or word.casefold() in _STOP_WORDS:
        return None
    for ending in _ENDINGS:
        stem = ending.sub("", stem)
    return form, stem[:_STEM_CHARS] if stem.isalpha() else stem
