"""The private copy of the user's project that `--project` gives each trial."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.trials.snapshot import Snapshot, mark_as_repository, visible_files


@dataclass(frozen=True)
class Project:
    root: Path
    """The user's own folder. Trials never use it."""
    copy: Path
    """The folder in the snapshot that each trial's folder starts as, with its `.git`. It has no client's settings."""
    files: Mapping[str, str]
    """The SHA-256 of each file in the copy, outside `.git`, by its path."""
    hash: str
    notices: Sequence[Notice] = ()
    """What was left out."""

    def hide_from_git(self, folder: Path, staged: Collection[str]) -> None:
        """Keep the files that were `staged` into a trial's folder out of what git reports there."""
        exclude = folder / ".git/info/exclude"
        exclude.parent.mkdir(exist_ok=True)
        exclude.write_text("".join(f"/{name}\n" for name in staged), encoding="utf-8")


def copy_project(root: Path, withheld: Sequence[Path], snapshot: Snapshot) -> Project:
    """Copy a project into the snapshot. `withheld` is as in `Setup`, with the SKILL.md of every staged skill."""
    if not root.is_dir():
        raise InputError(f"The project {root} is not a folder.", "Pass the project's folder to --project.")
    root, copy = root.resolve(), snapshot.new_path()
    mark_as_repository(copy)
    files = visible_files(root, snapshot.files_in(root), withheld)
    for name, source in files.items():
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(snapshot.file(source).path, copy / name)
    hashes = {name: snapshot.file(source).hash for name, source in files.items()}
    return Project(root, copy, hashes, digest(hashes))
