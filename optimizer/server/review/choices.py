"""Blind review: which two runs a reviewer compares, and choices.json, which holds what they chose."""

import threading
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from optimizer.base.digest import digest
from optimizer.base.documents import Document, Record
from optimizer.base.storage import read_document, write_document
from optimizer.jobs.quality.results import Arm, CaseResult, QualityResult, RunResult

CHOICES_FILE = "choices.json"

_saving = threading.Lock()


class Choice(Record):
    case: str
    number: int
    winner: Arm | Literal["tie"]
    shown: tuple[Arm, ...]
    """The arms that were A and B."""
    timestamp: str


class Choices(Document):
    kind: Literal["choices"] = "choices"
    choices: tuple[Choice, ...] = ()

    def find(self, case: CaseResult, number: int) -> Choice | None:
        return next((each for each in self.choices if (each.case, each.number) == (case.name, number)), None)


def blind_pair(result: QualityResult, case: CaseResult, number: int) -> dict[str, RunResult]:
    """The skill's run and its baseline's, as A and B. Each pair has an order of its own, which never changes."""
    arms = ("with_skill", "old_skill" if case.runs_of("old_skill") else "without_skill")
    runs = [run for run in case.runs if run.number == number and run.arm in arms]
    return dict(zip("AB", sorted(runs, key=lambda run: digest(result.created, run.id)), strict=False))


def read_choices(file: Path) -> Choices:
    return read_document(file, Choices) if file.exists() else Choices()


def save_choice(file: Path, case: CaseResult, number: int, pair: dict[str, RunResult], side: str) -> None:
    """The first choice stands, since a later one is no longer blind."""
    with _saving:
        saved = read_choices(file)
        if saved.find(case, number):
            return
        choice = Choice(
            case=case.name,
            number=number,
            winner=pair[side].arm if side in pair else "tie",
            shown=tuple(run.arm for run in pair.values()),
            timestamp=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        write_document(file, Choices(choices=(*saved.choices, choice)))
