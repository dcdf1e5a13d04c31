"""Puts a set-up on disk for a session.

A worker keeps its folders from one trial to the next. Their paths are in the prompt, which a provider can then cache,
and a large set-up is written only once.
"""

import contextlib
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from optimizer.clients.protocol import Client, StagedPlugin, StagedSkill
from optimizer.skills.model import SKILL_FILE
from optimizer.trials.blueprint import FOLDER, SCRATCH, Blueprint, PlacedSkill, blueprint_of, users_files
from optimizer.trials.instruction_line import add_instruction
from optimizer.trials.mirror import FolderTree, Mirror
from optimizer.trials.process import new_guarded_folder
from optimizer.trials.setup import Setup
from optimizer.trials.snapshot import Snapshot


@dataclass(frozen=True)
class Stage:
    """The folders of one session, and what is installed in them. `Task` explains the fields that it shares."""

    guard: Path
    """The guarded folder that holds the others."""
    folder: Path
    scratch: Path
    skills: tuple[StagedSkill, ...]
    plugins: tuple[StagedPlugin, ...]


@contextlib.contextmanager
def staged(client: Client, setup: Setup, files: Mapping[str, Path], *, works: bool) -> Iterator[Stage]:
    """Folders that hold the set-up and a query's own `files`, and nothing that another session left.

    Unless the session `works` on a real task, whatever in a skill could act is left out, such as its scripts and hooks.
    """
    # A writer's calls have folders of their own, so that they do not make the trials' folders be staged again.
    is_empty = not (works or setup.skills or setup.project or setup.fixtures)
    worker = _free_worker((os.getpid(), client.info.label, is_empty), setup.snapshot)
    try:
        stage = worker.stage(client, setup, files, works=works)
        if setup.instruction:
            add_instruction(client, setup, stage.folder, [*setup.fixture_files, *files])
        yield stage
    finally:
        worker.release()


class _Worker:
    """A guarded folder that serves one session at a time. It is emptied when the snapshot that it holds goes."""

    def __init__(self) -> None:
        self.busy = threading.Lock()
        self._guard = new_guarded_folder()
        self._guard.rmdir()
        self._held: _StagedSnapshot | None = None

    def holds(self, snapshot: Snapshot) -> bool:
        held = self._held
        return held is not None and held.snapshot() is snapshot

    def stage(self, client: Client, setup: Setup, files: Mapping[str, Path], *, works: bool) -> Stage:
        try:
            # It was tidied after its last session, but something may have happened to it since.
            if not (self._held and self.holds(setup.snapshot) and self._held.mirror.tidy()):
                self._empty()
            self._held = self._held or _StagedSnapshot(
                self._new_mirror(), weakref.ref(setup.snapshot, self._empty_if_idle)
            )
            return self._held.stage(client, setup, files, works=works)
        except BaseException:
            self._empty()
            raise

    def release(self) -> None:
        """Remove all that the session left, which may include a login, and become free."""
        is_tidy = False
        try:
            is_tidy = self._held is not None and self._held.mirror.tidy()
        finally:
            if not is_tidy:
                self._empty()
            self.busy.release()

    def _new_mirror(self) -> Mirror:
        try:
            self._guard.mkdir(mode=0o700)
        except OSError:  # The old one could not be removed, or someone else has taken its path.
            self._guard = new_guarded_folder()
        return Mirror(self._guard)

    def _empty(self) -> None:
        held, self._held = self._held, None
        if held:
            held.mirror.close()

    def _empty_if_idle(self, snapshot: object) -> None:
        """The garbage collector can call this at any moment, so it must not wait. A busy worker empties itself."""
        if self.busy.acquire(blocking=False):
            try:
                if self._held and self._held.snapshot is snapshot:
                    self._empty()
            finally:
                self.busy.release()


class _StagedSnapshot:
    """What a worker has staged from one snapshot."""

    def __init__(self, mirror: Mirror, snapshot: "weakref.ref[Snapshot]") -> None:
        self.mirror = mirror
        self.snapshot = snapshot
        self._stages: weakref.WeakKeyDictionary[Blueprint, tuple[Stage, FolderTree]] = weakref.WeakKeyDictionary()
        self._skills: dict[PlacedSkill, StagedSkill] = {}
        self._git_layers: dict[object, FolderTree] = {}

    def stage(self, client: Client, setup: Setup, files: Mapping[str, Path], *, works: bool) -> Stage:
        blueprint = blueprint_of(client, setup, self.mirror.root, works=works)
        if blueprint not in self._stages:
            self._stages[blueprint] = self._describe(blueprint), self._hide_from_git(blueprint, setup)
        stage, git_layer = self._stages[blueprint]
        self.mirror.show((*blueprint.layers, git_layer, users_files(setup, files)))
        return stage

    def _describe(self, blueprint: Blueprint) -> Stage:
        guard = self.mirror.root
        for new in set(blueprint.skills).difference(self._skills):
            self._skills[new] = StagedSkill(new.name, new.description, guard / new.folder / SKILL_FILE, new.plugin)
        skills = tuple(self._skills[skill] for skill in blueprint.skills)
        plugins = tuple(StagedPlugin(name, guard / root) for name, root in blueprint.plugins.items())
        return Stage(guard, guard / FOLDER, guard / SCRATCH, skills, plugins)

    def _hide_from_git(self, blueprint: Blueprint, setup: Setup) -> FolderTree:
        """What has to change in a project so that git reports none of our files. Git runs once for each set of them."""
        if setup.project is None:
            return {}
        key = setup.project.copy, setup.fixtures_hash, blueprint.added
        if key not in self._git_layers:
            self.mirror.show(blueprint.layers)
            paths = (path.partition("/") for path, _ in blueprint.added)
            ours = sorted(path for top, _, path in paths if top == FOLDER)
            setup.project.hide_from_git(self.mirror.root / FOLDER, ours)
            self._git_layers[key] = self.mirror.take_changes(setup.snapshot.new_path())
        return self._git_layers[key]


_pools: dict[object, list[_Worker]] = {}
_pools_lock = threading.Lock()


def _free_worker(purpose: object, snapshot: Snapshot) -> _Worker:
    """Take the first free worker that holds this snapshot, or else the first that is free, or else a new one."""
    with _pools_lock:
        pool = _pools.setdefault(purpose, [])
        for worker in sorted(pool, key=lambda worker: not worker.holds(snapshot)):
            if worker.busy.acquire(blocking=False):
                return worker
        pool.append(worker := _Worker())
        worker.busy.acquire()
        return worker
