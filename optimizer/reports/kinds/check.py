"""The report of `check`: each skill against its baseline. The CI formats use its sentences too."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from optimizer.base.documents import Notice
from optimizer.base.errors import LimitReached, MeasureError
from optimizer.jobs.check.results import CheckResult, CheckStatus, Coverage, Difference, SkillCheck
from optimizer.reports import words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Inline,
    Items,
    Limit,
    Notices,
    Paragraph,
    Report,
    Section,
    Span,
    TableCell,
    TableColumn,
    Tone,
    with_commands,
)
from optimizer.reports.kinds import common, lint
from optimizer.reports.setup import where_it_ran

_TONES: Mapping[str, Tone] = {"passed": "good", "failed": "bad", "unmeasured": "warn", "new": "info"}
_DIFFERENCES: Mapping[str, tuple[str, Tone]] = {
    "regressions": ("Regression", "bad"),
    "unconfirmed": ("Failing so far", "warn"),
    "accepted": ("Accepted as failing", "info"),
    "flaky": ("Flaky", "warn"),
    "unknown": ("Unknown", "warn"),
    "fixed": ("Fixed", "good"),
    "added": ("New", "info"),
    "removed": ("Removed", "info"),
}
"""The title and tone of each of a skill's lists of differences."""
_LINES = Limit(terminal=20)
_MOST_QUIET_SKILLS = 20
_MOST_NAMED = 5


def report(result: CheckResult) -> Report:
    return Report(
        result,
        title=headline(result),
        conclusion=[
            *where_it_ran(result.setup),
            Notices(result.notices),
            Paragraph(headline(result), "strong", brief=True),
            *(Paragraph(with_commands(line)) for line in coverage_lines(result)),
            *(Paragraph(line, "soft") for line in evidence_lines(result)),
        ],
        body=(_skill_section(result, skill) for skill in worst_first(result)),
        spent=words.spent_lines(result.spend),
        next_step=next_step(result),
    )


def worst_first(result: CheckResult) -> list[SkillCheck]:
    return sorted(result.skills, key=lambda skill: get_args(CheckStatus).index(skill.status))


def headline(result: CheckResult) -> str:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(s.status for s in worst_first(result)).items())
    shard = f" in shard {result.shard.number}/{result.shard.of}" if result.shard else ""
    unaffected = f" The change cannot affect the other {result.unaffected}." if result.unaffected else ""
    return f"Checked {words.count(len(result.skills), 'skill')}{shard}{': ' + counts if counts else ''}.{unaffected}"


def coverage_lines(result: CheckResult) -> list[str]:
    """What the check did not measure, and how to have it measured."""
    by_skill = [Coverage.total(skill.clients) for skill in result.skills]
    total, lines = Coverage.total(by_skill), []
    if total.not_measured:
        skills = words.count(sum(bool(each.not_measured) for each in by_skill), "skill")
        lines.append(f"Not measured: {words.queries(total.not_measured)} of {skills}.")
    if total.not_measured and result.sample:
        lines.append(
            f"This was a sample of at most {words.queries(result.sample)} a skill. The baseline keeps any others, "
            "and a check without `--sample` measures those that are due."
        )
    elif total.not_measured:
        lines.append("Their results are from before a neighbour's edit, which was unlikely to change them.")
    if total.spot_checked:
        lines.append(
            f"Spot-checked with one trial, which agreed with the baseline: {words.queries(total.spot_checked)}."
        )
    if lines and not result.sample:
        lines.append("`--fresh` measures every query.")
    return [" ".join(lines)] if lines else []


def evidence_lines(result: CheckResult) -> list[str]:
    clients = {each.client.name: each.client for skill in result.skills for each in skill.clients}
    return [f"{client.label}: {words.evidence_line(client)}" for client in clients.values()]


def status_line(skill: SkillCheck) -> str:
    """What a skill's status rests on, such as "3 regressions, 11 measured"."""
    errors = sum(finding.severity == "error" for finding in skill.findings)
    faults = {"regression": len(skill.regressions), "lint error": errors}
    total = Coverage.total(skill.clients)
    counts = {
        "measured": total.measured,
        "unknown": len(skill.unknown),
        "unfinished": total.unfinished,
        "spot-checked": total.spot_checked,
        "not measured": total.not_measured,
        "unchanged": total.reused,
    }
    parts = [words.count(number, noun) for noun, number in faults.items() if number]
    parts += [f"{number} {state}" for state, number in counts.items() if number]
    if skill.baseline_written:
        parts.append("baseline written")
    elif skill.status == "new" and skill.clients:
        parts.append("no baseline")
    elif any(notice.code == "no_trigger_set" for notice in skill.notices) and not skill.clients:
        parts.append("no queries")
    elif skill.status == "new":
        parts.append("nothing to measure")
    return ", ".join(parts)


def differences(skill: SkillCheck) -> list[tuple[str, Tone, Difference]]:
    """Each query or case that differs from the baseline, with the title and tone of its kind."""
    return [(title, tone, each) for name, (title, tone) in _DIFFERENCES.items() for each in getattr(skill, name)]


def difference_line(difference: Difference) -> str:
    wanted = {True: "should trigger", False: "should not trigger", None: "output case"}[difference.should_trigger]
    results = [f"{word} {text}" for word, text in (("before,", difference.before), ("now", difference.after)) if text]
    return f'"{" ".join(difference.query.split())}" ({"; ".join([f"{wanted}, on {difference.client}", *results])})'


def changes_line(changes: tuple[str, ...]) -> str:
    nothing = "nothing that is recorded, so the model may have changed while keeping its name"
    return f"Changed since the baseline: {', '.join(changes) or nothing}."


def collision_lines(skill: SkillCheck) -> list[str]:
    return [f"May compete with {each.skill} (suspected from wording): {each.reason}" for each in skill.collisions]


def notices_beyond_lint(skill: SkillCheck) -> list[Notice]:
    """A lint finding that would spoil a measurement is among the notices too, and is shown only as a finding."""
    rules = {finding.rule for finding in skill.findings}
    return [notice for notice in skill.notices if notice.code not in rules]


def next_step(result: CheckResult) -> str:
    statuses = {skill.status for skill in result.skills}
    if result.exit_code == LimitReached.exit_code:
        return "Run the same command again to go on. Finished trials are not paid for twice."
    if result.no_queries:
        return next(notice.next_step for notice in result.notices if notice.code == "no_queries")
    if result.exit_code == MeasureError.exit_code:
        return "Fix what could not be measured, and run the same command again."
    if any(skill.regressions for skill in result.skills):
        return "Undo the change or optimize the description. If the change is meant, run again with --update-baseline."
    if any(skill.status == "failed" and skill.collisions and not skill.findings for skill in result.skills):
        return "Tell the colliding skills apart with `optimize-description catalog`, or accept with --update-baseline."
    if "failed" in statuses:
        fixable = [each.path for each in result.skills if any(finding.fixable for finding in each.findings)]
        some = f" This mends some of them: {words.command('lint', *fixable[:_MOST_NAMED], '--fix')}" if fixable else ""
        return f"Mend the lint findings, or leave a rule out with --ignore RULE.{some}"
    return _step_after_passing(result)


def _step_after_passing(result: CheckResult) -> str:
    if any(skill.baseline_written for skill in result.skills):
        return "Commit the baselines, which are under each skill's evals/."
    if any(skill.status == "new" and skill.clients for skill in result.skills):
        return "Run again with --update-baseline to measure the new skills, and commit their baselines."
    if used := [c.client for skill in result.skills for c in skill.clients if c.measured or c.spot_checked]:
        gain = "is free" if any(client.paid for client in used) else "compares with these results"
        return f"Run again with --update-baseline and commit, so that the next check {gain}."
    if without := sum(skill.status == "new" for skill in result.skills):
        return f"Add queries to guard the {words.count(without, 'skill')} with nothing to measure."
    return "Nothing to do."


def _skill_section(result: CheckResult, skill: SkillCheck) -> Section:
    status = Span(skill.status, _TONES[skill.status], brief=f"{skill.status:10}")
    title: Inline = [status, " ", Span(skill.name, "strong"), "  ", Span(status_line(skill), "soft")]
    blocks = list(_skill(skill, strict=result.strict))
    is_dull = not blocks or _is_bystander(skill)
    is_quiet = skill.status == "passed" and is_dull and len(result.skills) > _MOST_QUIET_SKILLS
    return Section(title, blocks, compact=True, detail=is_quiet)


def _is_bystander(skill: SkillCheck) -> bool:
    """Whether only some of its queries were tried, and nothing but noise came of them."""
    has_news = skill.findings or skill.collisions or skill.notices or len(differences(skill)) > len(skill.flaky)
    return not has_news and any(each.not_measured for each in skill.clients)


def _skill(skill: SkillCheck, *, strict: bool) -> Iterator[Block]:
    if skill.error:
        yield Paragraph(with_commands(skill.error), "warn")
    if skill.changes or skill.regressions:
        yield Paragraph(changes_line(skill.changes or skill.regressions[0].changes))
    if found := differences(skill):
        yield from _differences(found)
    yield from (Paragraph(line, "warn") for line in collision_lines(skill))
    if skill.findings:
        spoiling = {notice.code for notice in skill.notices}
        findings = [
            Paragraph(
                [lint.finding_line(each), " ", with_commands(each.fix, "soft")],
                detail=not (strict or each.severity == "error" or each.rule in spoiling),
            )
            for each in skill.findings
        ]
        yield Items(findings, _LINES)
        if warnings := sum(each.detail for each in findings):
            command = words.command("lint", skill.path)
            yield Paragraph(f"{words.count(warnings, 'lint warning')}: {command}", "soft", brief=True)
    for notice in notices_beyond_lint(skill):
        yield Paragraph(notice.message, "soft", brief=True)
        yield Paragraph([with_commands(notice.message), " ", with_commands(notice.next_step)], "soft", detail=True)


def _differences(found: list[tuple[str, Tone, Difference]]) -> Iterator[Block]:
    lines = [
        Paragraph(f"{title}: {difference_line(each)}", "bad" if tone == "bad" else None) for title, tone, each in found
    ]
    yield Items(lines, _LINES, brief=True)
    columns = [TableColumn(""), TableColumn("Query or case", "prose"), TableColumn("Should trigger")]
    columns += [TableColumn("Client"), TableColumn("Before", "number"), TableColumn("Now", "number")]
    rows = [
        (
            Span(title, tone),
            TableCell(each.query, [Paragraph(line, "soft") for line in each.evidence]),
            common.yes_or_no(each.should_trigger),
            each.client,
            each.before,
            each.after,
        )
        for title, tone, each in found
    ]
    yield DataTable(columns, rows, detail=True)
