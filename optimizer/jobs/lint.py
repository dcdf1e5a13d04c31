"""The `lint` job: check skills against the specification and the traps of real clients."""

from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.clients.registry import frontmatter_traps
from optimizer.jobs.settings import LintSettings
from optimizer.skills.lint.rules import LintResult
from optimizer.skills.lint.run import lint_skills


def prepare(settings: LintSettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: lint(settings, monitor))


def lint(settings: LintSettings, monitor: Monitor) -> LintResult:
    return lint_skills(
        settings.paths,
        frontmatter_traps(),
        settings.ignore,
        strict=settings.strict,
        fix=settings.fix,
        exclusion=settings.exclusion,
    )
