"""Works out what a session's folders hold, path by path, so that staging can write only what differs."""

import os
import posixpath
import threading
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from optimizer.clients.protocol import AgentCli, Client
from optimizer.clients.registry import facts_of, is_client_setting
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.trials.mirror import Entry, Layer, Special, entries_in, layer_of
from optimizer.trials.setup import Setup, folder_name
from optimizer.trials.snapshot import Snapshot, mark_as_repository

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

    layers: tuple[Layer, ...]
    """The project or an empty repository, then the fixtures, then the skills and the client's own files."""
    skills: tuple[PlacedSkill, ...]
    plugins: Mapping[str, str]
    """Each plugin's root, by its name."""
    added: frozenset[tuple[str, Entry]]
    """The skills' folders and the client's own files, which are not the user's work."""


_drafters: "weakref.WeakKeyDictionary[Snapshot, _Drafter]" = weakref.WeakKeyDictionary()


def blueprint_of(client: Client, setup: Setup, guard: Path, *, works: bool) -> Blueprint:
    """The same object each time for equal set-ups of one snapshot. `guard` is any guarded folder."""
    return _drafters.setdefault(setup.snapshot, _Drafter()).blueprint(client, setup, guard, works=works)


def users_files(setup: Setup, files: Mapping[str, Path]) -> Layer:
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


class _Drafter:
    """Makes the blueprints of one snapshot, which share what they have in common.

    It keeps no set-up alive, or the snapshot would never be removed.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._blueprints: weakref.WeakKeyDictionary[Setup, dict[tuple[str, bool], Blueprint]]
        self._blueprints = weakref.WeakKeyDictionary()
        self._bases: dict[Path | None, Layer] = {}
        self._fixtures: dict[object, Layer] = {}
        self._skills: dict[object, dict[str, Entry]] = {}

    def blueprint(self, client: Client, setup: Setup, guard: Path, *, works: bool) -> Blueprint:
        with self._lock:
            known, key = self._blueprints.setdefault(setup, {}), (client.info.name, works)
            if key not in known:
                known[key] = self._draft(client, setup, guard, works=works)
            return known[key]

    def _draft(self, client: Client, setup: Setup, guard: Path, *, works: bool) -> Blueprint:
        layout, folders = setup.layout(client), (guard / FOLDER, guard / SCRATCH)
        loose = client.skills_folder(*folders).relative_to(guard).as_posix()
        plugins = {
            name: cast("AgentCli", client).plugin_folder(name, *folders).relative_to(guard).as_posix()
            for name in layout.plugins
        }

        def path_of(plugin: str, path: str) -> str:
            return posixpath.normpath(f"{plugins[plugin] if plugin else FOLDER}/{path}")

        homes = {name: path_of(*place) for name, place in layout.places.items()}
        taken = set(homes.values())
        for name in layout.personal & setup.by_name.keys():
            homes[name] = f"{SCRATCH}/{facts_of(client.info.name).personal_skills}/{folder_name(setup.by_name[name])}"
        harmless = {path_of(*place) for place in layout.work_files}
        defused = {path_of(*place) for place in (*layout.files, *layout.commands)}
        around: dict[str, Entry] = {
            path_of(*place): setup.snapshot.file(source).path
            for place, source in layout.staged_files(works=works).items()
        }
        skills, entries = [], dict(around)
        for skill in setup.skills_for(client):
            home, place = homes.get(skill.name) or f"{loose}/{folder_name(skill)}", layout.places.get(skill.name)
            skills.append(PlacedSkill(skill.name, skill.description, home, place.plugin if place else ""))
            # A skill at its plugin's root also holds the plugin's hooks and commands, as their author wrote them.
            at_root = home in plugins.values()
            for name, entry in self._files_of(skill, setup, defuse=not works).items():
                path = f"{home}/{name}"
                is_allowed = path not in defused and (path in harmless or not at_root)
                if name == SKILL_FILE or (is_allowed and taken.isdisjoint(_folders_between(home, name))):
                    entries[path] = entry
        added = frozenset([*around.items(), *((skill.folder, Special.FOLDER) for skill in skills)])
        layers = self._base(setup), self._fixtures_of(setup), layer_of(entries.items())
        return Blueprint(layers, tuple(skills), plugins, added)

    def _base(self, setup: Setup) -> Layer:
        key = setup.project.copy if setup.project else None
        if key not in self._bases:
            source = key or setup.snapshot.new_path()
            if not key:
                mark_as_repository(source)
            self._bases[key] = layer_of([*entries_in(source, FOLDER), (SCRATCH, Special.FOLDER)])
        return self._bases[key]

    def _fixtures_of(self, setup: Setup) -> Layer:
        key = setup.fixtures_hash, setup.project and setup.project.copy
        if key not in self._fixtures:
            self._fixtures[key] = users_files(setup, setup.fixture_files)
        return self._fixtures[key]

    def _files_of(self, skill: Skill, setup: Setup, *, defuse: bool) -> Mapping[str, Entry]:
        """A skill's files, by their path from its folder."""
        key = skill.folder, skill.hash, skill.source and skill.source.text, setup.withheld, defuse
        if key not in self._skills:
            helpers = setup.snapshot.helper_files(skill, setup.withheld, defuse=defuse).path
            files = {path[1:]: entry for path, entry in entries_in(helpers, "") if entry is not Special.FOLDER}
            self._skills[key] = files | {SKILL_FILE: setup.skill_text(skill.name, defuse=defuse).encode()}
        return self._skills[key]


def _folders_between(home: str, name: str) -> Iterator[str]:
    """The folders inside `home` that lead to its file `name`. One may be another skill, which is staged by itself."""
    while name := posixpath.dirname(name):
        yield f"{home}/{name}"
