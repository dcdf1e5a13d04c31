"""The settings and the result of `lint`."""

from pathlib import Path
from typing import Literal

from optimizer.base.documents import Document, Record

Severity = Literal["error", "warning"]


class Finding(Record):
    path: Path
    line: int
    rule: str
    """A key of `rules.RULES`. It is stable; the wording is not."""
    severity: Severity
    message: str
    fix: str
    clients: tuple[str, ...] = ()
    """The clients known to skip, hide or misread the skill because of it."""
    fixable: bool = False
    """Whether `lint --fix` mends it."""


class LintResult(Document):
    kind: Literal["lint"] = "lint"
    skills: int
    strict: bool
    findings: tuple[Finding, ...]
    fixed: tuple[Finding, ...] = ()
    """What `fix` mended, with the lines as they were."""

    @property
    def exit_code(self) -> int:
        return int(any(self.strict or finding.severity == "error" for finding in self.findings))
