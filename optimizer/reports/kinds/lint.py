"""The report of `lint`: its findings, by file."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from optimizer.reports import words
from optimizer.reports.blocks import Block, Inline, Notices, Paragraph, Report, Section, Span
from optimizer.skills.lint.rules import Finding, LintResult


def report(result: LintResult) -> Report:
    fixed = [Paragraph([Span("Fixed", "good"), f" {each.rule} at {_place(each)}"]) for each in result.fixed]
    by_file = groupby(result.findings, key=lambda finding: finding.path)
    return Report(
        result,
        intro=fixed,
        body=chain((Section("", _findings(findings)) for _, findings in by_file), [Notices(result.notices)]),
        conclusion=[Paragraph(Span(totals_line(result), "strong"), "bad" if result.exit_code else "good")],
        next_step=_next_step(result),
    )


def totals_line(result: LintResult) -> str:
    errors = sum(finding.severity == "error" for finding in result.findings)
    found = f"{words.count(errors, 'error')}, {words.count(len(result.findings) - errors, 'warning')}"
    return f"Checked {words.count(result.skills, 'skill')}: {found if result.findings else 'no findings'}."


def finding_line(finding: Finding) -> Inline:
    """In the terminal it starts with path:line, which editors follow."""
    place = Span(f"Line {finding.line}", "strong", brief=_place(finding))
    label = f"{finding.severity} {finding.rule}"
    return [
        place,
        ": ",
        Span(label, "bad" if finding.severity == "error" else "warn", f"{label}:"),
        " ",
        finding.message,
    ]


def _findings(findings: Iterable[Finding]) -> Iterator[Block]:
    """Findings in a row that have the same fix give it once."""
    for fix, alike in groupby(findings, key=lambda finding: finding.fix):
        yield from (Paragraph(finding_line(finding)) for finding in alike)
        yield Paragraph(f"  {fix}", "soft")


def _place(finding: Finding) -> str:
    return f"{words.short_path(finding.path)}:{finding.line}"


def _next_step(result: LintResult) -> str:
    if fixable := sum(finding.fixable for finding in result.findings):
        return f"Run again with --fix to mend {fixable} of them."
    return "Mend them, or leave a rule out with --ignore RULE." if result.findings else ""
