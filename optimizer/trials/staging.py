"""Puts a set-up on disk for a session."""

import contextlib
import shutil
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from optimizer.clients.protocol import AgentCli, Client, StagedPlugin, StagedSkill
from optimizer.skills.model import SKILL_FILE
from optimizer.trials.layout import Place
from optimizer.trials.process import new_guarded_folder
from optimizer.trials.reaper import remove_folder
from optimizer.trials.setup import Setup, folder_name
from optimizer.trials.snapshot import mark_as_repository


@dataclass(frozen=True)
class Stage:
    """The folders of one session, and what is installed in them. `Task` explains the fields that it shares."""

    guard: Path
    """The guarded folder that holds the others."""
    folder: Path
    scratch: Path
    skills: tuple[StagedSkill, ...]
    plugins: tuple[StagedPlugin, ...]


_pools: dict[str, list[tuple[threading.Lock, Path]]] = {}
_pools_lock = threading.Lock()


@contextlib.contextmanager
def _free_folder(client: Client) -> Iterator[Path]:
    """The first of a client's folders that is not in use. Its path is in the prompt, which a provider can cache."""
    with _pools_lock:
        pool = _pools.setdefault(client.info.label, [])
        if all(busy.locked() for busy, _ in pool):
            pool.append((threading.Lock(), new_guarded_folder()))
        busy, guard = next(each for each in pool if each[0].acquire(blocking=False))
    try:
        guard.mkdir(mode=0o700, exist_ok=True)
        yield guard
    finally:
        remove_folder(guard)
        busy.release()


@contextlib.contextmanager
def staged(client: Client, setup: Setup, files: Mapping[str, Path], *, works: bool) -> Iterator[Stage]:
    """Folders that hold the set-up and a query's own `files`, and nothing that another session left.

    Unless the session `works` on a real task, whatever in a skill could act is left out, such as its scripts and hooks.
    """
    with _free_folder(client) as guard:
        folder, scratch = guard / "project", guard / "scratch"
        scratch.mkdir()
        if setup.project:
            shutil.copytree(setup.project.copy, folder, symlinks=True)
        else:
            mark_as_repository(folder)
        setup.snapshot.install(setup.fixture_files, folder)
        layout, skills_folder = setup.layout(client), client.skills_folder(folder, scratch)
        roots = {"": folder}
        roots |= {name: cast("AgentCli", client).plugin_folder(name, folder, scratch) for name in layout.plugins}
        written = []
        for place, source in layout.staged_files(works=works).items():
            written.append(destination := roots[place.plugin] / place.path)
            destination.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(setup.snapshot.file(source).path, destination)
        skills = []
        for skill in setup.skills_for(client):
            place = layout.places.get(skill.name, Place("", ""))
            destination = roots[place.plugin] / place.path if place.path else skills_folder / folder_name(skill)
            helpers = setup.snapshot.helper_files(skill, setup.withheld, defuse=not works)
            shutil.copytree(helpers.path, destination, copy_function=shutil.copy, dirs_exist_ok=True)
            (destination / SKILL_FILE).write_bytes(setup.skill_text(skill.name, defuse=not works).encode())
            skills.append(StagedSkill(skill.name, skill.description, destination / SKILL_FILE, place.plugin))
            written.append(destination)
        setup.snapshot.install(files, folder)
        if setup.project:
            inside = [path.relative_to(folder).as_posix() for path in written if path.is_relative_to(folder)]
            setup.project.hide_from_git(folder, inside)
        plugins = tuple(StagedPlugin(name, roots[name]) for name in layout.plugins)
        yield Stage(guard, folder, scratch, tuple(skills), plugins)
