"""The workspace's `iteration-N` folders. Other tools write them too, so none is ever reused."""

import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from optimizer.base.errors import InputError
from optimizer.base.storage import read_document, write_document
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.jobs.quality.feedback import FEEDBACK_FILE, read_feedback
from optimizer.jobs.quality.results import Previous, QualityResult

_DRAFT = ".unfinished-iteration"


def iterations(workspace: Workspace) -> dict[int, Path]:
    """By number, the newest first."""
    found = ((re.match(r"iteration-(\d+)", path.name), path) for path in workspace.folder.glob("iteration-*"))
    return dict(sorted(((int(match[1]), path) for match, path in found if match), reverse=True))


def publish(workspace: Workspace, result: QualityResult, fill: Callable[[Path, QualityResult], None]) -> QualityResult:
    """Store a result as the next iteration, with the files that `fill` writes. It appears whole or not at all."""
    workspace.create()
    draft = workspace.folder / _DRAFT
    with FileLock(workspace.folder / "iterations.lock"):
        shutil.rmtree(draft, ignore_errors=True)
        number = max(iterations(workspace), default=0) + 1
        run_dir = workspace.folder / f"iteration-{number}"
        try:
            stored = workspace.store(result, draft).model_copy(update={"iteration": number, "run_dir": run_dir})
            write_document(draft / RESULT_FILE, stored)
            fill(draft, stored)
            draft.rename(run_dir)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return stored


def previous_iteration(workspace: Workspace, skill_name: str) -> Previous | None:
    """The newest one of this skill that this program wrote, and can read."""
    for number, folder in iterations(workspace).items():
        result = _result_in(folder)
        if result is None or result.skill.name != skill_name:
            continue
        remarks = {}
        with suppress(InputError, OSError):
            remarks = read_feedback(folder)
        return Previous(
            iteration=number,
            skill_hash=result.skill.hash,
            cases_hash=result.cases_hash,
            client=result.client,
            run_summary=result.run_summary,
            lift=result.lift,
            cases=tuple(
                case.model_copy(update={"runs": tuple(case.runs_of("with_skill")[:1]), "comparison": None})
                for case in result.cases
            ),
            feedback={subject: text for subject, text in remarks.items() if text},
        )
    return None


def find_feedback(workspace: Workspace, skill_hash: str) -> Path | None:
    """In the newest iteration, else in an earlier one of this very version, else in the workspace itself."""
    for place, folder in enumerate(iterations(workspace).values()):
        if (folder / FEEDBACK_FILE).is_file():
            result = _result_in(folder)
            if place == 0 or (result and result.skill.hash == skill_hash):
                return folder / FEEDBACK_FILE
    return file if (file := workspace.folder / FEEDBACK_FILE).is_file() else None


def _result_in(folder: Path) -> QualityResult | None:
    with suppress(InputError, OSError):
        return read_document(folder / RESULT_FILE, QualityResult)
    return None
