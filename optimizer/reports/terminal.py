"""Draws a report as terminal text, on a console where users' text stays text."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console, ConsoleOptions, ConsoleRenderable, RenderHook, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from optimizer.base.documents import Notice, RunDocument
from optimizer.base.text import clip
from optimizer.base.workspace import REPORT_FILE
from optimizer.reports import blocks as b
from optimizer.reports import words

_STYLES: dict[str | None, str] = {
    "strong": "bold",
    "soft": "dim",
    "good": "green",
    "bad": "red",
    "warn": "yellow",
    "info": "cyan",
}
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_PATH_OR_COMMAND = re.compile(r"[/\\]|optimize-description ")
_WIDTH_IN_A_PIPE = 120
_NARROWEST_COLUMN = 20
_LONGEST_ENTRY = 400
_LONGEST_EVIDENCE = 160
_LARGEST_GRID = 13
_METER_CELLS = 40
_SPARKS = "▁▂▃▄▅▆▇█"
_MOST_SPARKS = 60


def print_report(report: b.Report, console: Console) -> None:
    result = report.result
    run_dir = result.run_dir if isinstance(result, RunDocument) else None
    printer = _Printer(console, "the report or result.json" if run_dir else "--json", report.next_step)
    for part in (report.intro, report.body, report.conclusion):
        printer.blocks(part)
        printer.gap()
    for line in report.spent:
        printer.line(line)
    if run_dir:
        printer.line(f"Report: {words.short_path(run_dir / REPORT_FILE)}")
    if report.next_step:
        printer.line(Text.assemble(("Next: ", "bold"), report.next_step))


class _Printer:
    """Prints blocks, with one blank line wherever any of them asks for a gap."""

    def __init__(self, console: Console, rest_is_in: str, next_step: str) -> None:
        self._console = console
        self._rest_is_in = rest_is_in
        self._next_step = next_step
        self._started = False
        self._gap_due = False

    def gap(self) -> None:
        self._gap_due = self._started

    def line(self, content: str | Text | Table, style: str = "") -> None:
        if self._gap_due:
            self._console.print()
        self._console.print(content, style=style or None)
        self._started, self._gap_due = True, False

    def blocks(self, blocks: Iterable[b.Block], prefix: str = "") -> None:
        """`prefix` begins each line. One that ends in a dash makes each paragraph an entry of one line."""
        for block in blocks:
            if not block.detail:
                self._block(block, prefix)

    def _block(self, block: b.Block, prefix: str) -> None:
        match block:
            case b.Paragraph():
                self._paragraph(block.text, prefix, block.style)
            case b.Heading():
                self.gap()
                self._paragraph(block.text, prefix, "strong")
            case b.Section():
                self._section(block)
            case b.Details():
                self._paragraph(block.summary, prefix)
                self.blocks(block.blocks, f"{prefix}  ")
            case b.SideBySide():
                self.blocks((each for column in block.columns for each in column), prefix)
            case b.Items():
                shown, left_out = b.first([item for item in block.items if not item.detail], block.limit.terminal)
                self.blocks(shown, f"{prefix}  - " if block.bullets else prefix)
                self._more(left_out)
            case b.Notices():
                self._notices(block.notices, block.evidence)
            case _:
                self._drawing(block)

    def _drawing(self, block: b.Block) -> None:
        match block:
            case b.DataTable():
                self._data_table(block)
            case b.Preformatted():
                self.line(block.text)
            case b.LineDiff():
                self._diff(block)
            case b.Figures():
                self._figures(block)
            case b.Meter():
                self._meter(block)
            case b.ConfusionMatrix():
                self._confusion(block)
            case b.LineChart():
                self._sparklines(block)
            case b.HeatGrid():
                self._heat_grid(block)

    def _paragraph(self, content: b.Inline, prefix: str, style: str | None = None) -> None:
        text = _text(content)
        if prefix.endswith("- "):
            # A CI runner would obey a line that began with a user's `::`, so an entry never has a second line.
            text = Text(clip(text.plain, _LONGEST_ENTRY))
        indented = Text("\n" + " " * len(prefix)).join(text.split("\n", allow_blank=True))
        self.line(Text(prefix) + indented, _STYLES.get(style, ""))

    def _section(self, section: b.Section) -> None:
        if section.compact:
            title = _text(section.title)
            title.plain = title.plain.replace("\n", " ").rstrip()
            self.line(title)
            self.blocks(section.blocks, "  - ")
            return
        self.gap()
        if section.title:
            self._paragraph(section.title, "", "strong")
        self.blocks(section.blocks)
        self.gap()

    def _more(self, left_out: int) -> None:
        if left_out:
            self.line(f"  and {left_out:,} more, in {self._rest_is_in}", "dim")

    def _notices(self, notices: Sequence[Notice], most_evidence: int) -> None:
        if not notices:
            return
        self.gap()
        for notice in notices:
            self.line(Text.assemble((f"{notice.code}: ", "yellow"), notice.message))
            if notice.next_step not in ("", self._next_step):  # The report ends with its own.
                self.line(f"  {notice.next_step}", "dim")
            if most_evidence:
                shown, left_out = b.first(notice.evidence, most_evidence)
                for line in shown:
                    self.line(f"  - {clip(line, _LONGEST_EVIDENCE)}", "dim")
                self._more(left_out)
        self.gap()

    def _data_table(self, table: b.DataTable) -> None:
        columns, every_row = table.without_detail()
        rows, left_out = b.first(every_row, table.limit.terminal)
        taken = sum(
            max(_text(cell).cell_len for cell in (column.title, *(row[place] for row in rows))) + len(" | ")
            for place, column in enumerate(columns)
            if column.clip != "fit"
        )
        room = max(self._console.width - taken, _NARROWEST_COLUMN)
        widths = [room if column.clip == "fit" else column.clip for column in columns]
        self._grid([column.title for column in columns], [list(map(_text, row, widths)) for row in rows], left_out)

    def _grid(self, titles: Sequence[str], rows: Iterable[Sequence[str | Text]], left_out: int = 0) -> None:
        grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for title in titles:
            grid.add_column(title, overflow="fold")
        for row in rows:
            grid.add_row(*row)
        self.gap()
        self.line(grid)
        self._more(left_out)
        self.gap()

    def _diff(self, diff: b.LineDiff) -> None:
        shown, left_out = b.first(diff.lines, diff.limit.terminal)
        for line in shown:
            self.line(line, _DIFF_STYLES.get(line[:1], ""))
        self._more(left_out)

    def _figures(self, block: b.Figures) -> None:
        width = max(len(name) for name, _, _ in block.figures)
        self.gap()
        for name, value, remark in block.figures:
            aside = f"  ({remark})" if remark else ""
            self.line(Text.assemble(f"{name:{width}}", (f"{value:>13}", "bold"), (aside, "dim")))
        self.gap()

    def _meter(self, meter: b.Meter) -> None:
        used, available = (round(_METER_CELLS * amount / meter.scale) for amount in (meter.used, meter.available))
        within = min(used, available)
        bar = ("█" * within, "green"), ("▒" * (used - within), "red"), ("·" * (_METER_CELLS - used), "dim")
        self.line(Text.assemble(*bar))

    def _confusion(self, matrix: b.ConfusionMatrix) -> None:
        cells = matrix.queries
        missed = Text(f"{cells.fn} missed", "red" if cells.fn else "")
        false = Text(f"{cells.fp} false", "red" if cells.fp else "")
        rows = [[Text("should trigger"), Text(str(cells.tp)), missed], [Text("should not"), false, Text(str(cells.tn))]]
        self._grid(("Queries", "triggered", "did not"), rows)

    def _sparklines(self, chart: b.LineChart) -> None:
        steps = (len(_SPARKS) - 1) / chart.highest
        for name, values in chart.series.items():
            sparks = (" " if value is None else _SPARKS[round(value * steps)] for value in values[-_MOST_SPARKS:])
            self.line(f"{name:10} {''.join(sparks)}")

    def _heat_grid(self, grid: b.HeatGrid) -> None:
        """Names are too wide to head the columns, so each gets a number. A grid that is still too wide is left out."""
        if len(grid.columns) > _LARGEST_GRID:
            return
        numbers = [str(number) for number in range(1, len(grid.columns) + 1)]
        rows = []
        for number, name in zip(numbers, grid.columns, strict=True):
            counts = [
                Text(str(square.count), _STYLES[square.tone]) if square.count else Text("·", "dim")
                for square in grid.rows.get(name, ())
            ]
            rows.append([Text(f"{number} {name}"), *counts])
        self._grid([f"{grid.axes[0]} ↓  {grid.axes[1]} →", *numbers], rows)


def _text(content: b.Inline, most: int | None = None) -> Text:
    text = Text()
    for span in b.spans(content):
        shown = span.text if span.brief is None else span.brief
        text.append(clip(shown, most) if most else shown, _STYLES.get(span.style, ""))
    return text


def open_console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, drops escape codes, and never breaks a line that has a path or a command."""
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_PIPE
    console.push_render_hook(_DropEscapeCodes())
    return console


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        """On a terminal, prose breaks between words."""
        prose = all(isinstance(each, str | Text) and not _PATH_OR_COMMAND.search(str(each)) for each in objects)
        if prose and self.is_terminal and "end" not in options:
            options.setdefault("soft_wrap", False)
        super().print(*objects, **options)

    def on_broken_pipe(self) -> None:
        """Go on in silence. Rich would exit with 1, which here means that a gate failed."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        self.quiet = True


class _DropEscapeCodes(RenderHook):
    def process_renderables(self, renderables: list[ConsoleRenderable]) -> list[ConsoleRenderable]:
        return [_Printable(renderable) for renderable in renderables]


@dataclass
class _Printable:
    renderable: ConsoleRenderable

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for segment in console.render(self.renderable, options):
            yield segment if segment.control else Segment(words.printable(segment.text), segment.style)
