"""Propose a line for the project's instructions where no description helps, and measure it."""

from collections.abc import Callable, Sequence

from optimizer.base.documents import Notice
from optimizer.base.errors import LimitReached, MeasureError
from optimizer.jobs.optimize.results import (
    Remedy,
)
from optimizer.queries.model import caption
from optimizer.search.candidates import DescriptionSearch, SearchMethod
from optimizer.search.proposer import SkillProposer
from optimizer.search.remedy import measure_line, unaided_misses
from optimizer.search.verdict import Guard
from optimizer.trials.instruction_line import instruction_file
from optimizer.trials.measurements import Question
from optimizer.trials.preflight import check_instruction
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import question_for
from optimizer.writer.instruction import fixed_instruction


def instruction_files(runner: Runner, method: SearchMethod, setup: Setup) -> dict[str, str]:
    """The file that a line belongs in, by client. Empty where this search tries none, or some client takes none."""
    files = {client.info.label: file for client in runner.clients if (file := instruction_file(client, setup))}
    return files if method.seeks_failures and len(files) == len(runner.clients) else {}


def try_instruction(
    runner: Runner,
    search: DescriptionSearch,
    proposer: SkillProposer,
    winner: Setup,
    guarded: Sequence[Question],
    notify: Callable[[Notice], None],
) -> Remedy | None:
    """Measure a line beside the description that `winner` has. None where the misses do not call for one.

    A limit or an outage here gives only a notice, so that it does not cost the user the verdict on the description.
    """
    files = instruction_files(runner, search.method, winner)
    if not files or not (misses := unaided_misses(search.loop)):
        return None
    name, writer = proposer.skill.name, proposer.writer
    try:
        line = writer.propose_instruction(proposer.brief(search)) if writer else fixed_instruction(name)
        with_line = winner.with_instruction(line)
        if unread := next(filter(None, (check_instruction(runner, each, with_line) for each in runner.clients)), None):
            notify(unread)
            return None
        guard, confirm = Guard(winner, with_line, guarded), [question_for(query, name) for query in search.confirm]
        conclusion, scored = measure_line(search.loop, guard, confirm=confirm, worn=search.worn)
    except (LimitReached, MeasureError) as error:
        message = f"A line for the project's instructions may help, but could not be measured. {error.message}"
        notify(Notice(code="remedy_unmeasured", message=message, next_step=error.next_step))
        return None
    captions = tuple(caption(each.text, each.history) for each in misses)
    return Remedy(
        line=line, files=files, misses=captions, verdict=conclusion.verdict, scored=scored, gain=conclusion.gain
    )
