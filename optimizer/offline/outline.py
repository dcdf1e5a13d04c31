"""A skill's body as passages of plain text, each with what its headings say that it is about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from optimizer.base.words import stems

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

Topic = Literal["summary", "uses", "exclusions", "other"]

NOT_PROSE = "\ufffc"
"""Stands for a piece of code, an image, a tag or a link to one of the skill's files."""

_MAX_BODY_CHARS = 40_000
_NAME = re.compile(r"[A-Za-z][A-Za-z\d]*(?:[-.][A-Za-z\d]+)*(?: [a-z][a-z-]*){0,2}")
"""Code that reads as words, as the name of a program or of its subcommand does."""

_USE = r"(?:use[ds]?|appl(?:y|ies)|activates?|invoke[ds]?|triggers?|loads?)"
_IT = r"(?: (?:this skill|the skill|this|it|me))?"
_LABELS: dict[Topic, str] = {
    "exclusions": rf"when (?:not to|to not) {_USE}{_IT}|(?:do not|don t|never) {_USE}{_IT}(?: (?:for|when|if))?"
    rf"|not for|out of scope|non goals|exclusions|(?:anti|non|not) triggers|what{_IT} (?:does not do|is not for)",
    "uses": rf"when (?:to|should (?:i|you)) {_USE}{_IT}|when{_IT} (?:is )?{_USE}|{_USE}{_IT} (?:when|for|if)"
    r"|(?:\w+ )?use cases|(?:good|best|ideal) for|(?:activation )?triggers|trigger (?:phrases|conditions)|activation",
    "summary": rf"overview|purpose|about{_IT}|summary|description|introduction|scope|goal|objective|mission"
    rf"|what{_IT} (?:does|is)|what i do",
}


@dataclass(frozen=True)
class Passage:
    """A paragraph, with the items of the list or table that follows it. Either may be missing."""

    topic: Topic
    text: str
    items: tuple[str, ...] = ()


@dataclass(frozen=True)
class BodyOutline:
    title: str
    passages: tuple[Passage, ...]

    def scope_text(self) -> str:
        """The prose of the summary and of the sections on uses and exclusions, or all of it where those have none."""
        return _prose(each for each in self.passages if each.topic != "other") or self.text()

    def text(self) -> str:
        return _prose(self.passages)


@lru_cache(maxsize=16)
def read_outline(body: str) -> BodyOutline:
    """Code blocks and HTML are left out. What comes before the first section counts as a summary."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    tree = SyntaxTreeNode(MarkdownIt().enable(["table", "strikethrough"]).parse(body[:_MAX_BODY_CHARS]))
    title, previous = "", ""
    passages: list[Passage] = []
    sections: list[tuple[str, Topic]] = []
    for block in _blocks(tree):
        topic = sections[-1][1] if sections else "summary"
        if block.type == "heading":
            heading = _plain(block)
            if not (title or sections or topic_of(heading)) and (block.tag == "h1" or not passages):
                title = heading
            else:
                sections = [section for section in sections if section[0] < block.tag]
                sections.append((block.tag, _section_topic(heading, title, sections[-1][1] if sections else "summary")))
        elif block.type == "paragraph":
            passages.append(Passage(topic, _plain(block)))
        elif items := _items(block):
            passages.append(Passage(topic, passages.pop().text if previous == "paragraph" else "", items))
        previous = block.type
    return BodyOutline(title, tuple(passages))


def topic_of(label: str) -> Topic | None:
    """What a heading or a label such as "When to use:" announces, whatever its numbering, emoji and asides."""
    for part in re.split(r" [-—–] |: ", re.sub(r"\(.*?\)", "", label.lower())):
        words = " ".join(re.findall(r"[^\W\d_]+", part))
        if topic := next((topic for topic, pattern in _LABELS.items() if re.fullmatch(pattern, words)), None):
            return topic
    return None


def is_negative(label: str) -> bool:
    """Whether a heading or a label may introduce what the skill is not for."""
    return bool(re.search(r"\b(?:no[nt]?|never|anti|avoid|skip|instead|other|false)\b|n['’]t\b", label, re.I))


def _section_topic(heading: str, title: str, parent: Topic) -> Topic:
    """A "When to use" inside a section on something else is about that thing, and not about the skill."""
    if parent == "other":
        return "other"
    # "When to use Terraform" is about the skill only where that is the skill's own subject.
    if (named := re.match(r"(when (?:not )?to use) (.+)", heading, re.I)) and set(stems(named[2])) <= set(stems(title)):
        heading = named[1]
    more_uses = parent == "uses" and re.search(r"\btrigger", heading, re.I) and not is_negative(heading)
    return topic_of(heading) or ("uses" if more_uses else "other")


def _prose(passages: Iterable[Passage]) -> str:
    return "\n".join(text for each in passages for text in (each.text, *each.items) if text)


def _blocks(tree: SyntaxTreeNode) -> Iterator[SyntaxTreeNode]:
    """A quotation before the first section is a tagline, and so is read as a paragraph."""
    opening = True
    for block in tree.children:
        opening = opening and (block.type != "heading" or block.tag == "h1")
        yield from block.children if opening and block.type == "blockquote" else [block]


def _items(block: SyntaxTreeNode) -> tuple[str, ...]:
    """The first paragraph of each item of a list, or the first cell of each row of a table."""
    if block.type == "table":
        head, *rows = (row.children for part in block.children for row in part.children)
        # A column such as "Use" or "Skill" sends each row somewhere, so only some of the rows may be this skill's.
        others = " ".join(map(_plain, head[1:])).lower()
        routes = re.search(r"\b(?:use|skill|tool)\b", others) and "instead" not in others
        # So does a column of answers, such as "Yes" and "No".
        answers = any(
            re.match(r"(?:yes|no)(?: ?[^\w ]|$)|[✅✓✔❌✗✘🚫⛔]", _plain(cell), re.I) for row in rows for cell in row[1:]
        )
        return () if routes or answers else tuple(_plain(row[0]) for row in rows)
    if not block.type.endswith("_list"):
        return ()
    return tuple(_plain(item.children[0]) for item in block.children if item.children)


def _plain(node: SyntaxTreeNode) -> str:
    return " ".join(re.sub(r"(?<=\w-)\n", "", _text(node)).split())


def _text(node: SyntaxTreeNode) -> str:
    if node.type == "text":
        return node.content
    if node.type.endswith("break"):
        return "\n"
    if node.type == "code_inline":
        return node.content if _NAME.fullmatch(node.content) else NOT_PROSE
    points_inward = node.type == "link" and not str(node.attrs["href"]).startswith("http")
    if points_inward or node.type in ("image", "html_inline", "s", "fence", "code_block", "html_block"):
        return NOT_PROSE
    return "".join(map(_text, node.children))
