"""Which of lint's findings keep a skill or its description from the model."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from optimizer.base.commands import command
from optimizer.clients.registry import AGENT_CLIS, facts_of
from optimizer.jobs.status.next_steps import NextSteps
from optimizer.jobs.status.results import ProblemCode, RuleCount, SkillProblem
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import MAX_DESCRIPTION_CHARS

_DELIBERATE = frozenset({"hidden-from-model", "manual-only-ignored", "needs-approval"})
"""These come from a setting that the author chose, and the skill works as it was meant to."""
_CUTS = frozenset({"cut-at-hash", "comment-in-description", "dashes-in-frontmatter", "when-to-use-cut"})
_UNREAD = frozenset({"unquoted-colon", "unquoted-symbol", "blank-before-frontmatter"})


def loading_problem(finding: Finding, folder: Path, clients: Collection[str], steps: NextSteps) -> SkillProblem | None:
    """The problem, if the finding is one for any of these agent CLIs. The more it hurts, the more it weighs."""
    hurt = [facts_of(name).traps for name in finding.clients if name in clients and finding.rule not in _DELIBERATE]
    if finding.rule == "builtin-name":  # Most built-in skills give way to the user's.
        hurt = [traps for traps in hurt if folder.name in traps.reserved_names]
    if not hurt:
        return None
    code: ProblemCode = "will_not_load"
    if finding.rule in _CUTS or (finding.rule == "description-too-long" and all(each.cuts_at for each in hurt)):
        code = "description_cut"
    elif finding.rule in _UNREAD and all(each.lists_unread_skills for each in hurt):
        code = "listed_without_description"
    message, next_step = _how_to_mend(finding, folder)
    if finding.rule == "description-too-long":
        limit = "--max-chars", str(MAX_DESCRIPTION_CHARS)
        message, next_step = finding.message, steps.on_skill("optimize", folder, *limit)
    return SkillProblem(code=code, message=message, next_step=next_step, weight=len(hurt))


def unreadable_problem(message: str, findings: Iterable[Finding], folder: Path) -> SkillProblem:
    """The problem of a skill that cannot be read at all. Lint's words for it are preferred, as they have no path."""
    errors = sorted((each for each in findings if each.severity == "error"), key=lambda each: -len(each.clients))
    message, next_step = _how_to_mend(errors[0], folder) if errors else (message, command("lint", folder))
    return SkillProblem(code="will_not_load", message=message, next_step=next_step, weight=len(AGENT_CLIS) + 1)


def count_by_rule(findings: Iterable[Finding]) -> tuple[RuleCount, ...]:
    """Errors first, and then the rules that the most skills break."""
    by_rule: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_rule[finding.rule].append(finding)
    counts = (
        RuleCount(rule=rule, severity=found[0].severity, findings=len(found), skills=len({f.path for f in found}))
        for rule, found in by_rule.items()
    )
    return tuple(sorted(counts, key=lambda each: (each.severity != "error", -each.skills, each.rule)))


def _how_to_mend(finding: Finding, folder: Path) -> tuple[str, str]:
    """A message and a command. Where the user must make the edit, the message says which, and `lint` says where."""
    if finding.fixable:
        return finding.message, command("lint", folder, "--fix")
    return f"{finding.message.removesuffix(finding.fix).rstrip()} {finding.fix}", command("lint", folder)
