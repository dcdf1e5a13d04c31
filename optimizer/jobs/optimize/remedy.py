"""Propose a line for the project's instructions where no description helps, and measure it."""

from collections.abc import Callable, Sequence

from optimizer.base.documents import Notice
from optimizer.base.errors import LimitReached, MeasureError
from optimizer.jobs.optimize.results import Remedy
from optimizer.queries.model import caption
from optimizer.search.candidates import DescriptionSearch, SearchMethod
from optimizer.search.loop import Search
from optimizer.search.proposer import SkillProposer
from optimizer.search.scores import Rules
from optimizer.search.verdict import Guard
from optimizer.trials.instruction_line import instruction_file
from optimizer.trials.measurements import Question
from optimizer.trials.preflight import check_instruction
from optimizer.trials.runner import Runner
from optimizer.trials.session import Session
from optimizer.trials.setup import Setup
from optimizer.trials.triggers import question_for
from optimizer.writer.instruction import fixed_instruction

_FEWEST_MISSES = 2
_ROUND = "fresh instruction"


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
    if not files or not (misses := _unaided_misses(search.loop)):
        return None
    name, writer = proposer.skill.name, proposer.writer
    try:
        line = writer.propose_instruction(proposer.brief(search)) if writer else fixed_instruction(name)
        with_line = winner.with_instruction(line)
        if unread := next(filter(None, (check_instruction(runner, each, with_line) for each in runner.clients)), None):
            notify(unread)
            return None
        again = _search_from(winner, search.loop)
        again.start()
        again.enter([with_line])
        conclusion = again.conclude(
            lambda candidate: [Guard(winner, with_line, guarded)],
            confirm=[question_for(query, name) for query in search.confirm],
            is_worn=lambda: search.worn,
            round=_ROUND,
        )
    except (LimitReached, MeasureError) as error:
        message = f"A line for the project's instructions may help, but could not be measured. {error.message}"
        notify(Notice(code="remedy_unmeasured", message=message, next_step=error.next_step))
        return None
    captions, scored = tuple(caption(each.text, each.history) for each in misses), again.scored(with_line)
    return Remedy(
        line=line, files=files, misses=captions, verdict=conclusion.verdict, scored=scored, gain=conclusion.gain
    )


def _search_from(winner: Setup, first: Search[Setup]) -> Search[Setup]:
    """A line goes through the same search as a description did, on the same queries."""
    rules: Rules[Setup] = Rules(size=lambda setup: 0, is_an_order=lambda setup: True)
    sides = first.train.questions, first.held_out.questions
    return Search(first.table, winner, *sides, first.schedule, rules, first.pool)


def _unaided_misses(search: Search[Setup]) -> list[Question]:
    """The train misses on which the agent went on alone under every text, if they are at least half of them."""
    table = search.table

    def sessions(setups: Sequence[Setup], question: Question) -> list[Session]:
        return [session for cell in table.cells(setups, [question]) for session in table.sessions(cell)]

    def is_unaided(question: Question) -> bool:
        of_candidates = sessions(search.candidates, question)
        return bool(of_candidates) and all(map(_works_alone, of_candidates + sessions([search.original], question)))

    misses = [question for question in search.train.failures if question.wanted]
    unaided = list(filter(is_unaided, misses))
    return unaided if len(unaided) >= max(_FEWEST_MISSES, len(misses) / 2) else []


def _works_alone(session: Session) -> bool:
    return session.watched and not session.loads and all(action.kind != "delegate" for action in session.actions)
