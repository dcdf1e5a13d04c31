"""The parts that terminal summaries share."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from optimizer.base.documents import Notice, RunDocument
from optimizer.base.workspace import REPORT_FILE
from optimizer.reports import words
from optimizer.trials.budget import Spend
from optimizer.trials.triggers import Scores

OUTCOME_STYLES = {"pass": "green", "missed": "red", "false": "red", "unknown": "yellow"}


def table(*columns: str) -> Table:
    """The first column takes what width is left, and folds."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        made.add_column(column, overflow="fold")
    return made


def print_scores(console: Console, scores: Scores) -> None:
    cells = scores.confusion
    matrix = table("Queries", "triggered", "did not")
    matrix.add_row("should trigger", str(cells.tp), Text(f"{cells.fn} missed", "red" if cells.fn else ""))
    matrix.add_row("should not", Text(f"{cells.fp} false", "red" if cells.fp else ""), str(cells.tn))
    console.print(matrix)
    console.print()
    for name in ("precision", "recall", "f1", "balanced_accuracy"):
        span = words.span(getattr(scores.intervals, name))
        title = f"{name.replace('_', ' ').capitalize():18}"
        value = f"{words.percent(getattr(scores, name)):>5}"
        console.print(Text.assemble(title, (value, "bold"), (f"  (95% interval {span})" if span else "", "dim")))
    if scores.trials.unknown:
        unknown = words.count(scores.trials.unknown, "trial"), words.count(cells.unknown, "query", "queries")
        console.print("Unknown, and not scored: {}, leaving {} with no outcome.".format(*unknown), style="yellow")


def print_notices(console: Console, notices: Sequence[Notice], style: str = "yellow") -> None:
    for notice in notices:
        console.print(Text.assemble((f"{notice.code}: ", style), notice.message))
        if notice.next_step:
            console.print(f"  {notice.next_step}", style="dim")


def print_ending(console: Console, result: RunDocument, spend: Spend | None, next_step: str) -> None:
    """What was spent, where the report is, and last the next step."""
    console.print()
    if spend and (spend.trials or spend.cached or spend.writer_calls):
        console.print(f"Spent: {words.spend_line(spend)}.")
        for label, share in spend.clients.items() if len(spend.clients) > 1 else ():
            console.print(f"  {label}: {words.spend_line(share)}", style="dim")
    if result.run_dir:
        console.print(f"Report: {words.short_path(result.run_dir / REPORT_FILE)}")
    console.print(Text.assemble(("Next: ", "bold"), next_step))
