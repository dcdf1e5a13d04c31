"""The findings of `lint`, by file."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from optimizer.reports import words
from optimizer.skills.lint.rules import Finding, LintResult

_STYLES = {"error": "bold red", "warning": "yellow"}


def render(result: LintResult, console: Console) -> None:
    for finding in result.fixed:
        console.print(Text.assemble(("Fixed ", "green"), f"{finding.rule} at {_place(finding)}"))
    if result.fixed:
        console.print()
    for _, findings in groupby(result.findings, key=lambda finding: finding.path):
        _print_file(list(findings), console)

    errors = sum(finding.severity == "error" for finding in result.findings)
    found = f"{words.count(errors, 'error')}, {words.count(len(result.findings) - errors, 'warning')}"
    summary = f"Checked {words.count(result.skills, 'skill')}: {found if result.findings else 'no findings'}."
    console.print(summary, style="bold red" if result.exit_code else "bold green")
    if fixable := sum(finding.fixable for finding in result.findings):
        console.print(Text.assemble(("Next: ", "bold"), f"Run again with --fix to mend {fixable} of them."))
    elif result.findings:
        console.print(Text.assemble(("Next: ", "bold"), "Mend them, or leave a rule out with --ignore RULE."))


def _print_file(findings: Sequence[Finding], console: Console) -> None:
    """Each line starts with path:line, which editors follow. A run of findings with one fix gives it once."""
    for fix, run in groupby(findings, key=lambda finding: finding.fix):
        for finding in run:
            label = (f"{finding.severity} {finding.rule}", _STYLES[finding.severity])
            console.print(Text.assemble((_place(finding), "bold"), ": ", label, ": ", finding.message))
        console.print(f"  {fix}", style="dim")
    console.print()


def _place(finding: Finding) -> str:
    return f"{words.short_path(finding.path)}:{finding.line}"
