"""The parts of which every report is made, whatever its medium.

All text in a block is plain text. Each renderer escapes it for its own medium, so a user's words never become markup.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, TypeVar

from optimizer.base.documents import Document, Notice
from optimizer.scoring.confusion import Confusion

T = TypeVar("T")

Tone = Literal["good", "bad", "warn", "info"]
Style = Tone | Literal["strong", "soft", "code", "mark", "ins", "del"]

_COMMAND = re.compile(r"(`[^`]+`|(?<=: )optimize-description .+)")


@dataclass(frozen=True)
class Span:
    """Styled text within a line. The page draws a tone as a tag, so keep such a text to a few words."""

    text: str
    style: Style | None = None
    brief: str | None = None
    """What the terminal shows in its place."""
    link: str = ""
    """What follows `#` in a link: the `anchor` of a section or, in the app, the address of one of its pages."""
    page: str = ""
    """Another report to link to, by its path from this one's folder."""


Inline: TypeAlias = str | Span | Sequence["Inline"]


def spans(text: Inline) -> Iterator[Span]:
    if isinstance(text, str):
        yield Span(text)
    elif isinstance(text, Span):
        yield text
    else:
        for part in text:
            yield from spans(part)


REWORDING: ContextVar[Callable[[str], str]] = ContextVar("rewording", default=str)
"""The server sets this while it answers the app, whose user has buttons in place of flags and commands."""


def advice(sentence: str) -> str:
    """A sentence that may name a flag or a command, in the words of its reader."""
    return REWORDING.get()(sentence)


def with_commands(sentence: str, style: Style | None = None) -> Inline:
    """Mark a sentence's commands as code: those in backticks, and one that ends the sentence. The rest gets `style`."""
    pieces = _COMMAND.split(advice(sentence))
    return [
        Span(piece.strip("`"), "code", piece) if place % 2 else Span(piece, style) for place, piece in enumerate(pieces)
    ]


@dataclass(frozen=True)
class Limit:
    """How many items of a list to show. The renderer says how many it left out. None shows them all."""

    terminal: int | None = None
    page: int | None = None
    """Markdown keeps to this too."""


def first(items: Sequence[T], most: int | None) -> tuple[Sequence[T], int]:
    """The items to show, and how many are left out."""
    shown = items[:most]
    return shown, len(items) - len(shown)


@dataclass(frozen=True)
class Block:
    """A block's children may be a generator, so that a medium which leaves the block out does no work for it."""

    _: KW_ONLY
    detail: bool = False
    """Only the page shows it."""
    brief: bool = False
    """The page leaves it out, since it has the same facts in a fuller form."""


@dataclass(frozen=True)
class Paragraph(Block):
    text: Inline
    style: Literal["strong", "soft", "good", "bad", "warn"] | None = None


@dataclass(frozen=True)
class Heading(Block):
    """A heading within a section."""

    text: Inline


@dataclass(frozen=True)
class Section(Block):
    """A card on the page. Its title may be empty."""

    title: Inline
    blocks: Iterable[Block]
    anchor: str = ""
    compact: bool = False
    """The terminal prints it as an entry of a list: the title, and then one line for each paragraph."""


@dataclass(frozen=True)
class Details(Block):
    """A line that opens on the page. The terminal indents the blocks under it."""

    summary: Inline
    blocks: Iterable[Block]
    open: bool = False
    look: Literal["plain", "row", "box"] = "plain"
    key: str = ""
    """What the app knows it by, to add its own controls."""


@dataclass(frozen=True)
class SideBySide(Block):
    """Columns on the page. Other media give one after another."""

    columns: Iterable[Iterable[Block]]
    narrow: bool = False


@dataclass(frozen=True)
class Items(Block):
    """A list that may be too long to show in full."""

    items: Sequence[Block]
    limit: Limit = Limit()
    bullets: bool = False
    fold_after: int | None = None
    """The page shows this many, and the rest on request."""


@dataclass(frozen=True)
class TableColumn:
    title: str
    kind: Literal["plain", "prose", "number"] = "plain"
    """On the page, prose gets room to wrap in and a number is never wrapped."""
    clip: int | Literal["fit"] | None = None
    """The most characters that the terminal shows. `fit` is what the other columns leave of one line."""
    detail: bool = False


@dataclass(frozen=True)
class TableCell:
    """A cell under whose text the page shows more."""

    text: Inline
    more: Iterable[Block]


@dataclass(frozen=True)
class DataTable(Block):
    columns: Sequence[TableColumn]
    rows: Sequence[Sequence[Inline | TableCell]]
    limit: Limit = Limit()
    stacks: bool = False
    """On a narrow page, each row's cells wrap onto several lines, and its numbers carry their column's title."""

    def without_detail(self) -> tuple[list[TableColumn], list[list[Inline]]]:
        """The columns and cells that the terminal and Markdown show."""
        kept = [place for place, column in enumerate(self.columns) if not column.detail]
        rows = ([row[place] for place in kept] for row in self.rows)
        cells = [[cell.text if isinstance(cell, TableCell) else cell for cell in row] for row in rows]
        return [self.columns[place] for place in kept], cells


@dataclass(frozen=True)
class Notices(Block):
    notices: Sequence[Notice]
    evidence: int = 0
    """How many lines of each notice's evidence the terminal shows."""


@dataclass(frozen=True)
class Preformatted(Block):
    text: str


@dataclass(frozen=True)
class LineDiff(Block):
    lines: Sequence[str]
    """Each begins as in a unified diff: with `+`, `-`, `@` or a space."""
    limit: Limit = Limit()


@dataclass(frozen=True)
class Figures(Block):
    """The few numbers that matter most, which the page sets large."""

    figures: Sequence[tuple[str, str, str]]
    """The name, the value and a remark."""


@dataclass(frozen=True)
class IntervalBar(Block):
    """A share from 0 to 1 within its interval. Only the page draws it, beside the same figures as text."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Meter(Block):
    """An amount against the room for it."""

    title: str
    used: int
    available: int
    scale: int
    """The amount that fills the whole width, so that several meters can be compared."""


@dataclass(frozen=True)
class ConfusionMatrix(Block):
    queries: Confusion
    trials: Confusion


@dataclass(frozen=True)
class LineChart(Block):
    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float | None]]
    """Each has a value for each label, from 0 to `highest`. None breaks the line."""
    marks: Mapping[int, str]
    """Upright lines, by the place of their label."""
    format_value: Callable[[float], str]
    highest: float = 1


@dataclass(frozen=True)
class ChartPoint:
    x: int
    share: float
    """From 0 to 1."""
    title: str
    """What the page shows while the pointer is on it."""
    label: str = ""
    """A few characters that always stand beside it."""


@dataclass(frozen=True)
class ScatterChart(Block):
    """Shares against an amount. Only the page draws it."""

    title: str
    unit: str
    """Of the amount."""
    series: Mapping[str, Sequence[ChartPoint]]
    """Steps join the points of the first, in order. A series keeps its colour even where an earlier one is empty."""
    marks: Mapping[int, str]
    """Upright lines, by their amount."""


@dataclass(frozen=True)
class HeatSquare:
    count: int
    share: float
    """Of its row."""
    tone: Tone
    title: str
    """Names the square, as a heading over `blocks`."""
    label: str
    """The title and the count, for a screen reader."""
    blocks: Iterable[Block]
    """What the page shows when the square is chosen."""


@dataclass(frozen=True)
class HeatGrid(Block):
    """Counts by row and column. Each row has the name of one of the columns."""

    axes: tuple[str, str]
    """What the rows and the columns stand for."""
    columns: Sequence[str]
    rows: Mapping[str, Sequence[HeatSquare]]


@dataclass(frozen=True)
class Report:
    """All that is said of one result. It can be rendered once, since its blocks may be generators.

    A page is read from the top, so it gives the conclusion and the next step before the body. In a terminal the last
    lines stay in view, so there they come after the body.
    """

    result: Document
    title: str = ""
    """The terminal leaves it out."""
    intro: Iterable[Block] = ()
    conclusion: Iterable[Block] = ()
    body: Iterable[Block] = ()
    spent: Sequence[str] = ()
    next_step: str = ""
    wide: bool = False
    """The page needs room for several columns of text."""
