"""Read queries from Markdown and plain text: lists and tables under headings."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optimizer.base.limits import MAX_NESTING, MAX_QUERIES, MIB, OverLimit
from optimizer.queries.formats.structured import PARSERS
from optimizer.queries.formats.tables import read_grid
from optimizer.queries.formats.tree import Located, Outline
from optimizer.queries.labels import Strength, answer, title_label, value_label
from optimizer.queries.vocabulary import PLAIN_TEXT_KEYS, key

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_MAX_CHARS = 4 * MIB
_QUOTES = {'"': '"', "“": "”", "'": "'", "‘": "’", "`": "`", "«": "»", "「": "」", "„": "“"}
_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)])\s+")
_CHECKBOX = re.compile(r"^\[[ xX]\]\s+")
_LEADING_LABEL = re.compile(r"([✓✔✅✗✘❌])\ufe0f?\s*|[*\[]{0,2}([\w '’-]{1,30}?)(?:\]|\*{0,2}:\*{0,2})\s+")
_TRAILING_LABEL = re.compile(r"(?:→|->|=>|—|–|\s--?\s|\()\s?[*`]{0,2}([^→>—–(]{1,40}?)[*`]{0,2}\)?\.?$")
_FIELD = re.compile(r"\*{0,2}(\w[\w ?]{0,24})\*{0,2}:\*{0,2}\s+")
_COMMENT = re.compile(r"<!--[^<]*?-->")
_CAPTION_LEVEL = 7


def parse_markdown(text: str, path: Path) -> Outline:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    _check_size(text, path)
    text = re.sub(r"\A---\n.*?\n---\n", lambda match: "\n" * match[0].count("\n"), text, flags=re.S)
    # Queries are taken as typed, so inline markup is left unparsed.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable("table").disable("inline")
    stack = [(0, Outline())]
    for node in SyntaxTreeNode(parser.parse(re.sub(r"(?m)^( *)• ", r"\1- ", text))).children:
        level = int(node.tag[1]) if node.type == "heading" else _CAPTION_LEVEL * _is_caption(node)
        if not level:
            stack[-1][1].sections.append((_lead_in(node), _block(node, path)))
            continue
        while stack[-1][0] >= level:
            stack.pop()
        section = Outline()
        stack[-1][1].sections.append((_text(node), section))
        stack.append((level, section))
    return stack[0][1]


def parse_lines(text: str, path: Path) -> Outline:
    """One query a line. A line that only states a label heads those after it, and `# ` starts a comment."""
    _check_size(text, path)
    outline = Outline([("", [])])
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        is_marked = line.startswith(("#", "[")) or line.endswith(":")
        label = title_label(line.strip("[]")) if is_marked else value_label(line)
        if label and answer(line) is None:
            outline.sections.append((line.strip("[]"), []))
        elif line.strip("-=") and not re.match(r"#+(\s|$)", line):
            outline.sections[-1][1].append(Located(f"line {number}", _item(_BULLET.sub("", line), False)))
    return outline


def _check_size(text: str, path: Path) -> None:
    if len(text) > _MAX_CHARS or text.count("\n") + text.count("|") > 2 * MAX_QUERIES:
        raise OverLimit(
            f"{path} is over the limit for Markdown and plain text: 4 MiB, or {2 * MAX_QUERIES:,} lines and cells.",
            "Save a set this large as JSON or CSV.",
        )


def _text(node: "SyntaxTreeNode") -> str:
    while node.children and node.type != "inline":
        node = node.children[0]
    return node.content.strip() if node.type == "inline" else ""


def _place(node: "SyntaxTreeNode", offset: int = 0) -> str:
    return f"line {node.map[0] + 1 + offset if node.map else 1}"


def _is_caption(node: "SyntaxTreeNode") -> bool:
    """A line such as `**Should trigger:**`, which does a heading's work."""
    if node.type != "paragraph" or _quotation(text := _text(node)):
        return False
    label = title_label(text)
    return bool(label and label.strength > Strength.HINT) or bool(re.fullmatch(r"\*\*[^*]+\*\*:?", text))


def _lead_in(node: "SyntaxTreeNode") -> str:
    """The prose between two lists, which may say that the second is of another kind."""
    prose = node.previous_sibling
    before = prose.previous_sibling if prose and prose.type == "paragraph" else None
    return _text(prose) if prose and before and before.type.endswith("_list") and node.type.endswith("_list") else ""


def _block(node: "SyntaxTreeNode", path: Path) -> Any:
    if node.type.endswith("_list"):
        return Outline(list(_list(node, path)))
    if node.type == "table":
        rows = [row for part in node.children for row in part.children]
        return read_grid(((_place(row), [_cell(_text(cell)) for cell in row.children]) for row in rows), path)
    if node.type == "fence" and (known := PARSERS.get("." + node.info.strip().lower())):
        return known[1](node.content, path)
    is_code = node.type in ("fence", "code_block")
    paragraphs = node.children if node.type == "blockquote" else [node]
    lines = [
        (_place(part, offset + (node.type == "fence")), line.strip())
        for part in paragraphs
        for offset, line in enumerate((part.content if is_code else _text(part)).split("\n"))
        if line.strip()
    ]
    if all(_quotation(line) for _, line in lines):
        return [Located(place, _item(line, True)) for place, line in lines]
    # Prose may be one query, several or a remark. Under a label it is reported as skipped.
    return [Located(place, {"query": line, "skip": "it is not a list item or in quotes"}) for place, line in lines[:1]]


def _list(node: "SyntaxTreeNode", path: Path) -> Iterator[tuple[str, Any]]:
    if records := _records(node):
        yield "", records
        return
    texts = [_CHECKBOX.sub("", re.sub(r"\n\s*", " ", _COMMENT.sub("", _text(item)))).strip() for item in node.children]
    all_quoted = all(map(_quotation, texts))
    items = []
    for item, text in zip(node.children, texts, strict=True):
        nested = [child for child in item.children if child.type.endswith("_list")]
        if nested and not _quotation(text) and (title_label(text) or text.endswith((":", "**"))):
            yield text, Outline([("", _block(child, path)) for child in nested])
            continue
        row = _item(text, all_quoted)
        if isinstance(row, str) and (fences := [child.content for child in item.children if child.type == "fence"]):
            row = "\n".join([row, *fences])
        items.append(Located(_place(item), row))
    yield "", items


def _records(node: "SyntaxTreeNode") -> list[Located]:
    """Rows, where a list is written as fields: `Prompt: …`, then lines such as `Expected: …`."""
    lines = [(_place(item), _FIELD.match(line), line) for item in node.children for line in _own_lines(item)]
    if not all(_FIELD.match(_text(item)) for item in node.children):
        return []
    records: list[Located] = []
    name = ""
    for place, field, line in lines:
        if field and key(field[1]) in PLAIN_TEXT_KEYS:
            records.append(Located(place, {}))
        if records:
            name, row = field[1] if field else name, records[-1].value
            row[name] = f"{row.get(name, '')} {line[field.end() if field else 0 :]}".strip()
    return [Located(row.place, {name: _cell(text) for name, text in row.value.items()}) for row in records]


def _own_lines(item: "SyntaxTreeNode") -> list[str]:
    return [line.strip() for part in item.walk() if part.type == "inline" for line in part.content.split("\n")]


def _item(text: str, all_quoted: bool) -> Any:
    """A list item's query, or a row where the item states its own label."""
    if text.startswith("~~") and text.endswith("~~"):
        return {"query": text, "skip": "it is struck out"}
    stated = None
    if lead := _LEADING_LABEL.match(text):
        word = lead[1] or lead[2]
        label = value_label(word)
        if lead[1] or (label and label.strength > Strength.HINT and answer(word) is None):
            stated, text = word, text[lead.end() :]
        elif key(word) in PLAIN_TEXT_KEYS or (text.startswith("**") and _quotation(text[lead.end() :])):
            text = text[lead.end() :]
    trail = _TRAILING_LABEL.search(text, max(0, len(text) - 50))
    # "(positive)" or "- no" may be the end of an unquoted query.
    if trail and (label := value_label(trail[1])):
        is_set_apart = trail[0].startswith(("→", "->", "=>")) or _quotation(text)
        if is_set_apart or label.strength == Strength.EXPLICIT:
            stated, text = trail[1], text[: trail.start()].strip()
    if (quoted := _quotation(text)) and (all_quoted or not quoted[1] or " " in quoted[0]):
        text = quoted[0]
    return {"query": text, "label": stated} if stated else text


def _cell(text: str) -> str:
    quoted = _quotation(text)
    return quoted[0] if quoted and not quoted[1] else text


def _quotation(text: str) -> tuple[str, str] | None:
    """The quotation that a text starts with and the remark after it, unless the sentence simply goes on."""
    text = text.lstrip("*_")
    if (close := _QUOTES.get(text[:1])) is None:
        return None
    before_mark = rf"{close}[*_]{{0,2}}(?:[.,;]?$|:? ?(?=[—–(→]|->|=>|--? ))"
    before_sentence = rf"(?<=[.?!。？]){close}[*_]{{0,2}} (?![a-z])"
    ends = re.search(f"{before_mark}|{before_sentence}", text[1:])
    return (text[1 : ends.start() + 1], text[ends.end() + 1 :]) if ends else None
