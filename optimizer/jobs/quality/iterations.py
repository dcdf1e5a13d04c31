"""Writes and reads the workspace's `iteration-N` folders: results, feedback and the archived skill.

skill-creator writes iterations too, so no number is ever used twice.
"""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from optimizer.base.errors import InputError
from optimizer.base.limits import MAX_TREE_BYTES, MAX_TREE_FILES, read_limited
from optimizer.base.storage import read_document, write_atomic, write_document
from optimizer.base.workspace import RESULT_FILE, Workspace
from optimizer.clients.instructions import name_in
from optimizer.jobs.quality.outputs import free_name, read_text
from optimizer.jobs.quality.results import Previous, QualityResult, RunResult
from optimizer.queries.formats.structured import read_structured
from optimizer.skills.copy import copy_skill
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.read import load_skill
from optimizer.trials.process import guarded_folder

ANSWER_FILE = "final-answer.md"
FEEDBACK_FILE = "feedback.json"
SNAPSHOT_FILE = "skill-snapshot.tar.gz"
"""An archive, since a client would take a plain SKILL.md in the workspace for a second copy of the skill."""

TRANSCRIPT_FILE = "transcript.md"
STEPS_HEADING = "\n\n## Steps\n\n"

_DRAFT = ".unfinished-iteration"
_GIT_SECONDS = 120
_CHOICES = "Give a skill's folder, an earlier iteration's folder, or a git ref such as HEAD~1."
_SUBJECT_KEYS = ("run_id", "case", "eval_name", "name", "eval_id", "id")
_TEXT_KEYS = ("feedback", "comment", "text", "note")
_NOT_SUBJECTS = ("status", "format_version", "timestamp")


def iterations(workspace: Workspace) -> dict[int, Path]:
    """The iteration folders by number, the newest first."""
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
    """This skill's newest iteration that has a readable result. Those of other tools have none."""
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
    """The feedback file in the newest iteration, else in an earlier one of the same version, else in the workspace."""
    for place, folder in enumerate(iterations(workspace).values()):
        if (folder / FEEDBACK_FILE).is_file():
            result = _result_in(folder)
            if place == 0 or (result and result.skill.hash == skill_hash):
                return folder / FEEDBACK_FILE
    return file if (file := workspace.folder / FEEDBACK_FILE).is_file() else None


def iteration_of_feedback(path: Path) -> tuple[Path, QualityResult] | None:
    """The folder and result of the iteration that this feedback lies in, if it lies in one."""
    folder = path if path.is_dir() else path.parent
    return (folder, result) if (result := _result_in(folder)) else None


def iterations_of(workspace: Workspace, skill_hash: str) -> Iterator[tuple[Path, QualityResult]]:
    """The folder and result of each iteration that measured this version as `with_skill`, the newest first."""
    found = ((folder, _result_in(folder)) for folder in iterations(workspace).values())
    return ((folder, result) for folder, result in found if result and result.skill.hash == skill_hash)


def stored_outputs(folder: Path, run: RunResult) -> tuple[str, dict[str, Path | None]]:
    """A run's final answer and its files, as far as an iteration's folder still has them."""
    outputs = {each.name: _file_in(folder, each.path) for each in run.outputs}
    answer = _file_in(folder, answer_path(run))
    return (answer and read_text(answer)) or run.answer, outputs


def answer_path(run: RunResult) -> str:
    """Where a run's whole final answer is, in its iteration's folder."""
    return f"{run.folder}/outputs/{free_name(ANSWER_FILE, (each.name for each in run.outputs))}"


def stored_steps(folder: Path, run: RunResult) -> str:
    file = _file_in(folder, f"{run.folder}/{TRANSCRIPT_FILE}")
    return ((file and read_text(file)) or "").partition(STEPS_HEADING)[2].strip()


def _file_in(folder: Path, name: str | None) -> Path | None:
    return folder / name if name and (folder / name).is_file() and name_in(folder, folder / name) else None


def _result_in(folder: Path) -> QualityResult | None:
    with suppress(InputError, OSError):
        return read_document(folder / RESULT_FILE, QualityResult)
    return None


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(json.dumps({"format_version": 1, **document}, indent=2).encode() + b"\n")


def read_feedback(path: Path) -> dict[str, str]:
    """The remarks in a feedback file, or in an iteration's, by run id or case. An empty one means no fault."""
    file = path / FEEDBACK_FILE if path.is_dir() else path
    if path.is_dir() and not file.exists():
        return {}
    data = read_structured(file)
    reviews = data.get("reviews", data) if isinstance(data, dict) else data
    if isinstance(reviews, dict):
        pairs = [(subject, text) for subject, text in reviews.items() if subject not in _NOT_SUBJECTS]
    elif isinstance(reviews, list) and all(isinstance(review, dict) for review in reviews):
        pairs = [(_first(review, _SUBJECT_KEYS), _first(review, _TEXT_KEYS)) for review in reviews]
    else:
        raise _wrong_shape(file)
    remarks: dict[str, str] = {}
    for subject, text in pairs:
        if subject is None or not isinstance(text, str | None):
            raise _wrong_shape(file)
        remarks[str(subject)] = f"{remarks.get(str(subject), '')}\n{text or ''}".strip()
    return remarks


def save_feedback(run_dir: Path, remarks: Mapping[str, str], *, complete: bool = False) -> None:
    """Replace an iteration's feedback, in the form that skill-creator's viewer reads.

    A remark that has not changed keeps its timestamp and its other fields.
    """
    now = datetime.now(UTC).isoformat(timespec="seconds")
    kept = _reviews_in(run_dir / FEEDBACK_FILE)
    reviews = [
        next((each for each in kept if review.items() <= each.items()), review | {"timestamp": now})
        for review in ({"run_id": subject, "feedback": text} for subject, text in remarks.items())
    ]
    document = {
        "format_version": 1,
        "reviews": reviews,
        "status": "complete" if complete else "in_progress",
    }
    write_atomic(run_dir / FEEDBACK_FILE, json.dumps(document, indent=2) + "\n")


def _reviews_in(file: Path) -> list[dict[str, Any]]:
    data = read_structured(file) if file.exists() else None
    reviews = data.get("reviews") if isinstance(data, dict) else None
    return (
        [each for each in reviews if isinstance(each, dict) and "timestamp" in each]
        if isinstance(reviews, list)
        else []
    )


def _first(review: Mapping[str, Any], keys: tuple[str, ...]) -> Any:
    return next((review[key] for key in keys if key in review), None)


def _wrong_shape(file: Path) -> InputError:
    return InputError(
        f"{file} is not feedback that can be read.",
        'Write {"reviews": [{"run_id": "...", "feedback": "..."}]}, or a map from each case\'s name to text.',
    )


def write_snapshot(skill: Skill, folder: Path) -> None:
    with guarded_folder() as copy, tarfile.open(folder / SNAPSHOT_FILE, "w:gz") as archive:
        copy_skill(skill, copy, defuse=False)
        for path in sorted(copy.iterdir()):
            archive.add(path, path.name)


def load_baseline(stated: str, skill: Skill, scratch: Path) -> Skill:
    """The older version that `--baseline` names: a skill's folder, an iteration's folder or a git ref.

    An iteration or a ref is unpacked under `scratch`. A path that holds a skill wins over a ref of the same name.
    """
    path = Path(stated)
    snapshot = path if path.name == SNAPSHOT_FILE else path / SNAPSHOT_FILE
    if path.name == SKILL_FILE or os.path.isfile(path / SKILL_FILE):  # noqa: PTH113 (a ref may be no valid path)
        return load_skill(path)
    is_snapshot = os.path.isfile(snapshot)  # noqa: PTH113
    archive = read_limited(snapshot, MAX_TREE_BYTES) if is_snapshot else _from_git(stated, skill.folder)
    folder = scratch / skill.folder.name
    _unpack(archive, folder, stated)
    if not (folder / SKILL_FILE).is_file():
        raise InputError(f"The baseline {stated} has no {SKILL_FILE} for this skill.", _CHOICES)
    return load_skill(folder)


def _from_git(ref: str, folder: Path) -> bytes:
    problem = "it is no ref's name"
    if ref.strip() and not ref.startswith("-") and "\0" not in ref:
        # In a hook these point at the repository's root, and git would then archive all of it.
        environment = {key: value for key, value in os.environ.items() if key not in ("GIT_DIR", "GIT_WORK_TREE")}
        try:
            command = ["git", "archive", "--format=tar", ref, "--", "."]
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=_GIT_SECONDS)
            if done.returncode == 0:
                return done.stdout
            problem = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        except (OSError, subprocess.TimeoutExpired) as error:
            problem = str(error)
    raise InputError(f"The baseline {ref!r} is not a skill's folder, and git cannot give it ({problem}).", _CHOICES)


def _unpack(data: bytes, folder: Path, stated: str) -> None:
    def safe(member: tarfile.TarInfo, destination: str) -> tarfile.TarInfo | None:
        try:
            return tarfile.data_filter(member, destination)
        except tarfile.FilterError:
            return None  # A link out of the folder, which staging would leave out too.

    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            members = archive.getmembers()
            if len(members) > MAX_TREE_FILES or sum(member.size for member in members) > MAX_TREE_BYTES:
                raise InputError(f"The baseline {stated} is over the staging limits.", _CHOICES)
            archive.extractall(folder, filter=safe)
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"The baseline {stated} is damaged, or holds nothing of this skill.", _CHOICES) from error
