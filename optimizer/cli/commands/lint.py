from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from optimizer.cli.options import CI_FLAGS, execute, with_flags


@with_flags("strict", "ignore", "isolated", *CI_FLAGS)
def command(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Skills, or folders that hold skills.")],
    fix: Annotated[bool, Option("--fix", help="Mend quoting and the like, in place.")] = False,
    **flags: Any,
) -> None:
    """Check skills against the specification and the traps of real clients, with no model."""
    execute("lint", paths=paths, fix=fix, **flags)
