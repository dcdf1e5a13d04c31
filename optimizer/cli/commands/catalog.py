from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from optimizer.cli.options import TRIAL_FLAGS, execute, with_flags


@with_flags("writer", "schedule", "iterations", "holdout", "seed", *(flag for flag in TRIAL_FLAGS if flag != "catalog"))
def command(
    dirs: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that hold the skills, at any depth.")],
    queries: Annotated[
        list[Path] | None,
        Option("--queries", "--eval-set", metavar="FILE", help="Queries with an expected_skill. Repeatable."),
    ] = None,
    pairs: Annotated[
        int | None, Option(metavar="N", help="Spend only on the N most suspect pairs. 0 is the screen alone.")
    ] = None,
    alone: Annotated[bool, Option("--alone", help="Also measure each affected skill by itself.")] = False,
    add: Annotated[Path | None, Option(metavar="SKILL", help="Show what breaks if this skill is installed.")] = None,
    fix: Annotated[bool, Option("--fix", help="Rewrite colliding descriptions together.")] = False,
    fit: Annotated[bool, Option("--fit", help="Shorten descriptions until the listing shows them all.")] = False,
    budget: Annotated[
        int | None,
        Option(metavar="CHARS", help="Room for the catalog's entries.", show_default="what the client shows"),
    ] = None,
    fail_on_collision: Annotated[
        bool, Option("--fail-on-collision", help="Exit 1 if a collision is neither accepted nor cleared.")
    ] = False,
    accept: Annotated[
        list[str] | None, Option(metavar="NAME,NAME", help="A known pair, which fails no gate. Repeatable.")
    ] = None,
    apply: Annotated[bool, Option("--apply", help="Write a confirmed or likely --fix or --fit.")] = False,
    **flags: Any,
) -> None:
    """Find the skills that compete, prove it with a client, and mend it. Free with no other flag."""
    routing = {"queries": queries, "pairs": pairs, "alone": alone, "add": add}
    changes = {"fix": fix, "fit": fit, "budget": budget, "apply": apply}
    execute("catalog", dirs=dirs, fail_on_collision=fail_on_collision, accept=accept, **routing, **changes, **flags)
