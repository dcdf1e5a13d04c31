"""What the skills of a batch have in common, read and copied once: their set-ups and their queries."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.monitor import Monitor
from optimizer.base.workspace import Workspace
from optimizer.clients.registry import is_skills_folder, plugin_manifests
from optimizer.jobs.context import JobContext
from optimizer.jobs.settings import EvalSettings, OptimizeSettings
from optimizer.queries.load import NoTriggerSet, load_trigger_sets
from optimizer.queries.model import Query, TriggerSet
from optimizer.queries.paths import CentralPath
from optimizer.queries.vocabulary import skill_key
from optimizer.search.guards import Claims, claimed_in
from optimizer.skills.model import Skill
from optimizer.skills.plugins import PluginFinder
from optimizer.trials.assembly import Assembly
from optimizer.trials.choice import client_names
from optimizer.trials.matching import with_matching_files
from optimizer.trials.project.copy import copy_project
from optimizer.trials.runner import Runner
from optimizer.trials.setup import Setup


class SharedInputs:
    """Each skill gets the neighbours that it would get alone. No trial sees the labels or results of any of them."""

    def __init__(
        self,
        skills: Sequence[Skill],
        settings: EvalSettings | OptimizeSettings,
        runner: Runner,
        workspaces: Iterable[Workspace],
    ) -> None:
        self.runner = runner
        """The batch's own."""
        self._settings = settings
        self.queries = tuple(map(CentralPath, settings.queries))
        """What `--queries` names, marked as being for all the skills."""
        self.sets = found = load_trigger_sets(skills, self.queries)
        self._claims = {skill.folder: claimed_in(found.sets.get(skill.folder)) for skill in skills}
        self._setups: dict[tuple[Path, ...], tuple[Setup, list[Notice]]] = {}
        self._alike = _with_the_same_neighbours(skills, settings)
        sources = (*found.label_files, *(source.path for each in found.sets.values() for source in each.sources))
        self._withheld = tuple(dict.fromkeys((*sources, *(each.folder for each in workspaces), *runner.withheld)))
        self._project = None
        if settings.project:
            families = {family[0].folder: family for family in self._alike.values()}.values()
            staged = {skill.file: None for family in families for skill in self._assembly(family).found.skills}
            self._project = copy_project(settings.project, (*self._withheld, *staged), runner.snapshot)
        for skill in skills[:1]:  # A fault in --catalog or --fixtures is the command's, and not each skill's.
            _ = self.setup_of(skill)[0].fixture_files

    def queries_of(self, skill: Skill) -> Sequence[Query]:
        """The skill's queries as they were at the start or, if it had none, those that were drafted since."""
        sets = self.sets.sets if skill.folder in self.sets.sets else load_trigger_sets([skill], self.queries).sets
        return sets[skill.folder].queries if skill.folder in sets else ()

    def claims(self, neighbours: Sequence[Skill]) -> Claims:
        if unread := [each for each in neighbours if each.folder not in self._claims]:
            sets = load_trigger_sets(unread, self.queries, grouped=False).sets
            self._claims |= {each.folder: claimed_in(sets.get(each.folder)) for each in unread}
        return {each.name: self._claims[each.folder] for each in neighbours}

    def setup_of(self, skill: Skill) -> tuple[Setup, list[Notice]]:
        setup, notices = self.together(self._alike[skill.folder])
        if (staged := setup.by_name.get(skill.name)) is None or staged.folder != skill.folder:
            return self.together([skill])  # Another skill has its name there.
        return setup, notices

    def are_apart(self, skills: Sequence[Skill]) -> bool:
        """Whether any of these skills lacks another of them among its neighbours."""
        names = {skill_key(skill.name) for skill in skills}
        return not all(names.issubset(map(skill_key, self.setup_of(skill)[0].by_name)) for skill in skills)

    def together(self, skills: Sequence[Skill]) -> tuple[Setup, list[Notice]]:
        """The set-up that has all these skills, with all that is installed with any of them."""
        if (key := tuple(sorted(skill.folder for skill in skills))) not in self._setups:
            assembly = self._assembly(skills)
            setup, notices = assembly.set_up(self._withheld, self.runner.snapshot, self._project)
            self._setups[key] = setup, [*assembly.notices, *notices]
        return self._setups[key]

    def _assembly(self, skills: Sequence[Skill]) -> Assembly:
        return Assembly(skills, self._settings, client_names(self._settings))


class BatchContext(JobContext):
    """One skill's part of a batch."""

    def __init__(self, settings: EvalSettings | OptimizeSettings, monitor: Monitor, inputs: SharedInputs) -> None:
        super().__init__(settings, monitor)
        self._inputs = inputs

    def runner(self, job: str, workspace: Workspace, subject: object, *, decides: bool = False) -> Runner:
        batch = self._inputs.runner
        return Runner(
            job, self.settings, workspace, self.monitor, batch.clients, subject=subject, handover=batch.handover
        )

    def assemble(self, skill: Skill, withheld: Sequence[Path]) -> tuple[Setup, list[Notice]]:
        setup, notices = self._inputs.setup_of(skill)
        setup, matched = with_matching_files(setup, [skill])
        return setup, [*notices, *matched]

    def trigger_set(self, skill: Skill) -> TriggerSet:
        if error := self._inputs.sets.errors.get(skill.folder):
            raise error
        return self._inputs.sets.sets[skill.folder]

    def find_trigger_set(self, skill: Skill, exclude: Sequence[Path]) -> TriggerSet | None:
        has_none = isinstance(self._inputs.sets.errors.get(skill.folder), NoTriggerSet)
        return None if has_none else self.trigger_set(skill)

    def claims(self, skill: Skill, neighbours: Sequence[Skill]) -> Claims:
        return self._inputs.claims(neighbours)


def _with_the_same_neighbours(
    skills: Sequence[Skill], settings: EvalSettings | OptimizeSettings
) -> dict[Path, list[Skill]]:
    """For each skill's folder, the skills that would get the same set-up as it if each were measured alone."""
    finder = PluginFinder(plugin_manifests(), settings.within)
    catalog = [folder.resolve() for folder in settings.catalog]

    def home(skill: Skill) -> tuple[Path | None, ...]:
        plugin, parent = finder.plugin_of(skill.folder), skill.folder.parent
        installed_in = plugin.root if plugin else parent if is_skills_folder(parent) else None
        is_in_catalog = any(map(skill.folder.resolve().is_relative_to, catalog))
        return (installed_in,) if is_in_catalog or (installed_in and settings.siblings) else (None, skill.folder)

    families, homes = defaultdict(list), {skill.folder: home(skill) for skill in skills}
    for skill in skills:
        families[homes[skill.folder]].append(skill)
    return {folder: families[each] for folder, each in homes.items()}
