"""Writes several changed SKILL.md files together, and finds what is left where that was killed part-way."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.commands import command
from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.storage import write_atomic
from optimizer.skills.trees import APPLY_MARKER

_DRAFT = re.compile(r"\.[0-9a-f]{12}\.tmp")
"""The name that `write_atomic` gives a file until it is whole."""


@dataclass(frozen=True)
class FileRewrite:
    """A file's whole text, as it is and as it shall be."""

    path: Path
    before: str
    after: str

    def is_written(self) -> bool:
        return self.path.is_file() and self.path.read_bytes() == self.after.encode()


def rewrite_all(rewrites: Sequence[FileRewrite]) -> None:
    """Replace each file atomically. If one fails, or on Ctrl-C, the files before it are put back."""
    try:
        for rewrite in rewrites:
            if rewrite.path.read_bytes() != rewrite.before.encode():
                raise InputError(f"{rewrite.path} changed just now, so nothing was written.", "Run the command again.")
            write_atomic(rewrite.path, rewrite.after)
    except BaseException:
        for rewrite in rewrites:
            if rewrite.is_written():
                write_atomic(rewrite.path, rewrite.before)
        raise


def sweep_drafts(rewrite: FileRewrite) -> None:
    """Remove the temporary file that a kill left while this change was being made or undone."""
    texts = (rewrite.before.encode(), rewrite.after.encode())
    for draft in rewrite.path.resolve().parent.glob(".*.tmp"):
        if _DRAFT.fullmatch(draft.name) and any(text.startswith(draft.read_bytes()) for text in texts):
            draft.unlink()


@dataclass(frozen=True)
class UnfinishedApply:
    """An `apply` or undo of several files that was killed, so that only some of them may have been written."""

    marker: Path
    run_dir: Path

    @property
    def message(self) -> str:
        return f"An apply or undo of {self.run_dir} was stopped part-way, so only some of its skills may be changed."

    @property
    def next_step(self) -> str:
        if not self.run_dir.is_dir():
            return f"That run's folder is gone, so check the skills by hand and delete {self.marker}."
        again = command("apply", str(self.run_dir))
        return f"Run `{again}` to write all its changes, or add --undo to take them all back."


def apply_marker(file: Path) -> Path:
    """The file that lies beside a SKILL.md while `apply` writes it along with others.

    It holds the path of the run folder, relative to itself so that the project can be moved.
    """
    return (file.resolve() if file.is_symlink() else file).with_name(APPLY_MARKER)


def unfinished_apply(file: Path) -> UnfinishedApply | None:
    """The killed `apply` that left its marker beside this SKILL.md, if there is one."""
    marker = apply_marker(file)
    # An empty marker was cut off by the kill, and no skill is written before all the markers are.
    run_dir = os.fsdecode(marker.read_bytes()) if marker.is_file() else ""
    return UnfinishedApply(marker, Path(os.path.realpath(marker.parent / run_dir))) if run_dir else None


def unfinished_apply_notices(files: Iterable[Path]) -> list[Notice]:
    """One notice for each killed `apply` among these SKILL.md files."""
    by_run = {found.run_dir: found for found in map(unfinished_apply, files) if found}
    return [Notice(code="unfinished-apply", message=each.message, next_step=each.next_step) for each in by_run.values()]
