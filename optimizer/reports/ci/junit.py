"""JUnit XML: a test case for each skill of a `check`, or for each finding of a `lint`."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from optimizer.jobs.check.results import CheckResult
from optimizer.reports import checks
from optimizer.reports.ci.problems import Gated, Problem, problems_of, problems_of_skill, repository_path

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TAGS = {"failed": "failure", "unmeasured": "error", "new": "skipped"}


def render(result: Gated) -> str:
    suite = Element("testsuite", name=f"optimize-description {result.kind}")
    if isinstance(result, CheckResult):
        _add_skills(suite, result)
    else:
        for problem in problems_of(result):
            name = f"{problem.title} at {repository_path(problem.file)}:{problem.line}"
            _add_case(suite, name, "failure" if problem.level == "error" else None, problem.message, [problem])
        if not result.exit_code:
            _add_case(suite, f"{result.skills} skill(s) pass", None, "", [])
    counts = {"failures": "*/failure", "errors": "*/error", "skipped": "*/skipped", "tests": "testcase"}
    suite.attrib |= {name: str(len(suite.findall(path))) for name, path in counts.items()}
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("", tostring(root, encoding="unicode")) + "\n"


def _add_skills(suite: Element, result: CheckResult) -> None:
    for skill in result.skills:
        estimate = " (offline estimate)" if any(not each.client.paid for each in skill.clients) else ""
        problems = list(problems_of_skill(skill, strict=result.strict))
        _add_case(
            suite, skill.name + estimate, _TAGS.get(skill.status), skill.error or checks.status_line(skill), problems
        )
    for number in result.missing_shards:
        _add_case(suite, f"shard {number}", "error", "Its result is missing.", [])


def _add_case(suite: Element, name: str, tag: str | None, message: str, problems: list[Problem]) -> None:
    case = SubElement(suite, "testcase", classname="skills", name=name)
    if tag or problems:
        detail = SubElement(case, tag, message=message) if tag else SubElement(case, "system-out")
        detail.text = "\n".join(f"{problem.title}: {problem.message}" for problem in problems)
