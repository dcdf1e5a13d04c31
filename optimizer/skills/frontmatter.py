"""Splits SKILL.md into its fields and body, and keeps the place of each field so that it can be edited alone.

A value that was meant as plain text but is not valid YAML, such as `description: Use when: asked`, is called loose. It
is read as the text that its author meant, and `lint` reports it.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_FRONTMATTER_CHARS, MAX_SKILL_FILE_BYTES, OverLimit, read_limited
from optimizer.base.safe_yaml import YamlEntry, YamlError, load_entries, load_yaml

BOM = "\ufeff"

_OPENING = re.compile(r"\ufeff?(\s*)---[ \t]*(\r?\n)")
_CLOSING = re.compile(r"^---[ \t]*(?:\r?\n|\r?\Z)", re.MULTILINE)
_LAYOUT = "Start it with a line of ---, then name: and description:, then another line of ---."
_KEY = re.compile(r"^( *)([A-Za-z_][\w.-]*):(?=\s)", re.MULTILINE)
_BEFORE_VALUE = re.compile(r"(?:\s+#[^\n]*)*\s*")
_NESTED = re.compile(r"""[\w.-]+:\s|-\s|["'][^\n]*["']:\s""")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}


class BrokenSkill(InputError):
    """A SKILL.md that cannot be used. `problem` is the cause alone, without the place."""

    def __init__(self, path: Path, line: int, problem: str, next_step: str) -> None:
        super().__init__(f"{path}, line {line}: {problem}", next_step)
        self.line = line
        self.problem = problem


@dataclass(frozen=True)
class Loose:
    """The span of a loose value, and the text that its author meant."""

    key: str
    nested: bool
    key_start: int
    start: int
    end: int
    text: str

    def moved(self, by: int) -> "Loose":
        return replace(self, key_start=self.key_start + by, start=self.start + by, end=self.end + by)


@dataclass(frozen=True)
class SkillText:
    """A parsed SKILL.md. All offsets count characters of `text`, which is the file as it is, BOM and all."""

    path: Path
    text: str
    newline: str
    lead: str
    """The blank space before the opening `---`."""
    front_start: int
    front_end: int
    body_start: int
    values: dict[str, Any]
    entries: tuple[YamlEntry, ...]
    loose: tuple[Loose, ...]
    """The values that are not valid YAML, and were read as the text that they look like."""

    @property
    def description(self) -> str:
        """The description, or "" if it is missing or is not text."""
        value = self.values.get("description")
        return value.strip() if isinstance(value, str) else ""

    @property
    def fields(self) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key != "description"}

    @property
    def body(self) -> str:
        return with_lf(self.text[self.body_start :])

    def entry(self, key: str) -> YamlEntry | None:
        return next((entry for entry in reversed(self.entries) if entry.key == key), None)

    def line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def line_of(self, key: str) -> int:
        entry = self.entry(key)
        return self.line(entry.key_start) if entry else 1

    def flaws(self, description: str) -> list[str]:
        """The flaws that the file would have under this description, which change how clients read the same values."""
        rewritten = {"description"} if description != self.description else set()
        found = {
            "bom": self.text.startswith(BOM),
            "lead": bool(self.lead),
            "repeated": len({entry.key for entry in self.entries}) < len(self.entries),
        }
        loose = [self.text[v.start : v.end].replace("\r", "") for v in self.loose if v.nested or v.key not in rewritten]
        return [name for name, present in found.items() if present] + loose


def read_skill_text(path: Path) -> SkillText:
    """Read and parse a SKILL.md, which must be UTF-8 as clients expect. Raises `BrokenSkill` or `OverLimit`."""
    content = read_limited(path, MAX_SKILL_FILE_BYTES)
    try:
        return parse_skill_text(content.decode(), path)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BrokenSkill(path, line, "The file is not UTF-8.", "Save it as UTF-8, which clients expect.") from error


def parse_skill_text(text: str, path: Path) -> SkillText:
    opening = _OPENING.match(text)
    if not opening and text.startswith("---\r"):
        raise BrokenSkill(path, 1, "Its lines end in CR alone.", "Save it with LF or CRLF line ends.")
    if not opening:
        raise BrokenSkill(path, 1, "The file does not start with frontmatter.", _LAYOUT)
    start = opening.end()
    first_line = text.count("\n", 0, start) + 1
    closing = _CLOSING.search(text, start)
    if not closing:
        raise BrokenSkill(path, first_line - 1, "The frontmatter is never closed.", _LAYOUT)
    front = text[start : closing.start()]
    if len(front) > MAX_FRONTMATTER_CHARS:
        raise OverLimit(
            f"The frontmatter of {path} is over the limit of {MAX_FRONTMATTER_CHARS:,} characters.",
            "Move the text into the body.",
        )
    try:
        values, entries, loose = _read_fields(front, path, first_line)
    except YamlError as error:
        raise BrokenSkill(path, error.line, f"The YAML is broken: {error.problem}.", error.next_step) from error
    return SkillText(
        path,
        text,
        newline=opening[2],
        lead=opening[1],
        front_start=start,
        front_end=closing.start(),
        body_start=closing.end(),
        values=values,
        entries=tuple(_placed(entry, front, start) for entry in entries),
        loose=tuple(value.moved(start) for value in loose),
    )


def with_lf(text: str) -> str:
    """The text with LF line ends, so that a body is the same whichever ones a checkout gave it."""
    return re.sub(r"(?<!\r)\r++\n", "\n", text) if "\r" in text else text


def _read_fields(front: str, path: Path, first_line: int) -> tuple[dict[str, Any], list[YamlEntry], list[Loose]]:
    loose: list[Loose] = []
    # The parser's offsets leave out a leading BOM.
    if front.startswith(BOM):
        raise YamlError(path, first_line, "it holds a byte order mark")
    try:
        values, entries = load_entries(front, path, first_line)
        sound = not any(entry.key == "description" and _is_prose(entry.value) for entry in entries)
    except YamlError:
        sound = False
    if not sound:
        loose = list(_loose_between(front, 0, len(front), nested=False))
        values, entries = load_entries(_masked(front, loose), path, first_line)
    if not isinstance(values, dict | None):
        raise BrokenSkill(path, first_line, "The frontmatter is not a list of key: value lines.", _LAYOUT)
    values = dict(values or {})
    by_start = {value.start: value for value in loose}
    for index, entry in enumerate(entries):
        if value := by_start.get(entry.start):
            entries[index] = replace(entry, value=value.text, end=value.end)
        elif isinstance(entry.value, dict) and (inner := [v for v in loose if entry.start < v.start < entry.end]):
            entries[index] = replace(
                entry, value=entry.value | {v.key: v.text for v in inner}, end=max(entry.end, inner[-1].end)
            )
        if entry.key in values:
            values[entry.key] = entries[index].value
    return values, entries, loose


def _placed(entry: YamlEntry, front: str, offset: int) -> YamlEntry:
    """The entry with offsets into the whole file, and without the blank lines that follow a block."""
    end = entry.start + len(front[entry.start : entry.end].rstrip(" \t\r\n"))
    return replace(entry, key_start=entry.key_start + offset, start=entry.start + offset, end=end + offset)


def _is_prose(value: object) -> bool:
    """Whether YAML took a sentence for a mapping, as it does with `Use when: asked` on a line of its own."""
    return isinstance(value, dict) and any(" " in key for key in value)


def _masked(front: str, values: list[Loose]) -> str:
    """The frontmatter with each value blanked out, so that it parses and every offset and line stays."""
    parts, position = [], 0
    for value in values:
        parts += [front[position : value.start], "~", re.sub(r"[^\r\n]", " ", front[value.start + 1 : value.end])]
        position = value.end
    return "".join([*parts, front[position:]])


def _loose_between(front: str, position: int, stop: int, *, nested: bool) -> Iterator[Loose]:
    """The loose values. One with an unclosed quote or bracket is left out, since nothing shows where it ends."""
    while key := _KEY.search(front, position, stop):
        indent = len(key[1])
        following = re.compile(rf"^ {{0,{indent}}}\S", re.MULTILINE).search(front, key.end(), stop)
        position = following.start() if following else stop
        gap = _BEFORE_VALUE.match(front, key.end(), position)
        start = gap.end() if gap else key.end()
        raw = front[start:position].rstrip()
        if "\n" in front[key.end() : start] and _NESTED.match(raw) and key[2] != "description":
            if not nested:
                yield from _loose_between(front, key.end(), position, nested=True)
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
    return not (key == "description" and isinstance(value, dict) and _is_prose(value.get("key")))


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
    """Whether the first quotation mark closes early, as in `"ship it" or "deploy"` but not `"Say "hi" to them"`."""
    inner = text.index(text[0], 1)
    return inner < len(text) - 1 and text[inner - 1] not in " (\\" and not text[inner + 1].isalnum()
