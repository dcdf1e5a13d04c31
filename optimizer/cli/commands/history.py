from typing import Annotated, Any

from typer import Option

from optimizer.cli.options import SkillArgument, execute, with_flags


@with_flags("workspace", "isolated")
def command(
    skill: SkillArgument,
    compare: Annotated[
        tuple[str, str] | None, Option(metavar="RUN RUN", help="Compare two runs query by query, by number or folder.")
    ] = None,
    **flags: Any,
) -> None:
    """Show a skill's scores over time, with what changed between runs."""
    execute("history", skill=skill, compare=compare, **flags)
