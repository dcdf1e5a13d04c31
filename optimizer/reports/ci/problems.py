"""A `lint` or `check` result as a flat list, from which each CI format is written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from optimizer.jobs.check.results import CheckResult, SkillCheck
from optimizer.reports import checks
from optimizer.skills.lint.rules import Finding, LintResult
from optimizer.skills.model import SKILL_FILE

Gated = LintResult | CheckResult


@dataclass(frozen=True)
class Problem:
    skill: str
    file: Path
    line: int
    level: Literal["error", "warning", "notice"]
    title: str
    message: str


def problems_of(result: Gated) -> list[Problem]:
    if isinstance(result, LintResult):
        return [_of_finding(each.path.parent.name, each, strict=result.strict) for each in result.findings]
    return [problem for skill in result.skills for problem in problems_of_skill(skill, strict=result.strict)]


def problems_of_skill(skill: SkillCheck, *, strict: bool) -> Iterator[Problem]:
    file = skill.path / SKILL_FILE
    if skill.error:
        yield Problem(skill.name, file, 1, "error", "Unmeasured", skill.error)
    for heading, each in checks.differences(skill):
        line = checks.difference_line(each)
        if heading == "Regression":
            yield Problem(skill.name, file, 1, "error", heading, f"{line}. {checks.changes_line(each.changes)}")
        else:
            yield Problem(
                skill.name, file, 1, "warning" if heading in ("Flaky", "Unknown") else "notice", heading, line
            )
    yield from (
        Problem(skill.name, file, 1, "warning", "New collision", line) for line in checks.collision_lines(skill)
    )
    yield from (_of_finding(skill.name, each, strict=strict) for each in skill.findings)
    yield from (Problem(skill.name, file, 1, "notice", each.code, each.message) for each in skill.notices)


def findings_of(result: Gated) -> Sequence[Finding]:
    return result.findings if isinstance(result, LintResult) else [f for s in result.skills for f in s.findings]


def repository_path(path: Path) -> str:
    """As a code host names the file: from its repository's root, else from the current folder."""
    root = next((folder for folder in path.parents if (folder / ".git").exists()), Path.cwd())
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _of_finding(skill: str, finding: Finding, *, strict: bool) -> Problem:
    level = "error" if strict else finding.severity
    return Problem(skill, finding.path, finding.line, level, finding.rule, f"{finding.message} {finding.fix}")
