"""Read queries from Markdown and plain text: lists and tables under headings."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

from optimizer.base.limits import MAX_NESTING, MAX_QUERIES, MIB, OverLimit
from optimizer.queries.formats.structured import PARSERS
from optimizer.queries.formats.tables import Located, Outline, read_grid
from optimizer.queries.rows import Strength, key_label, reverses, title_label, truth, value_label
from optimizer.queries.vocabulary import HISTORY_KEYS, LABEL_KEYS, PLAIN_TEXT_KEYS, ROUTE_KEYS, SPEAKERS, key

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.tree import SyntaxTreeNode

_MAX_CHARS = 4 * MIB
_BULLET = re.compile(r"^(?:[-*+•]|\d+[.)])\s+")
_CHECKBOX = re.compile(r"^\[[ xX]\]\s+")
_FIELD = re.compile(r"\*{0,2}(\w[\w ?]{0,24})\*{0,2}:\*{0,2}(?:\s+|$)")
_BOLD_FIELD = re.compile(r"\*\*(\w[\w ?]{0,24})(?::\*\*|\*\*:)\s*")
_QUERY_FIELDS = PLAIN_TEXT_KEYS | {"input"}
_COMMENT = re.compile(r"<!--[^<]*?-->")
QUOTES = {'"': '"', "“": "”", "'": "'", "‘": "’", "`": "`", "«": "»", "「": "」", "„": "“"}
_LEADING_LABEL = re.compile(r"([✓✔✅✗✘❌])\ufe0f?\s*|[*\[]{0,2}([\w '’-]{1,30}?)(?:\]|\*{0,2}:\*{0,2})\s+")
_TRAILING_LABEL = re.compile(r"(?:→|->|=>|—|–|\s--?\s|\()\s?[*`]{0,2}([^→>—–(]{1,40}?)[*`]{0,2}\)?\.?$")
_EMPHASIS = re.compile(r"(\*{1,2})(\w[^*]*)\1")
_ID = re.compile(r"\*{0,2}[A-Z]{1,4}-?\d{1,3}\*{0,2}[:.)]\*{0,2} +|\*\*[^*:]{1,40}(?::\*\*|\*\*:) +")
_CAPTION_LEVEL = 7
"""A caption counts as a heading one level below the lowest."""


def parse_markdown(text: str, path: Path) -> Outline:
    """The lists, tables and quotations of a document, under its headings."""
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


def parse_lines(text: str, path: Path) -> Outline:
    """Read one query from each line. A line that only states a label is a heading, and `# ` starts a comment."""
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
            outline.sections[-1][1].append(Located(f"line {number}", _read_item(_BULLET.sub("", line), False)))
    return outline


def _ends_item(state: "StateBlock", line: int, end: int, silent: bool) -> bool:
    """A parser rule: a line such as "Should not trigger:" ends the list item that Markdown would join it to."""
    if not silent or state.sCount[line] >= state.blkIndent:
        return False
    text = state.src[state.bMarks[line] : state.eMarks[line]].strip()
    return text.endswith((":", "**")) or bool(title_label(text))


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
    """Whether a paragraph serves as a heading, as `**Should trigger:**` does."""
    if node.type != "paragraph" or _quotation(text := _text(node)):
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
        return read_grid(((_place(row), [_read_cell(_text(cell)) for cell in row.children]) for row in rows), path)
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
        return [Located(place, _read_item(line, True)) for place, line in lines]
    # Prose may be one query, several or a remark. Under a label it is reported as skipped.
    return [Located(place, {"query": line, "skip": "it is not a list item or in quotes"}) for place, line in lines[:1]]


def _list(node: "SyntaxTreeNode", path: Path) -> Iterator[tuple[str, Any]]:
    if records := _listed_records(node):
        yield "", records
        return
    texts = [_CHECKBOX.sub("", re.sub(r"\n\s*", " ", _COMMENT.sub("", _text(item)))).strip() for item in node.children]
    texts = list(_without_ids(texts))
    all_quoted = all(map(_quotation, texts))
    items = []
    for item, text in zip(node.children, texts, strict=True):
        nested = [child for child in item.children if child.type.endswith("_list")]
        if nested and not _quotation(text) and (title_label(text) or text.endswith((":", "**"))):
            yield text, Outline([("", _block(child, path)) for child in nested])
            continue
        row = _read_item(text, all_quoted)
        if isinstance(row, str) and (fences := [child.content for child in item.children if child.type == "fence"]):
            row = "\n".join([row, *fences])
        items.append(Located(_place(item), row))
    yield "", items


def _listed_records(node: "SyntaxTreeNode") -> list[Located]:
    """The rows of a list that is written as fields: `Prompt: …`, then lines such as `Expected: …`."""
    if not all(_FIELD.match(_text(item)) for item in node.children):
        return []
    return _records(((_place(item), line) for item in node.children for line in _own_lines(item)), _FIELD)


def _cases(nodes: Sequence["SyntaxTreeNode"]) -> list[Located]:
    """The rows of a section that is written as fields: `**Query:** …` and `**Should trigger:** …`."""
    lines: list[tuple[str, str]] = []
    for node in nodes:
        awaited = _BOLD_FIELD.fullmatch(lines[-1][1]) if lines else None
        is_field = node.type in ("paragraph", "blockquote") and (awaited or _BOLD_FIELD.match(_text(node)))
        if is_field or (awaited and key(awaited[1]) in HISTORY_KEYS and node.type.endswith("_list")):
            lines += [(_place(node), line) for line in _own_lines(node)]
        elif node.type == "fence" and awaited:
            lines.append((_place(node), node.content))
    rows = _records(lines, _BOLD_FIELD)
    stated = {name for row in rows for name, text in row.value.items() if text}
    return rows if any(key_label(name) or key(name) in LABEL_KEYS | ROUTE_KEYS for name in stated) else []


def _records(lines: Iterable[tuple[str, str]], pattern: re.Pattern[str]) -> list[Located]:
    """Group fields into rows. A new row starts where the query, or the row's first field, comes again."""
    records: list[Located] = []
    row: dict[str, str] = {}
    name = ""
    fields = [(place, line, pattern.match(line)) for place, line in lines]
    with_query = {place for place, _, field in fields if field and key(field[1]) in PLAIN_TEXT_KEYS}
    for place, line, field in fields:
        if key(name) in HISTORY_KEYS and (not field or key(field[1]) in SPEAKERS):
            row[name] = f"{row[name]}\n{line}".strip()
            continue
        name = field[1] if field else name
        has_query = any(key(other) in _QUERY_FIELDS for other in row)
        is_again = key(name) in PLAIN_TEXT_KEYS or (name in row and name == next(iter(row)))
        comes_before_query = key(name) in HISTORY_KEYS and place in with_query - {records[-1].place if records else ""}
        if not records or (field and has_query and (is_again or comes_before_query)):
            records.append(Located(place, row := {}))
        row[name] = f"{row.get(name, '')} {line[field.end() if field else 0 :]}".strip()
    if not any(key(name) in _QUERY_FIELDS for record in records for name in record.value):
        return []
    return [Located(each.place, {name: _read_cell(text) for name, text in each.value.items()}) for each in records]


def _own_lines(item: "SyntaxTreeNode") -> list[str]:
    return [line.strip() for part in item.walk() if part.type == "inline" for line in part.content.split("\n")]


def _without_ids(texts: Sequence[str]) -> Sequence[str]:
    """A list's items, without the `T1:` or `**Direct:**` that each of them starts with."""
    ids = [found for text in texts if (found := _ID.match(text)) and not title_label(found[0])]
    is_numbered = len(ids) == len(texts) and len({found[0] for found in ids}) > 1
    return [found.string[found.end() :] for found in ids] if is_numbered else texts


def _read_item(text: str, all_quoted: bool) -> Any:
    """A list item's query, or a row where the item states its own label."""
    if text.startswith("~~") and text.endswith("~~"):
        return {"query": text, "skip": "it is struck out"}
    stated = None
    if lead := _LEADING_LABEL.match(text):
        word = lead[1] or lead[2]
        label = value_label(word)
        if lead[1] or (label and label.strength > Strength.HINT and truth(word) is None):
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
    text = _unemphasised(text)
    return {"query": text, "label": stated} if stated else text


def _read_cell(text: str) -> str:
    quoted = _quotation(text)
    return quoted[0] if quoted and quoted[1].lstrip(" *_")[:1] in ("", "(") else _unemphasised(text)


def _unemphasised(text: str) -> str:
    return found[2] if (found := _EMPHASIS.fullmatch(text)) else text


def _quotation(text: str) -> tuple[str, str] | None:
    """The quotation that a text starts with and the remark after it, unless the sentence simply goes on."""
    text = text.lstrip("*_")
    if (close := QUOTES.get(text[:1])) is None:
        return None
    before_mark = rf"{close}[*_]{{0,2}}(?:[.,;]?$|:? ?(?=[—–→]|[*_]{{0,2}}\(|->|=>|--? ))"
    before_sentence = rf"(?<=[.?!。？]){close}[*_]{{0,2}} (?![a-z])"
    ends = re.search(f"{before_mark}|{before_sentence}", text[1:])
    return (text[1 : ends.start() + 1], text[ends.end() + 1 :]) if ends else None
