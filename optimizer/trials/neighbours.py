"""Gathers the skills and plugins that are installed with the skills under test, and gives each a name of its own."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.clients.parts import Parts, skills_in
from optimizer.clients.registry import is_skills_folder, plugin_manifests
from optimizer.skills.discover import Broken, find_skills, load_skills
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.skills.plugins import MARKETPLACE_FILE, Plugin, PluginFinder


@dataclass
class Member:
    """A skill of a set-up."""

    skill: Skill
    plugin: Plugin | None
    clients: set[str] | None
    """The agent CLIs for which it is installed. None stands for all."""
    is_subject: bool = False

    @property
    def stated_name(self) -> str:
        """Its own name, without the plugin's name that it gets in front where another skill has the same one."""
        return self.skill.name.removeprefix(f"{self.plugin.name}:") if self.plugin else self.skill.name

    @property
    def is_renamed(self) -> bool:
        return self.stated_name != self.skill.name

    def is_seen_by(self, client: str) -> bool:
        return self.clients is None or client in self.clients


def with_distinct_names(skills: Sequence[Skill], within: Path | None = None) -> list[Skill]:
    """The skills, each under the name `plugin:skill` where another skill outside its plugin has the same name."""
    finder, by_name = PluginFinder(plugin_manifests(), within), defaultdict(list)
    for skill in skills:
        by_name[skill.name].append(skill)

    def named(skill: Skill) -> Skill:
        others = [other for other in by_name[skill.name] if other is not skill]
        plugin = finder.plugin_of(skill.folder) if others else None
        if plugin and any(_is_another(skill, plugin, other, finder.plugin_of(other.folder)) for other in others):
            return _with_plugin_name(skill, plugin)
        return skill

    return list(map(named, skills))


def is_personal(skills_folder: Path) -> bool:
    """Whether this is a client's skills folder in the user's home, and so no project's."""
    home = Path.home().resolve()
    return is_skills_folder(skills_folder) and skills_folder.parent.parent.resolve() in (home, home / ".config")


class Neighbourhood:
    """What is added first wins a name, for a skill as for a plugin."""

    def __init__(self, finder: PluginFinder, without: Collection[Path] = ()) -> None:
        self.notices: list[Notice] = []
        self._finder = finder
        self._by_name: dict[str, Member] = {}
        self._by_folder: dict[Path, Member | None] = dict.fromkeys(folder.resolve() for folder in without)
        """Every folder that was tried, resolved. One that was left out has None."""
        self._plugins: dict[str, tuple[Plugin, set[str] | None]] = {}

    @property
    def all(self) -> list[Member]:
        return [self._by_name[name] for name in sorted(self._by_name)]

    @property
    def names(self) -> Collection[str]:
        return self._by_name.keys()

    @property
    def skills(self) -> tuple[Skill, ...]:
        return tuple(member.skill for member in self.all)

    @property
    def plugins(self) -> list[Plugin]:
        return [plugin for plugin, _ in self._plugins.values()]

    def plugins_for(self, client: str) -> list[Plugin]:
        return [plugin for plugin, clients in self._plugins.values() if clients is None or client in clients]

    def add_subjects(self, subjects: Sequence[Skill], catalog: Sequence[Path], *, siblings: bool) -> None:
        """Add the skills under test, then the `--catalog`, then the other skills of their plugins and folders."""
        for skill in subjects:
            self._add(skill, self._finder.plugin_of(skill.folder), None, is_subject=True)
        if catalog:
            found = find_skills(catalog)
            self._note_broken(found.broken)
            for skill in found.skills:
                self._add(skill, self._finder.plugin_of(skill.folder), None)
        if siblings:
            members = [member for member in self._by_name.values() if member.is_subject]
            for plugin in dict.fromkeys(member.plugin for member in members if member.plugin):
                self._add_folders(plugin.skill_folders, plugin, None, [_repository_around(plugin.root)])
            parents = dict.fromkeys(member.skill.folder.parent for member in members if not member.plugin)
            for parent in filter(is_skills_folder, parents):
                bounds = [] if is_personal(parent) else [_repository_around(parent.parent.parent), parent.resolve()]
                self._add_folders(skills_in([parent]), None, None, bounds)

    def add_installed(self, parts: Parts, client: str, project: Path | None = None) -> None:
        """Add what one client finds in the user's home or in a `project`, whose path must be resolved."""
        self._add_folders(parts.skills, None, client, [project] if project else [])
        for plugin in parts.plugins:
            if plugin.name in self._plugins:  # A client lists plugins in the order in which they are installed.
                self._plugins[plugin.name] = self._plugins.pop(plugin.name)
            if self._join(plugin, client):
                self._add_folders(plugin.skill_folders, plugin, client, [_repository_around(plugin.root)])
            else:
                self._skip(f"Left out {plugin.root}: the plugin at {self._plugins[plugin.name][0].root} has its name.")

    def _add_folders(
        self, folders: Iterable[Path], plugin: Plugin | None, client: str | None, bounds: Sequence[Path]
    ) -> None:
        """Nobody has named these skills, so a link to one must stay inside one of the `bounds`, if there are any."""
        for folder in folders:
            if (real := folder.resolve()) in self._by_folder:
                self._see(self._by_folder[real], client)
                continue
            if not self._finder.may_read(folder / SKILL_FILE):
                self._skip("Left out the installed skills that lie outside the served folder.")
                continue
            if bounds and not all(_is_inside(path, bounds) for path in (real, os.path.realpath(real / SKILL_FILE))):
                message = f"Left out {folder}, which links to a place outside {bounds[0]}."
                self._skip(message, f"If you trust it, pass --catalog {folder}.")
                continue
            found = load_skills([folder / SKILL_FILE])
            self._note_broken(found.broken)
            for skill in found.skills:
                self._add(skill, plugin, client)

    def _add(self, skill: Skill, plugin: Plugin | None, client: str | None, *, is_subject: bool = False) -> None:
        folder = skill.folder.resolve()
        if folder in self._by_folder and not is_subject:
            return
        self._by_folder[folder] = None
        if plugin and not self._join(plugin, client):
            plugin = None
        kept = self._by_name.get(skill.name)
        if kept and plugin and _is_another(skill, plugin, kept.skill, kept.plugin):
            skill = _with_plugin_name(skill, plugin)
            kept = self._by_name.get(skill.name)
        if kept:
            self._see(kept, client)
            if not is_subject:  # A job with several subjects has its own way with those of one name.
                self._skip(f"Left out {skill.folder}: {kept.skill.folder} has the same name.")
            return
        member = Member(skill, plugin, {client} if client else None, is_subject)
        self._by_name[skill.name] = self._by_folder[folder] = member

    def _join(self, plugin: Plugin, client: str | None) -> bool:
        """Install a plugin for one client or for all. Returns False where another plugin has its name."""
        kept, clients = self._plugins.setdefault(plugin.name, (plugin, {client} if client else None))
        if kept.root.resolve() != plugin.root.resolve():
            return False
        if client and clients is not None:
            clients.add(client)
        return True

    def _see(self, member: Member | None, client: str | None) -> None:
        if member and member.clients is not None:
            member.clients = member.clients | {client} if client else None

    def _note_broken(self, broken: Iterable[Broken]) -> None:
        for each in broken:
            self._by_folder[each.path.parent.resolve()] = None
            self._skip(f"Left out the neighbour {each.path}: {each.message}")

    def _skip(self, message: str, next_step: str = "") -> None:
        if (skipped := notice("neighbour_skipped", message, next_step)) not in self.notices:
            self.notices.append(skipped)


def _repository_around(folder: Path) -> Path:
    """The nearest repository or marketplace, or else the folder itself. One that holds the user's home is neither."""
    real, home = folder.resolve(), Path.home().resolve()
    above = (each for each in (real, *real.parents) if not home.is_relative_to(each))
    return next((each for each in above if (each / ".git").exists() or (each / MARKETPLACE_FILE).exists()), real)


def _is_inside(path: Path | str, folders: Iterable[Path]) -> bool:
    return any(map(Path(path).is_relative_to, folders))


def _with_plugin_name(skill: Skill, plugin: Plugin) -> Skill:
    return replace(skill, name=f"{plugin.name}:{skill.name}")


def _is_another(skill: Skill, plugin: Plugin, other: Skill, others_plugin: Plugin | None) -> bool:
    """Whether a plugin's skill can be installed beside one of the same name.

    A loose skill with the same body or description is taken for a copy of it, which nobody would install as well.
    """
    if others_plugin:
        return others_plugin.name != plugin.name
    return skill.body != other.body and skill.description != other.description
