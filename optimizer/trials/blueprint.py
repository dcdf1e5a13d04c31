"""Works out what a session's folders hold, path by path, so that staging can write only what differs."""

import os
import posixpath
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from optimizer.clients.protocol import AgentCli, Client
from optimizer.clients.registry import facts_of, is_client_setting
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.trials.mirror import Entry, FolderTree, Special, ancestors, entries_in, layer_of
from optimizer.trials.project.git import mark_as_repository
from optimizer.trials.setup import Layout, Place, Setup, folder_name
from optimizer.trials.snapshot import Snapshot

FOLDER = "project"
SCRATCH = "scratch"


class PlacedSkill(NamedTuple):
    name: str
    description: str
    folder: str
    plugin: str


@dataclass(frozen=True, eq=False)
class Blueprint:
    """One set-up, as one client gets it. Its paths are from a guarded folder, and so hold for every worker."""

    layers: tuple[FolderTree, ...]
    """The project or an empty repository, then the fixtures, then the skills and the client's own files."""
    skills: tuple[PlacedSkill, ...]
    plugins: Mapping[str, str]
    """Each plugin's root, by its name."""
    added: frozenset[tuple[str, Entry]]
    """The skills' folders and the client's own files, which are not the user's work."""


_by_snapshot: "weakref.WeakKeyDictionary[Snapshot, _Blueprints]" = weakref.WeakKeyDictionary()


def blueprint_of(client: Client, setup: Setup, guard: Path, *, works: bool) -> Blueprint:
    """The same object each time for equal set-ups of one snapshot. `guard` is any guarded folder."""
    return _by_snapshot.setdefault(setup.snapshot, _Blueprints()).blueprint(client, setup, guard, works=works)


def users_files(setup: Setup, files: Mapping[str, Path]) -> FolderTree:
    """A layer with these files in the trial folder. A client's own settings are left out."""
    placed = {_past_links(setup, name): source for name, source in files.items() if not is_client_setting(Path(name))}
    plain = (name for name in placed if not is_client_setting(Path(name)))
    return layer_of((f"{FOLDER}/{name}", setup.snapshot.file(placed[name]).path) for name in plain)


def _past_links(setup: Setup, name: str) -> str:
    """Where a file goes whose folder is a link in the project. Otherwise its folder would take the link's place."""
    if setup.project is None:
        return name
    copy = setup.project.copy
    real = Path(os.path.realpath((copy / name).parent), Path(name).name)
    return real.relative_to(copy).as_posix() if real.is_relative_to(copy) else name


class _Blueprints:
    """Makes the blueprints of one snapshot, which share what they have in common.

    It keeps no set-up alive, or the snapshot would never be removed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blueprints: weakref.WeakKeyDictionary[Setup, dict[tuple[str, bool], Blueprint]]
        self._blueprints = weakref.WeakKeyDictionary()
        self._bases: dict[Path | None, FolderTree] = {}
        self._fixtures: dict[object, FolderTree] = {}
        self._skills: dict[object, dict[str, Entry]] = {}

    def blueprint(self, client: Client, setup: Setup, guard: Path, *, works: bool) -> Blueprint:
        with self._lock:
            known, key = self._blueprints.setdefault(setup, {}), (client.info.name, works)
            if key not in known:
                known[key] = self._make(client, setup, guard, works=works)
            return known[key]

    def _make(self, client: Client, setup: Setup, guard: Path, *, works: bool) -> Blueprint:
        paths = _Paths(client, setup.layout(client), guard)
        files = setup.layout(client).staged_files(works=works)
        around = {paths.of(place): setup.snapshot.file(source).path for place, source in files.items()}
        entries: dict[str, Entry] = dict(around)
        skills = []
        for skill in setup.skills_for(client):
            skills.append(placed := paths.place(skill))
            for name, entry in self._files_of(skill, setup, defuse=not works).items():
                if name == SKILL_FILE or paths.admits_helper(placed.folder, name):
                    entries[f"{placed.folder}/{name}"] = entry
        added = frozenset[tuple[str, Entry]]([*around.items(), *((skill.folder, Special.FOLDER) for skill in skills)])
        layers = self._base(setup), self._fixtures_of(setup), layer_of(entries.items())
        return Blueprint(layers, tuple(skills), paths.plugins, added)

    def _base(self, setup: Setup) -> FolderTree:
        key = setup.project.copy if setup.project else None
        if key not in self._bases:
            source = key or setup.snapshot.new_path()
            if not key:
                mark_as_repository(source)
            self._bases[key] = layer_of([*entries_in(source, FOLDER), (SCRATCH, Special.FOLDER)])
        return self._bases[key]

    def _fixtures_of(self, setup: Setup) -> FolderTree:
        key = setup.fixtures_hash, setup.project and setup.project.copy
        if key not in self._fixtures:
            self._fixtures[key] = users_files(setup, setup.fixture_files)
        return self._fixtures[key]

    def _files_of(self, skill: Skill, setup: Setup, *, defuse: bool) -> Mapping[str, Entry]:
        """A skill's files, by their path from its folder."""
        key = skill.folder, skill.hash, skill.source and skill.source.text, setup.withheld, defuse
        if key not in self._skills:
            helpers = setup.snapshot.helper_files(skill, setup.withheld, defuse=defuse).path
            files: dict[str, Entry] = {
                path[1:]: file for path, file in entries_in(helpers, "") if isinstance(file, Path)
            }
            self._skills[key] = files | {SKILL_FILE: setup.skill_text(skill.name, defuse=defuse).encode()}
        return self._skills[key]


class _Paths:
    """Where a client wants each part of a layout, as a path from the guarded folder."""

    def __init__(self, client: Client, layout: Layout, guard: Path) -> None:
        self._client, self._layout = client, layout
        folders = guard / FOLDER, guard / SCRATCH
        self._loose = client.skills_folder(*folders).relative_to(guard).as_posix()
        roots = {name: cast("AgentCli", client).plugin_folder(name, *folders) for name in layout.plugins}
        self.plugins = {name: root.relative_to(guard).as_posix() for name, root in roots.items()}
        self._work_files = set(map(self.of, layout.work_files))
        self._taken = set(map(self.of, (*layout.files, *layout.commands, *layout.places.values())))

    def of(self, place: Place) -> str:
        return posixpath.normpath(f"{self.plugins[place.plugin] if place.plugin else FOLDER}/{place.path}")

    def place(self, skill: Skill) -> PlacedSkill:
        if place := self._layout.places.get(skill.name):
            return PlacedSkill(skill.name, skill.description, self.of(place), place.plugin)
        is_personal = skill.name in self._layout.personal
        parent = f"{SCRATCH}/{facts_of(self._client.info.name).personal_skills}" if is_personal else self._loose
        return PlacedSkill(skill.name, skill.description, f"{parent}/{folder_name(skill)}", "")

    def admits_helper(self, folder: str, name: str) -> bool:
        """Whether the skill in `folder` may bring this file of its own.

        It may not replace a defused file, or reach into a skill that lies inside it. A skill at its plugin's root also
        holds the plugin's hooks and servers, so it brings only what the client has named as harmless.
        """
        if folder in self.plugins.values() and f"{folder}/{name}" not in self._work_files:
            return False
        return self._taken.isdisjoint(f"{folder}/{part}" for part in (name, *ancestors(name)))
