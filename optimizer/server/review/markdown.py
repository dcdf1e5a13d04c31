"""Markdown as a tree of harmless elements, which the page builds without parsing any HTML."""

from collections.abc import Iterable
from typing import Literal, cast, get_args

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from optimizer.base.documents import Record

Tag = Literal[
    "text", "span", "p", "h3", "h4", "h5", "h6", "blockquote", "ul", "ol", "li", "pre", "code", "em", "strong", "s",
    "a", "br", "hr", "table", "thead", "tbody", "tr", "th", "td",
]  # fmt: skip

# An output's headings rank below those of the page around it.
_HEADINGS = {"h1": "h3", "h2": "h4", "h3": "h5", "h4": "h6", "h5": "h6"}
_LINKS = ("https://", "http://", "mailto:")
_MAX_DEPTH = 30


class Node(Record):
    tag: Tag
    text: str = ""
    href: str | None = None
    start: int | None = None
    children: tuple["Node", ...] = ()


def markdown_nodes(text: str) -> tuple[Node, ...] | None:
    """Raw HTML stays text, and an image is named and never fetched. None where it nests too deeply to show."""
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
