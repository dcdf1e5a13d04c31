from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from optimizer.cli.options import CI_FLAGS, execute, with_flags


@with_flags("workspace", *CI_FLAGS)
def command(
    run_dirs: Annotated[
        list[Path], Argument(metavar="RUN_DIR...", help="A run's folder; or the shards of a check, or their folder.")
    ],
    **flags: Any,
) -> None:
    """Render a stored run again, or merge the shards of a check."""
    execute("report", run_dirs=run_dirs, **flags)
