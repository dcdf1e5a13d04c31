from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from optimizer.cli.options import CI_FLAGS, TRIAL_FLAGS, execute, with_flags


@with_flags("queries", "writer", "strict", "ignore", "no_checkers", *TRIAL_FLAGS, *CI_FLAGS)
def command(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Skills, or folders that hold skills.")],
    update_baseline: Annotated[
        bool, Option("--update-baseline", help="Accept the results as they are, and write them under evals/.")
    ] = False,
    max_age: Annotated[float | None, Option(metavar="DAYS", help="Measure again where a baseline is older.")] = None,
    quality: Annotated[bool, Option("--quality", help="Include the output cases.")] = False,
    unconfined: Annotated[bool, Option("--unconfined", help="Run output cases with no sandbox.")] = False,
    fail_on_collision: Annotated[bool, Option("--fail-on-collision", help="Exit 1 on a new collision.")] = False,
    changed_since: Annotated[
        str | None, Option(metavar="REF", help="Only the skills that the changes since a git ref can affect.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Only one of N shares. `report` merges them.")] = None,
    **flags: Any,
) -> None:
    """Lint, then fail if a query that passed in the committed baseline now fails."""
    execute(
        "check",
        paths=paths,
        update_baseline=update_baseline,
        max_age=max_age,
        quality=quality,
        unconfined=unconfined,
        fail_on_collision=fail_on_collision,
        changed_since=changed_since,
        shard=shard,
        **flags,
    )
