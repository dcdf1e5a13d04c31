"""The report of `status`: the worst few skills for each kind of problem, each with the command to run next."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from optimizer.jobs.status.results import WORST_FIRST, ProblemCode, SkillProblem, SkillStatus, StatusResult
from optimizer.reports import words
from optimizer.reports.blocks import Block, Notices, Paragraph, Report, Section, Span, Tone

PROBLEM_KINDS: dict[ProblemCode, tuple[str, Tone]] = {
    "will_not_load": ("Will not load", "bad"),
    "listed_without_description": ("Listed without a description", "bad"),
    "regressed": ("Regressed", "bad"),
    "winner_unapplied": ("A better description is waiting", "good"),
    "misses": ("Misses or false loads", "warn"),
    "description_cut": ("Description cut short", "warn"),
    "competes": ("Competes, or may", "warn"),
    "never_measured": ("Not measured", "info"),
    "only_estimated": ("Only estimated", "info"),
    "queries_unusable": ("Queries that cannot be used", "warn"),
    "no_queries": ("No queries", "info"),
}
_TITLE_SAYS_ALL = frozenset({"never_measured", "no_queries"})
_FOR_ALL = {"will_not_load": "lint", "competes": "catalog", "never_measured": "eval"}
_MOST_NAMES = 4
_MOST_RULES = 3


def report(result: StatusResult) -> Report:
    worst = next((row.problems[0] for row in result.skills if row.problems), None)
    sections = [_section(result, code) for code in WORST_FIRST if _having(result, code)]
    return Report(
        result,
        intro=[Paragraph(_totals(result), "strong")],
        body=[*sections, Notices(result.notices)],
        conclusion=[Paragraph(line) for line in (*_lint_lines(result), *_cost_lines(result))],
        next_step=worst.next_step if worst else "",
    )


def _having(result: StatusResult, code: ProblemCode) -> list[SkillStatus]:
    return [row for row in result.skills if any(problem.code == code for problem in row.problems)]


def _totals(result: StatusResult) -> str:
    fine = [row for row in result.skills if not row.problems]
    manual = sum(row.manual_only for row in fine)
    estimated = sum(any(each.estimate for each in row.measured) for row in fine)
    remarks = [f"{manual:,} manual-only"] * bool(manual) + [f"{estimated:,} by an estimate alone"] * bool(estimated)
    stale = sum(any(each.stale for each in row.measured) for row in fine)
    remarks += [f"{stale:,} with a score that is out of date"] * bool(stale)
    aside = f" ({', '.join(remarks)})" if remarks else ""
    skills = words.count(len(result.skills), "skill")
    if len(fine) == len(result.skills):
        return f"{skills}, with nothing to fix{aside}."
    return f"{skills}, worst first." + (f" {words.count(len(fine), 'has', 'have')} nothing to fix{aside}." * bool(fine))


def _section(result: StatusResult, code: ProblemCode) -> Section:
    title, tone = PROBLEM_KINDS[code]
    having = _having(result, code)
    count = words.count(len(having), "skill")
    pairs = f" in {words.count(result.pairs, 'pair')}" if code == "competes" else ""
    return Section([Span(title, tone), f": {count}{pairs}"], _rows(result, code, having))


def _rows(result: StatusResult, code: ProblemCode, having: Sequence[SkillStatus]) -> Iterator[Block]:
    """Skills with the same command share a row, as the two of a pair do. Those with a worse problem come last."""
    rows: dict[str, dict[Path, tuple[str, SkillProblem]]] = {}
    for skill in sorted(having, key=lambda skill: skill.problems[0].code != code):
        for problem in (each for each in skill.problems if each.code == code):
            rows.setdefault(problem.next_step, {}).setdefault(skill.path, (skill.name, problem))
    shown = list(rows.values())[: result.top]
    for row in shown:
        yield from _row(list(row.values()))
    if left_out := len(having) - len({path for row in shown for path in row}):
        for_all = result.commands.get(_FOR_ALL.get(code, ""))
        yield Paragraph(f"  and {left_out:,} more" + (f". For all of them: {for_all}" if for_all else ""), "soft")
    if code == "no_queries" and not any(skill.queries for skill in result.skills):
        yield Paragraph("  If you keep queries outside the skills' evals/ folders, name them with --queries.", "soft")


def _row(members: Sequence[tuple[str, SkillProblem]]) -> Iterator[Block]:
    name, problem = members[0]
    command = Span(problem.next_step, "code")
    if problem.code in _TITLE_SAYS_ALL and not problem.weight and len(members) == 1:
        yield Paragraph(["  ", command])
        return
    names = [name] if problem.code == "competes" else [name for name, _ in members]
    shared = all(each.message == problem.message for _, each in members[: len(names)])
    message = problem.message if shared else f"For {name}: {problem.message}"
    yield Paragraph(["  ", Span(words.some(names, _MOST_NAMES), "strong"), f": {message}"])
    yield Paragraph(["    ", command])


def _lint_lines(result: StatusResult) -> Iterator[str]:
    if rules := [
        f"{each.rule}{' (an error)' * (each.severity == 'error')} in {words.count(each.skills, 'skill')}"
        for each in result.lint
    ]:
        command = f": {result.commands['lint']}" if "lint" in result.commands else "."
        yield f"Lint also finds {words.some(rules, _MOST_RULES)}{command}"


def _cost_lines(result: StatusResult) -> Iterator[str]:
    for cost in result.listings:
        size = f"about {words.count(cost.tokens, 'token')} in every request"
        if cost.client:
            yield f"On {cost.client} the listing is {size}, for {cost.skills:,} skills with the bundled ones."
        elif cost.skills:
            yield f"Listing {words.count(cost.skills, 'skill')} in full costs {size}."
