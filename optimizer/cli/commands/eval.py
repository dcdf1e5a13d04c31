from typing import Annotated, Any

from typer import Option

from optimizer.cli.options import TRIAL_FLAGS, SkillArgument, execute, with_flags


@with_flags("queries", "schedule", *TRIAL_FLAGS)
def command(
    skill: SkillArgument,
    description: Annotated[str | None, Option(metavar="TEXT", help="Measure this text, not the skill's own.")] = None,
    min_recall: Annotated[float | None, Option(metavar="RATE", help="Exit 1 if recall is lower.")] = None,
    min_precision: Annotated[float | None, Option(metavar="RATE", help="Exit 1 if precision is lower.")] = None,
    **flags: Any,
) -> None:
    """Measure when the skill loads: precision, recall and each query's evidence."""
    execute("eval", skill=skill, description=description, min_recall=min_recall, min_precision=min_precision, **flags)
