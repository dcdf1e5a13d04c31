"""What a check reports, before it is placed in a file and given its rule's severity."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.skills.lint.model import Finding
from optimizer.skills.lint.rules import PRODUCTS, RULES


@dataclass(frozen=True)
class Mend:
    """A span of the file and its replacement, which says what the author meant."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Flaw:
    rule: str
    line: int
    message: str
    clients: tuple[str, ...] | None = None
    """None for all of the rule's."""
    fix: str = ""
    mend: Mend | None = None

    def at(self, path: Path) -> Finding:
        rule = RULES[self.rule]
        return Finding(
            path=path,
            line=self.line,
            rule=rule.id,
            severity=rule.severity,
            message=self.message,
            fix=self.fix or rule.help,
            clients=rule.clients if self.clients is None else self.clients,
            fixable=self.mend is not None,
        )


def shown(text: str) -> str:
    """A short quotation of the user's text, on one line."""
    line = " ".join(text.split())
    return f'"{line}"' if len(line) <= 70 else f'"{line[:69]}…"'


def skipped_by(clients: Sequence[str]) -> str:
    *others, last = (PRODUCTS[client] for client in clients)
    return f"{', '.join(others)} and {last} skip the skill." if others else f"{last} skips the skill."
