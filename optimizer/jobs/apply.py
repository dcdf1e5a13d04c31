"""The `apply` job: make the edits that a run proposes, or take them back.

The undo record is written before any skill changes, and what is left to do is always read from the skills themselves.
While several skills are being written, each has a marker file beside it. After a kill, the markers make every other
command warn, until `apply` writes the rest or `apply --undo` restores those that were written.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, TypeVar, get_args

from optimizer.base.commands import command
from optimizer.base.digest import digest
from optimizer.base.documents import Document, Notice, Record, RunDocument
from optimizer.base.errors import InputError, from_os_error
from optimizer.base.limits import MAX_SKILL_FILE_BYTES, MIB, OverLimit
from optimizer.base.monitor import Monitor, PreparedJob
from optimizer.base.storage import read_document, write_document
from optimizer.base.workspace import REPORT_FILE, RESULT_FILE, Workspace, moved_with_run
from optimizer.jobs.settings import ApplySettings
from optimizer.skills.discover import load_skills
from optimizer.skills.edit import with_body, with_description, with_description_of
from optimizer.skills.frontmatter import SkillText, parse_skill_text, read_skill_text, with_lf
from optimizer.skills.model import SKILL_FILE, Edit, Part, Skill
from optimizer.skills.read import absolute, load_skill
from optimizer.skills.rewrite import FileRewrite, apply_marker, rewrite_all, sweep_drafts, unfinished_apply
from optimizer.skills.upload import why_refused

UNDO_FILE = "undo.json"
LEFT_OUT = "winner_left_out"
"""The code of the notice on a winner that did not hold beside the other skills of its batch."""


R = TypeVar("R", bound=RunDocument)


class _ProposedEdits(RunDocument):
    """The part of a run's result that `apply` reads."""

    edits: tuple[Edit, ...] | None = None
    notices: tuple[Notice, ...] = ()
    job: str = ""
    checked: dict[Path, str] = {}  # noqa: RUF012
    left_out: tuple[Notice, ...] = ()
    """Only a batch has these three."""


class SavedFile(Record):
    path: Path
    """The path as the run's edits give it."""
    before: str
    after: str


class UndoRecord(Document):
    kind: Literal["undo"] = "undo"
    files: tuple[SavedFile, ...] = ()
    undone: bool = False
    times: tuple[datetime, ...] = ()
    """When it was applied and undone, in turn. A record from an earlier release has none."""


class ApplyResult(Document):
    kind: Literal["apply"] = "apply"
    run_dir: Path
    status: Literal["applied", "already_applied", "undone", "already_undone", "nothing_to_apply"]
    edits: tuple[Edit, ...] = ()
    """What this call changed. For an undo, `after` is the restored text."""
    notices: tuple[Notice, ...] = ()


class DescriptionChange(Record):
    time: datetime
    run_dir: Path
    description: str
    """The text from then on."""
    undo: bool


class ApplyScope(Record):
    files: dict[Path, Path]
    """Each SKILL.md that applying or undoing may write, by the path that the run gives for it."""
    can_undo: bool


def prepare(settings: ApplySettings, monitor: Monitor) -> PreparedJob:
    return PreparedJob(lambda: apply(settings, monitor))


def apply(settings: ApplySettings, monitor: Monitor) -> ApplyResult:
    """Make all of a run's edits or none. Raises `InputError` if a text that it would replace has changed."""
    run = _RunFolder(settings.run_dir)
    saved = [FileRewrite(run.locate(file.path), file.before, file.after) for file in run.record.files]
    unfinished = [rewrite.path for rewrite in saved if run.has_marked(rewrite.path)]
    for rewrite in saved:
        sweep_drafts(rewrite)
    result = _undo(run) if settings.undo else _apply(run)
    if not settings.undo:
        own = (each for each in run.proposal.notices if each.code == LEFT_OUT)
        result = result.model_copy(update={"notices": (*run.proposal.left_out, *own)})
    if not unfinished:
        return result
    for file in unfinished:
        apply_marker(file).unlink(missing_ok=True)
    outcome = "All its changes are now taken back." if settings.undo else "All its changes are now written."
    message = f"An earlier apply or undo of this run was stopped part-way. {outcome}"
    return result.model_copy(update={"notices": (Notice(code="apply_resumed", message=message), *result.notices)})


def apply_if_measured(result: R, verdict: str | None, workspace: Workspace, monitor: Monitor) -> R:
    """Carry out `--apply` for a stored result: if it is `confirmed` or `likely`, write it and store it as `applied`.

    If the skills cannot be written, none is changed, and the `InputError` carries the result, so that its verdict and
    report are not lost.
    """
    if verdict not in ("confirmed", "likely"):
        return result
    assert result.run_dir
    try:
        apply(ApplySettings(run_dir=result.run_dir), monitor)
    except InputError as error:
        error.result = result
        raise
    except OSError as error:
        raise InputError(
            f"The result is saved, but it could not be applied. {from_os_error(error).message}",
            f"Make sure that the skill's folder can be written, and run `{command('apply', result.run_dir)}`.",
            result=result,
        ) from error
    return workspace.store(result.model_copy(update={"applied": True}), result.run_dir)


def apply_scope(run_dir: Path) -> ApplyScope:
    """What `apply` would touch. No skill's file is opened."""
    run = _RunFolder(run_dir)
    stated = [*(edit.path for edit in run.proposal.edits or ()), *(saved.path for saved in run.record.files)]
    can_undo = bool(run.record.files) and not run.record.undone
    return ApplyScope(files={path: run.locate(path) for path in stated}, can_undo=can_undo)


def description_changes(skill: Skill, workspaces: Iterable[Workspace]) -> list[DescriptionChange]:
    """Each time that a run of these workspaces wrote the skill's description or took it back, oldest first."""
    changes: list[DescriptionChange] = []
    for folder in dict.fromkeys(folder for workspace in workspaces for folder in workspace.run_dirs()):
        with suppress(InputError, OSError):  # `history` reports a run that cannot be opened.
            changes += _changes_by(_RunFolder(folder), skill) if (folder / UNDO_FILE).exists() else []
    return sorted(changes, key=lambda change: change.time)


def times_applied(run_dir: Path) -> tuple[datetime, ...]:
    """Each time that a run was applied, as far as its folder can be read."""
    try:
        return _RunFolder(run_dir).times[::2]
    except (InputError, OSError):
        return ()


def _changes_by(run: "_RunFolder", skill: Skill) -> Iterator[DescriptionChange]:
    for saved in run.record.files:
        texts = [parse_skill_text(text, saved.path).description for text in (saved.after, saved.before)]
        if run.place_of(saved.path).resolve() == skill.file.resolve() and texts[0] != texts[1]:
            for turn, time in enumerate(run.times):
                yield DescriptionChange(time=time, run_dir=run.folder, description=texts[turn % 2], undo=bool(turn % 2))


def can_apply(run_dir: Path) -> bool:
    """Whether the skills are still such that `apply` would take this run. Nothing is written."""
    try:
        run = _RunFolder(run_dir)
        for edit in run.proposal.edits or ():
            _edited(read_skill_text(run.locate(edit.path)), [edit])
        _require_as_checked(run)
    except (InputError, OSError):
        return False
    return True


def listing_state(skill: Skill) -> str:
    """A hash of what decides how a skill is listed. A change to its body cannot undo a check of descriptions."""
    return digest(skill.description, dict(skill.fields))[:12]


def listing_states_beside(files: Iterable[Path]) -> dict[Path, str]:
    """The `listing_state` of each skill that lies in the same folder as one of these, by its SKILL.md."""
    folders = dict.fromkeys(file.parent.parent for file in files)
    return {file: _state_now(file) for folder in folders for file in sorted(folder.glob(f"*/{SKILL_FILE}"))}


def _state_now(file: Path) -> str:
    """Empty for a skill that cannot be read, which no client lists."""
    return next(map(listing_state, load_skills([file]).skills), "")


class _RunFolder:
    def __init__(self, path: Path) -> None:
        self.folder = absolute(path.parent if path.name in (RESULT_FILE, REPORT_FILE) else path)
        if not (self.folder / RESULT_FILE).is_file():
            raise InputError(
                f"{path} is not a run folder: it has no {RESULT_FILE}.",
                "Give the folder that the run printed, under <skill>-workspace/runs/.",
            )
        self.proposal = read_document(self.folder / RESULT_FILE, _ProposedEdits)
        self.undo_file = self.folder / UNDO_FILE
        self.record = read_document(self.undo_file, UndoRecord) if self.undo_file.exists() else UndoRecord()

    @property
    def times(self) -> tuple[datetime, ...]:
        """A record with no times was last written when it was applied, unless it has been undone."""
        if self.record.times or self.record.undone or not self.record.files:
            return self.record.times
        return (datetime.fromtimestamp(self.undo_file.stat().st_mtime, UTC),)

    def locate(self, path: Path) -> Path:
        """An edit's SKILL.md, which must exist."""
        if not (file := self.place_of(path)).is_file():
            raise InputError(f"{file} no longer exists, so nothing was changed.", "Put the skill back where it was.")
        return file

    def place_of(self, path: Path) -> Path:
        """A skill's SKILL.md. If the project was moved or copied with its workspace, it is found in the new place."""
        file = path if path.name == SKILL_FILE else path / SKILL_FILE
        moved = moved_with_run(file, self.proposal.run_dir or self.folder, self.folder)
        return moved if moved.is_file() else file

    def has_marked(self, file: Path) -> bool:
        """Whether an earlier apply or undo of this run was killed and left its marker beside the file."""
        found = unfinished_apply(file)
        # A run folder that was moved since the kill is no longer where its marker says.
        return found is not None and (found.run_dir == self.folder.resolve() or not found.run_dir.exists())


def _apply(run: _RunFolder) -> ApplyResult:
    if run.proposal.edits is None:
        raise _no_proposal(run.proposal)
    by_file: dict[Path, list[Edit]] = {}
    for edit in run.proposal.edits:
        if edit.before != edit.after:
            by_file.setdefault(run.locate(edit.path).resolve(), []).append(edit)
    if not by_file:
        return ApplyResult(run_dir=run.folder, status="nothing_to_apply")

    saved = {} if run.record.undone else {file.path: file for file in run.record.files}
    changes = []
    for edits in by_file.values():
        source = read_skill_text(run.locate(edits[0].path))
        changed = _edited(source, edits)
        if changed.text != source.text:
            saved[edits[0].path] = SavedFile(path=edits[0].path, before=source.text, after=changed.text)
            changes.append((source, changed))
    if not changes:
        return ApplyResult(run_dir=run.folder, status="already_applied")
    _require_as_checked(run)
    write_document(run.undo_file, UndoRecord(files=tuple(saved.values()), times=_times(run, undone=False)))
    try:
        return ApplyResult(run_dir=run.folder, status="applied", edits=_write(run, changes))
    except (InputError, OSError):
        if not any(run.has_marked(source.path) for source, _ in changes):
            write_document(run.undo_file, run.record)  # Nothing was changed, so there is nothing new to undo.
        raise


def _times(run: _RunFolder, *, undone: bool) -> tuple[datetime, ...]:
    """The record's times after this change. Finishing an apply that was stopped adds none."""
    times = run.times
    return (*times, datetime.now(UTC)) if len(times) % 2 == undone else times


def _no_proposal(run: _ProposedEdits) -> InputError:
    if run.job == "optimize":
        return InputError(
            "This batch stopped before it had checked its winners together, so nothing was changed.",
            "Run the same command again to finish it. A single skill's run can be applied by its own folder.",
        )
    message = f"This is a run of {run.job or run.kind}, which proposes no change."
    return InputError(message, "Give the folder of a run of optimize.")


def _require_as_checked(run: _RunFolder) -> None:
    """A batch's winners hold together only among the skills that they were checked beside, as those were then."""
    if not run.proposal.checked:
        return
    then = {run.place_of(file): state for file, state in run.proposal.checked.items()}
    originals = {run.locate(edit.path): edit.before for edit in run.proposal.edits or ()}
    now = listing_states_beside(originals)
    now |= {file: _state_now(file) for file in then if file not in now}
    # A winner's own file may hold either text, as after an apply that was stopped.
    now |= {file: listing_state(load_skill(file).with_description(text)) for file, text in originals.items()}
    for file, state in now.items():
        if state != then.get(file, ""):
            change = "has changed" if file in then and file.exists() else "is new" if state else "is gone"
            raise InputError(
                f"{file} {change} since the winners were checked together, so nothing was changed.",
                "Run the batch again, or apply a single skill's run by its own folder.",
            )


def _undo(run: _RunFolder) -> ApplyResult:
    if not run.record.files:
        raise InputError("This run has not been applied, so there is nothing to undo.", "Check the run folder.")
    if run.record.undone:
        return ApplyResult(run_dir=run.folder, status="already_undone")
    sources = [(read_skill_text(run.locate(saved.path)), saved) for saved in run.record.files]
    edits = _write(run, [(source, _restored(source, saved, run.undo_file)) for source, saved in sources])
    write_document(run.undo_file, run.record.model_copy(update={"undone": True, "times": _times(run, undone=True)}))
    return ApplyResult(run_dir=run.folder, status="undone" if edits else "already_undone", edits=edits)


def _edited(source: SkillText, edits: Sequence[Edit]) -> SkillText:
    for edit in edits:
        before, after = (_as_read(edit.part, text) for text in (edit.before, edit.after))
        if getattr(source, edit.part) not in (before, after):
            raise InputError(
                f"The {edit.part} in {source.path} was edited after this run, so nothing was changed.",
                f"Run again to measure it as it is now, or copy the new text from {REPORT_FILE}.",
            )
        if edit.part == "description" and not after:
            raise InputError("The run proposes an empty description, so nothing was changed.", "Run again.")
        if edit.part == "description" and after != source.description and (fault := why_refused(after)):
            raise InputError(
                f"Nothing was changed, because the new description for {source.path} {fault}",
                f"Run again, or copy the text from {REPORT_FILE} and mend it by hand.",
            )
        source = with_description(source, after) if edit.part == "description" else with_body(source, after)
    if len(source.text.encode()) > MAX_SKILL_FILE_BYTES:
        limit = f"the limit of {MAX_SKILL_FILE_BYTES // MIB} MiB"
        raise OverLimit(f"{source.path} would be over {limit}, so nothing was changed.", "Make the edit by hand.")
    return source


def _restored(source: SkillText, saved: SavedFile, undo_file: Path) -> SkillText:
    """The file as it was before the apply, keeping what the user has since changed in its other parts."""
    before, after = (parse_skill_text(text, source.path) for text in (saved.before, saved.after))
    if source.text == after.text:
        return before
    for edit in _differences(before, after):
        current = getattr(source, edit.part)
        if current == edit.after:
            source = (
                with_description_of(source, before) if edit.part == "description" else with_body(source, edit.before)
            )
        elif current != edit.before:
            raise InputError(
                f"The {edit.part} in {source.path} was edited after this run was applied, so nothing was changed.",
                f"Undo any later run first, or copy the earlier text from {undo_file}.",
            )
    return source


def _write(run: _RunFolder, changes: Sequence[tuple[SkillText, SkillText]]) -> tuple[Edit, ...]:
    """Write every change or none. The markers stay only if the process is killed, or a file cannot be put back."""
    rewrites = [FileRewrite(old.path, old.text, new.text) for old, new in changes if old.text != new.text]
    unmarked = [rewrite.path for rewrite in rewrites if not run.has_marked(rewrite.path)]
    for file in unmarked:
        if other := unfinished_apply(file):
            raise InputError(f"{other.message} Nothing was changed.", other.next_step)
    # One file alone is replaced atomically, and needs no marker.
    markers = [apply_marker(file) for file in unmarked] if len(rewrites) > 1 else []
    try:
        for marker in markers:
            marker.write_bytes(os.fsencode(_path_from(marker.parent, run.folder)))
        rewrite_all(rewrites)
    finally:
        written = [rewrite.is_written() for rewrite in rewrites]
        if all(written) or not any(written):
            for marker in filter(Path.exists, markers):
                marker.unlink()
    return tuple(edit for old, new in changes for edit in _differences(old, new))


def _path_from(start: Path, folder: Path) -> str:
    try:
        return os.path.relpath(folder.resolve(), start.resolve())
    except ValueError:  # On Windows, they are on different drives.
        return str(folder.resolve())


def _differences(old: SkillText, new: SkillText) -> list[Edit]:
    edits = (Edit(path=old.path, part=p, before=getattr(old, p), after=getattr(new, p)) for p in get_args(Part))
    return [edit for edit in edits if edit.before != edit.after]


def _as_read(part: Part, text: str) -> str:
    return text.strip() if part == "description" else with_lf(text)
