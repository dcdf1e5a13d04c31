"""The summary of an `optimize`."""

from itertools import takewhile

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.optimize import OptimizeResult
from optimizer.reports import verdicts, words
from optimizer.reports.terminal.common import print_ending, print_notices, table
from optimizer.trials.triggers import Scores

_STYLES = {"confirmed": "bold green", "likely": "bold cyan", "draft": "bold yellow", "kept": "bold"}
_OTHER_COLUMNS = 57
_NARROWEST = 20
_ENDING_WORDS = 5


def render(result: OptimizeResult, console: Console) -> None:
    for each in result.results:
        console.print(f"{result.skill.name} on {words.client_line(each.client)}", style="bold")
        console.print(words.evidence_line(each.client), style="dim")
        console.print(f"  original: {_errors(each.before)}")
        if each.after:
            console.print(f"  new:      {_errors(each.after)}")
    console.print()
    _print_candidates(result, console)
    # Advice on rewording the original is out of date once something has beaten it.
    stale = () if result.verdict == "kept" else ("too_narrow", "too_broad")
    if notices := [*result.notices, *(notice for notice in result.diagnosis if notice.code not in stale)]:
        console.print()
        print_notices(console, notices)
    console.print()
    console.print(Text.assemble((f"Verdict: {result.verdict}. ", _STYLES[result.verdict]), verdicts.headline(result)))
    for line in verdicts.gain_lines(result):
        console.print(line)
    if result.verdict != "kept":
        console.print()
        console.print(Text.assemble(("New description: ", "bold"), result.description))
    print_ending(console, result, result.spend, verdicts.next_step(result))


def _errors(scores: Scores) -> str:
    cells = scores.confusion
    unknown = f", {words.count(scores.trials.unknown, 'unknown trial')}" if scores.trials.unknown else ""
    return f"missed {cells.fn} of {cells.tp + cells.fn}, falsely took {cells.fp} of {cells.fp + cells.tn}{unknown}"


def _from_first_change(original: str, text: str) -> str:
    """Candidates often begin as the original does, and their beginnings would not tell them apart."""
    old, new = original.split(), text.split()
    same = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
    start = same - 1 if same < len(new) else len(new) - _ENDING_WORDS  # One that only stops sooner shows its end.
    return "… " + " ".join(new[start:]) if start > 2 else text


def _print_candidates(result: OptimizeResult, console: Console) -> None:
    split = result.split
    grid = table("#", "Description", f"Train ({len(split.train)})", f"Held-out ({len(split.held_out)})", "Result")
    for column in (grid.columns[0], *grid.columns[2:4]):
        column.no_wrap, column.justify = True, "right"
    room = max(console.width - _OTHER_COLUMNS, _NARROWEST)
    for number, each in enumerate(result.candidates, 1):
        text = each.description if number == 1 else _from_first_change(result.original, each.description)
        train = verdicts.score(each.train_score, each.train_at_most)
        held_out = verdicts.score(each.held_out_score, each.held_out_at_most)
        style = "green" if each.status == "winner" else ""
        grid.add_row(str(number), clip(text, room), train, held_out, verdicts.fate(each), style=style)
    console.print(grid)
    whose = "Scores are " + ("the worst client's " if len(result.results) > 1 else "") + "balanced accuracy"
    lean = ", by votes. Trials stop once a candidate cannot win" if result.schedule == "lean" else ""
    console.print(f"{whose}{lean}.", style="dim")
    for number, each in enumerate(result.candidates, 1):
        if each.refusal or each.taken:
            console.print(f"#{number}: {each.refusal or 'It takes: ' + clip('; '.join(each.taken), 200)}", style="dim")
