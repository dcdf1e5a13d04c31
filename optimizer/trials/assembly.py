"""Builds a job's set-up: the skills under test, all that is installed with them, and what had to be left out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from optimizer.base.documents import Notice, notice
from optimizer.base.limits import OverLimit
from optimizer.clients.parts import Content, Parts
from optimizer.clients.registry import AGENT_CLIS, facts_of, is_client_setting, parts_reader, plugin_manifests
from optimizer.skills.model import Skill
from optimizer.skills.plugins import Plugin, PluginFinder
from optimizer.trials.layout import Layout, Place
from optimizer.trials.neighbours import Neighbourhood
from optimizer.trials.project import copy_project
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Setup
from optimizer.trials.snapshot import Snapshot


def assemble(
    subjects: Sequence[Skill],
    settings: SetupSettings,
    clients: Sequence[str] = (),
    withheld: Sequence[Path] = (),
    snapshot: Snapshot | None = None,
) -> tuple[Setup, list[Notice]]:
    """The set-up in which the clients with these names meet the `subjects`, and a notice for each thing that it lacks.

    The subjects must have distinct names, which they keep.
    """
    return _Assembly(subjects, settings, clients, tuple(withheld), snapshot or Snapshot()).build()


class _Assembly:
    def __init__(
        self,
        subjects: Sequence[Skill],
        settings: SetupSettings,
        clients: Sequence[str],
        withheld: tuple[Path, ...],
        snapshot: Snapshot,
    ) -> None:
        self.subjects, self.settings, self.withheld, self.snapshot = subjects, settings, withheld, snapshot
        self.private = {path.resolve() for path in withheld}
        names = list(dict.fromkeys(clients))
        self.clis = [name for name in names if name in AGENT_CLIS]
        # A client that has no folders of its own gets the skills that any agent CLI would find.
        self.readers = self.clis if names and self.clis == names else AGENT_CLIS
        self.finder = PluginFinder(plugin_manifests())
        self.root = settings.project.resolve() if settings.project else None
        self.found = Neighbourhood(self.finder)
        self.notices: list[Notice] = []

    def build(self) -> tuple[Setup, list[Notice]]:
        settings, found = self.settings, self.found
        found.add_subjects(self.subjects, settings.catalog, siblings=settings.siblings)
        parts = {name: self._installed_for(name) for name in self.readers}
        skills = found.skills
        labels = (*self.withheld, *(skill.file for skill in skills))
        project = copy_project(settings.project, labels, self.snapshot) if settings.project else None
        layouts = {name: self._layout(name, parts[name]) for name in self.clis}
        setup = Setup(skills, settings.fixtures, self.withheld, self.snapshot, project, layouts, settings.run_hooks)
        next_step = "Correct it. Until then, its skills are staged outside their plugin."
        faults = [Notice(code="plugin_unread", message=fault, next_step=next_step) for fault in self.finder.faults]
        own = project.notices if project else self._dropped_instructions()
        return setup, [*found.notices, *faults, *own, *self.notices]

    def _installed_for(self, client: str) -> list[Parts]:
        """What a client finds in the user's home and in the project. Its skills and plugins join the neighbours."""
        settings, reader, parts = self.settings, parts_reader(client), []
        if settings.installed:
            parts.append(reader.of_user(Path.home(), self.finder))
            self.found.add_installed(parts[-1], client)
        if self.root and self.root.is_dir():
            parts.append(own := reader.of_project(self.root, self.finder, run_hooks=settings.run_hooks))
            if settings.siblings:
                self.found.add_installed(own, client)
            else:
                parts[-1] = replace(own, commands={})
        return parts

    def _layout(self, client: str, installed: Sequence[Parts]) -> Layout:
        found, product = self.found, facts_of(client).traps.product
        staged = [("", parts) for parts in installed]
        left_out = [phrase for parts in installed for phrase in parts.left_out]
        loose = []
        for plugin in found.plugins_for(client):
            if parts := self._plugin_parts(client, plugin):
                staged.append((plugin.name, parts))
                left_out += [f"{phrase}, of the plugin {plugin.name}" for phrase in parts.left_out]
            else:
                loose.append(plugin.name)
        places, unseen, clashing = self._place_skills(client, installed, loose)
        left_out += [f"the skill {name}, since another loose skill has its name" for name in clashing]
        if loose:
            plugins = f"the plugin {loose[0]}" if len(loose) == 1 else f"{len(loose)} plugins"
            message = f"{product} does not load {plugins}, so the skills are staged loose, with no prefix or commands."
            self.notices.append(notice("staged_loose", message, evidence=loose if loose[1:] else ()))
        if left_out:
            self.notices.append(notice("left_out", f"Trials on {product} leave out {_some(left_out)}.", "", left_out))
        files, commands, work_files = (
            {place: path for plugin, parts in staged for place, path in self._placed(plugin, getattr(parts, kind))}
            for kind in ("files", "commands", "work_files")
        )
        if self.settings.run_hooks:
            files, work_files = work_files | files, {}
        return Layout(places, frozenset((*unseen, *clashing)), files, commands, work_files)

    def _place_skills(
        self, client: str, installed: Sequence[Parts], loose: Collection[str]
    ) -> tuple[dict[str, Place], list[str], list[str]]:
        """Where the skills go, those that the client does not find, and those of `loose` plugins whose names clash."""
        in_project = {folder.resolve(): folder for parts in installed for folder in parts.skills}
        places, unseen, clashing = {}, [], []
        for each in self.found.all:
            name, folder = each.skill.name, each.skill.folder
            if not each.is_seen_by(client):
                unseen.append(name)
            elif each.plugin and each.plugin.name not in loose:
                places[name] = Place(each.plugin.name, folder.relative_to(each.plugin.root).as_posix())
            elif each.is_renamed and not each.is_subject:
                clashing.append(name)
            elif self.root and (own := in_project.get(folder.resolve())) and own.is_relative_to(self.root):
                places[name] = Place("", own.relative_to(self.root).as_posix())
        return places, unseen, clashing

    def _plugin_parts(self, client: str, plugin: Plugin) -> Parts | None:
        if not _is_folder_name(plugin.name):
            return None
        try:
            parts = parts_reader(client).of_plugin(plugin, run_hooks=self.settings.run_hooks)
        except (OverLimit, OSError) as error:
            self.notices.append(Notice(code="plugin_unread", message=f"The plugin {plugin.name}: {error}"))
            return None
        alone = not self.settings.siblings and any(each.plugin == plugin for each in self.found.all if each.is_subject)
        return replace(parts, commands={}) if parts and alone else parts

    def _placed(self, plugin: str, files: Mapping[str, Content]) -> list[tuple[Place, Path]]:
        """The user's files are copied into the snapshot when they are first needed."""
        return [
            (Place(plugin, name), self.snapshot.file_with(content) if isinstance(content, bytes) else content)
            for name, content in files.items()
            if isinstance(content, bytes) or self.private.isdisjoint((content.resolve(), *content.resolve().parents))
        ]

    def _dropped_instructions(self) -> list[Notice]:
        """Say so where the fixtures hold instructions that a client would read in daily use, and a trial does not."""
        fixtures = self.settings.fixtures
        if fixtures is None or not fixtures.is_dir():
            return []
        dropped = [
            file.as_posix()
            for file in self.snapshot.files_in(fixtures.resolve())
            for facts in map(facts_of, self.clis)
            if any(map(PurePosixPath(file.as_posix()).match, facts.instruction_files))
            and (facts.instructions_need_project or is_client_setting(file))
        ]
        if not dropped:
            return []
        names = list(dict.fromkeys(dropped))
        message = f"--fixtures gives plain files, so the model does not get the instructions in {_some(names)}."
        return [notice("instructions_left_out", message, f"Pass --project {fixtures} to include them.", names)]


def _some(phrases: Sequence[str]) -> str:
    """The first few phrases, for a sentence whose evidence has them all."""
    return "; ".join(phrases[:3]) + (f"; and {len(phrases) - 3:,} more" if phrases[3:] else "")


def _is_folder_name(name: str) -> bool:
    return name[:1].isalnum() and all(letter.isalnum() or letter in "-_." for letter in name)
