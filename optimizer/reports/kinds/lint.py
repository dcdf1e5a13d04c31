"""The report of `lint`: its findings by file, and together where many skills break one rule."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby

from optimizer.reports import words
from optimizer.reports.blocks import Block, Inline, Notices, Paragraph, Report, Section, Span, with_commands
from optimizer.skills.lint.rules import Finding, LintResult

_MOST_SKILLS_APART = 5
"""The findings of a rule that more skills break are shown together."""
_MOST_LINES = {"error": 20, "warning": 3}


def report(result: LintResult) -> Report:
    fixed = [Paragraph([Span("Fixed", "good"), f" {each.rule} at {_place(each)}"]) for each in result.fixed]
    repeated = _repeated(result.findings)
    apart = (finding for finding in result.findings if finding.rule not in repeated)
    by_file = (Section("", _findings(findings)) for _, findings in groupby(apart, key=lambda finding: finding.path))
    return Report(
        result,
        intro=fixed,
        body=chain(map(_together, repeated.values()), by_file, [Notices(result.notices)]),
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
        with_commands(finding.message),
    ]


def _repeated(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    """The findings of each rule that many skills break. Errors come last, where they stay in view."""
    by_rule = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.severity == "error"):
        by_rule[finding.rule].append(finding)
    return {rule: found for rule, found in by_rule.items() if len({each.path for each in found}) > _MOST_SKILLS_APART}


def _together(findings: Sequence[Finding]) -> Section:
    """A line for each of the most common messages, at the first place that has it. Each error keeps its own line."""
    first = findings[0]
    alike: dict[Finding | str, list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[finding if finding.severity == "error" else finding.message].append(finding)
    shown = sorted(alike.values(), key=len, reverse=True)[: _MOST_LINES[first.severity]]
    blocks: list[Block] = []
    for same in shown:
        others = f" The same in {words.count(len(same) - 1, 'more place')}." if same[1:] else ""
        blocks.append(Paragraph([finding_line(same[0]), Span(others, "soft")]))
    blocks += [Paragraph(f"  {fix}", "soft") for fix in dict.fromkeys(same[0].fix for same in shown)]
    if left_out := len(findings) - sum(map(len, shown)):
        blocks.append(Paragraph(f"  and {left_out:,} more, in --json or where you lint one skill", "soft"))
    skills = words.count(len({finding.path for finding in findings}), "skill")
    return Section(f"{first.rule}: {words.count(len(findings), first.severity)} in {skills}", blocks)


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
