"""Read one list item or table cell of Markdown or plain text: its query, without the marks and remarks round it."""

import re
from collections.abc import Sequence
from typing import Any

from optimizer.queries.rows import Strength, title_label, truth, value_label
from optimizer.queries.vocabulary import PLAIN_TEXT_KEYS, key

_QUOTES = {'"': '"', "“": "”", "'": "'", "‘": "’", "`": "`", "«": "»", "「": "」", "„": "“"}
_LEADING_LABEL = re.compile(r"([✓✔✅✗✘❌])\ufe0f?\s*|[*\[]{0,2}([\w '’-]{1,30}?)(?:\]|\*{0,2}:\*{0,2})\s+")
_TRAILING_LABEL = re.compile(r"(?:→|->|=>|—|–|\s--?\s|\()\s?[*`]{0,2}([^→>—–(]{1,40}?)[*`]{0,2}\)?\.?$")
_EMPHASIS = re.compile(r"(\*{1,2})(\w[^*]*)\1")
_ID = re.compile(r"\*{0,2}[A-Z]{1,4}-?\d{1,3}\*{0,2}[:.)]\*{0,2} +|\*\*[^*:]{1,40}(?::\*\*|\*\*:) +")


def without_ids(texts: Sequence[str]) -> Sequence[str]:
    """A list's items, without the `T1:` or `**Direct:**` that each of them starts with."""
    ids = [found for text in texts if (found := _ID.match(text)) and not title_label(found[0])]
    is_numbered = len(ids) == len(texts) and len({found[0] for found in ids}) > 1
    return [found.string[found.end() :] for found in ids] if is_numbered else texts


def read_item(text: str, all_quoted: bool) -> Any:
    """A list item's query, or a row where the item states its own label."""
    if text.startswith("~~") and text.endswith("~~"):
        return {"query": text, "skip": "it is struck out"}
    stated = None
    if lead := _LEADING_LABEL.match(text):
        word = lead[1] or lead[2]
        label = value_label(word)
        if lead[1] or (label and label.strength > Strength.HINT and truth(word) is None):
            stated, text = word, text[lead.end() :]
        elif key(word) in PLAIN_TEXT_KEYS or (text.startswith("**") and quotation(text[lead.end() :])):
            text = text[lead.end() :]
    trail = _TRAILING_LABEL.search(text, max(0, len(text) - 50))
    # "(positive)" or "- no" may be the end of an unquoted query.
    if trail and (label := value_label(trail[1])):
        is_set_apart = trail[0].startswith(("→", "->", "=>")) or quotation(text)
        if is_set_apart or label.strength == Strength.EXPLICIT:
            stated, text = trail[1], text[: trail.start()].strip()
    if (quoted := quotation(text)) and (all_quoted or not quoted[1] or " " in quoted[0]):
        text = quoted[0]
    text = _unemphasised(text)
    return {"query": text, "label": stated} if stated else text


def read_cell(text: str) -> str:
    quoted = quotation(text)
    return quoted[0] if quoted and quoted[1].lstrip(" *_")[:1] in ("", "(") else _unemphasised(text)


def _unemphasised(text: str) -> str:
    return found[2] if (found := _EMPHASIS.fullmatch(text)) else text


def quotation(text: str) -> tuple[str, str] | None:
    """The quotation that a text starts with and the remark after it, unless the sentence simply goes on."""
    text = text.lstrip("*_")
    if (close := _QUOTES.get(text[:1])) is None:
        return None
    before_mark = rf"{close}[*_]{{0,2}}(?:[.,;]?$|:? ?(?=[—–→]|[*_]{{0,2}}\(|->|=>|--? ))"
    before_sentence = rf"(?<=[.?!。？]){close}[*_]{{0,2}} (?![a-z])"
    ends = re.search(f"{before_mark}|{before_sentence}", text[1:])
    return (text[1 : ends.start() + 1], text[ends.end() + 1 :]) if ends else None
