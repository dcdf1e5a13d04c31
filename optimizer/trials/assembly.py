"""Builds a job's set-up: the skills under test, all that is installed with them, and what had to be left out."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from optimizer.base.documents import Notice, notice
from optimizer.base.limits import OverLimit
from optimizer.clients.parts import Content, Parts
from optimizer.clients.registry import AGENT_CLIS, ESTIMATES, facts_of, is_skills_folder, parts_reader, plugin_manifests
from optimizer.skills.model import Skill
from optimizer.skills.plugins import Plugin, PluginFinder
from optimizer.trials.instruction_line import drops_instructions
from optimizer.trials.matching import with_matching_files
from optimizer.trials.neighbours import Member, Neighbourhood, is_personal
from optimizer.trials.project.copy import ProjectCopy, copy_project
from optimizer.trials.project.omissions import labels_of, may_be_credential
from optimizer.trials.settings import SetupSettings
from optimizer.trials.setup import Layout, Place, Setup, is_folder_name
from optimizer.trials.snapshot import Snapshot

_MOST_NAMED = 3


def assemble(
    skill: Skill,
    settings: SetupSettings,
    clients: Sequence[str] = (),
    withheld: Sequence[Path] = (),
    snapshot: Snapshot | None = None,
) -> tuple[Setup, list[Notice]]:
    """The set-up for a job on one skill, and a notice for each way in which it differs from daily use."""
    assembly = Assembly([skill], settings, clients)
    setup, notices = assembly.set_up(withheld, snapshot)
    setup, matched = with_matching_files(setup, [skill])
    return setup, [*assembly.notices, *notices, *matched]


class Assembly:
    """The `subjects` and what is installed with them, for the clients with these names. Making one copies nothing.

    A subject keeps its name unless an earlier subject has it. The skills in the folders of `without` are left out.
    """

    def __init__(
        self,
        subjects: Sequence[Skill],
        settings: SetupSettings,
        clients: Sequence[str] = (),
        without: Collection[Path] = (),
    ) -> None:
        self._settings = settings
        self._clients = list(dict.fromkeys(clients))
        self._clis = [name for name in self._clients if name in AGENT_CLIS]
        self._root = settings.project.resolve() if settings.project else None
        self._finder = PluginFinder(plugin_manifests(), settings.within)
        self.found = Neighbourhood(self._finder, without)
        self.found.add_subjects(subjects, settings.catalog, siblings=settings.siblings)
        # A client that has no folders of its own gets the skills that any agent CLI would find.
        readers = self._clis if self._clients and self._clis == self._clients else AGENT_CLIS
        self._installed = {name: self._add_installed(name) for name in readers}

    @property
    def notices(self) -> list[Notice]:
        """The neighbours and manifests that were passed over."""
        next_step = "Correct it. Until then, its skills are staged outside their plugin."
        faults = [Notice(code="plugin_unread", message=fault, next_step=next_step) for fault in self._finder.faults]
        return [*self.found.notices, *faults]

    def set_up(
        self, withheld: Sequence[Path] = (), snapshot: Snapshot | None = None, project: ProjectCopy | None = None
    ) -> tuple[Setup, list[Notice]]:
        """The set-up, and a notice for each thing that it lacks. `project` is a copy that the snapshot already has."""
        settings, skills, snapshot = self._settings, self.found.skills, snapshot or Snapshot()
        labels = (*withheld, *(skill.file for skill in skills))
        if settings.project and not project:
            project = copy_project(settings.project, labels, snapshot)
        notices = [*project.notices] if project else [*self._unused_project(), *self._dropped_instructions(snapshot)]
        layouts = {}
        for client in self._clis:
            builder = _LayoutBuilder(client, self.found, settings, snapshot, withheld)
            layouts[client] = builder.build(self._installed[client], self._root)
            notices += builder.notices
        return Setup(
            skills, settings.fixtures, tuple(withheld), snapshot, project, layouts, settings.run_hooks
        ), notices

    def _add_installed(self, client: str) -> list[Parts]:
        """What a client finds in the user's home and in the project. Its skills and plugins join the neighbours."""
        settings, reader = self._settings, parts_reader(client)
        user = reader.of_user(Path.home(), self._finder) if settings.installed else Parts()
        project = Parts()
        if self._root and self._root.is_dir():
            project = reader.of_project(self._root, self._finder, run_hooks=settings.run_hooks)
        user = replace(user, plugins=[plugin for plugin in user.plugins if plugin not in project.plugins_off])
        self.found.add_installed(user, client)
        if not settings.siblings:
            return [user, replace(project, commands={})]
        self.found.add_installed(project, client, self._root)
        commands = {name: content for name, content in project.commands.items() if name not in user.winning}
        return [user, replace(project, commands=commands)]

    def _unused_project(self) -> list[Notice]:
        """Suggest `--project` where a subject is installed in a project. An estimate would make no use of one."""
        folders = dict.fromkeys(member.skill.folder.parent for member in self.found.all if member.is_subject)
        root = next((each.parent.parent for each in folders if is_skills_folder(each) and not is_personal(each)), None)
        if root is None or set(self._clients) <= ESTIMATES:
            return []
        message = f"Trials run without the instructions, files and git state of the project {root}."
        return [Notice(code="project_unused", message=message, next_step=f"Pass --project {root} to include them.")]

    def _dropped_instructions(self, snapshot: Snapshot) -> list[Notice]:
        """Say so where the fixtures hold instructions that a client would read in daily use, and a trial does not."""
        fixtures = self._settings.fixtures
        if fixtures is None or not fixtures.is_dir():
            return []
        dropped = [
            file.as_posix()
            for file in snapshot.files_in(fixtures.resolve())
            if any(drops_instructions(client, file) for client in self._clients)
        ]
        if not dropped:
            return []
        message = f"--fixtures gives plain files, so the model does not get the instructions in {_some(dropped)}."
        return [notice("instructions_left_out", message, f"Pass --project {fixtures} to include them.", dropped)]


class _LayoutBuilder:
    """Works out one agent CLI's layout, and what that client's trials lack."""

    def __init__(
        self, client: str, found: Neighbourhood, settings: SetupSettings, snapshot: Snapshot, withheld: Sequence[Path]
    ) -> None:
        self._client, self._found, self._settings, self._snapshot = client, found, settings, snapshot
        self._withheld = withheld
        self._left_out: list[str] = []
        self._loose: list[str] = []
        """The plugins that the client cannot load."""

    def build(self, installed: Sequence[Parts], project: Path | None) -> Layout:
        staged = [("", self._admitted(parts, project)) for parts in installed]
        self._left_out += [phrase for _, parts in staged for phrase in parts.left_out]
        for plugin in self._found.plugins_for(self._client):
            if parts := self._plugin_parts(plugin):
                staged.append((plugin.name, parts))
                self._left_out += [f"{phrase}, of the plugin {plugin.name}" for phrase in parts.left_out]
            else:
                self._loose.append(plugin.name)
        files, commands, work_files = (
            {place: path for plugin, parts in staged for place, path in self._placed(plugin, getattr(parts, kind))}
            for kind in ("files", "commands", "work_files")
        )
        if self._settings.run_hooks:
            files, work_files = work_files | files, {}
        folders = [folder for parts in installed for folder in parts.skills]
        in_project = {f.resolve(): f.relative_to(project) for f in folders if project and project in f.parents}
        places, unseen = self._place_skills(in_project)
        return Layout(places, unseen, files, commands, work_files, self._personal() - places.keys() - unseen)

    @property
    def notices(self) -> list[Notice]:
        product, loose, left_out, notices = facts_of(self._client).traps.product, self._loose, self._left_out, []
        if loose:
            plugins = f"the plugin {loose[0]}" if len(loose) == 1 else f"{len(loose)} of the plugins"
            message = (
                f"{product} cannot load {plugins}, so its trials get the skills alone, with no prefix or commands."
            )
            notices.append(notice("staged_loose", message, evidence=loose if loose[1:] else ()))
        if left_out:
            message = f"Trials on {product} leave out {_some(left_out)}."
            notices.append(notice("left_out", message, evidence=left_out if left_out[_MOST_NAMED:] else ()))
        return notices

    def _place_skills(self, in_project: Mapping[Path, Path]) -> tuple[dict[str, Place], frozenset[str]]:
        """Where the skills go, and those that this client does not get."""
        places, unseen, loose_names, taken = {}, set(), set(), set()
        for member in sorted(self._found.all, key=lambda member: (not member.is_subject, member.is_renamed)):
            name, folder, plugin = member.skill.name, member.skill.folder, member.plugin
            if not member.is_seen_by(self._client):
                unseen.add(name)
            elif plugin and plugin.name not in self._loose:
                places[name] = Place(plugin.name, folder.relative_to(plugin.root).as_posix())
            elif member.stated_name in loose_names:
                unseen.add(name)
                self._left_out.append(f"the skill {name}, since another has its name")
            else:
                loose_names.add(member.stated_name)
                path = (in_project and in_project.get(folder.resolve())) or self._under_own_folder(member)
                if path and path.name != name and path.name in self._found.names:
                    self._left_out.append(f"the folder name {path.name} of the skill {name}, which another skill has")
                elif path and path not in taken:
                    taken.add(path)
                    places[name] = Place("", path.as_posix())
        return places, frozenset(unseen)

    def _personal(self) -> frozenset[str]:
        """The skills that lie in the user's home, for a client whose listing has them apart from a project's."""
        skills = self._found.skills if facts_of(self._client).personal_skills else ()
        personal = set(filter(is_personal, {skill.folder.parent for skill in skills}))
        return frozenset(skill.name for skill in skills if skill.folder.parent in personal)

    def _under_own_folder(self, member: Member) -> Path | None:
        """An installed skill keeps its folder's name, for a client that lists it by that."""
        facts, folder = facts_of(self._client), member.skill.folder
        differs = facts.traps.lists_by_folder and folder.name != member.skill.name
        if differs and is_skills_folder(folder.parent):
            return Path(facts.skill_folders[0], folder.name)
        return None

    def _plugin_parts(self, plugin: Plugin) -> Parts | None:
        if " " in plugin.name or not is_folder_name(plugin.name):
            return None
        try:
            parts = parts_reader(self._client).of_plugin(plugin, run_hooks=self._settings.run_hooks)
        except (OverLimit, OSError) as error:
            self._left_out.append(f"the plugin {plugin.name}, which cannot be read ({error})")
            return None
        is_own = any(member.plugin == plugin for member in self._found.all if member.is_subject)
        if parts and is_own and not self._settings.siblings:
            parts = replace(parts, commands={})
        return parts and self._admitted(parts, plugin.root)

    def _admitted(self, parts: Parts, root: Path | None) -> Parts:
        """The parts that were found in `root`, without the files that no trial may or can have."""
        files = {**parts.files, **parts.work_files}
        sources = {name: root / name for name in parts.commands if root}
        sources |= {name: file for name, file in {**parts.commands, **files}.items() if isinstance(file, Path)}
        above = set(root.resolve().parents) | {root.resolve()} if root else set()
        private, refused = self._private - above if sources else set(), {}
        for name, file in sources.items():
            if not private.isdisjoint((real := Path(os.path.realpath(file)), *real.parents)):
                refused[name] = "holds labels, results or the skill itself"
            elif name in parts.work_files and may_be_credential(real.name):
                refused[name] = "may hold credentials"
            elif name in files and not os.access(file, os.R_OK):
                refused[name] = "cannot be read"
        return replace(
            parts,
            files={name: file for name, file in parts.files.items() if name not in refused},
            commands={name: file for name, file in parts.commands.items() if name not in refused},
            work_files={name: file for name, file in parts.work_files.items() if name not in refused},
            left_out=[*parts.left_out, *(f"{name}, which {reason}" for name, reason in refused.items())],
        )

    @cached_property
    def _private(self) -> set[Path]:
        """What is withheld, all labels, and the subjects' own files, which would not change with a candidate."""
        subjects = (member.skill.file for member in self._found.all if member.is_subject)
        owners = [*(skill.folder for skill in self._found.skills), *(plugin.root for plugin in self._found.plugins)]
        return {path.resolve() for path in (*self._withheld, *subjects)} | labels_of(owners)

    def _placed(self, plugin: str, files: Mapping[str, Content]) -> list[tuple[Place, Path]]:
        """The user's files are copied into the snapshot when they are first needed."""
        return [
            (Place(plugin, name), self._snapshot.file_with(content) if isinstance(content, bytes) else content)
            for name, content in files.items()
        ]


def _some(phrases: Sequence[str]) -> str:
    """The first few phrases, for a sentence whose evidence has them all."""
    more = f"; and {len(phrases) - _MOST_NAMED:,} more" if phrases[_MOST_NAMED:] else ""
    return "; ".join(phrases[:_MOST_NAMED]) + more
