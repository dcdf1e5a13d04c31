"""Turns an agent's output file into the form that shows it best.

Markdown becomes a tree of harmless elements, so that the page never parses any HTML.
"""

import base64
import csv
import io
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal, cast, get_args
from zipfile import ZipFile

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from optimizer.base.documents import Record
from optimizer.base.limits import MAX_UNPACKED_BYTES, MIB
from optimizer.jobs.quality.outputs import read_text

MAX_CHARS = 200_000
MAX_IMAGE_BYTES = 10 * MIB
MAX_ROWS = 200
MAX_COLUMNS = 50
MAX_SHEETS = 10
_IMAGES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".svg": "image/svg+xml",
}
_CUT = "Only its start is shown. Download it to see all."
# An output's headings rank below those of the page around it.
_HEADINGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}
_LINKS = ("https://", "http://", "mailto:")
_MAX_DEPTH = 30


Tag = Literal[
    "text", "span", "p", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "code", "em", "strong", "s",
    "a", "br", "hr", "table", "thead", "tbody", "tr", "th", "td",
]  # fmt: skip


class Node(Record):
    tag: Tag
    text: str = ""
    href: str | None = None
    start: int | None = None
    children: tuple["Node", ...] = ()


class Table(Record):
    title: str
    rows: tuple[tuple[str, ...], ...]


class Rendered(Record):
    view: Literal["markdown", "text", "html", "image", "tables", "none"]
    text: str = ""
    """The text, or an image's `data:` address. HTML has a route of its own, which sandboxes it."""
    nodes: tuple[Node, ...] = ()
    tables: tuple[Table, ...] = ()
    note: str = ""


def render_file(file: Path) -> Rendered:
    suffix = file.suffix.lower()
    if suffix in _IMAGES:
        return _image(file, _IMAGES[suffix])
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(file)
    if suffix in (".html", ".htm"):
        return Rendered(view="html", note="Shown with scripts and the network off.")
    text = read_text(file, MAX_CHARS + 1)
    if text is None:
        return Rendered(view="none", note="This kind of file has no preview. Download it to open it.")
    rendered = _TEXT_VIEWS.get(suffix, _plain)(text[:MAX_CHARS])
    return rendered.model_copy(update={"note": _CUT}) if len(text) > MAX_CHARS else rendered


def render_markdown(text: str) -> Rendered:
    nodes = markdown_nodes(text)
    return Rendered(view="markdown", nodes=nodes) if nodes else _plain(text)


def _plain(text: str) -> Rendered:
    return Rendered(view="text", text=text)


def _image(file: Path, media_type: str) -> Rendered:
    if file.stat().st_size > MAX_IMAGE_BYTES:
        return Rendered(view="none", note="This image is too large to show. Download it to open it.")
    return Rendered(view="image", text=f"data:{media_type};base64,{base64.b64encode(file.read_bytes()).decode()}")


def _delimited(text: str) -> Rendered:
    """Show CSV or TSV as a table, divided by the separator that gives the most rows the same width.

    Counting separators would not do, since a title or a decimal comma may mislead.
    """
    try:
        readers = (csv.reader(io.StringIO(text, newline=None), delimiter=mark) for mark in ",\t;")
        rows = max((list(islice(reader, MAX_ROWS + 1)) for reader in readers), key=_evenness)
    except csv.Error:
        return _plain(text)
    return _tables([("", rows)]) if text.strip() else _plain(text)


def _evenness(rows: Sequence[Sequence[str]]) -> int:
    """How many rows are divided alike, if over half are."""
    alike = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    return alike if 2 * alike > sum(map(bool, rows)) else 0


def _workbook(file: Path) -> Rendered:
    """Show each sheet as a table. Formulas are shown as written, since programs seldom store their values."""
    from openpyxl import load_workbook

    try:
        with file.open("rb") as stream:
            if sum(part.file_size for part in ZipFile(stream).infolist()) > MAX_UNPACKED_BYTES:
                return Rendered(view="none", note="This workbook is too large to show. Download it to open it.")
            sheets = load_workbook(stream, read_only=True).worksheets
            return _tables([(sheet.title, sheet.iter_rows(values_only=True)) for sheet in sheets])
    except Exception:  # openpyxl raises whatever its zip and XML readers do.
        return Rendered(view="none", note="This workbook cannot be read. Download it to try it in a spreadsheet.")


def _tables(sheets: Sequence[tuple[str, Iterable[Sequence[object]]]]) -> Rendered:
    tables, is_cut = [], len(sheets) > MAX_SHEETS
    for title, source in sheets[:MAX_SHEETS]:
        rows = list(islice(source, MAX_ROWS + 1))
        is_cut |= len(rows) > MAX_ROWS or any(len(row) > MAX_COLUMNS for row in rows)
        cells = (tuple("" if cell is None else str(cell) for cell in row[:MAX_COLUMNS]) for row in rows[:MAX_ROWS])
        tables.append(Table(title=title, rows=tuple(cells)))
    return Rendered(view="tables", tables=tuple(tables), note=_CUT if is_cut else "")


def markdown_nodes(text: str) -> tuple[Node, ...] | None:
    """Markdown as a tree, or None if it nests too deeply. Raw HTML stays text, and an image is never fetched."""
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    try:
        return _nodes(SyntaxTreeNode(parser.parse(text)).children, _MAX_DEPTH)
    except RecursionError:
        return None


def _nodes(sources: Iterable[SyntaxTreeNode], room: int) -> tuple[Node, ...]:
    if room == 0:
        raise RecursionError
    return tuple(_node(source, room - 1) for source in sources)


def _node(source: SyntaxTreeNode, room: int) -> Node:
    match source.type:
        case "text":
            return _text(source.content)
        case "softbreak":
            return _text("\n")
        case "image":
            return _text(f"[image: {source.content or source.attrs['src']}]")
        case "fence" | "code_block" | "code_inline":
            return Node(tag="pre" if source.block else "code", children=(_text(source.content),))
        case "link":
            href = str(source.attrs["href"])
            children = _nodes(source.children, room)
            is_safe = href.lower().startswith(_LINKS)
            return Node(tag="a", href=href, children=children) if is_safe else Node(tag="span", children=children)
    tag = _HEADINGS.get(source.tag, source.tag)
    start = source.attrs.get("start")
    return Node(
        tag=cast("Tag", tag) if tag in get_args(Tag) and not source.hidden else "span",
        start=None if start is None else int(start),
        children=_nodes(source.children, room),
    )


def _text(content: str) -> Node:
    return Node(tag="text", text=content)


_TEXT_VIEWS: Mapping[str, Callable[[str], Rendered]] = {
    ".md": render_markdown,
    ".markdown": render_markdown,
    ".csv": _delimited,
    ".tsv": _delimited,
}
