"""Where no wording helps, measure one line for the project's instructions that tells the agent to load the skill."""

from collections.abc import Sequence

from optimizer.search.loop import Conclusion, Search
from optimizer.search.results import Scored
from optimizer.search.scores import Rules
from optimizer.search.verdict import Guard
from optimizer.trials.measurements import Question, V
from optimizer.trials.session import Session

_FEWEST_MISSES = 2
_ROUND = "fresh instruction"


def unaided_misses(search: Search[V]) -> list[Question]:
    """The train misses on which the agent went on alone under every text, if they are at least half of them."""
    table = search.table

    def is_unaided(question: Question) -> bool:
        originals = table.cells([search.original], [question])
        candidates = [
            session for cell in table.cells(search.candidates, [question]) for session in table.sessions(cell)
        ]
        sessions = [*candidates, *(session for cell in originals for session in table.sessions(cell))]
        return bool(candidates) and all(map(_works_alone, sessions))

    misses = [question for question in search.train.failures if question.wanted]
    unaided = list(filter(is_unaided, misses))
    return unaided if len(unaided) >= max(_FEWEST_MISSES, len(misses) / 2) else []


def measure_line(
    search: Search[V], guard: Guard[V], *, confirm: Sequence[Question], worn: bool
) -> tuple[Conclusion[V], Scored]:
    """Put the guard's `after`, which is its `before` with the line, through the same search as a description."""
    rules: Rules[V] = Rules(size=lambda variant: 0, is_an_order=lambda variant: True)
    sides = search.train.questions, search.held_out.questions
    again = Search(search.table, guard.before, *sides, search.schedule, rules, search.pool)
    again.start()
    again.enter([guard.after])
    conclusion = again.conclude(lambda variant: [guard], confirm=confirm, is_worn=lambda: worn, round=_ROUND)
    return conclusion, again.scored(guard.after)


def _works_alone(session: Session) -> bool:
    return session.watched and not session.loads and all(action.kind != "delegate" for action in session.actions)
