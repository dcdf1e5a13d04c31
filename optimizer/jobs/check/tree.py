"""The skills under the given paths, as each other's neighbours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from optimizer.base.digest import digest
from optimizer.base.documents import Notice
from optimizer.base.errors import InputError
from optimizer.base.monitor import Monitor
from optimizer.jobs.catalog.screen import screen
from optimizer.jobs.check.baseline import baseline_file
from optimizer.jobs.check.inputs import listing_hash
from optimizer.jobs.check.results import NewCollision, Shard
from optimizer.jobs.check.selection import affected_since, in_shard
from optimizer.jobs.lint import lint
from optimizer.jobs.settings import CheckSettings, LintSettings
from optimizer.skills.discover import find_skills
from optimizer.skills.lint.rules import Finding
from optimizer.skills.model import SKILL_FILE, Skill
from optimizer.trials.setup import Setup


@dataclass(frozen=True)
class Tree:
    skills: Mapping[Path, Skill]
    """Those that can be read, by folder."""
    installed: Mapping[str, Skill]
    """With the `--catalog` neighbours: one of each name, in order of name."""
    findings: Mapping[Path, Sequence[Finding]]
    had_baselines: bool
    chosen: Sequence[Path]
    unaffected: int
    shard: Shard | None
    notices: Sequence[Notice]

    @cached_property
    def listings(self) -> dict[str, str]:
        return {name: listing_hash(skill) for name, skill in self.installed.items()}

    @cached_property
    def collisions(self) -> dict[str, list[NewCollision]]:
        """The screen's suspects for each skill. It takes seconds, so ask only where a listing has changed."""
        found: dict[str, list[NewCollision]] = {}
        for pair in screen(list(self.installed.values()), {}):
            for name, other in (pair.skills, pair.skills[::-1]):
                found.setdefault(name, []).append(NewCollision(skill=other, score=pair.score, reason=pair.reason))
        return found

    def stage_for(self, skill: Skill, common: Setup) -> Setup:
        """Most skills share one stage. One whose name is taken is installed in its namesake's place."""
        if self.installed[skill.name] is skill:
            return common
        skills = tuple(skill if other.name == skill.name else other for other in common.skills)
        return Setup(skills, common.fixtures, common.withheld)


def read_tree(settings: CheckSettings, monitor: Monitor) -> Tree:
    linted = lint(LintSettings(paths=settings.paths, ignore=settings.ignore), monitor)
    found = find_skills(settings.paths)
    if settings.queries and len(found.skills) > 1:
        raise InputError(
            "--queries is for one skill, and the paths hold several.", "Keep each set in its skill's evals/."
        )
    findings: dict[Path, list[Finding]] = {}
    for finding in linted.findings:
        findings.setdefault(_folder_of(finding.path), []).append(finding)
    neighbours = find_skills(settings.catalog)
    installed = {skill.name: skill for skill in reversed((*found.skills, *neighbours.skills))}
    folders = sorted({skill.folder for skill in found.skills} | {_folder_of(each.path) for each in found.broken})

    mine, shard = folders, None
    if settings.shard:
        number, of = map(int, settings.shard.split("/"))
        tree_hash = digest(len(folders), sorted(skill.hash for skill in (*found.skills, *neighbours.skills)))
        mine, shard = in_shard(folders, number, of), Shard(number=number, of=of, tree_hash=tree_hash)
    chosen = mine
    if settings.changed_since is not None:
        shared = [*settings.queries, *filter(None, [settings.fixtures])]
        chosen = affected_since(settings.changed_since, mine, [*settings.paths, *settings.catalog], shared)
    return Tree(
        skills={skill.folder: skill for skill in found.skills},
        installed=dict(sorted(installed.items())),
        findings=findings,
        had_baselines=any(baseline_file(skill).exists() for skill in found.skills),
        chosen=chosen,
        unaffected=len(mine) - len(chosen),
        shard=shard,
        notices=[Notice(code="neighbour_skipped", message=each.message) for each in neighbours.broken],
    )


def _folder_of(path: Path) -> Path:
    return path.parent if path.name.lower() == SKILL_FILE.lower() else path
