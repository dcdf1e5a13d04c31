from pathlib import Path
from typing import Annotated, Any

from typer import Option

from optimizer.cli.options import TRIAL_FLAGS, SkillArgument, execute, with_flags


@with_flags("queries", "writer", "schedule", "iterations", "holdout", "seed", *TRIAL_FLAGS)
def command(
    skill: SkillArgument,
    candidates: Annotated[
        Path | None,
        Option(metavar="FILE", help="A JSON list of your own descriptions. No writer is called without --writer."),
    ] = None,
    confirm: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Fresh queries, used only for the verdict. Repeatable.")
    ] = None,
    max_chars: Annotated[int | None, Option(metavar="N", help="The length limit.", show_default="1024")] = None,
    shorten: Annotated[bool, Option("--shorten", help="Seek the shortest text that is no worse.")] = False,
    apply: Annotated[bool, Option("--apply", help="Write a confirmed or likely result into SKILL.md.")] = False,
    **flags: Any,
) -> None:
    """Search for a better description, and say how sure the result is."""
    own = {"candidates": candidates, "confirm": confirm, "max_chars": max_chars, "shorten": shorten, "apply": apply}
    execute("optimize", skill=skill, **own, **flags)
