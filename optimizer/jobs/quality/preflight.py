"""The free checks before `quality` spends: a client that can work, confined, and a writer where one is needed."""

from collections.abc import Sequence
from dataclasses import replace

from optimizer.base.documents import Notice, notice
from optimizer.base.errors import InputError, MeasureError
from optimizer.clients.protocol import AgentCli, Client
from optimizer.jobs.quality.arms import installed
from optimizer.jobs.settings import QualitySettings
from optimizer.queries.model import Case
from optimizer.skills.model import Skill
from optimizer.trials.preflight import check_listing
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.writer.engine import MAX_TRIES
from optimizer.writer.grading import MAX_DRAFTS

_ONLY_BY_NAME = "disable-model-invocation"


def check_client(client: Client, settings: QualitySettings) -> list[Notice]:
    if not client.info.paid:
        raise InputError(
            "The offline estimate only guesses whether a skill loads. It does no work, so there is nothing to grade.",
            "Pass --client with an agent CLI, anthropic or command:EXECUTABLE.",
        )
    if not isinstance(client, AgentCli):
        return []
    if settings.unconfined:
        message = "The agent runs with no sandbox: it can change your files and reach the network."
        return [Notice(code="unconfined", message=message)]
    if reason := client.missing_sandbox():
        raise InputError(
            f"{client.info.label} cannot confine the work here, so nothing was run. {reason}",
            "Use another client, or pass --unconfined to let the agent run commands with your own rights.",
        )
    return []


def writer_calls(cases: Sequence[Case], settings: QualitySettings, arms: int) -> int:
    """The most that a run can need. With `--revise`, `old_skill` is graded before the revision, and only then."""
    undrafted = sum(not case.assertions for case in cases) if settings.draft_assertions else 0
    sentences = [MAX_DRAFTS] * undrafted + [sum(each.check is None for each in case.assertions) for case in cases]
    grading = sum(MAX_TRIES + (count if count > 1 else 0) for count in sentences if count)
    compared = len(cases) * (2 * settings.runs + 1) if settings.compare else 0
    return grading * arms * settings.runs + MAX_TRIES * (undrafted + compared + settings.revise)


def check_writer(writer: Client) -> None:
    if not writer.info.paid:
        raise InputError(
            "This run needs a model to grade, judge or revise, and the offline writer has none.",
            "Leave --writer out, or name a model client.",
        )


def case_notices(cases: Sequence[Case], *, drafting: bool) -> list[Notice]:
    bare = [case.name for case in cases if not case.assertions]
    if drafting or not bare:
        return []
    message = f"{len(bare)} of {len(cases)} cases have no assertions, so their outputs are kept but not scored."
    return [notice("no_assertions", message, "Write some, or pass --draft-assertions.", bare)]


def check_loading(runner: Runner, client: Client, bare: Setup, skill: Skill) -> list[Notice]:
    """Set the control up. A description that is not shown spoils only the automatic arm, so it stops nothing."""
    notices = []
    if skill.fields.get(_ONLY_BY_NAME):
        message = f"The skill sets {_ONLY_BY_NAME}, so the automatic arm cannot load it."
        notices.append(Notice(code="not_listed", message=message))
        # The control asks in plain words, which such a skill does not answer to.
        skill = replace(skill, fields={name: value for name, value in skill.fields.items() if name != _ONLY_BY_NAME})
    try:
        return notices + check_listing(runner, client, installed(bare, skill), skill)[1]
    except MeasureError as error:
        cause = error.message.replace(" No trial was paid for.", "")
        message = f"The automatic arm does not test the description. {cause}"
        runner.monitor.note(f"Warning: {message}")
        return [*notices, Notice(code="not_listed", message=message, next_step=error.next_step)]
