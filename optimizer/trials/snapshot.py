"""Private copies of the user's files, from which trials are hashed and staged."""

import hashlib
import itertools
import shutil
import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from optimizer.base.digest import digest, hash_file
from optimizer.skills.copy import copy_skill
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.trees import hash_tree, list_tree
from optimizer.trials.process import new_guarded_folder
from optimizer.trials.reaper import remove


class Copy(NamedTuple):
    """A file or folder in a snapshot."""

    path: Path
    hash: str


class Snapshot:
    """Private copies of the user's files, each made the first time that it is needed.

    A trial is hashed and staged from the same copies. So an edit during a run can neither reach a session nor be
    stored under the hash of the file as it was. The copies are removed when the snapshot is no longer in use.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._copies: dict[object, Copy] = {}
        self._listings: dict[Path, list[Path]] = {}
        self._numbers = itertools.count()

    def files_in(self, folder: Path) -> Sequence[Path]:
        """The files that were in a folder when it was first listed, relative to it."""
        with self._lock:
            if folder not in self._listings:
                self._listings[folder] = list_tree(folder)
            return self._listings[folder]

    def file(self, source: Path) -> Copy:
        with self._lock:
            if source not in self._copies:
                copy = self.new_path()
                shutil.copyfile(source, copy)
                copy.chmod(source.stat().st_mode & 0o777 | 0o600)
                self._copies[source] = Copy(copy, hash_file(copy))
                self._copies[copy] = self._copies[source]  # A copy is never copied again.
            return self._copies[source]

    def file_with(self, content: bytes) -> Path:
        """A file in the snapshot that has this content."""
        key = hashlib.sha256(content).hexdigest()
        with self._lock:
            if key not in self._copies:
                path = self.new_path()
                path.write_bytes(content)
                self._copies[key] = self._copies[path] = Copy(path, key)
            return self._copies[key].path

    def helper_files(self, skill: Skill, withheld: tuple[Path, ...], *, defuse: bool) -> Copy:
        """The skill's folder as it is staged. The hash leaves out SKILL.md, which differs among candidates."""
        key = skill.folder, skill.files_hash, withheld, defuse
        with self._lock:
            if key not in self._copies:
                copy = self.new_path()
                copy_skill(skill, copy, defuse=defuse, withheld=withheld)
                self._copies[key] = Copy(copy, hash_tree(copy, without=[SKILL_FILE]))
            return self._copies[key]

    def hash(self, files: Mapping[str, Path]) -> str:
        """A hash of these files' contents, and of the paths that they get in a trial's folder."""
        return digest({name: self.file(source).hash for name, source in files.items()})

    def new_path(self) -> Path:
        """An unused path. What is written there lasts as long as the snapshot."""
        return self._folder / str(next(self._numbers))

    @cached_property
    def _folder(self) -> Path:
        folder = new_guarded_folder()
        weakref.finalize(self, remove, folder)
        return folder
