"""Find queries that say nearly the same. Import this module late: scikit-learn takes two seconds to load.

Similarity is the cosine of two texts' sets of word stems. No weight is learnt from the set, so the figure for a pair
stays the same as the set grows.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from optimizer.base.words import paired_words, stem

PARAPHRASE = 0.7

# These are not the stop words of `content_words`. "Explain what a skill is" and "Explain what a workflow is" are
# different requests, and so are "step 1" and "step 2". A change here regroups users' trigger sets.
_FILLER = ENGLISH_STOP_WORDS | {"d", "did", "does", "help", "hey", "hi", "just", "ll", "m", "need", "pls", "s", "t"}
_FILLER |= {"kindly", "like", "thank", "thanks", "ve", "want"}
_POINT_IN_A_NUMBER = re.compile(r"(?<=\d)\.(?=\d)")

# Scripts without spaces have filler too. Left in, the polite frame that requests share outweighs what they ask for.
_UNSPACED_FILLER = """
    请问 請問 麻烦 麻煩 帮忙 幫忙 帮 幫 能不能 可不可以 可以 能否 是否 我们 我們 想要 需要 一下 一个 一個 一份 这个
    這個 这份 這份 这些 這些 这段 這段 这张 這張 那个 那個 怎么 怎麼 怎样 怎樣 如何 什么 什麼 为什么 為什麼 应该
    應該 谢谢 謝謝 你好 您好 里面 裡面 然后 然後 并且 並且 所有 请 請 我 你 您 把 将 將 给 給 的 了 吗 嗎 呢 吧 啊
    呀 是 在 和 与 與 这 這 那 想 能 都 就 也
    お願い おねがい ください 下さい いただけ いただき 頂け もらえ もらい くれ ほしい 欲しい でしょう ですが です
    ません ます すみ について という ような して した しま する この その あの これ それ どう 私 僕
    ช่วย กรุณา รบกวน หน่อย ครับ ค่ะ คะ นะ ได้ไหม ได้มั้ย ไหม มั้ย ให้ ฉัน ผม คุณ อยาก ต้องการ สามารถ ด้วย ที่ นี้
    นั้น ของ และ เป็น การ ความ จะ ได้ อย่างไร ยังไง ขอบคุณ สวัสดี
"""
_UNSPACED_FILLERS = re.compile("|".join(sorted(_UNSPACED_FILLER.split(), key=len, reverse=True)))
_DOUBLED_VERB = re.compile("([\u4e00-\u9fff])\\1")
_KANA_OR_THAI = re.compile("([\u3041-\u3096]+)|([\u30a1-\u30fa\u30fc]+)|([\u0e01-\u0e4e]+)")
_PARTICLE_OR_ENDING = re.compile(
    "^(?:から|まで|[をはがのにでともへやかねよし])+|(?:[っんい]?[てでただ]い?|[るかねよ])+$"
)
_THAI_CLUSTER = re.compile("[\u0e40-\u0e44]?.[\u0e30-\u0e3a\u0e47-\u0e4e]*")

_ALL_PAIRS_UP_TO = 400
_BLOCKS_PER_TEXT = 5
_NEIGHBOURS_PER_BLOCK = 8
_BATCH_TERMS = 400_000

Terms = frozenset[str]


def terms(*texts: str) -> Terms:
    """The stems of these texts' words, without filler. A version number is one word. The set is never empty."""
    text = "\n".join(texts)
    words = telling = paired_words(plain := _POINT_IN_A_NUMBER.sub("", text))
    if not plain.isascii():
        plain = _DOUBLED_VERB.sub(r"\1", _UNSPACED_FILLERS.sub(" ", unicodedata.normalize("NFC", plain)))
        telling = paired_words(_KANA_OR_THAI.sub(" ", plain))
        telling += [word for run in _KANA_OR_THAI.findall(plain) for word in _words_of_run(*run)]
    return frozenset([stem(word) for word in telling if word not in _FILLER] or words or [text])


def _words_of_run(hiragana: str, katakana: str, thai: str) -> list[str]:
    """These scripts have few letters, so any two texts share many pairs of them.

    A run of katakana is one word, and so is what hiragana holds beside particles and endings. In Thai, a consonant with
    its vowels and marks counts as one character, and each pair of those as a word.
    """
    if thai:
        return list(map("".join, pairwise(_THAI_CLUSTER.findall(thai)))) or [thai]
    word = katakana.rstrip("ー") or _PARTICLE_OR_ENDING.sub("", hiragana[:20])
    return [word] if word else []


def similarity(one: Terms, other: Terms) -> float:
    return len(one & other) / math.sqrt(len(one) * len(other))


def paraphrases_any(own: Terms, others: Iterable[Terms]) -> bool:
    return any(similarity(own, other) >= PARAPHRASE for other in others)


def paraphrases(texts: Sequence[Terms]) -> Iterator[tuple[int, int]]:
    """Pairs of indexes whose texts are at least `PARAPHRASE` alike, most alike first."""
    if len(texts) < 2:
        return
    matrix = CountVectorizer(analyzer=list, dtype=np.int8).fit_transform(texts).tocsr()
    matrix.sort_indices()
    first, second = np.triu_indices(len(texts), 1) if len(texts) <= _ALL_PAIRS_UP_TO else _blocked_pairs(matrix)
    sizes = np.diff(matrix.indptr).astype(np.int64)
    scores = np.empty(len(first))
    batches = np.cumsum(sizes[first] + sizes[second]) // _BATCH_TERMS
    for batch in np.split(np.arange(len(first)), np.flatnonzero(np.diff(batches)) + 1):
        left, right = first[batch], second[batch]
        scores[batch] = matrix[left].multiply(matrix[right]).getnnz(axis=1) / np.sqrt(sizes[left] * sizes[right])
    close = np.flatnonzero(scores >= PARAPHRASE)
    for index in close[np.argsort(-scores[close], kind="stable")]:
        yield int(first[index]), int(second[index])


def _blocked_pairs(matrix: Any) -> tuple[Any, Any]:
    """The pairs worth comparing in a large set: each text with the next few that share one of its rarest terms."""
    count = matrix.shape[0]
    rows, columns = matrix.nonzero()
    frequency = np.bincount(columns)
    rows, columns = rows[frequency[columns] > 1], columns[frequency[columns] > 1]
    by_rarity = np.lexsort((frequency[columns], rows))
    rows, columns = rows[by_rarity], columns[by_rarity]
    rarest = np.arange(len(rows)) - np.searchsorted(rows, rows) < _BLOCKS_PER_TEXT
    rows, columns = rows[rarest].astype(np.int64), columns[rarest]
    by_block = np.lexsort((rows, columns))
    rows, columns = rows[by_block], columns[by_block]
    pairs = [
        (rows[:-gap] * count + rows[gap:])[columns[:-gap] == columns[gap:]]
        for gap in range(1, _NEIGHBOURS_PER_BLOCK + 1)
    ]
    first, second = np.divmod(np.unique(np.concatenate(pairs)), count)
    return first, second
