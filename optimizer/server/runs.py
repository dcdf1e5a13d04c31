"""One list of runs: the queue's jobs, and the results that anyone else stored under ROOT."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from optimizer.base.digest import digest
from optimizer.base.documents import Record, RunDocument
from optimizer.base.errors import InputError
from optimizer.base.monitor import Plan, Progress
from optimizer.base.storage import read_document, read_json_object
from optimizer.base.workspace import RESULT_FILE, WORKSPACE_SUFFIX
from optimizer.jobs.apply import UNDO_FILE, UndoRecord, apply_scope
from optimizer.jobs.quality.checks import SWITCH_ON
from optimizer.jobs.report import read_run
from optimizer.jobs.stored_scores import Aside, depends_on_skill, set_apart
from optimizer.reports.render import headline
from optimizer.server.errors import NotFound
from optimizer.server.queue import Queue
from optimizer.server.records import JobRecord, RunStatus
from optimizer.server.replies import Problem
from optimizer.server.requests import SERVED
from optimizer.server.root import Root
from optimizer.skills.frontmatter import read_skill_text
from optimizer.skills.model import Edit
from optimizer.skills.trees import GENERATED

EditState = Literal["proposed", "applied", "overtaken"]
"""It is `overtaken` where the file holds neither text."""
ChangeState = EditState | Literal["undone"]


class RunRow(Record):
    id: str
    kind: str
    status: RunStatus
    skill: str | None = Field(description="A path under ROOT. Null for an inline skill.")
    clients: tuple[str, ...]
    created: str
    progress: Progress | None = None
    run_dir: str | None = Field(description="Under ROOT, once a result is stored.")
    error: Problem | None = None
    exit_code: int | None = Field(None, description="What the command would exit with, once the run has ended.")
    job: str | None = Field(None, description="What a run of the kind `batch` does to each skill.")
    verdict: str | None = Field(None, description="That of a search, or `checkers off`.")
    aside: Aside | None = Field(None, description="How it differs from a plain measurement. Only the list has it.")
    headline: str | None = Field(None, description="The result in a sentence. Only the list has it.")
    change: ChangeState | None = Field(None, description="How its edits stand now. Only the list has it.")


class Run(RunRow):
    plan: Plan | None = None
    notes: tuple[str, ...] = ()
    result: dict[str, Any] | None = Field(None, description="What `--json` prints. Null until the run ends.")
    depends_on_skill: SkipJsonSchema[bool] = Field(False, exclude=True)
    """Its `aside` is known for sure only from the skill's history."""


class RunIndex:
    """Finds a run by its id, whether the queue holds it or a command stored it."""

    def __init__(self, root: Root, queue: Queue) -> None:
        self._root = root
        self._queue = queue
        self._stored: dict[str, Run] = {}

    def listed(self) -> list[Run]:
        """Every run, newest first, without its result."""
        jobs = list(self._queue.jobs.values())
        owned = {job.run_dir for job in jobs if job.run_dir}
        stored = {each.run.run_dir: each for each in self._search()}
        # The search does not enter the service's own folder.
        unseen = (self._root.folder / run_dir / RESULT_FILE for run_dir in owned - stored.keys())
        stored |= {each.run.run_dir: each for each in self._read(unseen)}
        runs = [*map(run_of, jobs), *(each.run for run_dir, each in stored.items() if run_dir not in owned)]
        runs = [stored[run.run_dir].summed_up(run, self._root) if run.run_dir in stored else run for run in runs]
        return sorted(runs, key=lambda run: run.created, reverse=True)

    def find(self, run_id: str) -> Run:
        """One run, without its result. Raises `NotFound`."""
        if job := self._queue.jobs.get(run_id):
            return run_of(job)
        run = self._stored.get(run_id)
        if not (run and (self._root.folder / str(run.run_dir) / RESULT_FILE).exists()):
            run = next((each.run for each in self._search() if each.run.id == run_id), None)
        if run is None:
            raise NotFound("There is no run with that id.", "Find it in the list of runs.")
        return run

    def with_result(self, run_id: str) -> Run:
        run = self.find(run_id)
        job = self._queue.jobs.get(run_id)
        if job is None:
            result = read_json_object(self._root.path(f"{run.run_dir}/{RESULT_FILE}"))
        elif run.exit_code is not None and (outcome := self._queue.records.read_outcome(run_id)):
            result = outcome.result
        else:
            return run
        return run.model_copy(update={"result": result, "verdict": _verdict(result)})

    def folder(self, run_id: str) -> Path:
        """The run's folder, with no link in it that leads out of ROOT."""
        run_dir = self.find(run_id).run_dir
        if run_dir is None or not (folder := self._root.tree(run_dir)).is_dir():
            raise NotFound("This run has no stored result.", "Wait for it to end, or see its error.")
        return folder

    def id_of(self, run_dir: Path) -> str:
        name = self._root.relative(run_dir)
        return next((job.id for job in list(self._queue.jobs.values()) if job.run_dir == name), _stable_id(name))

    def _search(self) -> "list[_Stored]":
        found = self._read(file for top in self._root.tops for file in _result_files(top))
        self._stored = {each.run.id: each.run for each in found}
        return found

    def _read(self, files: Iterable[Path]) -> "list[_Stored]":
        found: list[_Stored] = []
        for file in files:
            with contextlib.suppress(OSError):
                if self._root.holds(file) and file.is_file():
                    found += filter(None, [_stored_run(self._root, file, file.stat().st_mtime_ns)])
        return found


def run_of(job: JobRecord) -> Run:
    shared = {name: value for name, value in job if name in Run.model_fields}
    kind = {"kind": "batch", "job": job.request["kind"]} if job.batch else {"kind": job.request["kind"]}
    return Run(**shared | kind | {"exit_code": job.code})


def edit_state(edit: Edit, file: Path) -> EditState:
    now = getattr(read_skill_text(file), edit.part).strip()
    return "applied" if now == edit.after.strip() else "proposed" if now == edit.before.strip() else "overtaken"


def edits_of(result: RunDocument) -> list[Edit]:
    return [edit for edit in getattr(result, "edits", None) or () if edit.before != edit.after]


def shared_folder(paths: Sequence[Path]) -> Path:
    return Path(os.path.commonpath(paths))


@dataclass(frozen=True)
class _Stored:
    """What the list needs of a result."""

    run: Run
    edits: Sequence[tuple[Edit, Path]]
    """Each with the SKILL.md that it is for."""

    def summed_up(self, run: Run, root: Root) -> Run:
        change = None
        with contextlib.suppress(InputError, OSError):  # Its own page says what is wrong with the skill's file.
            change = self._change(root)
        summary = {name: getattr(self.run, name) for name in ("verdict", "headline", "aside", "depends_on_skill")}
        return run.model_copy(update=summary | {"change": change})

    def _change(self, root: Root) -> ChangeState | None:
        """Read from the skills, so that it is true whoever applied the run, undid it or edited the text."""
        states = {edit_state(edit, root.path(file.resolve())) for edit, file in self.edits}
        if states == {"proposed"} and (undo := root.path(f"{self.run.run_dir}/{UNDO_FILE}")).exists():
            return "undone" if read_document(undo, UndoRecord).undone else "proposed"
        order: tuple[EditState, ...] = ("overtaken", "proposed", "applied")
        return next((state for state in order if state in states), None)


def _stable_id(run_dir: str) -> str:
    return digest(os.fsencode(run_dir).hex())[:16]


def _result_files(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        path = Path(folder)
        is_run = path != top and RESULT_FILE in files and (path.parent.name == "runs" or path.name[:10] == "iteration-")
        folders[:] = [] if is_run else [name for name in folders if name not in GENERATED]
        if is_run:
            yield path / RESULT_FILE


@functools.lru_cache(maxsize=50_000)
def _stored_run(root: Root, file: Path, modified: int) -> _Stored | None:
    """Returns None for a file that is damaged, or that another tool wrote. `modified` is the key for the cache."""
    run_dir = root.relative(file.parent)
    try:
        result = read_json_object(file)
        if result["kind"] not in (*SERVED, "batch") or "format_version" not in result:
            return None
        document = read_run(file.parent)
        run = Run(
            id=_stable_id(run_dir),
            kind=result["kind"],
            job=result.get("job"),
            status="done",
            skill=_subject(root, file.parent, result),
            clients=tuple((result.get("spend") or {}).get("clients", ())),
            created=result["created"],
            run_dir=run_dir,
            exit_code=document.exit_code,
            verdict=_verdict(result),
            aside=set_apart(document),
            depends_on_skill=depends_on_skill(document),
            # The scores of a quality run would bias a blind review.
            headline=None if document.partial or document.kind == "quality" else headline(document),
        )
        edits = []
        with contextlib.suppress(InputError):  # A skill that is gone takes no run out of the list.
            files = apply_scope(file.parent).files if edits_of(document) else {}
            edits = [(edit, files[edit.path]) for edit in edits_of(document)]
        return _Stored(run, edits)
    except (InputError, LookupError, TypeError, ValueError, AttributeError):
        return None


def _verdict(result: dict[str, Any]) -> str | None:
    """A search's verdict, or `checkers off` where nothing but that left an output case unscored."""
    steps = [flag["next_step"] for flag in result.get("flags", ()) if flag["code"] in ("unscored", "checkers_off")]
    if result.get("kind") == "check":
        steps = [each["error"] for skill in result["skills"] for each in (skill, *skill["clients"]) if each["error"]]
    return "checkers off" if steps and all(SWITCH_ON in step for step in steps) else result.get("verdict")


def _subject(root: Root, run_dir: Path, result: dict[str, Any]) -> str | None:
    """The skill's path. The workspace's name is tried before the result, since it is still right after a move."""
    workspace = run_dir.parent.parent if run_dir.parent.name == "runs" else run_dir.parent
    beside = [str(workspace).removesuffix(WORKSPACE_SUFFIX)] if workspace.name.endswith(WORKSPACE_SUFFIX) else []
    recorded = [result["skill"]["path"]] if "skill" in result else result.get("dirs", [])
    if result["kind"] == "batch":
        beside, recorded = [], [shared_folder(result["paths"])]
    inside = (path for path in map(Path, (*beside, *recorded)) if path.is_relative_to(root.folder) and path.exists())
    return next((root.relative(path.parent if path.is_file() else path) for path in inside), None)
