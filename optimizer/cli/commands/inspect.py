from typing import Any

from optimizer.cli.options import CLIENT_FLAGS, SkillArgument, execute, with_flags


@with_flags("catalog", *CLIENT_FLAGS, "timeout")
def command(skill: SkillArgument, **flags: Any) -> None:
    """Show the description as each agent CLI gives it to the model. Needs no login, and costs nothing."""
    execute("inspect", skill=skill, **flags)
