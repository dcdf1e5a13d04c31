"""A summary for a pull request."""

import re

from optimizer.jobs.check.results import CheckResult
from optimizer.reports import checks, words
from optimizer.reports.ci.problems import Gated, problems_of

_MOST_ROWS = 100
_MOST_CHARS = 400
_LEVELS = ("error", "warning", "notice")


def render(result: Gated) -> str:
    outcome = {0: "passed", 1: "failed"}.get(result.exit_code, "could not measure")
    parts = [f"## Skill {result.kind}: {outcome}"]
    if isinstance(result, CheckResult):
        parts += [checks.totals_line(result), *map(_literal, checks.evidence_lines(result))]
        parts += [_literal(notice.message) for notice in result.notices]
        skills = sorted(result.skills, key=lambda skill: skill.status == "passed")
        parts += _table(
            "Skill | Status | Details", [(_literal(s.name), s.status, checks.status_line(s)) for s in skills]
        )
    else:
        parts.append(f"Checked {words.count(result.skills, 'skill')}.")
    problems = sorted(problems_of(result), key=lambda problem: _LEVELS.index(problem.level))
    parts += _table("Skill | Finding | Details", [(_literal(p.skill), p.title, _literal(p.message)) for p in problems])
    if isinstance(result, CheckResult):
        parts += [f"Spent: {words.spend_line(result.spend)}.", f"**Next:** {checks.next_step(result)}"]
    return "\n\n".join(parts) + "\n"


def _table(heading: str, rows: list[tuple[str, str, str]]) -> list[str]:
    lines = [f"| {heading} |", "|---|---|---|", *(f"| {' | '.join(row)} |" for row in rows[:_MOST_ROWS])]
    more = [f"The JSON result has {len(rows) - _MOST_ROWS} more."] if rows[_MOST_ROWS:] else []
    return ["\n".join(lines), *more] if rows else []


def _literal(text: str) -> str:
    """In a code span a user's text makes no link, image, mention or markup."""
    text = " ".join(text.split())[:_MOST_CHARS].replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
