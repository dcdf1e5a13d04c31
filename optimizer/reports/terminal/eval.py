"""The summary of an `eval`."""

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.evaluate import EvalResult
from optimizer.reports import words
from optimizer.reports.advice import after_eval
from optimizer.reports.terminal.common import OUTCOME_STYLES, print_ending, print_notices, print_scores, table
from optimizer.trials.triggers import QueryResult

_MOST_ROWS = 40


def render(result: EvalResult, console: Console) -> None:
    _print_queries(result, console)
    for each in result.results:
        console.print()
        console.print(f"{result.skill.name} on {words.client_line(each.client)}", style="bold")
        console.print(words.evidence_line(each.client), style="dim")
        if each.error:
            console.print(f"Not measured in full: {each.error}", style="red")
        console.print()
        print_scores(console, each)
    if result.notices or result.diagnosis:
        console.print()
        print_notices(console, (*result.notices, *result.diagnosis))
    for gate in result.gates:
        state, style = ("passed", "green") if gate.passed else ("FAILED", "bold red")
        found = f"{gate.score} on {gate.client} is {words.percent(gate.value)}"
        console.print(f"Gate {state}: {found}, and must be at least {words.percent(gate.minimum)}.", style=style)
    print_ending(console, result, result.spend, after_eval(result))


def _print_queries(result: EvalResult, console: Console) -> None:
    """One client gets its evidence beside each query; several get a grid."""
    rows = list(zip(*(each.queries for each in result.results), strict=True))
    rows.sort(key=lambda row: all(query.passed for query in row))
    single = result.results[0].client if len(result.results) == 1 else None
    headings = [each.client.label for each in result.results]
    with_evidence = single is not None and single.paid
    grid = table("Query", "Should", *(["Triggered"] if single else headings), *["Evidence"] * with_evidence)
    for row in rows[:_MOST_ROWS]:
        evidence = [Text(clip("; ".join(words.evidence_of(row[0])), 70), "dim")] * with_evidence
        grid.add_row(clip(row[0].query, 70), "yes" if row[0].should_trigger else "no", *map(_cell, row), *evidence)
    console.print(grid)
    if len(rows) > _MOST_ROWS:
        console.print(f"The report has the other {len(rows) - _MOST_ROWS}.", style="dim")
    if result.schedule == "lean":
        console.print("Repeats stopped once a vote was decided, so these are votes and not rates.", style="dim")


def _cell(query: QueryResult) -> Text:
    outcome = words.outcome_word(query)
    return Text(f"{words.tally(query)} {outcome}", OUTCOME_STYLES[outcome])
