"""Reading drafted queries out of a writer's reply."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from optimizer.queries.labels import value_label
from optimizer.writer.replies import json_objects

_TEXT_KEYS = ("query", "request", "prompt", "text")
_MAX_CHARS = 1500
_MAX_GROUP_CHARS = 40
_WORDS = {"yes": "true", "no": "false"}


@dataclass(frozen=True)
class Row:
    text: str
    label: str
    """In lower case: `true`, `false`, or a skill's name."""
    group: str


def read_rows(reply: str, label_key: str) -> Iterator[Row]:
    """Each whole JSON object with a request and a label, so a list that was cut short still gives its start."""
    for found in json_objects(reply):
        lists = [value for value in found.values() if isinstance(value, list)]
        for item in [found, *(item for items in lists for item in items)]:
            if isinstance(item, dict) and (row := _row(item, label_key)):
                yield row


def _row(item: Mapping[str, Any], label_key: str) -> Row | None:
    text = next((item[key] for key in _TEXT_KEYS if isinstance(item.get(key), str)), "").strip()
    hidden = any(unicodedata.category(char) in ("Cc", "Cs") and char not in "\n\t" for char in text)
    if label_key not in item or hidden or len(text) > _MAX_CHARS or sum(map(str.isalpha, text)) < 2:
        return None
    label = str(item[label_key]).strip().lower()
    group = "-".join(re.findall(r"[^\W_]+", str(item.get("group") or "").lower()))[:_MAX_GROUP_CHARS]
    # A group such as "negative" names no need, and would be read from the file as a second label.
    return Row(text, _WORDS.get(label, label), "" if value_label(group) else group)
