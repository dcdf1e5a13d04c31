from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from optimizer.cli.options import execute, with_flags


@with_flags()
def command(
    run_dir: Annotated[Path, Argument(metavar="RUN_DIR", help="The folder that a run printed.")],
    undo: Annotated[bool, Option("--undo", help="Restore what this run replaced.")] = False,
    **flags: Any,
) -> None:
    """Write a run's description into SKILL.md, changing nothing else."""
    execute("apply", run_dir=run_dir, undo=undo, **flags)
