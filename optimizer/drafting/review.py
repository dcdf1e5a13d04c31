"""Going through drafted queries with the user."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from optimizer.base.monitor import Monitor
from optimizer.drafting.result import Reviewed
from optimizer.queries.editing import read_for_editing, save_edits
from optimizer.queries.model import EditRow
from optimizer.skills.model import Skill

_CHOICES = ("accept", "flip label", "drop", "skip", "quit")


def review(skill: Skill, files: Sequence[Path], monitor: Monitor) -> Reviewed:
    """Ask about each unreviewed query. Every answer is saved at once, and where nobody answers nothing is accepted."""
    waiting = [(file, row) for file in files for row in read_for_editing(skill, file).rows if row.unreviewed]
    answers: Counter[str] = Counter()
    moved: dict[Path, Path] = {}
    for number, (file, row) in enumerate(waiting, 1):
        label = "should" if row.should_trigger else "should NOT"
        answer = monitor.choose(f"\n{number} of {len(waiting)}: {label} load {skill.name}\n  {row.text}", _CHOICES)
        if answer in (None, "quit"):
            break
        if answer != "skip":
            moved[file] = _save(skill, moved.get(file, file), row, answer)
            answers[answer] += 1
    return Reviewed(accepted=answers["accept"], flipped=answers["flip label"], dropped=answers["drop"])


def _save(skill: Skill, file: Path, asked: EditRow, answer: str) -> Path:
    """The file is read again, so that an edit made while the question was open is kept."""
    editable = read_for_editing(skill, file)
    label = asked.should_trigger != (answer == "flip label")
    rows = []
    for row in editable.rows:
        if not (row.unreviewed and row.text == asked.text):
            rows.append(row)
        elif answer != "drop":
            rows.append(row.model_copy(update={"should_trigger": label, "unreviewed": False}))
    return save_edits(skill, editable.path, editable.hash, rows).path
