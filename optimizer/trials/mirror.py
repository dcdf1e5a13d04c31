"""Keeps a folder equal to a description of it, by writing only what differs.

Paths here are relative to the folder and have forward slashes. The empty path is the folder itself.
"""

import enum
import itertools
import os
import posixpath
import shutil
from collections import ChainMap
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from optimizer.trials.changes import KernelWatcher, StatWatcher, Watcher
from optimizer.trials.reaper import is_real_folder, remove


class Special(enum.Enum):
    FOLDER = enum.auto()
    NOTHING = enum.auto()


Entry = Path | bytes | Special
"""What is at a path. A `Path` is a file or link to copy, with its mode and times. It must never change."""

FolderTree = dict[str, Entry]
"""Entries by their paths, with every folder that leads to them. It must not change once a mirror has been given it."""


def layer_of(entries: Iterable[tuple[str, Entry]]) -> FolderTree:
    """These entries, and the folders that lead to them."""
    layer: FolderTree = {}
    for name, entry in entries:
        path = posixpath.normpath(name)
        if path.split("/")[0] in ("", ".", ".."):
            raise ValueError(f"{name} is not inside the trial's folders.")
        layer[path] = entry
        while (path := _parent(path)) and layer.get(path) is not Special.FOLDER:
            layer[path] = Special.FOLDER
    return layer


def entries_in(source: Path, path: str) -> list[tuple[str, Entry]]:
    """The entries that put a copy of `source` at `path`, with all that is in it. No link is followed."""
    if not is_real_folder(source):
        return [(path, source if os.path.lexists(source) else Special.NOTHING)]
    inside = (entry for child in source.iterdir() for entry in entries_in(child, f"{path}/{child.name}"))
    return [(path, Special.FOLDER), *inside]


class Mirror:
    """A folder, empty at first, that shows a stack of layers. Where several have a path, the last one wins.

    Whatever another program has touched is removed and written again, never repaired. Every write and removal is in a
    folder that is known to be as the mirror made it, so none goes through a link. After an error, close the mirror.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self._layers: Sequence[FolderTree] = ()
        self._folders: dict[str, set[str]] = {"": set()}
        """The paths that are in each folder on disk."""
        self._missing: set[str] = set()
        """The paths that the layers may have, and that are not on disk."""
        self._watcher: Watcher
        try:
            self._watcher = KernelWatcher(root)
        except OSError:
            self._watcher = StatWatcher(root)
        self._watch([""])

    def tidy(self) -> bool:
        """Remove all that was changed or added. False where nothing of the folder can be trusted any more."""
        try:
            if not self._watcher.is_sure or "" in (changed := self._watcher.changed()):
                return False
            self._discard(changed)
        except OSError:
            return False
        return True

    def show(self, layers: Sequence[FolderTree]) -> None:
        """Make a tidy folder hold just these layers. A layer that is the same object as last time costs nothing."""
        pairs = itertools.zip_longest(self._layers, layers, fillvalue=FolderTree())
        before, wanted = ChainMap(*reversed(self._layers)), ChainMap(*reversed(layers))
        paths = {path for old, new in pairs if old is not new for path, _ in old.items() ^ new.items()}
        differing = {path for path in paths if before.get(path) != wanted.get(path)}
        self._discard([path for path in differing if path in self._folders.get(_parent(path), ())])
        self._layers = layers
        missing = sorted(path for path in self._missing | differing if wanted.get(path) not in (None, Special.NOTHING))
        written = []
        for path in missing:
            if _parent(path) in self._folders:  # It is not, where a later layer has a file in the folder's place.
                self._write(path, wanted[path])
                written.append(path)
        self._missing = set(missing).difference(written)
        self._watch(written)

    def take_changes(self, store: Path) -> FolderTree:
        """What was changed since `show`, as a layer. Its files are moved into the new folder `store`."""
        store.mkdir()
        entries = []
        changed = {path for path in self._watcher.changed() if _parent(path) in self._folders}
        for number, path in enumerate(path for path in changed if changed.isdisjoint(ancestors(path))):
            if os.path.lexists(self.root / path):
                shutil.move(self.root / path, store / str(number))
            entries += entries_in(store / str(number), path)
        self._discard(changed)
        return layer_of(entries)

    def close(self) -> None:
        """Stop watching, and remove the folder."""
        self._watcher.close()
        remove(self.root)

    def _write(self, path: str, entry: Entry) -> None:
        target = self.root / path
        # Something can be there already only if the file system takes two names for one, as it may `a` and `A`.
        if os.path.lexists(target) and not (entry is Special.FOLDER and is_real_folder(target)):
            remove(target)
        if isinstance(entry, Path):
            shutil.copy2(entry, target, follow_symlinks=False)
        elif isinstance(entry, bytes):
            target.write_bytes(entry)
        else:
            target.mkdir(exist_ok=True)
            self._folders[path] = set()
        self._folders[_parent(path)].add(path)

    def _discard(self, paths: Collection[str]) -> None:
        for path in sorted(paths):  # A folder comes before all that is in it.
            if _parent(path) in self._folders:
                self._forget(path)
                self._folders[_parent(path)].discard(path)
                if not remove(self.root / path):
                    raise OSError(f"{self.root / path} cannot be removed.")

    def _forget(self, path: str) -> None:
        self._watcher.forget(path)
        self._missing.add(path)
        for child in self._folders.pop(path, ()):
            self._forget(child)

    def _watch(self, paths: Collection[str]) -> None:
        try:
            self._watcher.watch(paths)
        except OSError:
            self._watcher.close()
            self._watcher = StatWatcher(self.root)
            self._watcher.watch(["", *itertools.chain.from_iterable(self._folders.values())])


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def ancestors(path: str) -> Iterable[str]:
    """The folders that lead to a path, the nearest first."""
    while path := _parent(path):
        yield path
