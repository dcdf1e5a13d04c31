"""The sentence in which a result says what was around its skills."""

from optimizer.reports import words
from optimizer.reports.blocks import Block, Paragraph
from optimizer.trials.setup import SetupSummary


def where_it_ran(setup: SetupSummary) -> list[Block]:
    """Nothing is said of loose skills in a plain folder."""
    parts = []
    if setup.plugins:
        parts.append(f"the plugin{'s' if setup.plugins[1:] else ''} {words.some(setup.plugins, 5)}")
    if setup.project:
        parts.append(f"a copy of the project {setup.project}")
    hooks = " Session-start and prompt hooks ran." if setup.run_hooks else ""
    return [Paragraph(f"The set-up has {', and '.join(parts)}.{hooks}", "soft")] if parts else []
