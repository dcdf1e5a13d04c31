"""Ranks skills by what to fix first. It is free and quick: it starts no client, and writes nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from optimizer.base.documents import Notice
from optimizer.base.workspace import Workspace
from optimizer.clients.registry import AGENT_CLIS, ESTIMATES, default_client, frontmatter_traps
from optimizer.jobs.catalog.budget import is_offered
from optimizer.jobs.catalog.workspace import usual_workspaces, workspace_for
from optimizer.jobs.settings import StatusSettings
from optimizer.jobs.status.competing import competing_problems, open_pairs
from optimizer.jobs.status.loading import loading_problem, unreadable_problem
from optimizer.jobs.status.measuring import SkillEvidence
from optimizer.jobs.status.next_steps import NextSteps
from optimizer.jobs.status.results import WORST_FIRST, ProblemCode, SkillProblem, SkillStatus
from optimizer.jobs.status.stored import StoredResults
from optimizer.queries.load import load_trigger_sets
from optimizer.queries.model import TriggerSet
from optimizer.skills.discover import FoundSkills
from optimizer.skills.lint.rules import Finding
from optimizer.skills.lint.run import lint_skills
from optimizer.skills.model import Skill, folder_of
from optimizer.trials.neighbours import with_distinct_names


def worst_first(skills: Sequence[Skill], settings: StatusSettings) -> list[Skill]:
    """The skills in the order of `status --no-listing`.

    Of the settings, `paths` says where a tree's results are stored, and `queries` and `workspace` are as elsewhere.
    """
    by_folder = {skill.folder: skill for skill in skills}
    return [by_folder[row.path] for row in Ranking(FoundSkills(tuple(skills), ()), settings).rows()]


class Ranking:
    """All that lint, the screen and the stored results say of some skills.

    `installed_for` has the agent CLIs that find each skill, by its resolved folder. Without it, all find every skill.
    `workspaces` are read in place of those that the settings lead to.
    Raises `InputError` only for a wrong setting, such as a path of `queries` that does not exist.
    """

    def __init__(
        self,
        found: FoundSkills,
        settings: StatusSettings,
        installed_for: Mapping[Path, set[str]] | None = None,
        workspaces: Sequence[Workspace] | None = None,
    ) -> None:
        self.settings, self.steps, self._installed_for = settings, NextSteps(settings), installed_for
        self.skills = with_distinct_names(found.skills, settings.within)
        self.offered = list(filter(is_offered, self.skills))
        self.findings: dict[Path, list[Finding]] = defaultdict(list)
        """All that lint finds, by the skill's folder."""
        self.other_findings: list[Finding] = []
        """Those that keep no skill from the model."""
        self.explained: set[tuple[Path, str, ProblemCode]] = set()
        """Each problem that lint found, as the skill's folder, an agent CLI and the code."""
        self._unreadable = {folder_of(each.path): each.message for each in found.broken}
        self._loading = self._lint(found)
        self._queries = load_trigger_sets(found.skills, settings.queries, grouped=False)
        self.stored = StoredResults(
            self.skills, self._workspaces() if workspaces is None else workspaces, self._queries
        )
        queries = {folder: each.queries for folder, each in self._queries.sets.items()}
        pairs = open_pairs(self.offered, queries, self.stored.collisions, settings.accept)
        self.pairs = [pair for pair in pairs if set.intersection(*map(self.clients_of, pair.paths))]
        self._competing = competing_problems(self.pairs, self.steps)
        self._has_agent = any(spec.partition(":")[0] not in ESTIMATES for spec in settings.client or [default_client()])

    @property
    def notices(self) -> list[Notice]:
        return [*(each for each in self._queries.notices if each.code != "shared_negatives"), *self.stored.notices]

    def clients_of(self, folder: Path) -> set[str]:
        """The agent CLIs that would find the skill in this folder."""
        return (self._installed_for and self._installed_for.get(folder.resolve())) or set(AGENT_CLIS)

    def rows(self, listed: Mapping[Path, Sequence[SkillProblem]] | None = None) -> list[SkillStatus]:
        """A row for each skill, worst first. `listed` has what the listing check found, by folder."""
        rows = [self._row(skill, (listed or {}).get(skill.folder, ())) for skill in self.skills]
        rows += [SkillStatus(name=f.name, path=f, problems=tuple(self._loading[f])) for f in self._unreadable]
        last = len(WORST_FIRST), 0  # Of two rows that begin alike, the one with a further problem is worse.
        return sorted(rows, key=lambda row: ([*(each.rank for each in row.problems), last], row.name, row.path))

    def _row(self, skill: Skill, listed: Sequence[SkillProblem]) -> SkillStatus:
        folder, loading = skill.folder, self._loading[skill.folder]
        if not is_offered(skill):
            return SkillStatus(name=skill.name, path=folder, problems=_in_order(loading), manual_only=True)
        found = self._queries.sets.get(folder) or self._queries.errors[folder]
        evidence = SkillEvidence(
            skill, found, self.stored.of[folder], self.steps, self._has_agent, len(self.skills) > 1
        )
        measured = evidence.measured()
        competing = filter(None, [self._competing.get(folder)])
        return SkillStatus(
            name=skill.name,
            path=folder,
            problems=_in_order([*loading, *listed, *competing, *evidence.problems(measured)]),
            queries=len(found.queries) if isinstance(found, TriggerSet) else 0,
            measured=measured,
        )

    def _workspaces(self) -> list[Workspace]:
        """Each skill's own, and those where a run on a tree above it would be stored."""
        settings, folders = self.settings, [skill.folder for skill in self.skills]
        if settings.workspace:
            own = (Workspace.beside(folder, settings.workspace) for folder in folders)
            return list(dict.fromkeys([Workspace(settings.workspace.absolute()), *own]))
        given = workspace_for(settings.paths or [Path()])
        found = dict.fromkeys([*usual_workspaces(folders), given])
        return [each for each in found if not settings.within or each.folder.resolve().is_relative_to(settings.within)]

    def _lint(self, found: FoundSkills) -> dict[Path, list[SkillProblem]]:
        settings = self.settings
        named = {spec.partition(":")[0] for spec in settings.client}.intersection(AGENT_CLIS)
        findings = self.findings
        where = settings.paths or [*(skill.folder for skill in found.skills), *self._unreadable]
        linted = lint_skills(
            where, frontmatter_traps(), settings.ignore, exclusion=settings.exclusion, loaded=found.skills
        )
        for finding in linted.findings:
            findings[folder_of(finding.path)].append(finding)
        problems: dict[Path, list[SkillProblem]] = defaultdict(list)
        for folder, message in self._unreadable.items():
            problems[folder].append(unreadable_problem(message, findings.pop(folder, ()), folder))
        for folder, own in findings.items():
            clients = self.clients_of(folder).intersection(named or AGENT_CLIS)
            for finding in own:
                if problem := loading_problem(finding, folder, clients, self.steps):
                    problems[folder].append(problem)
                    self.explained.update((folder, client, problem.code) for client in finding.clients)
                else:
                    self.other_findings.append(finding)
        return problems


def _in_order(problems: Iterable[SkillProblem]) -> tuple[SkillProblem, ...]:
    return tuple(sorted(problems, key=lambda problem: problem.rank))
