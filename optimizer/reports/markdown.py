"""Draws a report as Markdown. Like the terminal it leaves out detail, and it has no pictures."""

import re
from collections.abc import Iterable, Iterator

from optimizer.base.documents import Notice
from optimizer.reports import blocks as b
from optimizer.reports import words

_ACTIVE = re.compile(r"([\\`*\[\]<>|~&#@$]|(?<!\w)_|_(?!\w)|:(?=//))")
_BLOCK_START = re.compile(r"^(\d*)([-+=]|(?<=\d)[.)](?= |$))")


def document(report: b.Report, *, level: int = 1) -> str:
    """`level` is that of the title, for a text that becomes part of a larger one."""
    parts = [f"{'#' * level} {_inline(report.title)}"] if report.title else []
    parts += _blocks((*report.intro, *report.conclusion, *report.body), level + 1)
    parts += map(_inline, report.spent)
    if report.next_step:
        parts.append(f"**Next:** {_inline(b.with_commands(report.next_step))}")
    return "\n\n".join(filter(None, parts)) + "\n"


def _blocks(blocks: Iterable[b.Block], level: int) -> Iterator[str]:
    for block in blocks:
        if not block.detail:
            yield from _block(block, level)


def _block(block: b.Block, level: int) -> Iterator[str]:
    match block:
        case b.Paragraph():
            text = _BLOCK_START.sub(r"\1\\\2", _inline(block.text))
            yield f"**{text}**" if block.style == "strong" else text
        case b.Heading():
            yield f"{'#' * level} {_inline(block.text)}"
        case b.Section():
            yield from _blocks([b.Heading(block.title)] if block.title else [], level)
            yield from _blocks(block.blocks, level + 1)
        case b.Details():
            yield from _blocks([b.Paragraph(block.summary), *block.blocks], level)
        case b.SideBySide():
            yield from _blocks((each for column in block.columns for each in column), level)
        case b.Items():
            shown, left_out = b.first(block.items, block.limit.page)
            parts = _blocks(shown, level)
            yield from ["\n".join(f"- {part}" for part in parts)] if block.bullets else parts
            yield _more(left_out)
        case _:
            yield _leaf(block)


def _leaf(block: b.Block) -> str:
    match block:
        case b.DataTable():
            return _table(block)
        case b.Notices():
            return "\n".join(line for notice in block.notices for line in _notice(notice))
        case b.Figures():
            return "\n".join(f"- {_inline(_figure(*figure))}" for figure in block.figures)
        case b.Preformatted():
            return _fenced(block.text, "text")
        case b.LineDiff():
            return _fenced("\n".join(block.lines), "diff")
    return ""


def _figure(name: str, value: str, remark: str) -> str:
    return f"{name}: {value} ({remark})" if remark else f"{name}: {value}"


def _table(table: b.DataTable) -> str:
    columns, every_row = table.without_detail()
    rows, left_out = b.first(every_row, table.limit.page)
    titles: list[b.Inline] = [column.title for column in columns]
    head, *body = (f"| {' | '.join(_inline(cell, in_table=True) for cell in row)} |" for row in [titles, *rows])
    return "\n".join([head, "|---" * len(columns) + "|", *body, "", _more(left_out)]).rstrip()


def _notice(notice: Notice) -> Iterator[str]:
    sentences = b.with_commands(notice.message), " ", b.with_commands(notice.next_step)
    yield f"- {_inline([b.Span(notice.code, 'code'), ' ', sentences])}"
    for line in _blocks(map(b.Paragraph, notice.evidence), 0):
        yield f"  - {line}"


def _more(left_out: int) -> str:
    return f"And {left_out:,} more, in the JSON result." if left_out else ""


def _inline(text: b.Inline, *, in_table: bool = False) -> str:
    """One line, in which nothing of the text becomes a link, an image or markup."""
    pieces = []
    for span in b.spans(text):
        plain = re.sub(r"\s+", " ", words.printable(span.text))
        if span.style != "code":
            pieces.append(_ACTIVE.sub(r"\\\1", plain))
        elif plain.strip():
            fence = _fence(plain, 1)
            code = plain.replace("|", r"\|") if in_table else plain
            pieces.append(f"{fence} {code} {fence}" if "`" in code else f"{fence}{code}{fence}")
    return "".join(pieces).strip()


def _fenced(text: str, language: str) -> str:
    text = words.printable(text)
    fence = _fence(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    """A run of backticks that is longer than any in the text."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
