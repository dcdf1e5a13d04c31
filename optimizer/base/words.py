"""How every part of the package divides a text into words, stems them, and finds a copied phrase, in any script.

The offline estimate's weights are fitted to these words. After a change that moves one of its scores, raise
`REVISION` in offline/estimate.py and refit with scripts/bench_offline.py.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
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
# These words occur in descriptions and requests on any subject.
_FRAMING_WORDS = """
    use used uses using user users skill skills ask asks asked asking want wants need needs help helps trigger triggers
    say says mention mentions let please pls
"""
_STOP_WORDS = frozenset((_FUNCTION_WORDS + _FRAMING_WORDS).split())

# Han, Hangul, Thai, Lao, Myanmar and Khmer have no spaces between words, or none that help to match them.
_UNSPACED = "\u3400-\u9fff\uf900-\ufaff\uac00-\ud7af\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_KATAKANA = "\u30a1-\u30fa\u30fc\uff66-\uff9f"
_HIRAGANA = "\u3041-\u3096\u309d-\u309f"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff"  # \w lacks accents and vowel signs.
_TOKEN = re.compile(
    rf"(?P<unspaced>[{_UNSPACED}]+)|(?P<katakana>[{_KATAKANA}]+)|(?P<hiragana>[{_HIRAGANA}]+)"
    rf"|(?:[^\W_{_UNSPACED}{_KATAKANA}{_HIRAGANA}]|[{_MARKS}])+"
)
_WITHOUT_SPACES = re.compile(rf"([{_UNSPACED}{_KATAKANA}{_HIRAGANA}]+)")
_ENDINGS = (re.compile(r"(?<=\w{2}[^s])s$"), re.compile(r"(?<=\w{3})(?:ing|ied|ed|er|ion|ment|ly|ie|e|y)$"))
_STEM_CHARS = 6

_SHORTEST_COPIED_QUERY = 4
"""A query of fewer words, such as "release notes", is a phrase that any description may hold."""
_COPIED_QUERY_WORDS = 10


class Word(NamedTuple):
    form: str
    """The word in lower case, without accents."""
    stem: str
    start: int
    end: int


def all_words(text: str) -> list[str]:
    """Every word in order, in lower case and without accents. A script without spaces gives single characters."""
    return [word for token in _TOKEN.finditer(_fold(text)) for word in (token[0] if token.lastgroup else [token[0]])]


def paired_words(text: str) -> list[str]:
    """As `all_words`, but a script without spaces gives each pair of adjacent characters, which says more than one."""
    words: list[str] = []
    for part in _WITHOUT_SPACES.split(_fold(text)):
        words += map("".join, pairwise(part)) if len(part) > 1 and _WITHOUT_SPACES.match(part) else all_words(part)
    return words


def plain(text: str) -> str:
    """The text without case, accents or punctuation, for comparing two texts. A text with no words stays as it is."""
    return " ".join(all_words(text)) or text


def content_words(text: str) -> list[Word]:
    """The words that say what a text is about, in order.

    Stop words and single characters are left out, and so is hiragana, which mostly writes particles and endings. In
    the other scripts without spaces, each pair of adjacent characters serves as a word.
    """
    words = []
    for token in _TOKEN.finditer(text):
        if token["hiragana"]:
            continue
        start, end = token.span()
        spans = [(at, at + 2) for at in range(start, end - 1)] if token["unspaced"] else [(start, end)]
        for start, end in spans:
            if found := _form_and_stem(text[start:end]):
                words.append(Word(*found, start, end))
    return words


def stems(text: str) -> list[str]:
    """The stems of a text's content words, in order."""
    return [word.stem for word in content_words(text)]


def stem(word: str) -> str:
    """What the English forms of a lower-case word share: "query", "queries" and "queried" have one stem."""
    for ending in _ENDINGS:
        word = ending.sub("", word)
    return word[:_STEM_CHARS] if word.isalpha() else word


def copied_phrases(text: str, source: str, length: float, *, original: str = "") -> list[str]:
    """The phrases of `length` words that `text` shares with `source`, sorted, and in their `plain` form.

    In a script without spaces, two characters count as one word. Where `text` is a rewrite, pass its `original`: a
    phrase that was already there was not copied.
    """
    return sorted((_phrases(text, length) & _phrases(source, length)) - _phrases(original, length))


def copies_a_query(description: str, original: str, queries: Iterable[str]) -> bool:
    """Whether a new description holds a whole query, or a long phrase of one, that the `original` does not."""
    for query in queries:
        length = min(sum(map(_size, all_words(query))), _COPIED_QUERY_WORDS)
        if length >= _SHORTEST_COPIED_QUERY and copied_phrases(description, query, length, original=original):
            return True
    return False


@lru_cache(maxsize=128)
def _phrases(text: str, length: float) -> frozenset[str]:
    """For each word, the shortest phrase that ends with it and has at least `length` words."""
    words, phrases = all_words(text), set()
    sizes = [_size(word) for word in words]
    start, size = 0, 0.0
    for end, last in enumerate(sizes, 1):
        size += last
        while size - sizes[start] >= length:
            size -= sizes[start]
            start += 1
        if size >= length:
            phrases.add(" ".join(words[start:end]))
    return frozenset(phrases)


def _size(word: str) -> float:
    return 0.5 if _WITHOUT_SPACES.match(word) else 1


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold())))


@lru_cache(maxsize=1 << 16)
def _form_and_stem(word: str) -> tuple[str, str] | None:
    form = _fold(word)
    return None if len(form) < 2 or word.casefold() in _STOP_WORDS else (form, stem(form))
