from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from optimizer.cli.options import execute, with_flags


@with_flags()
def command(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Skills, or folders that hold skills.")],
    strict: Annotated[bool, Option("--strict", help="Exit 1 on warnings too.")] = False,
    ignore: Annotated[list[str] | None, Option(metavar="RULE", help="Leave out a rule. Repeatable.")] = None,
    fix: Annotated[bool, Option("--fix", help="Mend quoting and the like, in place.")] = False,
    **flags: Any,
) -> None:
    """Check skills against the specification and the traps of real clients, with no model."""
    execute("lint", paths=paths, strict=strict, ignore=ignore, fix=fix, **flags)
