"""The summary of a `check`."""

from rich.console import Console
from rich.text import Text

from optimizer.base.text import clip
from optimizer.jobs.check.results import CheckResult, SkillCheck
from optimizer.reports import checks, words
from optimizer.reports.terminal.common import print_ending, print_notices

_STYLES = {"passed": "green", "failed": "bold red", "unmeasured": "bold yellow", "new": "cyan"}
_MOST_QUIET_SKILLS = 20
_MOST_LINES = 20


def render(result: CheckResult, console: Console) -> None:
    for skill in result.skills:
        lines = _details(skill, strict=result.strict)
        if lines or skill.status != "passed" or len(result.skills) <= _MOST_QUIET_SKILLS:
            status = (f"{skill.status:11}", _STYLES[skill.status])
            console.print(Text.assemble(status, (clip(skill.name), "bold"), "  ", (checks.status_line(skill), "dim")))
        # Each line opens with a dash, since a CI runner would obey one that opened with a user's `::`.
        for line, style in lines[:_MOST_LINES]:
            console.print(f"  - {clip(line, 400)}", style=style)
        if lines[_MOST_LINES:]:
            console.print(f"  The report has {len(lines) - _MOST_LINES} more.", style="dim")
    print_notices(console, result.notices)
    console.print()
    console.print(checks.totals_line(result), style="bold")
    for line in checks.evidence_lines(result):
        console.print(line, style="dim")
    print_ending(console, result, result.spend, checks.next_step(result))


def _details(skill: SkillCheck, *, strict: bool) -> list[tuple[str, str]]:
    lines = [(skill.error, "yellow")] if skill.error else []
    if skill.changes or skill.regressions:
        lines.append((checks.changes_line(skill.changes or skill.regressions[0].changes), ""))
    failing = [finding for finding in skill.findings if strict or finding.severity == "error"]
    lines += [(f"{words.short_path(f.path)}:{f.line}: {f.rule}: {f.message} {f.fix}", "red") for f in failing]
    for heading, each in checks.differences(skill):
        lines.append((f"{heading}: {checks.difference_line(each)}", "red" if heading == "Regression" else ""))
    lines += [(line, "yellow") for line in checks.collision_lines(skill)]
    lines += [(notice.message, "dim") for notice in skill.notices]
    if warnings := len(skill.findings) - len(failing):
        lines.append((f"{words.count(warnings, 'lint warning')}: {words.command('lint', skill.path)}", "dim"))
    return lines
