import os
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from optimizer.cli.options import SPEND_FLAGS, SkillArgument, execute, with_flags


@with_flags("catalog", "fixtures", "writer", "runs", "no_checkers", *SPEND_FLAGS)
def command(
    skill: SkillArgument,
    cases: Annotated[
        list[Path] | None,
        Option("--cases", "--evals", metavar="FILE", help="Output cases. Repeatable.", show_default="evals/evals.json"),
    ] = None,
    brief: Annotated[
        str | None, Option(metavar="TEXT_OR_FILE", help="The output contract, which every arm is given.")
    ] = None,
    baseline: Annotated[
        str | None, Option(metavar="PATH_OR_GIT_REF", help="An older version, to run as the old_skill arm.")
    ] = None,
    draft_assertions: Annotated[
        bool, Option("--draft-assertions", help="Draft assertions for the cases that have none.")
    ] = False,
    compare: Annotated[bool, Option("--compare", help="Add a blind A/B judgement, in both orders.")] = False,
    dimension: Annotated[list[str] | None, Option(metavar="TEXT", help="What --compare judges. Repeatable.")] = None,
    revise: Annotated[bool, Option("--revise", help="Propose a better body, and measure it.")] = False,
    feedback: Annotated[
        Path | None, Option(metavar="FILE", help="Remarks for --revise.", show_default="the last feedback.json")
    ] = None,
    max_turns: Annotated[int | None, Option(metavar="N", help="Model turns for one run.", show_default="50")] = None,
    checker_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="The time limit of one checker.", show_default="60")
    ] = None,
    unconfined: Annotated[bool, Option("--unconfined", help="Let the agent work with no sandbox.")] = False,
    **flags: Any,
) -> None:
    """Show whether the skill improves the work: the same tasks with and without it, graded."""
    is_file = brief is not None and os.path.isfile(brief)  # noqa: PTH113 (Path.is_file raises for a long text)
    execute(
        "quality",
        skill=skill,
        cases=cases,
        brief=None if is_file else brief,
        brief_file=brief if is_file else None,
        baseline=baseline,
        draft_assertions=draft_assertions,
        compare=compare,
        dimension=dimension,
        revise=revise,
        feedback=feedback,
        max_turns=max_turns,
        checker_timeout=checker_timeout,
        unconfined=unconfined,
        **flags,
    )
