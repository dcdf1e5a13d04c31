"""How a result says what was around its skills, and how the commands that it suggests keep that."""

from pathlib import Path

from optimizer.jobs.setups import QueryChoice, SetupUsed
from optimizer.reports import words
from optimizer.reports.blocks import Block, Paragraph


def where_it_ran(setup: SetupUsed) -> list[Block]:
    """Nothing is said of loose skills in a plain folder."""
    parts = []
    if setup.plugins:
        parts.append(f"the plugin{'s' if setup.plugins[1:] else ''} {words.some(setup.plugins, 5)}")
    if setup.project:
        parts.append(f"a copy of the project {setup.project}")
    if setup.installed:
        parts.append("your installed skills")
    sentences = {
        f"The set-up has {', and '.join(parts)}.": parts,
        "It ran without siblings.": not setup.siblings,
        "Session-start and prompt hooks ran.": setup.run_hooks,
    }
    said = " ".join(sentence for sentence, holds in sentences.items() if holds)
    return [Paragraph(said, "soft")] if said else []


def setup_flags(setup: SetupUsed) -> list[str | Path]:
    """The flags that give another command the same set-up."""
    folders = [("--catalog", folder) for folder in setup.catalog]
    named = [*folders, ("--fixtures", setup.fixtures), ("--project", setup.project)]
    switches = {"--no-siblings": not setup.siblings, "--installed": setup.installed, "--run-hooks": setup.run_hooks}
    flags: list[str | Path] = [word for flag, path in named if path for word in (flag, path)]
    return flags + [flag for flag, is_on in switches.items() if is_on]


def query_flags(selection: QueryChoice) -> list[str | Path]:
    """The flags that give another command the same queries."""
    columns = (word for each in selection.column for word in ("--column", each))
    return [*(word for path in selection.queries for word in ("--queries", path)), *columns]


def tree_flags(selection: QueryChoice) -> list[str | Path]:
    """The flags that give another command on the same folders the same skills and queries."""
    return [*(word for pattern in selection.exclude for word in ("--exclude", pattern)), *query_flags(selection)]
