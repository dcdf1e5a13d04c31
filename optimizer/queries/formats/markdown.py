"""Read queries from Markdown and plain text: lists and tables under headings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optimizer.base.limits import MAX_NESTING, MAX_QUERIES, MIB, OverLimit
from optimizer.queries.formats.items import quotation, read_cell, read_item, without_ids
from optimizer.queries.formats.structured import PARSERS
from optimizer.queries.formats.tables import read_grid
from optimizer.queries.formats.tree import Located, Outline
from optimizer.queries.rows import Strength, key_label, reverses, title_label, truth, value_label
from optimizer.queries.vocabulary import LABEL_KEYS, PLAIN_TEXT_KEYS, ROUTE_KEYS, key

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.tree import SyntaxTreeNode

_MAX_CHARS = 4 * MIB
_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)])\s+")
_CHECKBOX = re.compile(r"^\[[ xX]\]\s+")
_FIELD = re.compile(r"\*{0,2}(\w[\w ?]{0,24})\*{0,2}:\*{0,2}\s+")
_BOLD_FIELD = re.compile(r"\*\*(\w[\w ?]{0,24})(?::\*\*|\*\*:)\s*")
_QUERY_FIELDS = PLAIN_TEXT_KEYS | {"input"}
_COMMENT = re.compile(r"<!--[^<]*?-->")
_CAPTION_LEVEL = 7


def parse_markdown(text: str, path: Path) -> Outline:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    _check_size(text, path)
    text = re.sub(r"\A---\n.*?\n---\n", lambda match: "\n" * match[0].count("\n"), text, flags=re.S)
    # Queries are taken as typed, so inline markup is left unparsed.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_NESTING}).enable("table").disable("inline")
    parser.block.ruler.before("paragraph", "caption", _ends_item, {"alt": ["paragraph"]})
    nodes = SyntaxTreeNode(parser.parse(re.sub(r"(?m)^( *)• ", r"\1- ", text))).children
    stack = [(0, Outline())]
    for run in (list(run) for _, run in groupby(nodes, key=lambda node: node.type == "heading")):
        if cases := _cases(run):
            stack[-1][1].sections.append(("", cases))
            continue
        for node in run:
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


def _ends_item(state: "StateBlock", line: int, end: int, silent: bool) -> bool:
    """Markdown joins a line to the list item above it. "Should not trigger:" must start a new part instead."""
    if not silent or state.sCount[line] >= state.blkIndent:
        return False
    text = state.src[state.bMarks[line] : state.eMarks[line]].strip()
    return text.endswith((":", "**")) or bool(title_label(text))


def parse_lines(text: str, path: Path) -> Outline:
    """One query a line. A line that only states a label heads those after it, and `# ` starts a comment."""
    _check_size(text, path)
    outline = Outline([("", [])])
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        is_marked = line.startswith(("#", "[")) or line.endswith(":")
        label = title_label(line.strip("[]")) if is_marked else value_label(line)
        above = title_label(outline.sections[-1][0])
        if (label and truth(line) is None) or (is_marked and above and reverses(line, above)):
            outline.sections.append((line.strip("[]"), []))
        elif line.endswith(":") and not line.startswith("#"):
            outline.sections[-1][1].append(Located(f"line {number}", {"query": line, "skip": "it is a heading"}))
        elif line.strip("-=") and not re.match(r"#+(\s|$)", line):
            outline.sections[-1][1].append(Located(f"line {number}", read_item(_BULLET.sub("", line), False)))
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
    if node.type != "paragraph" or quotation(text := _text(node)):
        return False
    label = title_label(text)
    return bool(label and label.strength > Strength.HINT) or bool(re.fullmatch(r"\*\*[^*]+\*\*:?", text))


def _lead_in(node: "SyntaxTreeNode") -> str:
    """The prose between two lists or tables, which may say that the second is of another kind."""
    prose = node.previous_sibling
    before = prose.previous_sibling if prose and prose.type == "paragraph" else None
    is_between = before and all(part.type.endswith(("_list", "table")) for part in (before, node))
    return _text(prose) if prose and is_between else ""


def _block(node: "SyntaxTreeNode", path: Path) -> Any:
    if node.type.endswith("_list"):
        return Outline(list(_list(node, path)))
    if node.type == "table":
        rows = [row for part in node.children for row in part.children]
        return read_grid(((_place(row), [read_cell(_text(cell)) for cell in row.children]) for row in rows), path)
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
    if all(quotation(line) for _, line in lines):
        return [Located(place, read_item(line, True)) for place, line in lines]
    # Prose may be one query, several or a remark. Under a label it is reported as skipped.
    return [Located(place, {"query": line, "skip": "it is not a list item or in quotes"}) for place, line in lines[:1]]


def _list(node: "SyntaxTreeNode", path: Path) -> Iterator[tuple[str, Any]]:
    if records := _listed_records(node):
        yield "", records
        return
    texts = [_CHECKBOX.sub("", re.sub(r"\n\s*", " ", _COMMENT.sub("", _text(item)))).strip() for item in node.children]
    texts = list(without_ids(texts))
    all_quoted = all(map(quotation, texts))
    items = []
    for item, text in zip(node.children, texts, strict=True):
        nested = [child for child in item.children if child.type.endswith("_list")]
        if nested and not quotation(text) and (title_label(text) or text.endswith((":", "**"))):
            yield text, Outline([("", _block(child, path)) for child in nested])
            continue
        row = read_item(text, all_quoted)
        if isinstance(row, str) and (fences := [child.content for child in item.children if child.type == "fence"]):
            row = "\n".join([row, *fences])
        items.append(Located(_place(item), row))
    yield "", items


def _listed_records(node: "SyntaxTreeNode") -> list[Located]:
    """Rows, where a list is written as fields: `Prompt: …`, then lines such as `Expected: …`."""
    if not all(_FIELD.match(_text(item)) for item in node.children):
        return []
    return _records(((_place(item), line) for item in node.children for line in _own_lines(item)), _FIELD)


def _cases(nodes: Sequence["SyntaxTreeNode"]) -> list[Located]:
    """Rows, where a section is written as fields: `**Query:** …` and `**Should trigger:** …`."""
    lines: list[tuple[str, str]] = []
    for node in nodes:
        awaited = lines and _BOLD_FIELD.fullmatch(lines[-1][1])
        if node.type in ("paragraph", "blockquote") and (awaited or _BOLD_FIELD.match(_text(node))):
            lines += [(_place(node), line) for line in _own_lines(node)]
        elif node.type == "fence" and awaited:
            lines.append((_place(node), node.content))
    rows = _records(lines, _BOLD_FIELD)
    stated = {name for row in rows for name, text in row.value.items() if text}
    return rows if any(key_label(name) or key(name) in LABEL_KEYS | ROUTE_KEYS for name in stated) else []


def _records(lines: Iterable[tuple[str, str]], pattern: re.Pattern[str]) -> list[Located]:
    """A row ends where its query, or the field that it opened with, comes again. Empty where none has a query."""
    records: list[Located] = []
    row: dict[str, str] = {}
    name = ""
    for place, line in lines:
        field = pattern.match(line)
        name = field[1] if field else name
        has_query = any(key(other) in _QUERY_FIELDS for other in row)
        is_again = key(name) in PLAIN_TEXT_KEYS or (name in row and name == next(iter(row)))
        if not records or (field and has_query and is_again):
            records.append(Located(place, row := {}))
        row[name] = f"{row.get(name, '')} {line[field.end() if field else 0 :]}".strip()
    if not any(key(name) in _QUERY_FIELDS for record in records for name in record.value):
        return []
    return [Located(each.place, {name: read_cell(text) for name, text in each.value.items()}) for each in records]


def _own_lines(item: "SyntaxTreeNode") -> list[str]:
    return [line.strip() for part in item.walk() if part.type == "inline" for line in part.content.split("\n")]
