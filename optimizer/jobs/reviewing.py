"""Ask the user about the labels of drafted queries, in their files or in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from optimizer.base.documents import Record
from optimizer.base.monitor import Monitor
from optimizer.queries.edit import queries_in, read_for_editing, save_edits
from optimizer.queries.load import is_central, load_trigger_set
from optimizer.queries.model import Query, TriggerSet
from optimizer.skills.model import Skill

# The terminal takes each by its first letter.
_CHOICES = _ACCEPT, _FLIP, _DROP, _SKIP, _REST, _QUIT = (
    "accept",
    "flip label",
    "drop",
    "skip",
    "rest are right",
    "quit",
)


class Reviewed(Record):
    """How many drafts the user accepted, relabelled and dropped."""

    accepted: int = 0
    flipped: int = 0
    """Accepted with the other label."""
    dropped: int = 0


def review(skill: Skill, files: Sequence[Path], monitor: Monitor) -> Reviewed:
    """Ask about each unreviewed query. Every answer is saved at once, and where nobody answers nothing is accepted."""
    waiting = [(file, query) for file in files for query in queries_in(skill, file) if query.unreviewed]
    answers: Counter[str] = Counter()
    for (file, query), answer in zip(waiting, _answers(skill, [q for _, q in waiting], monitor), strict=False):
        if answer != _SKIP:
            _save(skill, file, query, answer, monitor)
            answers[answer] += 1
    return Reviewed(accepted=answers[_ACCEPT], flipped=answers[_FLIP], dropped=answers[_DROP])


def review_failures(skill: Skill, queries: Sequence[Query], monitor: Monitor, *, agreed: bool = False) -> list[Query]:
    """The failed drafts of a search that stay once the user has been asked about each. Nothing is saved.

    Where nobody is at a terminal, or the user has `agreed` to everything, they all stay as they are.
    """
    waiting = [query for query in queries if query.unreviewed]
    if agreed or not waiting or not monitor.is_attended:
        return list(queries)
    monitor.note("The agent failed these drafted queries. Such a failure is often a wrong label, so check each.")
    answers = dict(zip(waiting, _answers(skill, waiting, monitor), strict=False))
    return [_answered(query, answers.get(query, _SKIP)) for query in queries if answers.get(query) != _DROP]


def offer_review(
    skill: Skill,
    trigger_set: TriggerSet,
    monitor: Monitor,
    *,
    named_files: Sequence[Path] = (),
    exclude: Sequence[Path] = (),
) -> TriggerSet:
    """Offer to `review` the set, and return it as it then is. It was loaded from `named_files`, without `exclude`."""
    waiting = sum(query.unreviewed for query in trigger_set.queries)
    question = f"A model labelled {waiting} of the queries, and trials of a wrong label are wasted. Review them first?"
    if not waiting or not monitor.ask(question):
        return trigger_set
    if review(skill, [source.path for source in trigger_set.sources], monitor) == Reviewed():
        return trigger_set
    if is_central(skill, named_files):  # An edited copy under `evals/` is found with it.
        return load_trigger_set(skill, named_files, exclude=exclude)
    edited = [file.path for named in named_files if (file := read_for_editing(skill, named)).rows]
    return load_trigger_set(skill, edited or named_files, exclude=exclude)


def _answers(skill: Skill, queries: Sequence[Query], monitor: Monitor) -> Iterator[str]:
    """The user's answer about each query in turn, until they quit."""
    for done, query in enumerate(queries):
        label = "should" if query.should_trigger else "should NOT"
        lines = [f"(earlier, {each.role}) {each.content}" for each in query.history] + query.text.splitlines()
        lines += [f"(with {', '.join(query.files_by_path)})"] if query.files else []
        question = "\n  ".join([f"\n{done + 1} of {len(queries)}: {label} load {skill.name}", *lines])
        answer = monitor.choose(question, _CHOICES)
        if answer == _REST:
            yield from [_ACCEPT] * (len(queries) - done)
        if answer is None or answer in (_REST, _QUIT):
            return
        yield answer


def _answered(query: Query, answer: str) -> Query:
    flipped = {"should_trigger": not query.should_trigger, "expected_skill": None} if answer == _FLIP else {}
    return query if answer == _SKIP else query.model_copy(update={"unreviewed": False, **flipped})


def _save(skill: Skill, file: Path, asked: Query, answer: str, monitor: Monitor) -> None:
    """Save one answer. The file is read again, so that an edit made while the question was open is kept."""
    editable = read_for_editing(skill, file)
    label = _answered(asked, answer).should_trigger
    rows = []
    for row in editable.rows:
        if not (row.unreviewed and (row.text, row.history) == (asked.text, asked.history)):
            rows.append(row)
        elif answer != _DROP:
            rows.append(row.model_copy(update={"should_trigger": label, "unreviewed": False}))
    if copied := save_edits(skill, editable.path, editable.hash, rows).notice:
        monitor.note(f"{copied.message} {copied.next_step}")
