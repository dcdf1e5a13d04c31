"""A `lint` or `check` result in the formats that CI systems read."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from optimizer.base.text import clip
from optimizer.jobs.check.results import CheckResult, SkillCheck
from optimizer.reports import markdown, words
from optimizer.reports.blocks import (
    Block,
    DataTable,
    Inline,
    Limit,
    Paragraph,
    Report,
    Span,
    TableColumn,
    with_commands,
)
from optimizer.reports.kinds import check, lint
from optimizer.reports.partial import marked_if_partial, partial_line
from optimizer.skills.lint.rules import RULES, Finding, LintResult
from optimizer.skills.model import SKILL_FILE

Gated = LintResult | CheckResult
_Level = Literal["error", "warning", "notice"]

_LEVELS_BY_TONE: Mapping[str, _Level] = {"bad": "error", "warn": "warning"}
_JUNIT_ELEMENTS = {"failed": "failure", "unmeasured": "error", "new": "skipped"}
_SARIF_LEVELS = {"error": "error", "warning": "warning", "notice": "note"}
_IN_MESSAGE = {"%": "%25", "\n": "%0A"}
_MESSAGE_ESCAPES = str.maketrans(_IN_MESSAGE)
_PROPERTY_ESCAPES = str.maketrans(_IN_MESSAGE | {":": "%3A", ",": "%2C"})
_MOST_ROWS = 100
_MOST_CHARS = 400


@dataclass(frozen=True)
class _Annotation:
    """One thing that was found, at a line of a skill's file."""

    skill: str
    file: Path
    line: int
    level: _Level
    title: str
    message: str


@dataclass(frozen=True)
class _Gap:
    """Something that a check as a whole did not measure."""

    level: _Level
    title: str
    message: str


def annotations(result: Gated) -> str:
    """GitHub Actions workflow commands, which put each error and warning beside its file in a pull request."""
    lines = [
        f"::{each.level} title={each.title}::{each.message.translate(_MESSAGE_ESCAPES)}\n" for each in _gaps(result)
    ]
    for each in _annotations_of(result):
        if each.level != "notice":
            file = _repository_path(each.file).translate(_PROPERTY_ESCAPES)
            title = f"{each.skill}: {each.title}".translate(_PROPERTY_ESCAPES)
            message = each.message.translate(_MESSAGE_ESCAPES)
            lines.append(f"::{each.level} file={file},line={each.line},title={title}::{message}\n")
    return words.printable("".join(lines))


def junit(result: Gated) -> str:
    """JUnit XML, with a test case for each skill of a `check` or for each finding of a `lint`."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=f"optimize-description {result.kind}")
    suite.extend(_cases_of_check(result) if isinstance(result, CheckResult) else _cases_of_lint(result))
    counts = {"failures": "*/failure", "errors": "*/error", "skipped": "*/skipped", "tests": "testcase"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    indent(root)
    return words.printable(f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n')


def sarif(result: Gated) -> str:
    """The lint findings as SARIF 2.1.0. What a check did not measure is among the notifications of its invocation."""
    rules = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.help},
            "defaultConfiguration": {"level": rule.severity},
        }
        for rule in RULES.values()
    ]
    findings = result.findings if isinstance(result, LintResult) else [f for s in result.skills for f in s.findings]
    driver = {"name": "optimize-description", "version": version("optimize-description"), "rules": rules}
    run = {"tool": {"driver": driver}, "results": [_sarif_result(finding) for finding in findings]}
    if gaps := _gaps(result):
        said = [{"level": _SARIF_LEVELS[each.level], "message": _sarif_message(each.message)} for each in gaps]
        is_whole = not (isinstance(result, CheckResult) and result.partial)
        run["invocations"] = [{"executionSuccessful": is_whole, "toolExecutionNotifications": said}]
    log = {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }
    return json.dumps(log, indent=2) + "\n"


def pull_request_summary(result: Gated) -> str:
    outcome = {0: "passed", 1: "failed", 4: "stopped at a limit"}.get(result.exit_code, "could not measure")
    title = f"Skill {result.kind}: {outcome}"
    found = sorted(_annotations_of(result), key=lambda each: get_args(_Level).index(each.level))
    findings = _table("Finding", [(_literal(each.skill), each.title, _literal(each.message)) for each in found])
    if isinstance(result, LintResult):
        return markdown.document(Report(result, title, [Paragraph(lint.totals_line(result))], body=findings), level=2)
    remarks = [*check.evidence_lines(result), *(notice.message for notice in result.notices)]
    skills = [(_literal(skill.name), skill.status, check.status_line(skill)) for skill in check.worst_first(result)]
    report = Report(
        result,
        title,
        intro=[Paragraph(check.headline(result))],
        conclusion=[
            *(Paragraph(with_commands(line)) for line in check.coverage_lines(result)),
            *(Paragraph(_literal(line)) for line in remarks),
        ],
        body=[*_table("Status", skills), *findings],
        spent=words.spent_lines(result.spend),
        next_step=check.next_step(result),
    )
    return markdown.document(marked_if_partial(report), level=2)


FORMATS: Mapping[str, Callable[[Gated], str]] = {
    "annotations": annotations,
    "junit": junit,
    "sarif": sarif,
    "markdown": pull_request_summary,
}


def _gaps(result: Gated) -> list[_Gap]:
    if isinstance(result, LintResult):
        return []
    gaps = [_Gap("error", "Partial result", partial_line(result.partial))] if result.partial else []
    for each in (each for each in result.notices if each.code == "no_queries"):
        gaps.append(_Gap("error" if result.strict else "warning", "No queries", f"{each.message} {each.next_step}"))
    return [*gaps, *(_Gap("notice", "Not measured", line) for line in check.coverage_lines(result))]


def _annotations_of(result: Gated) -> list[_Annotation]:
    if isinstance(result, LintResult):
        return [_of_finding(each.path.parent.name, each, strict=result.strict) for each in result.findings]
    return [each for skill in result.skills for each in _of_skill(skill, strict=result.strict)]


def _of_skill(skill: SkillCheck, *, strict: bool) -> Iterator[_Annotation]:
    def at_top(level: _Level, title: str, message: str) -> _Annotation:
        return _Annotation(skill.name, skill.path / SKILL_FILE, 1, level, title, message)

    if skill.error:
        yield at_top("error", "Unmeasured", skill.error)
    for title, tone, difference in check.differences(skill):
        cause = f". {check.changes_line(difference.changes)}" if tone == "bad" else ""
        yield at_top(_LEVELS_BY_TONE.get(tone, "notice"), title, check.difference_line(difference) + cause)
    yield from (at_top("warning", "New collision", line) for line in check.collision_lines(skill))
    yield from (_of_finding(skill.name, finding, strict=strict) for finding in skill.findings)
    yield from (at_top("notice", notice.code, notice.message) for notice in check.notices_beyond_lint(skill))


def _of_finding(skill: str, finding: Finding, *, strict: bool) -> _Annotation:
    level = "error" if strict else finding.severity
    return _Annotation(skill, finding.path, finding.line, level, finding.rule, f"{finding.message} {finding.fix}")


def _repository_path(path: Path) -> str:
    """The file as a code host names it: from its repository's root, or else from the current folder."""
    root = next((folder for folder in path.parents if (folder / ".git").exists()), Path.cwd())
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _cases_of_check(result: CheckResult) -> Iterator[Element]:
    for skill in result.skills:
        estimate = words.estimate_among(each.client for each in skill.clients)
        name = f"{skill.name} ({estimate})" if estimate else skill.name
        found = list(_of_skill(skill, strict=result.strict))
        message = skill.error or check.status_line(skill)
        yield _case(name, _JUNIT_ELEMENTS.get(skill.status), message, found)
    for gap in _gaps(result):
        yield _case(gap.title, "error" if gap.level == "error" else "skipped", gap.message, [])
    for number in result.missing_shards:
        yield _case(f"shard {number}", "error", "Its result is missing.", [])


def _cases_of_lint(result: LintResult) -> Iterator[Element]:
    for each in _annotations_of(result):
        name = f"{each.title} at {_repository_path(each.file)}:{each.line}"
        yield _case(name, "failure" if each.level == "error" else None, each.message, [each])
    if not result.exit_code:
        yield _case(f"{result.skills} skill(s) pass", None, "", [])


def _case(name: str, outcome: str | None, message: str, found: Sequence[_Annotation]) -> Element:
    """`outcome` is the element that says why the case did not pass."""
    case = Element("testcase", classname="skills", name=name)
    if outcome or found:
        detail = SubElement(case, outcome, message=message) if outcome else SubElement(case, "system-out")
        detail.text = "\n".join(f"{each.title}: {each.message}" for each in found)
    return case


def _sarif_result(finding: Finding) -> dict[str, object]:
    place = {
        "artifactLocation": {"uri": quote(_repository_path(finding.path), errors="replace")},
        "region": {"startLine": finding.line},
    }
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _sarif_message(f"{finding.message} {finding.fix}"),
        "locations": [{"physicalLocation": place}],
    }


def _sarif_message(text: str) -> dict[str, str]:
    """In a SARIF message, square brackets make a link."""
    return {"text": words.printable(text).replace("[", "\\[").replace("]", "\\]")}


def _table(subject: str, rows: Sequence[Sequence[Inline]]) -> list[Block]:
    columns = [TableColumn(title) for title in ("Skill", subject, "Details")]
    return [DataTable(columns, rows, Limit(page=_MOST_ROWS))] if rows else []


def _literal(text: str) -> Span:
    """A code host turns `@name` and `#1` into mentions and links everywhere but in code."""
    return Span(clip(text, _MOST_CHARS), "code")
