"""Finds values that were meant as plain text but are not valid YAML, such as `description: Use when: asked`."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from optimizer.base.safe_yaml import YamlError, load_yaml

_KEY = re.compile(r"^( *)([A-Za-z_][\w.-]*):(?=\s)", re.MULTILINE)
_BEFORE_VALUE = re.compile(r"(?:\s+#[^\n]*)*\s*")
_NESTED = re.compile(r"""[\w.-]+:\s|-\s|["'][^\n]*["']:\s""")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}


@dataclass(frozen=True)
class Loose:
    """The span of such a value, and the text that its author meant."""

    key: str
    nested: bool
    key_start: int
    start: int
    end: int
    text: str

    def moved(self, by: int) -> "Loose":
        return replace(self, key_start=self.key_start + by, start=self.start + by, end=self.end + by)


def find_loose(front: str) -> list[Loose]:
    """An unclosed quote or bracket is left out: there is no telling where its author meant it to end."""
    return list(_find(front, 0, len(front), nested=False))


def is_prose(value: object) -> bool:
    """`Use when: asked` on a line of its own is valid YAML, but as a mapping, which no author means."""
    return isinstance(value, dict) and any(" " in key for key in value)


def mask(front: str, values: list[Loose]) -> str:
    """The frontmatter with each value blanked out, so that it parses and every offset and line stays."""
    parts, position = [], 0
    for value in values:
        parts += [front[position : value.start], "~", re.sub(r"[^\r\n]", " ", front[value.start + 1 : value.end])]
        position = value.end
    return "".join([*parts, front[position:]])


def _find(front: str, position: int, stop: int, *, nested: bool) -> Iterator[Loose]:
    while key := _KEY.search(front, position, stop):
        indent = len(key[1])
        following = re.compile(rf"^ {{0,{indent}}}\S", re.MULTILINE).search(front, key.end(), stop)
        position = following.start() if following else stop
        gap = _BEFORE_VALUE.match(front, key.end(), position)
        start = gap.end() if gap else key.end()
        raw = front[start:position].rstrip()
        if "\n" in front[key.end() : start] and _NESTED.match(raw) and key[2] != "description":
            if not nested:
                yield from _find(front, key.end(), position, nested=True)
        elif raw and _may_be_text(raw) and not _parses(key[2], f"{key[1]}key:{front[key.end() : position]}"):
            yield Loose(key[2], nested, key.start(2), start, start + len(raw), _meant(raw))


def _may_be_text(raw: str) -> bool:
    if re.match(r"[|>][-+0-9]*\s*(#.*)?$", raw.partition("\n")[0]):
        return False
    return _CLOSERS.get(raw[0], "") in raw[1:] and all(
        char.isprintable() or char > "\x9f" for char in "".join(raw.split())
    )


def _parses(key: str, entry: str) -> bool:
    try:
        value = load_yaml(entry, "The frontmatter")
    except YamlError as error:
        # The anchor of a real alias is in another entry.
        return "anchor" in error.problem and re.fullmatch(r"\s*key:\s+(\*[\w-]+|\[.*\])\s*", entry) is not None
    return not (key == "description" and isinstance(value, dict) and is_prose(value.get("key")))


def _meant(raw: str) -> str:
    paragraphs = re.split(r"\n\s*\n", raw)
    text = "\n".join(" ".join(line.strip() for line in paragraph.split("\n")) for paragraph in paragraphs)
    if text[0] not in "\"'" or text[-1] != text[0] or _is_quoted_phrase(text):
        return text
    try:
        # JSON writes an emoji as two escapes, which YAML does not allow.
        return str(json.loads(text)).encode().decode()
    except ValueError:
        return text[1:-1]


def _is_quoted_phrase(text: str) -> bool:
    """Tells `"ship it" or "deploy"`, whose first quote closes, from `"Say "hi" to them"`."""
    inner = text.index(text[0], 1)
    return inner < len(text) - 1 and text[inner - 1] not in " (\\" and not text[inner + 1].isalnum()
