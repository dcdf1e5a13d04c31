"""What `apply` changed."""

from difflib import unified_diff

from rich.console import Console
from rich.text import Text

from optimizer.jobs.apply import ApplyResult
from optimizer.reports import words
from optimizer.reports.terminal.common import print_notices
from optimizer.skills.model import Edit

_UNCHANGED = {
    "already_applied": "This run is already applied. No file was changed.",
    "already_undone": "This run is already undone. No file was changed.",
    "nothing_to_apply": "This run kept the original, so there is nothing to apply. No file was changed.",
}
_MOST_LINES = 40


def render(result: ApplyResult, console: Console) -> None:
    print_notices(console, result.notices)
    if result.status in _UNCHANGED:
        console.print(_UNCHANGED[result.status])
        return
    undone = result.status == "undone"
    for edit in result.edits:
        verb = "Restored" if undone else "Wrote"
        console.print(f"{verb} the {edit.part} in {words.short_path(edit.path)}", style="bold")
        _print_change(edit, console)
        console.print()
    again = words.command("apply", result.run_dir, *(() if undone else ("--undo",)))
    console.print(Text.assemble(("To apply it again: " if undone else "To take it back: ", "bold"), again))


def _print_change(edit: Edit, console: Console) -> None:
    diff = list(unified_diff(edit.before.splitlines(), edit.after.splitlines(), n=0, lineterm=""))[2:]
    lines = [line for line in diff if not line.startswith("@@")]
    for line in lines[:_MOST_LINES]:
        console.print(f"{line[0]} {line[1:]}", style="green" if line[0] == "+" else "red")
    if len(lines) > _MOST_LINES:
        console.print(f"and {words.count(len(lines) - _MOST_LINES, 'more line')}", style="dim")
