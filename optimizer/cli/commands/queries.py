from pathlib import Path
from typing import Annotated, Any

from typer import Option

from optimizer.cli.options import SPEND_FLAGS, SkillArgument, execute, with_flags


@with_flags("queries", "catalog", "writer", *(flag for flag in SPEND_FLAGS if flag not in ("jobs", "max_trials")))
def command(
    skill: SkillArgument,
    draft: Annotated[int | None, Option(metavar="N", help="Have the writer draft N more queries.")] = None,
    for_confirm: Annotated[
        bool, Option("--for-confirm", help="Draft fresh queries for --confirm, into a file of their own.")
    ] = False,
    review: Annotated[bool, Option("--review", help="Accept, relabel or drop each drafted query.")] = False,
    export: Annotated[Path | None, Option(metavar="FILE", help="Write the whole set to a new file.")] = None,
    **flags: Any,
) -> None:
    """Audit the skill's trigger set at no cost, or draft, review and export one."""
    execute("queries", skill=skill, draft=draft, for_confirm=for_confirm, review=review, export=export, **flags)
