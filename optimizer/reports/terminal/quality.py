"""The summary of a `quality` run."""

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.quality.results import QualityResult, Revision
from optimizer.reports import quality_words as wording
from optimizer.reports import words
from optimizer.reports.terminal.common import print_ending, print_notices, table

_MOST_CASES = 40
_MOST_EVIDENCE = 3
_MOST_DIFF_LINES = 80
_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def render(result: QualityResult, console: Console) -> None:
    console.print(f"{result.skill.name} on {words.client_line(result.client)}", style="bold")
    console.print(f"Iteration {result.iteration}. {wording.setting(result)}", style="dim")
    _print_cases(result, console)
    for title, summary in wording.tables(result):
        console.print()
        grid = table(title or wording.COLUMNS[0], *wording.COLUMNS[1:])
        for row in wording.arm_rows(summary):
            grid.add_row(*row)
        console.print(grid)
    console.print()
    for name, size, span in wording.differences(result):
        console.print(Text.assemble(f"{name:22}", (f"{size:>11}", "bold"), (f"  ({span})" if span else "", "dim")))
    console.print(wording.headline(result), style="bold")
    if result.previous:
        console.print(wording.since_previous(result), style="dim")
    for place, notice in enumerate((*result.diagnosis, *result.flags, *result.notices)):
        if place == 0:
            console.print()
        print_notices(console, [notice])
        for line in notice.evidence[:_MOST_EVIDENCE]:
            console.print(f"  - {clip(line, 160)}", style="dim")
        if len(notice.evidence) > _MOST_EVIDENCE:
            console.print("  - more in the report", style="dim")
    if result.revision:
        _print_revision(result.revision, console)
    print_ending(console, result, result.spend, wording.next_step(result))


def _print_cases(result: QualityResult, console: Console) -> None:
    console.print()
    grid = table(*wording.case_columns(result))
    for case in wording.ordered(result)[:_MOST_CASES]:
        grid.add_row(*wording.case_row(case))
    console.print(grid)
    if len(result.cases) > _MOST_CASES:
        console.print(f"The report has the other {len(result.cases) - _MOST_CASES}.", style="dim")


def _print_revision(revision: Revision, console: Console) -> None:
    console.print()
    console.print(Text.assemble(("Proposed revision: ", "bold"), revision.explanation))
    lines = revision.diff.splitlines()[2:]
    for line in lines[:_MOST_DIFF_LINES]:
        console.print(line, style=_DIFF_STYLES.get(line[:1]))
    if len(lines) > _MOST_DIFF_LINES:
        console.print("The report has the rest of the diff.", style="dim")
    if revision.helpers:
        console.print(Text.assemble(("Worth bundling: ", "bold"), revision.helpers))
    print_notices(console, revision.warnings)
