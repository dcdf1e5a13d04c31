from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from optimizer.cli.options import execute, with_flags


@with_flags()
def command(
    run_dir: Annotated[Path, Argument(metavar="RUN_DIR", help="A run's folder, which holds result.json.")],
    **flags: Any,
) -> None:
    """Render a stored run again."""
    execute("report", run_dir=run_dir, **flags)
